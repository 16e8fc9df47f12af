"""Sentences on what makes a summary's drops hard to trust."""

import numpy as np
import pandas as pd

from cotlab.stats.cells import names_in
from cotlab.stats.fates import is_mostly_early_stopping
from cotlab.stats.scores import flags, numbers

LOWEST_USEFUL_ACCURACY = 0.25
HIGHEST_HARMLESS_CUT_OFF = 0.10


def cautions(summary: pd.DataFrame) -> list[str]:
    """For each model and setting. The setting is named where a model has several."""
    return [
        f"{name} ({', '.join(kinds.unique())}): {text}"
        for name, rows in summary.groupby(names_in(summary, "model").to_numpy(), sort=False)
        for kinds, text in _checks(rows)
        if len(kinds)
    ]


def _checks(rows: pd.DataFrame) -> list[tuple[pd.Series, str]]:
    kinds, cut_off = rows["perturbation"], rows[["clean_truncated_share", "perturbed_truncated_share"]].max(axis=1)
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
        (
            kinds[cut_off > HIGHEST_HARMLESS_CUT_OFF],
            f"over {HIGHEST_HARMLESS_CUT_OFF:.0%} of one arm's replies were cut off, and they count as not right. "
            "Compare the drop without them, or raise max_tokens.",
        ),
        (
            kinds[is_mostly_early_stopping(rows)],
            "early stopping makes up most of the drop: the model gave the last result that it was handed as its "
            "answer. So the drop says more about ending a solution too soon than about carrying an error through it.",
        ),
        (
            kinds[rows.filter(["failed", "clean_failed", "perturbed_failed"]).any(axis=1)],
            "some requests failed, and their pairs are left out. Run again to ask for them.",
        ),
        *((kinds.iloc[[i]], _uneven(rows.iloc[i])) for i in np.flatnonzero(flags(rows, "failed_unevenly") == 1)),
    ]


def _uneven(row: pd.Series) -> str:
    return (
        f"the failed requests fell unevenly on the two arms ({row['clean_failed']} clean, {row['perturbed_failed']} "
        "perturbed), so leaving them out may bias the drop. Had they been answered, it could be anywhere from "
        f"{100 * row['drop_least']:z.1f} to {100 * row['drop_most']:z.1f} points."
    )
