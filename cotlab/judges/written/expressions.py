"""Finds the mathematics that a sentence offers, in LaTeX or in plain text."""

import re

from cotlab.judges.written.equality import FUNCTIONS, are_equal
from cotlab.judges.written.reading import HEDGE, OR, Found, Reading, Rules, blanked, trimmed

_BOLD = re.compile(r"(?<![\w)])\*\*|\*\*(?![\w(-])|`|\\displaystyle")
_MATH_OR_WORD = re.compile(
    r"(?P<math>\$\$.+?\$\$|(?<!\\)\$(?:\\.|[^$\\])+\$(?!\d)|\\\(.+?\\\)|\\\[.+?\\\]"
    r"|\\(?:text\w*|mbox|begin|end|math[a-z]{2}) ?\{[^{}]*\}|\\[a-zA-Z]+)"
    rf"|(?<![a-zA-Z])(?:{FUNCTIONS}|sqrt|cbrt|pi|thousand|[mb]illion|inf(?:inity)?)(?![a-zA-Z])"
    r"|(?P<word>\(?(?<![\d^/+_a-zA-Z])(?:[a-zA-Z]+'[a-z]+|[a-zA-Z]{3,}(?:\^\d|[²³])?(?![\d^+_])|[aAI](?= [a-z]{3})"
    r"|(?i:is|of|to|in|or|so|we|as|at|be|by|if|it|on|an|no|my|us|do|up|i\.e\.|[ckm]m(?:\^\d|[²³])?|ft|kg)\b)"
    r"|:(?= |$)|[—✅✓#])"
)
_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[][()])|\\boxed ?(?=\{)")
_ROUNDED = re.compile(r"\(? *(?:≈|\\approx)")
_ALTERNATIVE = re.compile(rf"[ ,]*(?:(?P<either>{OR})|and)[ ,]*", re.IGNORECASE)
_SEVERAL = re.compile(r"\b(?:all|solutions|roots|values|commas?)\b", re.IGNORECASE)
_LEADS_TO_IT = re.compile(r"(?:\b(?:is|are|be|equals?|to|gets?|gives?|obtain|have|of)|'s|:)[ :]*(?:\w+ly )?\Z", re.I)
_NAMES_A_RESULT = re.compile(r"\b(?:it(?:'s| is| should be)|should be|result|final|correct)\b", re.IGNORECASE)
_DENIED = re.compile(r"(?:\bnot|n't|\bthan|instead of)(?: be| equal(?: to)?)? *\Z", re.IGNORECASE)
_FILLER = re.compile(r"(?:\W|\b(?:\w+ly|about|equal to|the|an?|therefore|thus|then|so|either|just|still|indeed)\b)*+")
_EDGES = " \t\n,;:"


class ExpressionRules(Rules):
    def __init__(self, gold: str, question: str) -> None:
        self.gold, self._asks_for_several = gold, bool(_SEVERAL.search(question))

    def plain(self, reply: str) -> str:
        return blanked(_BOLD, reply)

    def is_right(self, value: str) -> bool | None:
        return are_equal(self.gold, value)

    def are_same(self, one: str, other: str) -> bool | None:
        return are_equal(one, other)

    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        if is_enclosed:
            return _found(text, start, end)
        if "\\boxed" in text[start:end]:  # several boxes, from inside the first to inside the last
            gaps = re.finditer(r"\}(?:(?!\\boxed)[^{}]|\\text\{[ a-z,]*\})*\\boxed ?\{", text[start:end])
            cuts = [start, *(start + at for gap in gaps for at in gap.span()), end]
            parts = [_found(text, *span) for span in zip(cuts[::2], cuts[1::2], strict=True)]
            return self._together([part for part in parts if part], text)
        runs = _runs(text, start, end)
        if runs and _FILLER.fullmatch(text, start, runs[0].start):
            return self._with_the_next(runs, text)
        if isinstance(reading := self.stated(text, start, end), Found):
            return reading._replace(is_firm=False)
        word = re.fullmatch(r"\W*(?:(?:an?|the) )?([A-Za-z]+)\W*", text[start:end])
        return Found(word[1], start + word.start(1), start + word.end(1), is_firm=False) if word else None

    def stated(self, text: str, start: int, end: int) -> Reading:
        runs = [
            run for run in _runs(text, start, end) if not re.search(r"(?i)\b(?:step|case) \Z", text[: run.start][-5:])
        ]
        led = [i for i, run in enumerate(runs) if _LEADS_TO_IT.search(text[start : run.start].rstrip("$\\([ ") + " ")]
        led = [i for i in led if not text[start : runs[i].start].rstrip("$\\([ ").endswith(" of")] or led
        if not runs or (re.fullmatch(r"\s*\d+\.", text[start:end]) and text[end : end + 1] == " "):
            return None
        first = led[-1] if led else len(runs) - 1
        while first and _ALTERNATIVE.fullmatch(_between(text, runs[first - 1], runs[first])):
            first -= 1
        reading = self._with_the_next(runs[first:], text)
        if not isinstance(reading, Found):
            return reading
        is_alone = len(runs) == 1 and not re.search(
            r"[A-Za-z]{2}", text[start : reading.start] + text[reading.end : end]
        )
        if not (led or is_alone or "=" in text[start : reading.end]):
            return None
        return reading._replace(is_firm=bool(led and _NAMES_A_RESULT.search(text, start, reading.start)))

    def _with_the_next(self, runs: list[Found], text: str) -> Reading:
        count = 1
        while count < len(runs) and _ALTERNATIVE.fullmatch(_between(text, runs[count - 1], runs[count])):
            count += 1
        return self._together(runs[:count], text)

    def _together(self, parts: list[Found], text: str) -> Reading:
        """A list, two forms of one answer, or a hedge."""
        if len(parts) < 2 or are_equal(parts[0].value, parts[-1].value):
            return parts[0] if parts else None
        whole = text[parts[0].start : parts[-1].end]
        if re.search(r"\bor\b", whole) and not (self._asks_for_several or re.search(r"=|[<>]|\\[lg]e", whole)):
            return HEDGE
        joint = r" \text{ or } " if re.search(r"[<>]|\\[lg]e", whole) else ", "
        return Found(joint.join(part.value for part in parts), parts[0].start, parts[-1].end)


def _between(text: str, one: Found, other: Found) -> str:
    return _DELIMITER.sub("", text[one.end : other.start])


def _runs(text: str, start: int, end: int) -> list[Found]:
    """The stretches of mathematics between a sentence's words, but for those that it denies."""
    words = [match.span() for match in _MATH_OR_WORD.finditer(text, start, end) if match["word"]]
    spans = zip([start, *(last for _, last in words)], [*(first for first, _ in words), end], strict=True)
    found = (_found(text, first, last) for first, last in spans if not _DENIED.search(text[start:first][-30:]))
    return [run for run in found if run and re.search(r"[^\W_]|∞|∅", run.value)]


def _found(text: str, start: int, end: int) -> Found | None:
    """Without its delimiters, its punctuation, a rounded value after it and the working before it."""
    bare = blanked(_DELIMITER, text[start:end])
    if (rounded := _ROUNDED.search(bare)) and bare[: rounded.start()].strip():
        is_named = re.fullmatch(r"\s*[A-Za-z]\s*", bare[: rounded.start()])
        bare = bare[rounded.end() :].rjust(len(bare)) if is_named else bare[: rounded.start()]
    if bare.count("=") > 1 and "," not in bare:
        bare = bare.rpartition("=")[2].rjust(len(bare))
    first, last = trimmed(bare, 0, len(bare), _EDGES + "=", _EDGES + ".")
    if bare[first:last].endswith(")") and not re.search(r"[(\[]", bare):
        last -= 1
    return Found(bare[first:last], start + first, start + last) if first < last else None
