"""Inference on paired right-or-wrong results. `docs/statistics.md` gives the reasons for each choice."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from cotlab.errors import InputError
from cotlab.stats.limits import LEVEL, TAIL, Clusters, lower_limit

_WHOLE_FLIPS_ASSUMED = 3
"""With fewer, 24 problems that sometimes trip all the models are covered only 85% of the time."""


class Inference(NamedTuple):
    """A 95% interval, and the two-sided p-value for 0. The interval leaves out 0 just when that is below 0.05."""

    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan

    def around(self, estimate: float) -> "Inference":
        """An estimate leaves out failed requests, so where most failed it may lie beyond the limits."""
        return self._replace(low=min(self.low, estimate), high=max(self.high, estimate))


def drop_inference(
    least: ArrayLike, most: ArrayLike, sizes: ArrayLike, bound: float = 1, repeats: float = 1
) -> Inference:
    """The drop's interval and test, from each cluster's number of pairs and its net flips (to wrong minus to right).

    `least` and `most` are the net flips at the two extremes of how undecided replies could have ended. `bound` is the
    largest that one pair's flip can be, and `repeats` how often a problem was asked, as of pooled models.
    """
    least, most, sizes = (np.asarray(given, dtype=float) for given in (least, most, sizes))
    if not len(sizes):
        return Inference()
    low, p_of_a_drop = _one_side(least, sizes, bound, repeats)
    high, p_of_a_rise = _one_side(-most, sizes, bound, repeats)
    return Inference(low, -high, min(1.0, 2 * p_of_a_drop, 2 * p_of_a_rise))


def _one_side(net: np.ndarray, sizes: np.ndarray, bound: float, repeats: float) -> tuple[float, float]:
    """The lower limit, and the p-value for a mean of at most 0.

    If the arms were alike, clusters would flip both ways by like amounts, so the made-up one reverses a flip of the
    size that is seen. Where that does not rule out 0, the limit must allow for whole clusters that flip unseen. Pooled
    models seldom all flip on one problem, so for them "whole" shrinks as more flips are seen.
    """
    flips, typical = np.abs(net[np.abs(net) > 1e-9]), sizes.mean()
    seen = np.average(flips, weights=flips) if len(flips) else typical
    clusters = Clusters.of(net, sizes, -seen, seen / bound)
    if (p_value := clusters.p_value(0)) >= TAIL:
        whole = np.average([seen, typical], weights=[len(flips), _WHOLE_FLIPS_ASSUMED])
        whole = max(seen, whole, typical / repeats)
        clusters = Clusters.of(net, sizes, -whole, whole / bound)
    return lower_limit(clusters), p_value


def rate_interval(successes: ArrayLike, clusters: ArrayLike, at_most: ArrayLike | None = None) -> tuple[float, float]:
    """A 95% interval for a mean of values from 0 to 1. Neither end falls when a value rises.

    Where some values are undecided, `successes` has the least that each can be, and `at_most` the most.
    """
    members = pd.factorize(np.asarray(clusters), use_na_sentinel=False)[0]
    if not len(members):
        return np.nan, np.nan
    sizes = np.bincount(members)
    least = np.bincount(members, weights=np.asarray(successes, dtype=float))
    most = least if at_most is None else np.bincount(members, weights=np.asarray(at_most, dtype=float))
    low, fewest_misses = (lower_limit(Clusters.of(sums, sizes, 0, sizes.mean())) for sums in (least, sizes - most))
    return low, 1 - fewest_misses


def by_cluster(values: pd.Series, clusters: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's sum and number of values. Missing ones are left out."""
    known = values.notna().to_numpy()
    members = pd.factorize(clusters.to_numpy()[known])[0]
    return np.bincount(members, weights=values.to_numpy()[known]), np.bincount(members)


def bounded_rate(rows: pd.DataFrame, name: str) -> Inference:
    """The interval for the mean of a column from 0 to 1. The rows also have `cluster`, `NAME_least` and `NAME_most`."""
    low, high = rate_interval(rows[f"{name}_least"], rows["cluster"], rows[f"{name}_most"])
    return Inference(low, high).around(rows[name].mean())


def bounded_difference(rows: pd.DataFrame, name: str, repeats: float = 1) -> Inference:
    """Likewise for a column from -1 to 1, with its test."""
    (least, sizes), (most, _) = (by_cluster(rows[f"{name}_{end}"], rows["cluster"]) for end in ("least", "most"))
    return drop_inference(least, most, sizes, repeats=repeats).around(rows[name].mean())


def mean_interval(sums: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """A 95% t interval for a mean, from each cluster's sum and size. Its error is the jackknife's over clusters."""
    if (clusters := len(sizes)) < 2:
        return np.nan, np.nan
    without_one = (sums.sum() - sums) / (sizes.sum() - sizes)
    margin = special.stdtrit(clusters - 1, (1 + LEVEL) / 2) * np.sqrt((clusters - 1) * without_one.var())
    return float(sums.sum() / sizes.sum() - margin), float(sums.sum() / sizes.sum() + margin)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment. A missing p-value stays missing and is not counted."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def detection_power(pairs: int, drop: float, noise: float = 0.02, alpha: float = 0.05) -> float:
    """The chance that the exact McNemar test finds a true `drop`, when a share `noise` of pairs flips either way."""
    from scipy.stats import binom  # it takes half a second to import

    if not (0 < drop <= 1 and 0 <= noise <= 1 - drop and 0 < alpha < 1):
        raise InputError("drop, noise and alpha are fractions, such as 0.05, and drop + noise is at most 1.")
    flipping = drop + noise
    low, high = binom.ppf([1e-9, 1 - 1e-9], pairs, flipping)
    flips = np.arange(low, high + 1)
    # The test rejects when at most this many flips go to right.
    most = binom.ppf(alpha / 2, flips, 0.5)
    most -= binom.cdf(most, flips, 0.5) > alpha / 2
    return float(binom.pmf(flips, pairs, flipping) @ binom.cdf(most, flips, noise / 2 / flipping))


def sample_size(drop: float, noise: float = 0.02, power: float = 0.8, alpha: float = 0.05) -> int:
    """How many independent pairs detect `drop` with this power. `noise` is as in `detection_power`."""
    if not 0 < power < 0.9999:
        raise InputError(f"power is a fraction below 1, such as 0.8, not {power!r}.")

    def is_enough(pairs: int) -> bool:
        return detection_power(pairs, drop, noise, alpha) >= power

    enough = 1
    while not is_enough(enough):
        enough *= 2
    return bisect_left(range(enough), True, lo=enough // 2 + 1, key=is_enough)
