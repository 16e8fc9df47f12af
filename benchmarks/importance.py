"""What `cotlab.importance` finds in chains whose truth is known. It drives the search alone, with no model.

Run `python benchmarks/importance.py [CHAINS]`. It prints the tables of docs/importance.md.
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from cotlab.stats.sequential import Array
from cotlab.stats.step_search import ALPHA, ChainSearch

Case = Callable[[Array, np.random.Generator], Array]
"""From the cuts 0, 1, ..., n to the true accuracy at each."""


def one_step(cuts: Array, rng: np.random.Generator, low: float = 0.2, high: float = 0.9) -> Array:
    return np.where(cuts >= rng.choice(cuts[1:]), high, low)


def two_steps(cuts: Array, rng: np.random.Generator) -> Array:
    rise, fall = np.sort(rng.choice(cuts[1:], 2, replace=False))
    return 0.2 + 0.7 * (cuts >= rise) - 0.4 * (cuts >= fall)


def cancelled(cuts: Array, rng: np.random.Generator, width: int) -> Array:
    rise = rng.choice(cuts[1:-width])
    return np.where((rise <= cuts) & (cuts < rise + width), 0.9, 0.2)


CASES: dict[str, Case] = {
    "One step: 0.2 to 0.9": one_step,
    "One step: 0.4 to 0.7": lambda cuts, rng: one_step(cuts, rng, 0.4, 0.7),
    "No step: 0.5 throughout": lambda cuts, rng: np.full(len(cuts), 0.5),
    "Two steps: 0.2 to 0.9 to 0.5": two_steps,
    "A rise from 0.2 to 0.9, undone 5 steps later": lambda cuts, rng: cancelled(cuts, rng, 5),
    "The same, undone by the next step": lambda cuts, rng: cancelled(cuts, rng, 1),
    "A slow drift from 0.2 to 0.9": lambda cuts, rng: 0.2 + 0.7 * cuts / cuts[-1],
}


def spend(search: ChainSearch, truth: Array, budget: int, rng: np.random.Generator) -> ChainSearch:
    while left := budget - search.asked.sum():
        cuts = search.next_round(left)
        search.tell(cuts, np.where(rng.random(len(cuts)) < truth[cuts], "correct", "wrong"))
    return search


def outcomes(case: Case, chains: int, steps: int = 40, budget: int = 800) -> pd.Series:
    """Each is a share of the chains."""
    rows = []
    for seed in range(chains):
        truth = case(np.arange(steps + 1.0), rng := np.random.default_rng(seed))
        search, effects = spend(ChainSearch(steps), truth, budget, rng), np.diff(truth)
        (low, high), (band_low, band_high) = search.bounds(), search.band()
        flagged, matters = (low > 0) | (high < 0), np.abs(effects) > 0.1
        rows.append(
            {
                "just the planted steps": (flagged == matters).all() if matters.any() else np.nan,
                "any other step": (flagged & ~matters).any(),
                "all intervals hold": ((low <= effects) & (effects <= high)).all(),
                "the band holds": ((band_low <= truth) & (truth <= band_high)).all(),
                "the band shows a change": band_low.max() > band_high.min(),
            }
        )
    return pd.DataFrame(rows).astype(float).mean()


def adaptive_budget(steps: int, chains: int) -> int:
    """The first multiple of 32 at which the one planted step alone is flagged in 90% of the chains."""
    rngs = [np.random.default_rng(seed) for seed in range(chains)]
    runs = [(ChainSearch(steps), one_step(np.arange(steps + 1.0), rng), rng) for rng in rngs]
    budget, found = 0, 0
    while found < 0.9 * chains:
        budget, found = budget + 32, 0
        for search, truth, rng in runs:
            low, high = spend(search, truth, budget, rng).bounds()
            found += (((low > 0) | (high < 0)) == (np.diff(truth) > 0)).all()
    return budget


def even_budget(steps: int, chains: int) -> int:
    """The same where each cut gets as many samples. Their number is fixed, so Fisher's sharper test is valid."""
    for samples in range(15, 200):
        rights = np.arange(samples + 1)
        p_values = [[fisher_exact([[a, samples - a], [b, samples - b]]).pvalue for a in rights] for b in rights]
        flags, rng, found = np.array(p_values) <= ALPHA / steps, np.random.default_rng(0), 0
        for _ in range(chains):
            right = rng.binomial(samples, truth := one_step(np.arange(steps + 1.0), rng))
            found += (flags[right[1:], right[:-1]] == (np.diff(truth) > 0)).all()
        if found >= 0.9 * chains:
            break
    return samples * (steps + 1)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    table = {name: outcomes(case, count) for name, case in CASES.items()}
    for name in ("One step: 0.2 to 0.9", "No step: 0.5 throughout"):
        table[f"{name}; 150 steps"] = outcomes(CASES[name], count, steps=150)
    print(pd.DataFrame(table).T.to_string(float_format="{:.1%}".format, na_rep="–"))
    for length in (40, 150):
        print(f"{length} steps need {adaptive_budget(length, count)}; evenly spaced, {even_budget(length, 10 * count)}")
