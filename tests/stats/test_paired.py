import itertools

import numpy as np
import pytest
from scipy import stats

from cotlab import CotlabError, sample_size
from cotlab.stats.paired import detection_power, drop_interval, holm, sign_flip_p_value

FLIP_RATES = [(0, 0), (0.01, 0), (0.03, 0.01), (0.07, 0), (0.11, 0), (0.18, 0), (0.1, 0.1), (0.4, 0.05), (0.9, 0)]


@pytest.mark.parametrize("pairs", [24, 100])
def test_exact_coverage_for_single_pairs(pairs):
    counts = np.array([(b, c, pairs - b - c) for b in range(pairs + 1) for c in range(pairs + 1 - b)])
    low, high = np.array([drop_interval(np.repeat([1, -1, 0], row), np.ones(pairs)) for row in counts]).T
    for to_wrong, to_right in itertools.product(np.arange(0, 0.7, 0.005), (0, 0.01, 0.1, 0.3)):
        chances = stats.multinomial.pmf(counts, pairs, [to_wrong, to_right, 1 - to_wrong - to_right])
        drop = to_wrong - to_right
        assert chances[(low <= drop) & (drop <= high)].sum() >= 0.93, (to_wrong, to_right)


@pytest.mark.parametrize(
    "sizes", [[4] * 6, [2] * 12, [5] * 20, [10] * 10, [3] * 28 + [2] * 8, [1, 2, 3, 6] * 2], ids=str
)
@pytest.mark.parametrize("togetherness", [0.3, 1.0])
@pytest.mark.slow
def test_simulated_coverage_for_clusters(sizes, togetherness):
    rng, cluster, runs = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes), 2000
    for to_wrong, to_right in FLIP_RATES:
        chances = [to_wrong, to_right, 1 - to_wrong - to_right]
        shared = rng.choice([1, -1, 0], (runs, len(sizes)), p=chances)[:, cluster]
        own = rng.choice([1, -1, 0], shared.shape, p=chances)
        flips = np.where(rng.random(shared.shape) < togetherness**0.5, shared, own)
        low, high = np.array([drop_interval(np.bincount(cluster, row), sizes) for row in flips]).T
        drop = to_wrong - to_right
        assert np.mean((low <= drop) & (drop <= high)) >= 0.93, (to_wrong, to_right)


def test_the_interval_has_width_without_flips_and_is_not_needlessly_wide():
    low, high = drop_interval(np.zeros(100), np.ones(100))
    assert 0.01 < high == -low < 0.04
    low, high = drop_interval(np.repeat([1, -1, 0], [300, 100, 600]), np.ones(1000))
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.36 / 1000), rel=0.01)


@pytest.mark.parametrize(("to_wrong", "to_right"), [(6, 0), (7, 3), (3, 7), (5, 5), (400, 340)])
def test_single_pairs_give_the_exact_mcnemar_test(to_wrong, to_right):
    expected = stats.binomtest(to_wrong, to_wrong + to_right).pvalue
    assert sign_flip_p_value([1] * to_wrong + [-1] * to_right + [0] * 9) == pytest.approx(expected)


def test_clusters_flip_their_signs_together():
    net = np.array([3, 2, 2, -1, 0, 1, 4])
    totals = [abs(net @ signs) for signs in itertools.product([1, -1], repeat=len(net))]
    assert sign_flip_p_value(net) == pytest.approx(np.mean(np.array(totals) >= net.sum()))
    assert sign_flip_p_value([0, 0]) == sign_flip_p_value([20]) == 1


def test_holm():
    np.testing.assert_allclose(holm([0.04, 0.01, np.nan, 0.03, 0.6]), [0.09, 0.04, np.nan, 0.09, 0.6])


def test_the_sample_size_has_its_power_in_simulation():
    pairs = sample_size(0.1, noise=0.04)
    draws = np.random.default_rng(0).multinomial(pairs, [0.12, 0.02, 0.86], size=4000)
    p_values = 2 * stats.binom.cdf(draws[:, 1], draws[:, 0] + draws[:, 1], 0.5)
    assert np.mean(p_values < 0.05) == pytest.approx(0.8, abs=0.025)
    assert detection_power(pairs - 1, 0.1, 0.04) < 0.8 <= detection_power(pairs, 0.1, 0.04)
    with pytest.raises(CotlabError, match="fractions"):
        sample_size(5)
