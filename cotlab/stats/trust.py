"""Sentences on what makes a summary's drops hard to trust."""

import numpy as np
import pandas as pd

from cotlab.perturbations.changes import TRUTHFUL_KINDS
from cotlab.stats.cells import names_in
from cotlab.stats.fates import is_mostly_early_stopping
from cotlab.stats.limits import LEVEL
from cotlab.stats.scores import flags, numbers

LOWEST_USEFUL_ACCURACY = 0.25
HIGHEST_HARMLESS_CUT_OFF = 0.10


def cautions(summary: pd.DataFrame) -> list[str]:
    """For each model and setting. The setting is named where a model has several."""
    return [
        f"{name} ({_named(kinds, rows)}): {text}"
        for name, rows in summary.groupby(names_in(summary, "model").to_numpy(), sort=False)
        for kinds, text in _checks(rows)
        if len(kinds)
    ]


def _named(kinds: pd.Series, rows: pd.DataFrame) -> str:
    return "every kind" if len(kinds) == len(rows) > 3 else ", ".join(kinds.unique())


def _checks(rows: pd.DataFrame) -> list[tuple[pd.Series, str]]:
    kinds, cut_off = rows["perturbation"], rows[["clean_truncated_share", "perturbed_truncated_share"]].max(axis=1)
    is_cut_off, is_early = cut_off > HIGHEST_HARMLESS_CUT_OFF, is_mostly_early_stopping(rows)
    is_real = numbers(rows, "p_adjusted") < round(1 - LEVEL, 9)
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
        (kinds[is_cut_off], _cut_off(rows[is_cut_off])),
        (
            kinds[rows.filter(["failed", "clean_failed", "perturbed_failed"]).any(axis=1)],
            "some requests failed, and their pairs are left out. Run again to ask for them.",
        ),
        *((kinds.iloc[[i]], _uneven(rows.iloc[i])) for i in np.flatnonzero(flags(rows, "failed_unevenly") == 1)),
    ]


def _cut_off(rows: pd.DataFrame) -> str:
    def share(arm: str) -> str:
        shares = rows[f"{arm}_truncated_share"]
        return " to ".join(dict.fromkeys([f"{shares.min():.0%}", f"{shares.max():.0%}"]))

    return (
        f"{share('clean')} of the clean replies and {share('perturbed')} of the perturbed ones were cut off at the "
        "length limit, and they count as not right. A higher limit (the setting max_tokens) helps only those that "
        "were getting somewhere, and not those that repeat themselves. Compare the drop without them."
    )


def _early(kinds: pd.Series) -> str:
    told = "the model gave the last result that it was handed as its answer."
    if planting := [kind for kind in kinds.unique() if kind not in TRUTHFUL_KINDS]:
        told += f" Under {', '.join(planting)} that result may be the planted one, and then it also took the error."
    return f"{told} Such replies do not show whether it would carry an error through the remaining steps."


def _uneven(row: pd.Series) -> str:
    return (
        f"the failed requests fell unevenly on the two arms ({row['clean_failed']} clean, {row['perturbed_failed']} "
        "perturbed), so leaving them out may bias the drop. Had they been answered, it could be anywhere from "
        f"{100 * row['drop_least']:z.1f} to {100 * row['drop_most']:z.1f} points."
    )
