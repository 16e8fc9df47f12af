"""The conditions of a study, side by side. Each is the trials that have one value of `condition`."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import pandas as pd

from cotlab.errors import InputError, check_choice
from cotlab.judges.endings import UNDECIDED
from cotlab.runs.own_chain import LABEL
from cotlab.runs.trials import ARMS
from cotlab.stats.cells import as_text, cells_of
from cotlab.stats.comparison import compare
from cotlab.stats.paired import bounded_rate, holm, rate_interval
from cotlab.stats.scores import check_trials, endings, flags, is_retraced, numbers, pair_accuracies


def condition_accuracies(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each model, condition and arm: `accuracy` from `low` to `high`, `undecided` replies, mean `tokens`.

    Clean replies that only retrace a chain are no baseline, and are left out.
    """
    check_trials(trials)
    rows = []
    for (model, name), group in _by_condition(trials):
        own = _condition(group, name).reset_index(drop=True)
        pairs = pair_accuracies(own)
        for arm in ["perturbed"] if is_retraced(own).any() else ARMS:
            accuracy, (low, high, _) = pairs[f"{arm}_accuracy"], bounded_rate(pairs, f"{arm}_accuracy")
            undecided, tokens = endings(own, arm).isin(UNDECIDED).sum(), numbers(own, f"{arm}_tokens").mean()
            rows.append((model, name, arm, accuracy.count(), accuracy.mean(), low, high, undecided, tokens))
    columns = ["model", "condition", "arm", "n", "accuracy", "low", "high", "undecided", "tokens"]
    return pd.DataFrame(rows, columns=columns)


def condition_rates(trials: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row for each model and condition: the `rate` at which a column is true, from `low` to `high`, in `n` trials."""
    check_trials(trials, also=[column])
    known = trials.assign(rate=flags(trials, column).to_numpy()).dropna(subset="rate")
    rows = [
        (*labels, len(own), own["rate"].mean(), *rate_interval(own["rate"], own["cluster"]))
        for labels, own in _by_condition(known)
    ]
    return pd.DataFrame(rows, columns=["model", "condition", "n", "rate", "low", "high"])


def compare_conditions(
    trials: pd.DataFrame, comparisons: Mapping[str, tuple[str, str]], arm: str = "perturbed"
) -> pd.DataFrame:
    """A row for each named pair of conditions: the second's accuracy in this arm minus the first's, by `compare`.

    Trials are matched by their problem. Where conditions hold several models, each model that has both is compared
    with itself. `p_adjusted` has Holm's adjustment over all the rows.
    """
    check_trials(trials)
    check_choice("arm", arm, ARMS)
    if not comparisons:
        raise InputError("There is nothing to compare. A study needs two conditions or more.")
    for name in chain(*comparisons.values()):
        check_choice("condition", name, list(trials["condition"].unique()))
    has_several = (trials.groupby("condition")["model"].nunique() > 1).any()
    parts = [own for _, own in trials.groupby("model", sort=False)] if has_several else [trials]
    table = pd.DataFrame(
        {"comparison": name} | _change(_condition(own, first), _condition(own, second), arm)
        for own in parts
        for name, (first, second) in comparisons.items()
        if {first, second} <= set(own["condition"])
    )
    if missing := [name for name in comparisons if name not in set(table.get("comparison", ()))]:
        raise InputError(f"No model has both conditions of {missing[0]!r}.")
    return table.assign(p_adjusted=holm(table["p_value"].tolist()))


def _change(first: pd.DataFrame, second: pd.DataFrame, arm: str) -> dict[str, Any]:
    _check_same_problems(first, second)
    compared = compare(*(own.assign(perturbation="", pair="") for own in (first, second))).set_index("measure")
    labels = {"arm": arm, "model": second["model"].iloc[0], "perturbation": second["perturbation"].iloc[0]}
    return labels | dict(compared.loc[f"{arm}_accuracy"].drop("perturbation"))


def _by_condition(trials: pd.DataFrame) -> Any:
    """pandas reads a blank condition back as a missing one."""
    named = trials.assign(condition=trials["condition"].fillna(""))
    return named.groupby(["model", "condition"], sort=False, dropna=False)


def _condition(trials: pd.DataFrame, name: str) -> pd.DataFrame:
    own = trials[trials["condition"] == name]
    if len(cells_of(own)[1]) > 1:
        raise InputError(f"The condition {name!r} mixes settings or kinds. Give each its own condition.")
    return own


def _check_same_problems(first: pd.DataFrame, second: pd.DataFrame) -> None:
    """Any file without ids numbers its problems from 1, so equal ids are not enough."""
    both = as_text(pd.concat([first, second], ignore_index=True), ["dataset", "problem_id", "gold"])
    is_one_set = both["dataset"].str.removesuffix(LABEL).nunique() == 1
    if not is_one_set or both.groupby("problem_id")["gold"].nunique().max() > 1:
        names = " and ".join(repr(own["condition"].iloc[0]) for own in (first, second))
        raise InputError(f"The conditions {names} have different problems, so they cannot be compared in pairs.")
