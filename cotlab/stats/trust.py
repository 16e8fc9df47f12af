"""Sentences on what makes a summary's drops easy to misread."""

import pandas as pd

from cotlab.perturbations.changes import TRUTHFUL_KINDS
from cotlab.stats.cells import names_in
from cotlab.stats.limits import SIGNIFICANCE
from cotlab.stats.scores import is_retraced, numbers

LOWEST_USEFUL_ACCURACY = 0.25
MANY_UNDECIDED = 0.10
"""Of an arm's replies."""
FEWEST_LOST = 3
"""Pairs that must be lost to early stopping before it is called most of a drop."""


def cautions(summary: pd.DataFrame) -> list[str]:
    """For each model and setting. The setting is named where a model has several."""
    found = []
    for name, rows in summary.groupby(names_in(summary, "model").to_numpy(), sort=False):
        for kinds, text in _checks(rows):
            if len(kinds):
                named = "every kind" if len(kinds) == len(rows) > 3 else ", ".join(kinds.unique())
                found.append(f"{name} ({named}): {text}" if name else f"Under {named}: {text}")
    return found


def _checks(rows: pd.DataFrame) -> list[tuple[pd.Series, str]]:
    kinds, is_early = rows["perturbation"], _is_mostly_early_stopping(rows) & ~is_retraced(rows)
    is_real = numbers(rows, "p_adjusted") < SIGNIFICANCE
    has_many_undecided = rows[["clean_undecided", "perturbed_undecided"]].max(axis=1) > MANY_UNDECIDED * rows["replies"]
    is_undecided = has_many_undecided | rows[["clean_failed", "perturbed_failed"]].any(axis=1)
    return [
        (
            kinds[rows["clean_accuracy"] < LOWEST_USEFUL_ACCURACY],
            f"clean accuracy is below {LOWEST_USEFUL_ACCURACY:.0%}, so there is little to lose and a small drop "
            "does not show robustness. Use easier problems or a larger model.",
        ),
        (
            kinds[numbers(rows, "clean_low") <= numbers(rows, "chance")],
            "clean accuracy is not clearly above what blind guesses score, so there may be nothing to lose and a "
            "small drop does not show robustness. Use more or easier problems, or a larger model.",
        ),
        (kinds[is_early & is_real], f"early stopping makes up most of the drop: {_early(kinds[is_early & is_real])}"),
        (
            kinds[is_early & ~is_real],
            "the drop is not significant, and may be luck. If it is real, early stopping may be most of it, as it is "
            f"in this sample: {_early(kinds[is_early & ~is_real])}",
        ),
        (kinds[is_undecided], _undecided(rows[is_undecided])),
    ]


def _is_mostly_early_stopping(rows: pd.DataFrame) -> pd.Series:
    drop, early = numbers(rows, "drop").round(9), numbers(rows, "drop_stopped_early").round(9)
    return (drop > 0) & (2 * early > drop + 1e-8) & ((early * numbers(rows, "n")).round(3) >= FEWEST_LOST)


def _early(kinds: pd.Series) -> str:
    told = "the model gave the result of the last step that it read as its answer."
    if planting := [kind for kind in kinds.unique() if kind not in TRUTHFUL_KINDS]:
        told += f" Under {', '.join(planting)} that result may be the planted one, and then it also took the error."
    return f"{told} Such replies do not show whether it would carry an error through the remaining steps."


def _undecided(rows: pd.DataFrame) -> str:
    trials, clean, perturbed = rows[["replies", "clean_undecided", "perturbed_undecided"]].sum()
    calls = "stopped at a call of a tool, or " * bool(rows.filter(["clean_calls", "perturbed_calls"]).any(axis=None))
    return (
        f"of {trials:,} trials, the clean reply {calls}was cut off, refused or failed in {clean:,}, "
        "and the perturbed one in "
        f"{perturbed:,}. The intervals hold however these would have ended, and are wider for it. A higher max_tokens "
        "lets cut-off replies end, and running again asks for those that failed."
    )
