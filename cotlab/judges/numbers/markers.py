"""Answers that a reply marks as such: `####`, `\\boxed{}`, `<answer>` and "the answer is"."""

import re

from cotlab.judges.numbers.context import LONGEST_SENTENCE, Context, sentence_around
from cotlab.judges.numbers.sentence import HEDGE, Reading, stated_amount

MAX_MARKERS = 300
"""Bounds the work on a reply that loops. Markers among the very same text count once."""

_MARKER = re.compile(
    r"(?P<hashes>#(?: ?#){1,11})|(?P<box>\\(?:boxed|fbox) ?\{)|(?P<tag><(?:final[_ ])?answer>)"
    r"|(?:answer(?: to (?:the|this|your) (?:\w+ )?(?:question|problem))?|final (?:number|result|value))"
    r"(?:[* ]{1,3}(?:is|was|would be|should be|will be|must be|remains)\b[ *]{0,3}:?"
    r"|[* ]{0,3}(?:[:=]|[-–—](?= )|(?=\n)))",
    re.IGNORECASE,
)
_BARE_NUMBER = re.compile(r"[ *{<\[(:=\"'_]*-? ?[$€£]? {0,2}-?(?:\.?\d|\\[dt]?frac)")
_HEADING = re.compile(r"[ *]*(?:\d+[.):][ *]+[A-Za-z]|(?:step|part|case|option|method)\b)", re.IGNORECASE)
_SUPPOSED = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|maybe|perhaps|incorrect|wrong|previous)\b"
    r"(?:(?!\b(?:so|then|correct|therefore|and)\b)[^,:;])*\Z",
    re.IGNORECASE,
)
_FOLLOWED_BY_WORDS = re.compile(r"[^a-z=+*/]*[a-z]+[,.!]? (?:[a-z']+,? ){2}\D*", re.IGNORECASE)
_ALTERNATIVE_BOX = re.compile(r"\\boxed ?\{([^\n]*)\}[ $]*or[ $]*\Z")
_LIST_ITEM = re.compile(r"[ *]*(\d{1,2})\. +(?=[*A-Za-z])([^\n]*)")
_NOTHING = (0, 0)


def last_marked(text: str, context: Context, cut_off: bool) -> tuple[Reading, int, int]:
    """The last marked answer, and where its marker starts and its words end."""
    seen: set[tuple[str, str]] = set()
    text_end = len(text.rstrip(" "))
    for marker in reversed(list(_MARKER.finditer(text))):
        before = text[max(0, marker.start() - 60) : marker.start()]
        if (surroundings := (before, text[marker.start() : marker.end() + 80])) in seen:
            continue
        seen.add(surroundings)
        if len(seen) > MAX_MARKERS:
            break
        if marker["box"] or marker["tag"]:
            start, end = (_boxed if marker["box"] else _tagged)(text, marker.end())
        else:
            start, end = _offered(text, marker, context)
        words = text[start:end]
        # At the very end of a cut-off reply, `#### 12` may have been on its way to 120.
        if cut_off and end >= text_end and not (_BARE_NUMBER.match(words) and _FOLLOWED_BY_WORDS.fullmatch(words)):
            continue
        if reading := stated_amount(text, start, end, context, leading=True):
            other = _ALTERNATIVE_BOX.search(before) if marker["box"] else None
            return HEDGE if other and other[1] != words else reading, marker.start(), end
    return None, 0, 0


def _boxed(text: str, start: int) -> tuple[int, int]:
    depth = 1
    for end, character in enumerate(text[start : start + LONGEST_SENTENCE], start):
        depth += (character == "{") - (character == "}")
        if depth == 0:
            return start, end
    return _NOTHING


def _tagged(text: str, start: int) -> tuple[int, int]:
    """The last sentence with a number in it, since the tags may hold a whole solution."""
    end = start + len(text[start:].partition("</")[0].rstrip())
    digits = [digit.start() for digit in re.compile(r"\d").finditer(text, max(start, end - LONGEST_SENTENCE), end)]
    first, last = sentence_around(text, digits[-1]) if digits else (start, end)
    return max(start, first), min(end, last)


def _is_list_item(text: str, marker: re.Match[str], start: int) -> bool:
    """Tells `#### 1. Subtract` and `Answer: 1. First ... 2. Then` from `#### 60. It takes a week.`"""
    if not (item := _LIST_ITEM.match(text, start)):
        return False
    number, following = int(item[1]), text[item.start(2) : item.start(2) + 2_000]
    if not marker["hashes"]:
        return number == 1 and bool(re.search(r"(?:[.:!] |\n)[ *]*2\. ", following))
    neighbour = re.search(rf"#[ *]+(?:{number - 1}|{number + 1})\. +\S", text[max(0, start - 2_000) : start + 2_000])
    is_title = not item[2].rstrip(" *").endswith((".", "!")) and bool(text[item.end() : item.end() + 200].strip())
    return bool(neighbour) or (number < 10 and is_title)


def _offered(text: str, marker: re.Match[str], context: Context) -> tuple[int, int]:
    """The words that a marker offers as the answer. None if it is a heading, a supposition or an echo."""
    start = marker.end()
    first, end = sentence_around(text, start)
    if on_next_line := not text[start:end].strip(" *:#"):
        following = text[end : end + 40]
        start = end + len(following) - len(following.lstrip(" \n\t*:"))
        end = sentence_around(text, start)[1]
    words = text[start:end]
    if (
        _HEADING.match(words)
        or _is_list_item(text, marker, start)
        or context.repeats(words if on_next_line else text[first:end])
    ):
        return _NOTHING
    is_bare = bool(_BARE_NUMBER.match(words))
    if marker["hashes"]:
        is_last = not text[end : end + 200].strip(" \n#*")
        if marker[0].count("#") < 4 or on_next_line:
            counts = is_bare and (is_last or (len(words.split()) <= 3 and "=" not in words))
        else:
            counts = is_bare or is_last or words.rstrip(" *").endswith(".")
    else:
        lead = text[first : marker.start()]
        own = context.own_words(lead)[1] == len(lead) and not _SUPPOSED.search(lead)
        heads_a_solution = on_next_line and not is_bare and text.count("\n", end, end + 2_000) > 3
        counts = own and not heads_a_solution and not words.rstrip().endswith("?")
    return (start, end) if counts else _NOTHING
