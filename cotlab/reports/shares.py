"""The fates that a report shows. In a table that was saved without fates, the outcomes stand in."""

from typing import Any

import pandas as pd

from cotlab.judges.fates import FATES
from cotlab.perturbations.changes import TRUTHFUL_KINDS, as_number
from cotlab.runs.trials import FATE_OF
from cotlab.stats import fate_shares
from cotlab.stats.scores import is_answered, is_retraced
from cotlab.stats.summary import usual_place

RIGHT = "right"
"""No fate, but the sum of the right ones: the accuracy."""
_AS_FATES = {"correct": "right_silently", "wrong": "other_error"}


def _has_fates(trials: pd.DataFrame) -> bool:
    return all(
        column in trials and trials.loc[is_answered(trials, arm), column].isin(FATES).all()
        for arm, column in FATE_OF.items()
    )


def fates_of(trials: pd.DataFrame, arm: str) -> pd.Series:
    outcomes = trials[f"{arm}_outcome"].astype(object)
    fates = trials.get(FATE_OF[arm], outcomes).astype(object)
    return fates.where(fates.isin(FATES), outcomes)


def stopped_on_planted(trial: Any) -> bool:
    """Whether the row shows that its perturbed reply stopped early on the planted value."""
    if str(trial.get("fate")) != "stopped_early" or trial["perturbation"] in TRUTHFUL_KINDS:
        return False
    answer, planted = (as_number(trial.get(name)) for name in ("perturbed_value", "detail_planted"))
    return answer is not None and answer == planted


def shares_of(trials: pd.DataFrame) -> pd.DataFrame:
    """As `fate_shares`, for the kinds that have an answered pair, and with a row for `RIGHT`.

    Clean replies that only retrace a chain are no baseline, and are left out.
    """
    outcomes = {column: trials[f"{arm}_outcome"].astype(object).replace(_AS_FATES) for arm, column in FATE_OF.items()}
    coarse = fate_shares(trials.assign(**outcomes))
    right = coarse[coarse["fate"] == _AS_FATES["correct"]].assign(fate=RIGHT)
    named_back = {"fate": {fate: outcome for outcome, fate in _AS_FATES.items()}}
    shares = pd.concat([right, fate_shares(trials) if _has_fates(trials) else coarse.replace(named_back)])
    shown = shares[(shares["n"] > 0) & ~(is_retraced(shares) & (shares["arm"] == "clean"))]
    return shown.sort_values("perturbation", key=usual_place, kind="stable", ignore_index=True)
