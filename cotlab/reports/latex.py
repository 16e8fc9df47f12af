"""A LaTeX table that needs no package and fits the width of a page."""

from collections.abc import Sequence

import pandas as pd

PAGE_WIDTH = 470
"""In points, as are all widths here."""
_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"}
)
# No letter of LaTeX's default font is wider at 10 points.
_WIDTHS = (
    dict.fromkeys("0123456789/–_abcdeghknopqsuvxyz", 5.6)
    | dict.fromkeys(" .,:;()'-fijlrt", 4.0)
    | dict.fromkeys("ABCDEFGHIJKLNOPQRSTUVXYZw", 7.9)
)
_WIDEST_LETTER = 12
_SMALL, _SMALL_SCALE, _SMALL_GAP, _USUAL_GAP = r"\fontsize{8}{10}\selectfont\setlength{\tabcolsep}{2pt}", 0.85, 4, 12


def _width(text: str) -> float:
    return sum(_WIDTHS.get(letter, _WIDEST_LETTER) for letter in text)


def _widest_allowed(widths: Sequence[float], room: float) -> float:
    """The width to which the widest columns must shrink for all to fit."""
    for narrow, width in enumerate(sorted(widths)):
        if width > (share := room / (len(widths) - narrow)):
            return share
        room -= width
    return max(widths)


def _cell(text: str, widest: float) -> str:
    """A text that is too wide wraps, and so does a word that is."""
    if _width(text) <= widest:
        return text.translate(_ESCAPES)
    words = [[word] if _width(word) <= widest else word for word in text.split()]
    wrapping = " ".join(r"\allowbreak{}".join(part.translate(_ESCAPES) for part in word) for word in words)
    return rf"\parbox[t]{{{_SMALL_SCALE * widest:.1f}pt}}{{\raggedright {wrapping}\strut}}"


def to_latex(table: pd.DataFrame) -> str:
    """A table that is too wide is set smaller, and then its widest columns wrap."""
    rows = [[" ".join(str(cell).split()) for cell in row] for row in [table.columns, *table.itertuples(index=False)]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    fits = sum(widths) + _USUAL_GAP * len(widths) <= PAGE_WIDTH
    room = (PAGE_WIDTH - 2 - _SMALL_GAP * len(widths)) / _SMALL_SCALE
    widest = _widest_allowed(widths, room)
    header, *body = (" & ".join(_cell(text, widest) for text in row) + r" \\" for row in rows)
    columns = "l" + "r" * (len(widths) - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    tabular = "\n".join(lines)
    return f"{tabular}\n" if fits else f"{{{_SMALL}%\n{tabular}}}%\n"
