import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.special import xlog1py, xlogy

from cotlab.stats.sequential import Counts, least_difference, rate_bounds
from cotlab.stats.step_search import ChainSearch, PairSearch

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/importance.py"))


def counts(right, wrong):
    return Counts(np.atleast_1d(right).astype(float), np.atleast_1d(wrong).astype(float))


@pytest.mark.parametrize(
    ("first", "second"), [((3, 17), (40, 2)), ((0, 0), (5, 3)), ((0, 30), (30, 0)), ((8, 0), (8, 0))]
)
def test_bounds_are_those_of_a_grid(first, second):
    grid, arms = np.linspace(0, 1, 801), [counts(*first), counts(*second)]
    before, after = (xlogy(arm.right, grid) + xlog1py(arm.wrong, -grid) - arm.log_forecast for arm in arms)
    kept = (grid - grid[:, None])[before[:, None] + after >= np.log(0.01)]
    assert np.ravel([least_difference(*arms, 0.01), -least_difference(*arms[::-1], 0.01)]) == pytest.approx(
        [kept.min(), kept.max()], abs=0.003
    )
    assert np.ravel(rate_bounds(arms[1], 0.01)) == pytest.approx(grid[after >= np.log(0.01)][[0, -1]], abs=0.003)


def test_fresh_samples_hold_their_level_after_a_lucky_start_and_under_peeking():
    rng, seen = np.random.default_rng(0), (counts(2, 14), counts(14, 2))
    totals, right = np.arange(4, 204, 4), rng.binomial(4, 0.5, (2, 500, 50)).cumsum(axis=2)
    first, second = (Counts(s.right + r, s.wrong + totals - r) for s, r in zip(seen, right, strict=True))
    assert (least_difference(first, second, 0.05, seen) > 0).any(axis=1).mean() <= 0.05
    assert (least_difference(first, second, 0.05) > 0).any(axis=1).mean() > 0.2  # if the luck counted


def test_the_planted_step_alone_is_found_and_nothing_where_there_is_none():
    outcomes, cases = SIMULATION["outcomes"], SIMULATION["CASES"]
    assert outcomes(cases["One step: 0.2 to 0.9"], 10)["just the planted steps"] >= 0.9
    assert outcomes(cases["No step: 0.5 throughout"], 20)["any other step"] <= 0.05


@pytest.mark.parametrize("size", [1, 2, 3, 5, 300])
@pytest.mark.parametrize("kind", [ChainSearch, PairSearch])
def test_a_chain_of_any_length_with_no_usable_reply_has_only_wide_intervals(kind, size):
    search = kind(size)
    for _ in range(3):
        arms = search.next_round(1000)
        search.tell(arms, ["failed"] * len(arms))
    assert search.asked.sum() == 96 and np.isnan(search.effects()).all()
    np.testing.assert_array_equal(search.bounds(), [[-1] * size, [1] * size])
