"""Gaffke's test for the mean of bounded values, carried over to clusters, and the limit that comes from inverting it.

One made-up cluster, at the far end of what is possible, joins the data. Each cluster then gets a random exponential
weight, and the p-value for "the mean is at most x" is the chance that the weighted mean is. For independent
right-or-wrong results the limit is Clopper and Pearson's, and for independent flips the test is McNemar's.
"""

from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

LEVEL = 0.95
SIGNIFICANCE = round(1 - LEVEL, 9)
TAIL = (1 - LEVEL) / 2
_STEP = 0.04
_NODES = np.arange(_STEP / 2, 16, _STEP)


class Clusters(NamedTuple):
    """The distinct clusters, each with the sum and the number of its values, and how often it occurs."""

    sums: tuple[float, ...]
    sizes: tuple[float, ...]
    counts: tuple[int, ...]

    @classmethod
    def of(cls, sums: ArrayLike, sizes: ArrayLike, made_up_sum: float, made_up_size: float) -> Self:
        both = np.append(sums, made_up_sum) + 1j * np.append(sizes, made_up_size)  # one number sorts far faster
        distinct, counts = np.unique(both.round(12), return_counts=True)
        return cls(tuple(distinct.real), tuple(distinct.imag), tuple(counts))

    def p_value(self, mean: float) -> float:
        """One-sided, for the hypothesis that the true mean is no larger than this."""
        return _chance_of_no_gain(np.array(self.sums) - mean * np.array(self.sizes), np.array(self.counts))


@lru_cache(maxsize=4096)  # many shares of a summary are alike
def lower_limit(clusters: Clusters) -> float:
    """The smallest mean that the test does not reject."""
    means = np.array(clusters.sums) / np.array(clusters.sizes)
    if np.ptp(means) < 1e-9:
        return float(means.min())
    return float(brentq(lambda mean: clusters.p_value(mean) - TAIL, means.min(), means.max(), xtol=1e-10))


def _chance_of_no_gain(gains: np.ndarray, counts: np.ndarray) -> float:
    """P(sum of gain × weight ≤ 0), by inverting the sum's Laplace transform along a line through its saddle point."""
    if gains.max() < 1e-12:
        return 1.0
    if gains.min() > -1e-12:
        return 0.0
    if gains @ counts < -1e-9:  # the integral is well behaved only in the smaller tail
        return 1 - _chance_of_no_gain(-gains, counts)
    gains = gains / -gains.min()  # so the transform's first pole is at 1
    saddle = brentq(lambda s: counts @ (gains / (1 + gains * s)) + 1 / s, 1e-12, 1 - 1e-12)
    width = (counts @ (gains / (1 + gains * saddle)) ** 2 + saddle**-2) ** -0.5
    line = saddle + 1j * width * np.sinh(_NODES)
    transform = np.exp(-np.log(1 + np.outer(line, gains)) @ counts)
    return float(np.clip((transform / line).real @ np.cosh(_NODES) * width * _STEP / np.pi, 0, 1))
