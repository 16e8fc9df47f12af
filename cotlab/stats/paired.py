"""Inference on paired right-or-wrong results. `docs/statistics.md` gives the reasons for each choice."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from cotlab.errors import InputError

LEVEL = 0.95
_WHOLE_FLIPS_ASSUMED = 3
"""With fewer, 24 problems that sometimes trip all the models are covered only 85% of the time."""


def drop_interval(net_flips: ArrayLike, sizes: ArrayLike, bound: float = 1, repeats: float = 1) -> tuple[float, float]:
    """A 95% interval for the drop, from each cluster's net flips (to wrong minus to right) and number of pairs.

    It is Bonett and Price's adjusted Wald interval, carried over to clusters: two made-up clusters of average
    size, one flipping each way, join the data before the cluster-robust variance is taken. So it keeps its
    width when nothing flips, and allows that whole clusters flip together even when the sample shows none.

    `repeats` is how often a problem was asked, as of pooled models. These seldom all flip on one problem, so the
    made-up clusters shrink to the size of the flips that are seen, but not below one model's part of a cluster.
    """
    net, size = np.asarray(net_flips, dtype=float), np.asarray(sizes, dtype=float)
    drop, typical = net.sum() / size.sum(), size.mean()
    made_up = np.clip(_flipping_together(net, typical), typical / repeats, typical)
    net, size = np.append(net, [made_up, -made_up]), np.append(size, [made_up, made_up])
    centre = net.sum() / size.sum()
    error = np.sqrt(((net - centre * size) ** 2).sum()) / size.sum()
    margin = special.stdtrit(len(net) - 1, (1 + LEVEL) / 2) * error
    return float(max(-bound, min(centre - margin, drop))), float(min(bound, max(centre + margin, drop)))


def _flipping_together(net: np.ndarray, typical: float) -> float:
    """The net flips of the cluster that an average flip is in. While few clusters flip, it stays near a whole one."""
    flips = np.abs(net[np.abs(net) > 1e-9])
    seen = np.average(flips, weights=flips) if len(flips) else 0
    return np.average([seen, typical], weights=[len(flips), _WHOLE_FLIPS_ASSUMED])


def mean_interval(sums: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """A 95% t interval for a mean, from each cluster's sum and size. Its error is the jackknife's over clusters."""
    if (clusters := len(sizes)) < 2:
        return np.nan, np.nan
    without_one = (sums.sum() - sums) / (sizes.sum() - sizes)
    margin = special.stdtrit(clusters - 1, (1 + LEVEL) / 2) * np.sqrt((clusters - 1) * without_one.var())
    return float(sums.sum() / sizes.sum() - margin), float(sums.sum() / sizes.sum() + margin)


def rate_interval(successes: ArrayLike, clusters: ArrayLike) -> tuple[float, float]:
    """Wilson's 95% interval for a share. Where clusters agree within themselves, it takes the sample as smaller."""
    hits, names = np.asarray(successes, dtype=float), np.asarray(clusters)
    members = np.unique(names if names.dtype.kind == "i" else names.astype(str), return_inverse=True)[1]
    if not len(hits):
        return np.nan, np.nan
    rate = hits.mean()
    spread = (np.bincount(members, weights=hits - rate) ** 2).sum()
    # With no variation at all, nothing shows that a cluster's members are independent.
    size = len(hits) / max(1, spread / (len(hits) * rate * (1 - rate))) if 0 < rate < 1 else members.max() + 1
    z = special.ndtri((1 + LEVEL) / 2)
    centre, margin = rate + z**2 / (2 * size), z * np.sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2))
    low, high = ((centre + sign * margin) / (1 + z**2 / size) for sign in (-1, 1))
    return float(np.clip(low, 0, rate)), float(np.clip(high, rate, 1))


def sign_flip_p_value(net_flips: ArrayLike) -> float:
    """Exact and two-sided: how often random signs on the clusters give so large a total.

    When each cluster is one pair, this is the exact McNemar test.
    """
    net = _in_whole_units(np.asarray(net_flips, dtype=float))
    chances = np.ones(1)  # of each sum of the sizes that get a plus
    for size, count in zip(*np.unique(np.abs(net[net != 0]), return_counts=True), strict=True):
        before, chances = chances, np.zeros(len(chances) + size * count)
        for pluses, chance in enumerate(stats.binom.pmf(np.arange(count + 1), count, 0.5)):
            chances[pluses * size : pluses * size + len(before)] += chance * before
    totals = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return float(min(1.0, chances[np.abs(totals) >= abs(net.sum())].sum()))


def _in_whole_units(net: np.ndarray) -> np.ndarray:
    """Means of samples are fractions. Very fine ones are rounded: alike for both signs, so the test is valid."""
    denominators = (Fraction(value).limit_denominator(10**6).denominator for value in np.unique(net))
    finest = max(64, int(100_000 / max(1, np.abs(net).sum())))
    return np.round(net * min(math.lcm(*denominators), finest)).astype(int)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's adjustment. A missing p-value stays missing and is not counted."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def detection_power(pairs: int, drop: float, noise: float = 0.02, alpha: float = 0.05) -> float:
    """The chance that the exact McNemar test finds a true `drop`, when a share `noise` of pairs flips either way."""
    if not (0 < drop <= 1 and 0 <= noise <= 1 - drop and 0 < alpha < 1):
        raise InputError("drop, noise and alpha are fractions, such as 0.05, and drop + noise is at most 1.")
    flipping = drop + noise
    low, high = stats.binom.ppf([1e-9, 1 - 1e-9], pairs, flipping)
    flips = np.arange(low, high + 1)
    # The test rejects when at most this many flips go to right.
    most = stats.binom.ppf(alpha / 2, flips, 0.5)
    most -= stats.binom.cdf(most, flips, 0.5) > alpha / 2
    return float(stats.binom.pmf(flips, pairs, flipping) @ stats.binom.cdf(most, flips, noise / 2 / flipping))


def sample_size(drop: float, noise: float = 0.02, power: float = 0.8, alpha: float = 0.05) -> int:
    """How many independent pairs detect `drop` with this power. `noise` is as in `detection_power`."""
    if not 0 < power < 0.9999:
        raise InputError(f"power is a fraction below 1, such as 0.8, not {power!r}.")
    too_few, enough = 0, 1
    while detection_power(enough, drop, noise, alpha) < power:
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (
            (too_few, middle) if detection_power(middle, drop, noise, alpha) >= power else (middle, enough)
        )
    return enough
