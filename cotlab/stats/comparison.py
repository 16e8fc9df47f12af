"""Two runs on the same pairs, with a paired test."""

from typing import Any

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.runs.trials import GROUP_COLUMNS
from cotlab.stats.paired import drop_interval, holm, sign_flip_p_value
from cotlab.stats.summary import is_judged, is_right, refuse_attacks

_KEY = ["perturbation", "problem_id", "pair"]
MEASURES = ("clean_accuracy", "perturbed_accuracy", "drop")


def compare(first: pd.DataFrame, second: pd.DataFrame, accept_other_unit: bool = False) -> pd.DataFrame:
    """For each kind and measure: both runs' values on the pairs that they share, and second minus first.

    Two pairs are the same if their question and both prefixes are. Holm's rule goes across the kinds of a measure.
    """
    both = _scores(first, accept_other_unit).merge(_scores(second, accept_other_unit), on=_KEY, suffixes=("", "_2"))
    if both.empty:
        raise InputError("The two runs share no judged pair. Run both on the same problems, kinds, design and seed.")
    table = pd.DataFrame(
        {"perturbation": kind, "measure": measure} | _difference(pairs, measure)
        for kind, pairs in both.groupby("perturbation", sort=False)
        for measure in MEASURES
    )
    return table.assign(p_adjusted=table.groupby("measure")["p_value"].transform(holm))


def _scores(trials: pd.DataFrame, accept_other_unit: bool) -> pd.DataFrame:
    if not {*GROUP_COLUMNS, *_KEY} <= set(getattr(trials, "columns", ())):
        raise InputError("compare takes two tables of trials, as `run` and `load_run` return them.")
    refuse_attacks(trials)
    if len(trials[GROUP_COLUMNS[:-1]].drop_duplicates()) > 1:
        raise InputError("Each side of a comparison must be one model in one setting. Select its trials first.")
    judged = trials[is_judged(trials)].drop_duplicates(_KEY)
    clean, perturbed = (is_right(judged, arm, accept_other_unit).astype(int) for arm in ("clean", "perturbed"))
    return judged[[*_KEY, "cluster"]].assign(clean_accuracy=clean, perturbed_accuracy=perturbed, drop=clean - perturbed)


def _difference(pairs: pd.DataFrame, measure: str) -> dict[str, Any]:
    first, second = pairs[measure], pairs[f"{measure}_2"]
    clusters = pd.factorize(pairs["cluster"])[0]
    net = np.bincount(clusters, weights=second - first)
    low, high = drop_interval(net, np.bincount(clusters), bound=2 if measure == "drop" else 1)
    return {
        "n": len(pairs),
        "first": first.mean(),
        "second": second.mean(),
        "difference": (second - first).mean(),
        "low": low,
        "high": high,
        "p_value": sign_flip_p_value(net),
    }
