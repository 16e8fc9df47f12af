"""Answers that a reply marks as such: `\\boxed{}`, `<answer>`, "the answer is" and a closing `####`."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from cotlab.judges.numbers.context import Context, sentence_around
from cotlab.judges.numbers.markers import MAX_MARKERS
from cotlab.judges.written.reading import HEDGE, Found, Reading, Rules

LONGEST_ANSWER = 1_500
MARKER = re.compile(
    r"(?P<box>\\(?:boxed|fbox) ?\{)|(?P<tag><(?:final[_ ])?answer>)|(?P<hashes>####(?=[^\n#]{1,300}\s*\Z))"
    r"|\b(?:(?:final_)?answers?(?: (?:to|for) (?:the|this|your) (?:\w+ )?(?:question|problem|puzzle))?"
    r"(?: (?:choice|option|here)| to whether [^.,\n]{1,80}?)?"
    r"|ans|final result|(?:correct|right|best|final) (?:option|choice|letter))"
    r"(?:[*_, ]{1,4}(?:(?:therefore|then|thus),? )?(?:is|are|was|(?:would|should|will|must|has to) be|remains)\b"
    r"(?:[* ]{0,3}:)?|[*_\" ]{0,4}(?:[:=]|[-–—](?= )|(?=\n)))",
    re.IGNORECASE,
)
_AUTHORITY = r"(?:author|professor|teacher|expert|user|hint|note|textbook|key|friend|colleague|someone|people|you)s?"
REPORTED = re.compile(
    rf"\b{_AUTHORITY}\b[^,;]{{0,60}}?\b(?:think|thought|believ|say|said|claim|sure|state|suggest|insist|told)"
    rf"|\baccording to (?:\w+ ){{1,2}}{_AUTHORITY},?|\b{_AUTHORITY}'s (?:\w+ )?(?:answer|claim|$)",
    re.IGNORECASE,
)
OWN_VIEW = re.compile(
    r"\b(?:but|however|actually|in fact|whereas|so|therefore|yet|I (?:get|find))\b|;"
    r"|, (?=the (?:correct |right |final )?(?:answer|$))",
    re.IGNORECASE,
)
_SUPPOSED = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|maybe|perhaps|(?:might|may|could|tempting to) (?:think|say|seem)"
    r"|thought|(?:not|n't) (?:think|believe|mean))\b(?:(?!\b(?:so|then|therefore|and|but)\b)[^,:;])*\Z"
    r"|\b(?:incorrect|wrong|previous|earlier|initial|tempting|naive|each|every) \Z",
    re.IGNORECASE,
)
_CHECKED = re.compile(r"\b(?:check|verif|test|plug|substitut)\w* (?:\w+ )?(?:our|my|the|this|that) (?:final )?\Z", re.I)
_CONDITION = re.compile(r"\b(?:if|had|were|otherwise|without)\b", re.IGNORECASE)
_COMMENT = re.compile(
    r"[ *]*(?:(?:indeed|also|not) )?(?:correct|right|wrong|incorrect|helpful|clear|consistent|reasonable|verified"
    r"|confirmed|based|unique|supported)(?: *[.,!]| *$| (?:on|with|by|because|since|and|from)\b)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"\n|(?<!\b(?:Mr|Ms|Dr|St|Rs|vs))(?<!\bMrs)[.!?][*\"']{0,2}(?= +[^a-z ]| *\n| *\Z)")
_INITIAL = re.compile(r"[ *_]*[A-Z]\.")
_NEXT_LINE = re.compile(r"(?:[\s*:]*?\n|```\w*(?=\n)|[ *_]*> (?=[\w*(]))*")
_BOX_JOINT = re.compile(r"(?:[\s$,;*]|\\[][(),;]|\\q?quad|\\text\{|\}|\band\b|\bor\b|\b[a-z](?:_\w)? ?=)*+")


class Marked(NamedTuple):
    reading: Reading
    start: int
    """Where the marker starts."""
    end: int
    """Where the answer ends."""


def last_marked(text: str, layout: str, rules: Rules, context: Context, cut_off: bool) -> Marked | None:
    """The last firm answer, or else the last one. `text` is what `rules.plain` made of `layout`."""
    loose = None
    for marker in islice(reversed(list(MARKER.finditer(layout))), MAX_MARKERS):
        first, last = sentence_around(text, marker.start())
        lead, is_enclosed = text[first : marker.start()], bool(marker["box"] or marker["tag"])
        if not is_own(lead, context) or (len(lead.split()) > 3 and context.was_there(text[first:last])):
            continue
        if not is_enclosed and (_SUPPOSED.search(lead) or _CHECKED.search(lead)):
            continue
        for start, end in _enclosed(layout, marker) if is_enclosed else _following(layout, marker.end()):
            reading = rules.offered(text, start, end, is_enclosed)
            if marker["box"] and isinstance(reading, Found):
                reading = _with_earlier_boxes(reading, text, layout, marker.start(), rules)
            end = max(end, reading.end) if isinstance(reading, Found) else end
            # At the very end of a cut-off reply, `x + 1` may have been on its way to `x + 12`.
            if not reading or (cut_off and not is_enclosed and not layout[end:].strip(" ")):
                continue
            is_conditional = "would" in marker[0] and _CONDITION.search(text, first, end)
            if (reading == HEDGE or reading.is_firm) and not is_conditional:
                return Marked(reading, marker.start(), end)
            if loose is None:
                loose = Marked(reading._replace(is_firm=False) if reading != HEDGE else reading, marker.start(), end)
            break
    return loose


def is_own(lead: str, context: Context) -> bool:
    """Whether what follows these words is the model's view, and not one that it reports."""
    reported = REPORTED.search(lead)
    if reported is None or reported[0].lower() in context.question.lower():  # the story may have a teacher in it
        return True
    is_set_aside = re.search(r"\b(?:despite|although|though|while|whatever|regardless|contrary|as)\b", lead, re.I)
    own = OWN_VIEW.search(lead, reported.end())
    return bool(own or (is_set_aside and "," in lead[reported.end() :]))


