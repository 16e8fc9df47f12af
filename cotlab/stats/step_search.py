"""Where to sample next, so as to find the steps that move accuracy. It sees only counts, never a model.

An arm is a prefix that is sampled, and a contrast is the difference of two arms' accuracies. No choice depends on the
budget, so a larger one begins with the very requests of a smaller one. The intervals do not depend on the choices
being good.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from cotlab.judges.endings import UNDECIDED
from cotlab.stats.sequential import Array, Counts, least_difference, rate_bounds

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
        """The counts leave out undecided replies."""
        self.candidates: dict[int, tuple[Counts, Counts]] = {}
        """The contrasts that were put up for confirmation, in order, each with the `extremes` at that time."""

    def next_round(self, most: int) -> list[int]:
        """An arm for each request, of at most `most`."""
        size, asked = round_size(self.asked.sum()), self.asked.copy()
        chances = self._chances()
        for contrast in np.argsort(-chances)[: np.sum(chances > CANDIDATE_CHANCE)]:
            self.candidates.setdefault(int(contrast), self.extremes())
        low, high = self.bounds() if self.candidates else (np.zeros(len(chances)),) * 2
        weights, chosen = self._weights(np.where((low > 0) | (high < 0), SETTLED, 1)), []
        for _ in range(size // self.portion):
            chosen.append(arm := int(np.argmax(weights / (asked + self.portion))))
            asked[arm] += self.portion
        return (chosen * self.portion)[:most]

    def tell(self, arms: Iterable[int], endings: Iterable[str]) -> None:
        for arm, ending in zip(arms, endings, strict=True):
            self.asked[arm] += 1
            if ending not in UNDECIDED:
                (self.counts.right if ending == "correct" else self.counts.wrong)[arm] += 1

    def effects(self) -> Array:
        return self.counts.rate[self.second] - self.counts.rate[self.first]

    def extremes(self) -> tuple[Counts, Counts]:
        """The counts if every undecided reply had ended wrong, and if every one had ended right."""
        right, wrong = self.counts.right.copy(), self.counts.wrong.copy()
        return Counts(right, self.asked - right), Counts(self.asked - wrong, wrong)

    def bounds(self) -> tuple[Array, Array]:
        """Intervals for all contrasts at once."""
        low, high = self._lower_bounds(self.first, self.second), -self._lower_bounds(self.second, self.first)
        return np.fmin(low, self.effects()), np.fmax(high, self.effects())

    def _lower_bounds(self, before: NDArray[np.intp], after: NDArray[np.intp]) -> Array:
        """For `after` minus `before`. A candidate's is raised by one from its fresh samples alone."""
        worst, best = self.extremes()
        first, second = best.at(before), worst.at(after)
        low = least_difference(first, second, ALPHA / 2 / len(before))
        if self.candidates:
            at, rank = np.array(list(self.candidates)), np.arange(1, len(self.candidates) + 1)
            then = [(best.at(before[i]), worst.at(after[i])) for i, (worst, best) in self.candidates.items()]
            seen = [Counts(*np.array(counts).T) for counts in zip(*then, strict=True)]
            shares = ALPHA / 2 / (rank * (rank + 1))  # these add up to less than ALPHA / 2, however many there are
            low[at] = np.maximum(low[at], least_difference(first.at(at), second.at(at), shares, (seen[0], seen[1])))
        return low

    def band(self) -> tuple[Array, Array]:
        """Intervals for all arms' accuracies at once."""
        (low, _), (_, high) = (rate_bounds(counts, ALPHA / len(self.asked)) for counts in self.extremes())
        return low, high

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
