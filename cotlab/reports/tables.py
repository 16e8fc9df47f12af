"""Tables for people to read, and their CSV, Markdown and LaTeX forms. Text stays text in each."""

import re
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.arithmetic.numerals import format_number


def percent(value: float) -> str:
    return "–" if pd.isna(value) else f"{100 * value:.0f}%"


def points(value: float) -> str:
    """A difference of accuracies, in percentage points."""
    return "–" if pd.isna(value) else f"{100 * value:z.1f}"


def points_within(value: float, low: float, high: float) -> str:
    return f"{points(value)} points ({points(low)} to {points(high)})"


def p_text(value: float) -> str:
    return "–" if pd.isna(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def result_table(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary's main columns as text. Drops are in percentage points."""
    table = pd.DataFrame(
        {
            "perturbation": summary["perturbation"],
            "pairs": summary["n"],
            "clean": summary["clean_accuracy"].map(percent),
            "perturbed": summary["perturbed_accuracy"].map(percent),
            "drop": summary["drop"].map(points),
            "95% interval": interval_text(summary["drop_low"], summary["drop_high"]),
            "robustness": summary["robustness"].map(lambda ratio: "–" if pd.isna(ratio) else f"{ratio:.2f}"),
            "flips -/+": summary["right_to_wrong"].astype(str) + "/" + summary["wrong_to_right"].astype(str),
            "p (Holm)": summary["p_adjusted"].map(p_text),
            "skipped": summary["skipped"],
        }
    )
    if summary["failed"].any():
        table["failed"] = summary["failed"]
    for column in ("condition", "judge", "delivery", "design", "dataset", "model"):
        if summary[column].nunique() > 1:
            table.insert(0, column, summary[column])
    return table.reset_index(drop=True)


def interval_text(low: pd.Series, high: pd.Series) -> pd.Series:
    return low.map(points) + " to " + high.map(points)


def attack_table(success: pd.DataFrame) -> pd.DataFrame:
    """What `attack_success` returns, as text."""
    return pd.DataFrame(
        {
            "attack": success["condition"],
            "over": success["perturbation"].replace("Reworded", "Reworded (control)"),
            "problems": success["n"],
            "success": success["success_rate"].map(percent),
            "95% interval": success["success_low"].map(percent) + " to " + success["success_high"].map(percent),
            "cut off": success["cut_off"],
            "garbled": success["garbled"],
            "other": success["refused"] + success["other_unit"],
            "skipped": success["skipped"],
        }
    )


def _csv_cell(value: Any) -> Any:
    if isinstance(value, Fraction):
        return format_number(value)
    # A spreadsheet would run such a cell as a formula.
    is_formula = isinstance(value, str) and re.match(r"[=+@\t\r]|-(?![\d./]+( to [-\d.]+)?$)", value)
    return "'" + value if is_formula else value


def to_csv(table: pd.DataFrame) -> str:
    texts = [column for column in table if not pd.api.types.is_numeric_dtype(table[column])]
    safe = table.assign(**{column: table[column].map(_csv_cell) for column in texts})
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")


def _rows(table: pd.DataFrame) -> list[list[str]]:
    rows = [list(table.columns), *table.itertuples(index=False)]
    return [[" ".join(str(cell).split()) for cell in row] for row in rows]


def as_markdown(text: object) -> str:
    """A name or a sentence that Markdown and MathJax leave as it is."""
    escaped = re.sub(r"([\\|*_`<\[~&])", r"\\\1", " ".join(str(text).split()))
    return escaped.replace("$", '<span class="tex2jax_ignore mathjax_ignore">\\$</span>')


def to_markdown(table: pd.DataFrame) -> str:
    header, *body = [[re.sub(r"([\\|*_`$<\[])", r"\\\1", cell) for cell in row] for row in _rows(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "–": "--",
}


def to_latex(table: pd.DataFrame) -> str:
    """A `tabular` that needs no package."""
    header, *body = [" & ".join(row) + r" \\" for row in _escaped_for_latex(table)]
    columns = "l" + "r" * (len(table.columns) - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def _escaped_for_latex(table: pd.DataFrame) -> list[list[str]]:
    return [[cell.translate(str.maketrans(_LATEX)) for cell in row] for row in _rows(table)]


def save_table(table: pd.DataFrame, name: str, folder: str | PathLike[str], forms: tuple[str, ...] = ("csv",)) -> None:
    """Writes `name.csv`, `name.md` or `name.tex`."""
    writers = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for form in forms:
        (Path(folder) / f"{name}.{form}").write_text(writers[form](table), encoding="utf-8", newline="\n")
