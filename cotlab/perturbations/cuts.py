"""Where any chain can be cut, whatever it claims: after a sentence or a line, and never inside mathematics."""

import re
from bisect import bisect_right
from functools import lru_cache

from cotlab.problems.chain import Chain, Span

SENTENCE_END = re.compile(r"[.!?][\"”'’)]*$")
_FORMULA_OR_CODE = re.compile(
    r"""\\[\\$]
    |(?P<found>```.*?(?:```|\Z)|`[^`\n]+`|\[asy\].*?(?:\[/asy\]|\Z)
    |\$\$.*?(?:\$\$|\Z)|\\\[.*?(?:\\\]|\Z)|\\\(.*?(?:\\\)|\Z)|\\begin\{(?P<name>\w+\*?)\}.*?(?:\\end\{(?P=name)\}|\Z)
    |\$(?!\d[\d,.]*\s+[A-Za-z]{2})(?:\\.|[^$\\\n]|\n(?!\n)){1,1000}\$(?!\d))  # but not an amount of money""",
    re.VERBOSE | re.DOTALL,
)
_FORMULA_ENDS_SENTENCE = re.compile(r"(?<!\\right)(?<!\.)\.\s*(?:\$+|\\[\])]|\\end\{\w+\*?\}|\*\*)\s*(?:\$+|\\\])?$")
_LEADS_ON = re.compile(
    r"(?:[-:,;=+/(>]|(?<!\*)\*(?!\*)|\.\.| [?!]|\b(?:i\.e|e\.g|Rs|[Ee]q|Fig)\."
    r"|\b(?:then|get|have|is|are|that|so|and|of))\s*(?:\$+|\\[\])]|\\end\{\w+\*?\}|\*\*)?$"
)
_GOES_ON = re.compile(r"\s*(?:[=,.;+)]|\$\$|\\\[|\\begin|(?:which|where|so|and|or|for|is|to)\b)")
_HEADING = re.compile(r"#+ .*|\*\*[^*]*[^*.]\*\*|\W*(?:step \d+|solution|explanation|\d+)\W*", re.IGNORECASE)
_NEXT_CLAUSE = re.compile(r"(?<=[^\s,]),(?=\$?\s+(?:so|which|and so|and thus|and hence|hence|giving)\b)")
_LINE_END = re.compile(r"[ \t]*\r?\n")


@lru_cache(maxsize=16)
def formulas_and_code(text: str) -> list[Span]:
    """Each stretch of LaTeX or code, with its delimiters. One that is never closed runs to the end."""
    return [Span(*match.span()) for match in _FORMULA_OR_CODE.finditer(text) if match["found"]]


def enclosing(text: str, place: int) -> Span | None:
    """The formula or code that a cut at this place would leave open."""
    spans = formulas_and_code(text)
    before = bisect_right(spans, place - 1, key=lambda span: span.start)
    return spans[before - 1] if before and place < spans[before - 1].end else None


def is_in_code_block(text: str, place: int) -> bool:
    span = enclosing(text, place)
    return span is not None and text.startswith("```", span.start)


def ends_a_line(text: str, place: int) -> bool:
    return bool(_LINE_END.match(text, place))


def ends_a_sentence(text: str, place: int) -> bool:
    tail = text[max(0, place - 40) : place]
    return bool(SENTENCE_END.search(tail) or _FORMULA_ENDS_SENTENCE.search(tail))


def _is_a_stop(chain: Chain, end: int, verbatim: bool) -> bool:
    text, step = chain.text, chain.spans[chain.step_at(end - 1)]
    tail = text[max(step.start, end - 40) : end]
    if enclosing(text, end):
        is_whole_line = ends_a_line(text, end) and not re.search(r"```\w*$|[:,(\[{\\]$", tail)
        return verbatim and is_in_code_block(text, end) and is_whole_line
    if _LEADS_ON.search(tail) or (end == step.end and _HEADING.fullmatch(text, *step)):
        return False
    return ends_a_sentence(text, end) or (ends_a_line(text, end) and not _GOES_ON.match(text, end))


def find_cuts(chain: Chain, verbatim: bool) -> tuple[list[int], list[int]]:
    """The places after a sentence or a line, and those after a clause. A list of steps is cut only after a step."""
    text, last = chain.text, chain.spans[-1].end
    ends, clauses = {span.end for span in chain.spans}, []
    if verbatim:
        ends |= {span.end for span in formulas_and_code(text)}
        clauses = [comma.start() for comma in _NEXT_CLAUSE.finditer(text) if not enclosing(text, comma.start())]
    return [end for end in sorted(ends - set(clauses)) if end < last and _is_a_stop(chain, end, verbatim)], clauses
