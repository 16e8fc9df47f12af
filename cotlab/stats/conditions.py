"""The conditions of a study, side by side. Each is the trials that have one value of `condition`."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from cotlab.errors import InputError, check_choice
from cotlab.judges.endings import UNDECIDED
from cotlab.runs.trials import ARMS
from cotlab.stats.cells import cells_of
from cotlab.stats.comparison import compare
from cotlab.stats.paired import holm
from cotlab.stats.scores import accuracies, by_pair, check_trials, endings, extremes, is_retraced, numbers
from cotlab.stats.summary import accuracy_interval


def condition_accuracies(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each condition and arm: its `accuracy` from `low` to `high`, its `undecided` replies and mean `tokens`.

    Clean replies that only retrace a chain are no baseline, and are left out.
    """
    check_trials(trials)
    rows = []
    for name, own in trials.groupby("condition", sort=False):
        arms = ["perturbed"] if is_retraced(own).any() else ARMS
        rows += [{"condition": name, "arm": arm} | _of_arm(own.reset_index(drop=True), arm) for arm in arms]
    return pd.DataFrame(rows)


def _of_arm(trials: pd.DataFrame, arm: str) -> dict[str, Any]:
    cell, labels = cells_of(trials)
    if len(labels) > 1:
        name = trials["condition"].iloc[0]
        raise InputError(f"The condition {name!r} mixes models, settings or kinds. Give each its own condition.")
    pairs = by_pair(trials, cell, accuracies(trials).join(extremes(trials)))
    low, high = accuracy_interval(pairs, arm)
    return {
        "n": pairs["drop"].count(),
        "accuracy": pairs[f"{arm}_accuracy"].mean(),
        "low": low,
        "high": high,
        "undecided": endings(trials, arm).isin(UNDECIDED).sum(),
        "tokens": numbers(trials, f"{arm}_tokens").mean(),
    }


def compare_conditions(
    trials: pd.DataFrame, comparisons: Mapping[str, tuple[str, str]], arm: str = "perturbed"
) -> pd.DataFrame:
    """A row for each named pair of conditions: the second's accuracy in this arm minus the first's, by `compare`.

    Trials are matched by their problem. `p_adjusted` has Holm's adjustment over these comparisons.
    """
    check_trials(trials)
    check_choice("arm", arm, ARMS)
    if not comparisons:
        raise InputError("There is nothing to compare. A study needs two conditions or more.")
    rows = []
    for name, names in comparisons.items():
        first, second = (_condition(trials, each) for each in names)
        compared = compare(*(own.assign(perturbation="", pair="") for own in (first, second))).set_index("measure")
        labels = {"comparison": name, "arm": arm, **second[["model", "perturbation"]].iloc[0]}
        rows.append(labels | dict(compared.loc[f"{arm}_accuracy"].drop("perturbation")))
    table = pd.DataFrame(rows)
    return table.assign(p_adjusted=holm(table["p_value"].tolist()))


def _condition(trials: pd.DataFrame, name: str) -> pd.DataFrame:
    check_choice("condition", name, list(trials["condition"].unique()))
    return trials[trials["condition"] == name]
