"""The conditions of a study, and the changes from one to another, as tables."""

import pandas as pd

from cotlab.reports.tables import p_text, percent, percent_within, points_within
from cotlab.stats.conditions import condition_accuracies


def condition_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Each condition's accuracy in each arm as text, with its 95% interval. Undecided replies widen that."""
    rows = condition_accuracies(trials)
    texts = {
        "pairs": rows["n"],
        "right": list(map(percent_within, rows["accuracy"], rows["low"], rows["high"])),
        "undecided replies": rows["undecided"],
        "mean tokens": ["–" if pd.isna(mean) else f"{mean:.0f}" for mean in rows["tokens"]],
    }
    return _named(rows, "condition").assign(**texts)


def change_table(changes: pd.DataFrame) -> pd.DataFrame:
    """What `compare_conditions` returns, as text."""
    texts = {
        "problems": changes["n"].astype(int),
        "from": changes["first"].map(percent),
        "to": changes["second"].map(percent),
        "change": list(map(_change_text, changes["difference"], changes["low"], changes["high"])),
        "p (Holm)": changes["p_adjusted"].map(p_text),
    }
    return _named(changes, "comparison").assign(**texts)


def _named(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """What tells the rows apart. A model is named only beside others."""
    return rows[["model", column, "arm"] if rows["model"].nunique() > 1 else [column, "arm"]]


def _change_text(difference: float, low: float, high: float) -> str:
    return "no test" if pd.isna(low) else points_within(difference, low, high)
