"""Whether a text ends by going round in a circle.

A sound working can be as repetitive as a loop: a table, a trace of code, a sum day by day. But it keeps coming to new
numbers or states, so a text that does so is never said to loop, however hopeless it looks.
"""

import re
from collections import Counter

TAIL = 40_000
"""In characters: how much of a text is read."""
FEWEST_REPEATED = 250
FEWEST_REPEATED_TERMS = 1_000
"""Characters that must be said again. Bare terms need more, since a long sum or a decimal may soundly repeat itself."""
LONGEST_COUNT = 366
"""A list may name each day of a year, and say nothing else that is new."""
LAST_PHRASES = 400
FEWEST_DOUBTS = 5

_PHRASE = r"(?:[^\W\d]{2,20},? ){2}[^\W\d]{2}"
_STATEMENT = re.compile(rf"=|[.!?]\s|。|{_PHRASE}")
_STEP_NUMBER = re.compile(rf"(?m)(?:\b(?:step|attempt) ?#?\d+|^[ #*(]{{0,9}}\d+[.)] )(?=[^=\n]{{0,60}}?{_PHRASE})")
"""Of a step in words. In "step 14: x = 4", the number is part of a trace."""
_DOUBT = re.compile(
    r"\b(?:wait(?= ?[,.!:—-]| no\b)|hold on|sorry|oops|(?:re|double)[- ]?(?:check|calculat|think)\w*"
    r"|(?:check|try|verify|think|calculat|look|start)\w* (?:\w+ ){0,3}(?:again|once more|one more time))\b"
)
_TOKEN = re.compile(r"\w+|[^\w\s]")


def loops(reply: str) -> bool:
    """Whether it ends by saying the same thing over and over, to the letter or as doubts that bring nothing new."""
    unnumbered = _STEP_NUMBER.sub(lambda step: re.sub(r"\d+", "#", step[0]), reply[-TAIL:].lower())
    text = _without_idle_counts(unnumbered)
    whole_steps = re.sub(r"\d[^\n]{0,70}\Z", "", text)  # a step that the cut has left short keeps its number
    return _is_periodic(whole_steps) or _dithers(text)


def _without_idle_counts(text: str) -> str:
    """The text with `#` for each number that only counts on by one: among doubts, or for longer than any list."""
    counts: dict[tuple[str, int], int] = {}

    def masked(found: re.Match[str]) -> str:
        place, number = re.sub(r"[\d\s]", "", text[max(0, found.start() - 2) : found.start()]), int(found[0])
        counts[place, number] = count = counts.get((place, number - 1), 0) + 1
        among_doubts = count > FEWEST_DOUBTS and _DOUBT.search(text, max(0, found.start() - 80), found.end() + 80)
        return "#" if among_doubts or count > LONGEST_COUNT else found[0]

    return re.sub(r"(?<![\d.])\d{1,9}(?!\d)", masked, text)


def _is_periodic(text: str) -> bool:
    """Whether it ends with one stretch three times in a row, or more often if the stretch is short."""
    backwards = text[::-1]
    length = FEWEST_REPEATED if _STATEMENT.search(text[-FEWEST_REPEATED:]) else FEWEST_REPEATED_TERMS
    while (period := backwards.find(backwards[:length], 1)) > 0:
        if length >= 2 * period:
            return True
        length = 2 * period
    return False


def _dithers(text: str) -> bool:
    """Whether its end doubts again and again, nearly all in phrases of four tokens that it has used twice before."""
    tokens = list(_TOKEN.finditer(text))
    words = [token[0] for token in tokens]
    phrases = list(zip(words, words[1:], words[2:], words[3:], strict=False))
    start = max(len(phrases) // 2, len(phrases) - LAST_PHRASES)
    if not phrases or len(_DOUBT.findall(text, tokens[start].start())) < FEWEST_DOUBTS:
        return False
    said, fresh = Counter(phrases[:start]), 0
    for phrase in phrases[start:]:
        fresh += said[phrase] < 2
        said[phrase] += 1
    return fresh <= (len(phrases) - start) / 10
