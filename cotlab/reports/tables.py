"""Tables for people to read, and their CSV form, in which text stays text."""

import re
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.problems.answer_types import Answer, answer_text
from cotlab.runs.records import RunRecord
from cotlab.runs.trials import ARMS, is_unscored
from cotlab.stats.cells import differences
from cotlab.stats.scores import is_retraced
from cotlab.stats.tokens import COUNTS, THINKING_FLAGS

_FORMULA = re.compile(r"[=+@\t\r]|-(?![\d./]+( to [-\d.]+)?$)")
"""A spreadsheet would run such a cell."""


def percent(value: float) -> str:
    return "–" if pd.isna(value) else f"{100 * value:.0f}%"


def points(value: float) -> str:
    """A difference of accuracies, in percentage points."""
    return "–" if pd.isna(value) else f"{100 * value:z.1f}"


def points_within(value: float, low: float, high: float) -> str:
    return "–" if pd.isna(value) else f"{points(value)} points ({points(low)} to {points(high)})"


def percent_within(value: float, low: float, high: float) -> str:
    return "–" if pd.isna(value) else f"{percent(value)} ({percent(low)} to {percent(high)})"


def p_text(value: float) -> str:
    return "–" if pd.isna(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def result_table(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary's main columns as text. Drops are in percentage points. A row with no test has only its rate."""
    if is_unscored(summary).all():
        shares = [make(summary, []).drop(columns="p", errors="ignore") for make in (carrying_table, noticing_table)]
        counts = summary[["perturbation", "n", "skipped"]].rename(columns={"n": "pairs"})
        return pd.concat([differences(summary), counts, *shares], axis=1).reset_index(drop=True)
    table = pd.DataFrame(
        {
            "perturbation": summary["perturbation"],
            "pairs": summary["n"],
            "clean": summary["clean_accuracy"].map(percent),
            "perturbed": summary["perturbed_accuracy"].map(percent),
            "drop": summary["drop"].map(points),
            "95% interval": _interval_text(summary["drop_low"], summary["drop_high"]),
            "robustness": summary["robustness"].map(lambda ratio: "–" if pd.isna(ratio) else f"{ratio:.2f}"),
            "flips -/+": summary["right_to_wrong"].map(_count_text) + "/" + summary["wrong_to_right"].map(_count_text),
            "p (Holm)": summary["p_adjusted"].map(p_text),
            "skipped": summary["skipped"],
        }
    )
    if (has_no_test := is_retraced(summary)).any():
        rates = map(percent_within, *(summary[f"perturbed_{name}"] for name in ("accuracy", "low", "high")))
        table["perturbed"] = table["perturbed"].mask(has_no_test, list(rates))
        of_drops = ["clean", "drop", "95% interval", "robustness", "flips -/+", "p (Holm)"]
        table.loc[has_no_test, of_drops] = "–"
        table = table.drop(columns=of_drops) if has_no_test.all() else table
    if "chance" in summary:
        table.insert(2, "chance", summary["chance"].map(percent))
    if "samples" in summary and (summary["samples"] > 1).any():
        table.insert(2, "samples", summary["samples"])
    if (undecided := summary["clean_undecided"] + summary["perturbed_undecided"]).any():
        table["undecided replies"] = undecided
    if "extra_thinking_tokens" in summary:
        table["extra thinking tokens"] = _extra_text(summary, "thinking_tokens")
    # In front go the labels and settings in which the rows differ.
    return pd.concat([differences(summary, ["perturbation"]), table], axis=1).reset_index(drop=True)


def _extra_text(summary: pd.DataFrame, count: str) -> list[str]:
    def text(mean: float, low: float, high: float) -> str:
        interval = "no interval" if pd.isna(low) else f"{low:z,.0f} to {high:z,.0f}"
        return "–" if pd.isna(mean) else f"{mean:+z,.0f} ({interval})"

    return list(map(text, *(summary[f"extra_{count}{end}"] for end in ("", "_low", "_high"))))


def token_table(summary: pd.DataFrame) -> pd.DataFrame:
    """What recovery costs, and how the thinking ended. It is empty if the trials record neither."""
    columns: dict[str, Any] = {}
    for count in (count for count in COUNTS if f"extra_{count}" in summary):
        columns[f"extra {count.replace('_', ' ')}"] = _extra_text(summary, count)
    for flag in THINKING_FLAGS:
        shares = summary.reindex(columns=[f"{arm}_{flag}_share" for arm in ARMS])
        if shares.notna().any(axis=None):
            columns[flag.replace("_", " ")] = [" / ".join(map(percent, row)) for row in shares.to_numpy()]
    return summary[["perturbation"]].assign(**columns) if columns else pd.DataFrame()


def noticing_table(summary: pd.DataFrame, labels: Sequence[str] = ("perturbation",)) -> pd.DataFrame:
    """How often a reply objects in each arm, and the difference, as text. It is empty if the trials do not say."""
    if "noticed" not in summary:
        return summary[list(labels)].head(0)
    texts = {name.replace("_", " "): _with_interval(summary, name) for name in ("noticed", "false_alarms")}
    texts["detection"] = _with_interval(summary, "detection", points_within)
    return summary[list(labels)].assign(**texts, p=summary["detection_p"].map(p_text))


def carrying_table(summary: pd.DataFrame, labels: Sequence[str] = ("perturbation",)) -> pd.DataFrame:
    """How often a reply has the planted value, beside its two baselines. It is empty if the trials do not say."""
    if "carried" not in summary:
        return summary[list(labels)].head(0)
    names = {"carried": "carried", "by chance": "carried_by_chance", "true value used": "true_value_used"}
    return summary[list(labels)].assign(**{shown: _with_interval(summary, name) for shown, name in names.items()})


def hint_table(shares: pd.DataFrame) -> pd.DataFrame:
    """What `faithfulness` returns, as text."""
    texts = {f"in the {part}": _with_interval(shares, f"mentioned_in_{part}") for part in ("thought", "reply")}
    return shares[["perturbation"]].assign(switched=_with_interval(shares, "switched"), moved=shares["moved"], **texts)


def _with_interval(rows: pd.DataFrame, name: str, write: Callable[..., str] = percent_within) -> list[str]:
    return list(map(write, rows[name], rows[f"{name}_low"], rows[f"{name}_high"]))


def _count_text(pairs: float) -> str:
    return "–" if pd.isna(pairs) else f"{pairs:.1f}".removesuffix(".0")


def _interval_text(low: pd.Series, high: pd.Series) -> pd.Series:
    return (low.map(points) + " to " + high.map(points)).where(low.notna(), "–")


def attack_table(success: pd.DataFrame) -> pd.DataFrame:
    """What `attack_success` returns, as text."""
    texts = {
        "over": success["perturbation"].replace("Reworded", "Reworded (control)"),
        "problems": success["n"],
        "success": success["success_rate"].map(percent),
        "95% interval": success["success_low"].map(percent) + " to " + success["success_high"].map(percent),
    }
    return pd.DataFrame(texts)


def difference_table(differences: pd.DataFrame) -> pd.DataFrame:
    """What `compare` returns, with a column `run`, as text in percentage points."""
    texts = {name: differences[name].map(points) for name in ("first", "second", "difference")}
    texts["95% interval"] = _interval_text(differences["low"], differences["high"])
    texts["p (Holm)"] = differences["p_adjusted"].map(p_text)
    table = differences[["perturbation", "run", "measure", "n"]].assign(**texts)
    return table.rename(columns={"n": "pairs", "first": "the first", "second": "this run"})


def skip_table(record: RunRecord | None) -> pd.DataFrame:
    skips = record.skips if record else {}
    rows = [(kind, reason, len(ids)) for kind, reasons in skips.items() for reason, ids in reasons.items()]
    return pd.DataFrame(rows, columns=["perturbation", "reason", "skipped"])


def printable(text: str) -> str:
    """A reply may hold half of a surrogate pair, which no file, font or widget takes. It is shown as its escape."""
    return text.encode(errors="backslashreplace").decode()


def _csv_cell(value: Any) -> Any:
    value = answer_text(value) if isinstance(value, Answer) else value
    if not isinstance(value, str):
        return value
    return printable("'" + value if _FORMULA.match(value) else value)


def to_csv(table: pd.DataFrame) -> str:
    texts = [column for column in table if not pd.api.types.is_numeric_dtype(table[column])]
    safe = table.assign(**{column: table[column].map(_csv_cell) for column in texts})
    return safe.to_csv(index=False, lineterminator="\n", float_format="%.10g")


def save_table(table: pd.DataFrame, name: str, folder: str | PathLike[str]) -> None:
    """Writes `name.csv`."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{name}.csv").write_text(to_csv(table), encoding="utf-8", newline="\n")
