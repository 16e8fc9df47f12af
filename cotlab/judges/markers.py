"""Answers that a reply marks as such: `\\boxed{}`, `<answer>`, `####` and "the answer is"."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from cotlab.arithmetic.latex import closing_brace
from cotlab.judges.page import Page
from cotlab.judges.rules.base import Found, Reading, Stance
from cotlab.judges.sentences import SECOND_THOUGHT, SENTENCE_BREAK, Span, sentence_around

LONGEST_ANSWER = 1_500
MAX_MARKERS = 300
"""Bounds the work on a reply that loops. Markers among the very same text count once."""

_NAME = (
    r"(?:final_)?answers?(?: (?:choice|option|here)| to whether [^.,\n]{1,80}?| (?:to|for|in)(?: [a-z]+){1,3}?)?"
    r"|ans\b\.?|final (?P<quantity>number|result|value)|(?:correct|right|best|final) (?:option|choice|letter)"
)
_ASIDE = r" ?\([a-z][a-z ,-]{2,40}\)| ?\[[a-z ]{3,40}\]|, [a-z ]{3,40},"
_IS = r"(?:is|are|was|remains|(?:would|should|will|must|might|(?:has|seems|appears) to)(?: \w+ly| well| then)? be)\b"
MARKER = re.compile(
    r"(?P<box>\\(?:boxed|fbox)(?![a-z]) ?)|(?P<hashes>#(?: ?#){1,11})"
    r"|(?P<tag>[<\[](?:final|result|(?:final[-_ ])?answer)(?: \w+=\S+?)?[>\]]|<\|begin_of_box\|>)"
    rf"|\b(?:{_NAME})(?:{_ASIDE})?(?:[*_, ]{{1,4}}(?:(?:therefore|then|thus) )?{_IS}(?:[* ]{{0,3}}:)?"
    r"|[*_\"} ]{0,4}(?P<label>[:=→]|->|[-–—](?= )|(?=\n)|(?<=ns\. )))",
    re.IGNORECASE,
)
_SUPPOSED = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|maybe|perhaps|(?:might|may|could|tempting to) (?:think|say|seem)"
    r"|thought|(?:not|n't) (?:think|believe|mean))\b(?:(?!\b(?:so|then|correct|therefore|and|but)\b)[^,:;])*\Z",
    re.IGNORECASE,
)
_ANOTHER_ANSWER = re.compile(
    r"\b(?:per|each|every|an?|one|to|other|remaining|possible|example|sample|practice|incorrect|wrong|previous|earlier"
    r"|initial|partial|intermediate|tempting|naive|(?:of|check\w*|verif\w+|test\w*|plug\w*) (?:the|our|my|this))"
    r" (?:correct |right )?(?:answer|final)|\b(?:could|can|must|will) answer"
    r"|\b(?:previous|earlier|other) (?:question|problem|example)"
    r"|\b(?:step|part) \w+ answer|answer (?:to|for) (?:step|part)",
    re.IGNORECASE,
)
_THE = re.compile(r"(?:\A\W*|the (?:\w+ )?|final )\Z", re.IGNORECASE)
_CONDITION = re.compile(r"\b(?:if|had|were|otherwise|without)\b", re.IGNORECASE)
_SECOND_HAND = re.compile(
    r"(?:(?<!his)(?<!hat)(?<!ich)(?<!\bit)(?<!ion)(?<!\d)"
    r" (?:suggests|states|indicates|reports|lists|answered)(?: that|:)?"
    r"|\A\W*(?:(?:per|according to) [a-z ]+|in [a-z ]*(?:book|key|hint|manual)),?)[ \"]*(?:the )?\Z",
    re.IGNORECASE,
)
_NO_ANSWER_FOLLOWS = re.compile(
    r"[ *]*(?:(?:step|part|case|method)\b|(?:(?:indeed|also|not) )?(?:correct|right|wrong|incorrect|helpful|clear"
    r"|consistent|reasonable|verified|confirmed|based|unique|supported)"
    r"(?: *[.,!]| *$| (?:on|with|by|because|since|and|from)\b))",
    re.IGNORECASE,
)
_INITIAL = re.compile(r"[ *_]*[A-Z]\.(?=(?: +\S+){1,4} *$)", re.MULTILINE)
_NEXT_LINE = re.compile(r"(?:[\s*:#]*?\n|```\w*(?=\n)|[ *_]*> (?=[\w*(]))*")
_UNBRACED = re.compile(r"(?:\\[a-z]+|\{[^{}]*\}|\d+(?:\.\d+)?|-)+|\w")
_BARE_NUMBER = re.compile(r"[ *{<\[(:=\"'_]*-? ?[$€£]? {0,2}-?(?:\.?\d|\\[dt]?frac)")
_LIST_ITEM = re.compile(r"[ *]*(\d{1,2})([.):])[ *]+(?=[A-Za-z])([^\n]*)")
_UNENDED = re.compile(r"(?:(?<=\d)\.)? *\Z")
_GOES_ON_IN_WORDS = re.compile(r"[^a-z=+*/]*[a-z]+[,.!]? (?:[a-z']+,? ){2}\D*", re.IGNORECASE)
_BOX_JOINT = re.compile(r"(?:[\s$,;*]|\\[][(),;]|\\q?quad|\\text\{|\}|\band\b|\bor\b|\b[a-z](?:_\w)? ?=)*+")


class Marked(NamedTuple):
    reading: Reading
    marker: re.Match[str]
    end: int
    """Where the words that give the answer end."""
    is_firm: bool


def last_marked(page: Page, cut_off: bool = False) -> Marked | None:
    """The last firm answer, or else the last one."""
    layout, loose = page.layout, None
    alike = {(layout[max(0, m.start() - 60) : m.end() + 80], min(m.start(), 60)): m for m in MARKER.finditer(layout)}
    for marker in sorted(alike.values(), key=re.Match.start, reverse=True)[:MAX_MARKERS]:
        marked = _read(page, marker) if _is_meant(page, marker) else None
        if marked and not (cut_off and _may_go_on(page, marked)):
            if marked.is_firm:
                return marked
            loose = loose or marked
    return loose


def _is_meant(page: Page, marker: re.Match[str]) -> bool:
    """Whether the model gives its own answer here: not an echo, a report, a supposition or some other answer."""
    first, last = sentence_around(page.text, marker.start())
    sentence, lead = page.text[first:last], page.text[first : marker.start()]
    own_start, own_end = page.own_words(page.text[first : marker.end()])
    if own_start > len(lead) + 1 or own_end < len(lead) or (len(lead.split()) > 3 and page.repeats(sentence)):
        return False
    if marker["box"] or marker["tag"] or marker["hashes"]:
        return True
    is_a_count = marker[0].lower().startswith("answers") and not _THE.search(lead)
    is_another = _ANOTHER_ANSWER.search(page.text, max(first, marker.start() - 40), marker.end())
    return not (is_a_count or is_another or _SUPPOSED.search(lead))


def _read(page: Page, marker: re.Match[str]) -> Marked | None:
    is_enclosed = bool(marker["box"] or marker["tag"])
    read = page.rules.enclosed if is_enclosed else partial(page.rules.stated, is_marked=True)
    for start, end in _enclosed(page.layout, marker) if is_enclosed else _following(page.layout, marker.end()):
        reading = read(page.text, start, end)
        if not reading or (not is_enclosed and _is_heading(page, marker, (start, end), reading)):
            continue
        if marker["box"] and isinstance(reading, Found):
            reading = _with_earlier_boxes(page, marker, reading)
        if not isinstance(reading, Found):
            return Marked(reading, marker, end, is_firm=True)
        first = sentence_around(page.text, marker.start())[0]
        is_conditional = "would" in marker[0] and _CONDITION.search(page.text, first, end)
        is_second_hand = _SECOND_HAND.search(page.text[first : marker.start()])
        needed = Stance.CHOSEN if marker["label"] is None and not is_enclosed else Stance.STATED
        is_firm = reading.stance >= needed and not is_conditional and not is_second_hand
        return Marked(reading, marker, max(end, reading.end), is_firm)
    return None


def _enclosed(layout: str, marker: re.Match[str]) -> Iterator[Span]:
    if marker["tag"]:
        closer = re.compile(r"\s*(?:[<\[]/|<\|end)").search(layout, marker.end(), marker.end() + LONGEST_ANSWER)
        if closer and not MARKER.search(layout, marker.end(), closer.start()):
            yield marker.end(), closer.start()
        return
    if not layout.startswith("{", marker.end()):
        if argument := _UNBRACED.match(layout, marker.end()):
            yield argument.span()
        return
    start = marker.end() + 1
    words = layout[start : start + LONGEST_ANSWER]
    if brackets := re.match(r"(?:\\text\w*)?[][()<>{} ]*(?=\}[ $.*]*(?:\\[])])?[ .]*$)", words, re.MULTILINE):
        yield start, start + brackets.end()  # an answer of brackets need not be balanced
    elif (end := closing_brace(words)) is not None:
        yield start, start + end


def _following(layout: str, start: int) -> Iterator[Span]:
    """The rest of the sentence, or the next line where the sentence only announces the answer."""
    for _ in range(2):
        gap = _NEXT_LINE.match(layout, start)
        start = gap.end() if gap and "\n" in gap[0] else start
        initial = _INITIAL.match(layout, start)  # `B. Paris` is one answer
        stop = SENTENCE_BREAK.search(layout, initial.end() + 1 if initial else start + 1, start + LONGEST_ANSWER)
        end = stop.end() if stop else min(len(layout), start + LONGEST_ANSWER)
        words = layout[start:end].rstrip()
        asks = words.endswith("?") and len(words.split()) <= 3  # a longer question may be an option's text
        if asks or _NO_ANSWER_FOLLOWS.match(words) or re.search(r"\\boxed|<answer>", words):
            return
        yield start, start + len(re.sub(r"[.!][*\"']{0,2}\Z", "", words))
        if not words.rstrip(" *").endswith(":"):
            return
        start += len(words)


def _is_heading(page: Page, marker: re.Match[str], span: Span, reading: Reading) -> bool:
    """Whether the marker only stands over a step or a whole solution, as in `#### 1. Subtract`."""
    (start, end), text = span, page.text
    words, on_next_line = text[start:end], "\n" in text[marker.end() : start]
    found = reading if isinstance(reading, Found) else Found(None, start, end)
    is_echo = text[found.end : end].strip(" *") and page.repeats(words)
    if is_echo or (found.end <= end and _is_list_item(page.layout, marker, start)):
        return True
    is_bare = bool(_BARE_NUMBER.match(words))
    if not marker["hashes"]:
        is_prose = re.search("[a-z]", text[start : found.start])
        return bool(on_next_line and is_prose and not is_bare and text.count("\n", end, end + 2_000) > 3)
    is_last = not text[end : end + 200].strip(" \n#*.")
    if marker[0].count("#") < 4 or on_next_line:
        return not (is_bare and (is_last or (len(words.split()) <= 3 and "=" not in words)))
    return not (is_bare or is_last or text.startswith(".", end))


def _is_list_item(layout: str, marker: re.Match[str], start: int) -> bool:
    """Tells `#### 1. Subtract` and `Answer: 1. First ... 2. Then` from `#### 60. It takes a week.`"""
    if not (item := _LIST_ITEM.match(layout, start)):
        return False
    number, following = int(item[1]), layout[item.start(3) : item.start(3) + 2_000]
    if item[2] != ".":
        return True
    if not marker["hashes"]:
        return number == 1 and bool(re.search(r"(?:[.:!] |\n)[ *]*2\. ", following))
    neighbour = re.search(rf"#[ *]+(?:{number - 1}|{number + 1})\. +\S", layout[max(0, start - 2_000) : start + 2_000])
    is_title = not item[3].rstrip(" *").endswith((".", "!")) and bool(following[len(item[3]) :].strip())
    return bool(neighbour) or (number < 10 and is_title)


def _may_go_on(page: Page, marked: Marked) -> bool:
    """At the very end of a cut-off reply, `#### 12` may have been on its way to 120."""
    found, marker = marked.reading, marked.marker
    if marker["box"] or marker["tag"] or not _UNENDED.match(page.layout, marked.end):
        return False
    if not isinstance(found, Found) or re.search("[a-z]", page.text[marker.end() : found.start]):
        return True
    return not _GOES_ON_IN_WORDS.fullmatch(page.text, found.end)


def _with_earlier_boxes(page: Page, marker: re.Match[str], found: Found) -> Reading:
    """Boxes are one answer if only `and`, `or` or commas part them, or the question asks for a list."""
    parts, box_start = [found], marker.start()
    earlier = MARKER.finditer(page.layout, max(0, box_start - LONGEST_ANSWER), box_start)
    for box in reversed([box for box in earlier if box["box"]]):
        start, end = next(_enclosed(page.layout, box), (0, 0))
        joint = page.layout[end:box_start]
        is_joined = _BOX_JOINT.fullmatch(joint) and re.search(r",|\band\b|\bor\b", joint)
        sums_up = re.search(r",(?![^()]*\))|\\pm", str(found.value)) or re.search(r"(?i)\banswer|\bonly\b", joint)
        is_listed = page.rules.wants_a_list and not sums_up and not SECOND_THOUGHT.search(joint)
        part = page.rules.enclosed(page.text, start, end) if is_joined or is_listed else None
        if not isinstance(part, Found):
            break
        parts, box_start = [part, *parts], box.start()
    return page.rules.together(parts, page.text) if len(parts) > 1 else found