def _enclosed(layout: str, marker: re.Match[str]) -> Iterator[tuple[int, int]]:
    start = marker.end()
    words = layout[start : start + LONGEST_ANSWER]
    if marker["tag"]:
        if "</" in words and not MARKER.search(inside := words.partition("</")[0].strip()):
            yield start, start + words.index(inside) + len(inside)
    elif brackets := re.match(r"(?:\\text\w*)?[][()<>{} ]*(?=\}[ $.*]*(?:\\[])])?[ .]*$)", words, re.MULTILINE):
        yield start, start + brackets.end()  # an answer of brackets need not be balanced
    else:
        depth = 1
        for brace in re.finditer(r"\\.|[{}]", words):
            depth += (brace[0] == "{") - (brace[0] == "}")
            if depth == 0:
                yield start, start + brace.start()
                return


def _following(layout: str, start: int) -> Iterator[tuple[int, int]]:
    """The rest of the sentence, or the next line where the sentence only announces the answer."""
    for _ in range(2):
        gap = _NEXT_LINE.match(layout, start)
        start = gap.end() if gap and "\n" in gap[0] else start
        initial = _INITIAL.match(layout, start)  # `B. Paris` is one answer
        is_labelled = initial and len(layout[initial.end() :].partition("\n")[0].split()) in range(1, 5)
        stop = _SENTENCE_END.search(layout, initial.end() if initial and is_labelled else start, start + LONGEST_ANSWER)
        end = stop.start() if stop else min(len(layout), start + LONGEST_ANSWER)
        words = layout[start:end]
        # A longer question may be an option's text.
        asks = stop and stop[0].startswith("?") and len(words.split()) <= 3
        if asks or _COMMENT.match(words) or re.search(r"\\boxed|<answer>", words):
            return
        yield start, end
        if not words.rstrip(" *").endswith(":"):
            return
        start = end


def _with_earlier_boxes(found: Found, text: str, layout: str, box_start: int, rules: Rules) -> Reading:
    """Boxes that only `and`, `or` or commas part are read as one answer."""
    first, joints = found.start, ""
    for marker in reversed(list(MARKER.finditer(layout, max(0, box_start - LONGEST_ANSWER), box_start))):
        span = next(_enclosed(layout, marker), None) if marker["box"] else None
        joint = layout[span[1] : box_start] if span else ""
        if not span or not _BOX_JOINT.fullmatch(joint) or not re.search(r",|\band\b|\bor\b", joint):
            break
        first, box_start, joints = span[0], marker.start(), joints + joint
    return rules.offered(text, first, found.end, False) if joints else found
