"""The fates that a report shows. In a table that was saved without fates, the outcomes stand in."""

from typing import Any

import pandas as pd

from cotlab.judges.fates import FATES
from cotlab.perturbations.changes import TRUTHFUL_KINDS, as_number
from cotlab.runs.trials import ARMS
from cotlab.stats import fate_shares
from cotlab.stats.scores import is_answered
from cotlab.stats.summary import usual_place

RIGHT = "right"
"""No fate, but the sum of the right ones: the accuracy."""
_COLUMNS = dict(zip(ARMS, ("clean_fate", "fate"), strict=True))
_AS_FATES = {"correct": "right_silently", "wrong": "other_error"}


def _has_fates(trials: pd.DataFrame) -> bool:
    return all(
        column in trials and trials.loc[is_answered(trials, arm), column].isin(FATES).all()
        for arm, column in _COLUMNS.items()
    )


def fates_of(trials: pd.DataFrame, arm: str) -> pd.Series:
    outcomes = trials[f"{arm}_outcome"].astype(object)
    fates = trials.get(_COLUMNS[arm], outcomes).astype(object)
    return fates.where(fates.isin(FATES), outcomes)


def stopped_on_planted(trial: Any) -> bool | None:
    """Whether the perturbed reply stopped early on the planted value. None if it stopped, and the row does not tell."""
    if str(trial.get("fate")) != "stopped_early" or trial["perturbation"] in TRUTHFUL_KINDS:
        return False
    answer, planted = (as_number(trial.get(name)) for name in ("perturbed_value", "detail_planted"))
    return None if answer is None or planted is None else answer == planted


def planted_stops(trials: pd.DataFrame) -> pd.Series:
    """`stopped_on_planted` of each trial."""
    is_early = (fates_of(trials, "perturbed") == "stopped_early").to_numpy()
    rows = trials.filter(["fate", "perturbation", "perturbed_value", "detail_planted"])[is_early]
    stops = pd.Series(False, trials.index, dtype="boolean")
    stops[is_early] = pd.array([*map(stopped_on_planted, rows.to_dict("records"))], dtype="boolean")
    return stops


def shares_of(trials: pd.DataFrame) -> pd.DataFrame:
    """As `fate_shares`, for the kinds that have an answered pair, and with a row for `RIGHT`."""
    outcomes = {column: trials[f"{arm}_outcome"].astype(object).replace(_AS_FATES) for arm, column in _COLUMNS.items()}
    coarse = fate_shares(trials.assign(**outcomes))
    right = coarse[coarse["fate"] == _AS_FATES["correct"]].assign(fate=RIGHT)
    named_back = {"fate": {fate: outcome for outcome, fate in _AS_FATES.items()}}
    shares = pd.concat([right, fate_shares(trials) if _has_fates(trials) else coarse.replace(named_back)])
    return shares[shares["n"] > 0].sort_values("perturbation", key=usual_place, kind="stable", ignore_index=True)
