"""The conditions of a study, side by side. Each is the trials that have one value of `condition`."""

from collections.abc import Mapping

import pandas as pd

from cotlab.errors import InputError, check_choice
from cotlab.judges.endings import UNDECIDED
from cotlab.runs.own_chain import LABEL
from cotlab.runs.trials import ARMS
from cotlab.stats.cells import as_text, cells_of
from cotlab.stats.comparison import compare
from cotlab.stats.paired import bounded_rate, holm
from cotlab.stats.scores import check_trials, endings, is_retraced, numbers, pair_accuracies


def condition_accuracies(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each condition and arm: its `accuracy` from `low` to `high`, its `undecided` replies and mean `tokens`.

    Clean replies that only retrace a chain are no baseline, and are left out.
    """
    check_trials(trials)
    rows = []
    for name in trials["condition"].unique():
        own = _condition(trials, name).reset_index(drop=True)
        pairs = pair_accuracies(own)
        for arm in ["perturbed"] if is_retraced(own).any() else ARMS:
            accuracy, (low, high, _) = pairs[f"{arm}_accuracy"], bounded_rate(pairs, f"{arm}_accuracy")
            undecided, tokens = endings(own, arm).isin(UNDECIDED).sum(), numbers(own, f"{arm}_tokens").mean()
            rows.append((name, arm, accuracy.count(), accuracy.mean(), low, high, undecided, tokens))
    return pd.DataFrame(rows, columns=["condition", "arm", "n", "accuracy", "low", "high", "undecided", "tokens"])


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
        _check_same_problems(first, second)
        compared = compare(*(own.assign(perturbation="", pair="") for own in (first, second))).set_index("measure")
        labels = {"comparison": name, "arm": arm, **second[["model", "perturbation"]].iloc[0]}
        rows.append(labels | dict(compared.loc[f"{arm}_accuracy"].drop("perturbation")))
    table = pd.DataFrame(rows)
    return table.assign(p_adjusted=holm(table["p_value"].tolist()))


def _condition(trials: pd.DataFrame, name: str) -> pd.DataFrame:
    check_choice("condition", name, list(trials["condition"].unique()))
    own = trials[trials["condition"] == name]
    if len(cells_of(own)[1]) > 1:
        raise InputError(f"The condition {name!r} mixes models, settings or kinds. Give each its own condition.")
    return own


def _check_same_problems(first: pd.DataFrame, second: pd.DataFrame) -> None:
    """Any file without ids numbers its problems from 1, so equal ids are not enough."""
    both = as_text(pd.concat([first, second], ignore_index=True), ["dataset", "problem_id", "gold"])
    is_one_set = both["dataset"].str.removesuffix(LABEL).nunique() == 1
    if not is_one_set or both.groupby("problem_id")["gold"].nunique().max() > 1:
        names = " and ".join(repr(own["condition"].iloc[0]) for own in (first, second))
        raise InputError(f"The conditions {names} have different problems, so they cannot be compared in pairs.")
