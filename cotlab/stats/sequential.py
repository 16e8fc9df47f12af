"""Intervals for rates and their differences that hold however the samples were shared out, and whenever they stop.

They are confidence sequences (Robbins 1970). Before each sample its outcome is forecast from the earlier ones of its
arm. By Ville's inequality, the chance that these forecasts ever beat the true rates' likelihood by a factor of
1 / alpha is at most alpha. An interval holds the rates that are not so beaten.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, xlog1py, xlogy

Array = NDArray[np.float64]
_LOG_PULLS, _HALVINGS = (-8.0, 20.0), 20


class Counts(NamedTuple):
    """Of right and of wrong replies, with an element for each arm."""

    right: Array
    wrong: Array

    def at(self, arms: NDArray[np.intp]) -> "Counts":
        return Counts(self.right[arms], self.wrong[arms])

    def since(self, earlier: "Counts") -> "Counts":
        return Counts(self.right - earlier.right, self.wrong - earlier.wrong)

    @property
    def flipped(self) -> "Counts":
        return Counts(self.wrong, self.right)

    @property
    def rate(self) -> Array:
        """NaN for an arm with no sample."""
        with np.errstate(invalid="ignore"):
            return self.right / (self.right + self.wrong)

    @property
    def log_forecast(self) -> Array:
        """The log-probability that was forecast for these outcomes, one by one, from Jeffreys' prior."""
        return betaln(self.right + 0.5, self.wrong + 0.5) - betaln(0.5, 0.5)


def rate_bounds(counts: Counts, alpha: float) -> tuple[Array, Array]:
    floor = counts.log_forecast + np.log(alpha)
    return 1 - _largest_sum([counts.flipped], floor), _largest_sum([counts], floor)


def least_difference(
    first: Counts, second: Counts, alpha: Array | float, seen: tuple[Counts, Counts] | None = None
) -> Array:
    """The lower bound of the second rate minus the first. What was `seen` informs the forecasts, but is no evidence."""
    floor = first.log_forecast + second.log_forecast + np.log(alpha)
    if seen:
        floor = floor - seen[0].log_forecast - seen[1].log_forecast
        first, second = first.since(seen[0]), second.since(seen[1])
    return 1 - _largest_sum([first, second.flipped], floor)


def _largest_sum(arms: list[Counts], floor: Array) -> Array:
    """The largest sum of rates whose log-likelihood reaches `floor`, found by halving on its Lagrange multiplier."""
    right, wrong = np.array([arm.right for arm in arms]), np.array([arm.wrong for arm in arms])

    def rates(log_pull: Array) -> Array:
        """Each maximises its log-likelihood plus pull * rate."""
        pull = np.exp(log_pull)
        excess = pull - right - wrong
        return np.clip((excess + np.sqrt(excess**2 + 4 * pull * right)) / (2 * pull), 0, 1)

    inside, outside = (np.full(floor.shape, end) for end in _LOG_PULLS)
    for _ in range(_HALVINGS):
        tried = rates(middle := (inside + outside) / 2)
        holds = (xlogy(right, tried) + xlog1py(wrong, -tried)).sum(axis=0) >= floor
        inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
    return np.where(wrong == 0, 1, rates(outside)).sum(axis=0)
