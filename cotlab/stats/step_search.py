"""Where to sample next, so as to find the steps that move accuracy. It sees only counts, never a model.

An arm is a prefix that is sampled, and a contrast is the difference of two arms' accuracies. No choice depends on the
budget, so a larger one begins with the very requests of a smaller one. The intervals do not depend on the choices
being good.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cotlab.stats.sequential import Array, Counts, difference_bounds, rate_bounds

ALPHA = 0.05
"""The chance that any of a chain's intervals misses. Half is shared by all contrasts, and half by the candidates."""
ROUND, SAMPLES_A_GROWTH = 32, 512
"""A round has this many requests, and as many more after each 512, since narrow batches are slow."""
EXPECTED_JUMPS = 1.5
EXPLORING = 0.5
"""The weight that is spread over the whole chain, beside the weight of 1 that a sure jump has."""
SETTLED = 0.25
"""The share of its weight that a contrast keeps once it is significant."""
CANDIDATE_CHANCE = 0.7


def round_size(asked: int) -> int:
    return ROUND * (1 + asked // SAMPLES_A_GROWTH)


class Search:
    """Contrast `i` is arm `second[i]` minus arm `first[i]`. A subclass says where a difference is likely."""

    portion = 8

    def __init__(self, first: NDArray[np.intp], second: NDArray[np.intp]) -> None:
        self.first, self.second, arms = first, second, 1 + max(first.max(), second.max())
        self.asked, self.counts = np.zeros(arms, int), Counts(np.zeros(arms), np.zeros(arms))
        self.candidates: dict[int, Counts] = {}
        """The contrasts that were put up for confirmation, in order, each with the counts at that time."""

    def next_round(self, most: int) -> list[int]:
        """An arm for each request, of at most `most`."""
        size, asked = round_size(self.asked.sum()), self.asked.copy()
        chances = self._chances()
        for contrast in np.argsort(-chances)[: np.sum(chances > CANDIDATE_CHANCE)]:
            self.candidates.setdefault(int(contrast), Counts(self.counts.right.copy(), self.counts.wrong.copy()))
        low, high = self.bounds() if self.candidates else (np.zeros(len(chances)),) * 2
        weights, chosen = self._weights(np.where((low > 0) | (high < 0), SETTLED, 1)), []
        for _ in range(size // self.portion):
            chosen.append(arm := int(np.argmax(weights / (asked + self.portion))))
            asked[arm] += self.portion
        return (chosen * self.portion)[:most]

    def tell(self, arms: Iterable[int], are_right: Iterable[bool | None]) -> None:
        """None is a request that gave no answer to count."""
        for arm, is_right in zip(arms, are_right, strict=True):
            self.asked[arm] += 1
            if is_right is not None:
                (self.counts.right if is_right else self.counts.wrong)[arm] += 1

    def effects(self) -> Array:
        return self.counts.rate[self.second] - self.counts.rate[self.first]

    def bounds(self) -> tuple[Array, Array]:
        """Intervals for all contrasts at once. A candidate's is narrowed by one from its fresh samples alone."""
        first, second = self.counts.at(self.first), self.counts.at(self.second)
        low, high = difference_bounds(first, second, ALPHA / 2 / len(self.first))
        if self.candidates:
            at, rank = np.array(list(self.candidates)), np.arange(1, len(self.candidates) + 1)
            seen = [
                Counts(*np.array([then.at(arms[contrast]) for contrast, then in self.candidates.items()]).T)
                for arms in (self.first, self.second)
            ]
            shares = ALPHA / 2 / (rank * (rank + 1))  # these add up to less than ALPHA / 2, however many there are
            fresh_low, fresh_high = difference_bounds(first.at(at), second.at(at), shares, (seen[0], seen[1]))
            low[at], high[at] = np.maximum(low[at], fresh_low), np.minimum(high[at], fresh_high)
        return np.fmin(low, self.effects()), np.fmax(high, self.effects())

    def band(self) -> tuple[Array, Array]:
        """Intervals for all arms' accuracies at once."""
        return rate_bounds(self.counts, ALPHA / len(self.asked))

    def _chances(self) -> Array:
        """How likely each contrast is to differ from zero."""
        raise NotImplementedError

    def _weights(self, shares: Array) -> Array:
        """In what proportion the arms should be sampled. `shares` scales what each contrast adds."""
        raise NotImplementedError


class ChainSearch(Search):
    """Arm `k` is the cut after `k` steps. It halves the spans between sampled cuts over which accuracy may move."""

    def __init__(self, steps: int) -> None:
        super().__init__(np.arange(steps), np.arange(1, steps + 1))
        self._cuts, self._moves = np.zeros(0, int), np.zeros(0)

    def _chances(self) -> Array:
        steps = len(self.first)
        self._cuts = np.union1d(np.flatnonzero(self.asked), np.linspace(0, steps, 4).round().astype(int))
        lengths = np.diff(self._cuts)
        self._moves = _jump_chances(self.counts.at(self._cuts), lengths * EXPECTED_JUMPS / max(steps, 4))
        return np.repeat(self._moves / lengths, lengths)

    def _weights(self, shares: Array) -> Array:
        weights = np.zeros(len(self.asked))
        if not self.asked.any():
            weights[self._cuts] = 1
            return weights
        starts, ends = self._cuts[:-1], self._cuts[1:]
        lengths = ends - starts
        spans = self._moves * np.where(lengths == 1, shares[starts], 1) + EXPLORING * lengths / len(self.first)
        weights[starts] += spans / 2
        weights[ends] += spans / 2
        weights[(starts + ends)[lengths > 1] // 2] = spans[lengths > 1]
        return weights


class PairSearch(Search):
    """Each contrast has two arms of its own: `2 * i` minus `2 * i + 1`."""

    portion = 4

    def __init__(self, pairs: int) -> None:
        super().__init__(np.arange(pairs) * 2 + 1, np.arange(pairs) * 2)

    def _chances(self) -> Array:
        first, second = self.counts.at(self.first), self.counts.at(self.second)
        pooled = Counts(first.right + second.right, first.wrong + second.wrong)
        return expit(first.log_forecast + second.log_forecast - pooled.log_forecast - np.log(4))

    def _weights(self, shares: Array) -> Array:
        # An arm that was never asked comes first.
        return np.repeat(self._chances() * shares + 0.1, 2) if self.asked.all() else np.ones(len(self.asked))


def _jump_chances(cuts: Counts, expected: Array) -> Array:
    """For each span between two cuts, the posterior chance that accuracy jumps there, if it is level between jumps.

    `expected` is each span's number of jumps beforehand.
    """
    right, wrong = (np.concatenate([[0], np.cumsum(count)]) for count in cuts)
    # level[a, b] scores the cuts from a up to, but without, b as one level stretch that begins with a jump.
    level = Counts(np.abs(right - right[:, None]), np.abs(wrong - wrong[:, None])).log_forecast
    level[1:-1] += np.log(np.expm1(expected))[:, None]
    before, after = np.zeros(len(right)), np.zeros(len(right))
    for b in range(1, len(right)):
        before[b] = np.logaddexp.reduce(before[:b] + level[:b, b])
        after[-1 - b] = np.logaddexp.reduce(level[-1 - b, -b:] + after[-b:])
    return np.exp(before + after - before[-1])[1:-1]
