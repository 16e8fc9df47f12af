"""Answers that a reply marks as such: `####`, `\\boxed{}` and "the answer is"."""

import re

from cotlab.judges.numbers.context import LONGEST_SENTENCE, Context, sentence_around
from cotlab.judges.numbers.sentence import HEDGE, Reading, stated_amount

MAX_MARKERS = 300
"""Bounds the work on a reply that loops. Markers among the very same text count once."""

_MARKER = re.compile(
    r"(?P<hashes>#(?: ?#){1,11})|(?P<box>\\(?:boxed|fbox) ?\{)"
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
        start, end = _boxed(text, marker.end()) if marker["box"] else _offered(text, marker, context)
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


def _offered(text: str, marker: re.Match[str], context: Context) -> tuple[int, int]:
    """The words that a marker offers as the answer. None if it is a heading, a supposition or an echo."""
    start = marker.end()
    first, end = sentence_around(text, start)
    if on_next_line := not text[start:end].strip(" *:#"):
        following = text[end : end + 40]
        start = end + len(following) - len(following.lstrip(" \n\t*:"))
        end = sentence_around(text, start)[1]
    words = text[start:end]
    if _HEADING.match(words) or context.repeats(words if on_next_line else text[first:end]):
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
