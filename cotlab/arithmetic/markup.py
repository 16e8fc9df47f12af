"""Reads through LaTeX and Markdown without losing a character's place in the text as written."""

import re
from typing import NamedTuple

from cotlab.arithmetic.latex import WRAPPERS, math_spans

_BOLD = r"(?!(?<=[\d)])\*\*[\d(]|(?<=[ ])\*\*[ ])\*\*"  # but not a power
_GROUPS = {"fraction": ("((", ")/("), "wrapper": (" ", " "), "brace": ("(", ")")}
_SYMBOLS = {"times": "*", "over": "/", "comma": ",", "space": " ", "nothing": ""}
_MARK = re.compile(
    rf"""(?P<fraction>\\[dt]?frac\{{)|(?P<wrapper>\\(?:{WRAPPERS})\{{)
    |(?P<comma>\{{,\}}|(?<=\d)\\,(?=\d{{3}}))|(?P<brace>\{{)|(?P<close>\}})
    |(?P<times>\\(?:times|cdot)(?![a-z]))|(?P<over>\\div(?![a-z]))
    |(?P<space>\\[\\,;: ()\[\]]|\\q?quad|\\(?:begin|end)\{{\w+\*?\}}|\$\$)
    |(?P<nothing>\\(?:left|right|displaystyle)(?![a-z])|\\!|&(?=[ ]?=)|{_BOLD})
    |\\(?P<escaped>[$%&{{}}])|(?P<dollar>\$)""",
    re.VERBOSE,
)
_DELIMITER = re.compile(
    rf"\\[\\{{}}$]|\\begin\{{\w+\*?\}}|\\end\{{\w+\*?\}}|\\left\(|\\right\)|\\[()\[\]]|\$\$|{_BOLD}|[{{}}()]"
)
_CLOSERS = {"(": ")", "{": "}", "**": "**", "$$": "$$", r"\(": r"\)", r"\[": r"\]", r"\left(": r"\right)"}


class Plain(NamedTuple):
    text: str
    places: list[int]
    """For each character, the place in the written text that it comes from."""

    def written(self, start: int, end: int) -> tuple[int, int]:
        return self.places[start], self.places[end - 1] + 1


def without_markup(text: str) -> Plain:
    r"""`**\frac{48}{2} = 24**` as `((48)/(2)) = 24`."""
    delimiters = {place for start, end in math_spans(text) for place in (start, end - 1)}
    parts: list[str] = []
    places: list[int] = []
    closers: list[str] = []
    done = 0
    for mark in _MARK.finditer(text):
        if mark.start() < done:
            continue
        parts.append(text[done : mark.start()])
        places += range(done, mark.start())
        kind, done = str(mark.lastgroup), mark.end()
        if kind in _GROUPS:
            plain, closer = _GROUPS[kind]
            closers.append(closer)
        elif kind == "close":
            plain = closers.pop() if closers else "}"
            if plain == ")/(" and text.startswith("{", done):
                closers.append("))")
                done += 1
        elif kind == "dollar":
            plain = " " if mark.start() in delimiters else "$"
        else:
            plain = mark["escaped"] or _SYMBOLS[kind]
        parts.append(plain)
        places += [done - 1 if kind in ("close", "escaped") else mark.start()] * len(plain)
    return Plain("".join(parts) + text[done:], [*places, *range(done, len(text))])


def closers_at(text: str, cut: int) -> list[str]:
    """What closes the brackets, bold type and mathematics that are open at `cut`, innermost first."""
    paragraph = text.rfind("\n\n", 0, cut) + 1
    found = [(mark.start(), mark[0]) for mark in _DELIMITER.finditer(text, paragraph, cut)]
    found += [(start, "$") for start, end in math_spans(text) if start < cut < end and text[start + 1] != "$"]
    waiting: list[str] = []
    for _, mark in sorted(found):
        if waiting and mark == waiting[-1]:
            waiting.pop()
        elif mark in _CLOSERS or mark == "$" or mark.startswith(r"\begin"):
            waiting.append(_CLOSERS.get(mark, mark.replace("begin", "end", 1)))
    return waiting[::-1]
