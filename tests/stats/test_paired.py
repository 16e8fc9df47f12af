import itertools

import numpy as np
import pytest
from scipy import stats

from cotlab import CotlabError, sample_size
from cotlab.stats.limits import Clusters
from cotlab.stats.paired import detection_power, drop_inference, holm, rate_interval


def inferred(net):
    return drop_inference(net, net, np.ones(len(net)))


def test_exact_coverage_for_single_pairs():
    counts = np.array([(b, c, 24 - b - c) for b in range(25) for c in range(25 - b)])
    low, high, p_value = np.array([inferred(np.repeat([1, -1, 0], row)) for row in counts]).T
    assert (((low > 0) | (high < 0)) == (p_value < 0.05)).all()
    for to_wrong, to_right in itertools.product(np.arange(0, 0.7, 0.005), (0, 0.01, 0.1, 0.3)):
        chances = stats.multinomial.pmf(counts, 24, [to_wrong, to_right, 1 - to_wrong - to_right])
        drop = to_wrong - to_right
        assert chances[(low <= drop) & (drop <= high)].sum() >= 0.95, (to_wrong, to_right)


def test_the_interval_has_width_without_flips_and_is_not_needlessly_wide():
    assert inferred(np.zeros(100)) == pytest.approx((0.025**0.01 - 1, 1 - 0.025**0.01, 1))
    low, high, _ = inferred(np.repeat([1, -1, 0], [300, 100, 600]))
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.36 / 1000), rel=0.04)


@pytest.mark.parametrize(("to_wrong", "to_right"), [(1, 0), (6, 0), (7, 3), (3, 7), (5, 5), (400, 340), (400, 3)])
def test_single_pairs_give_the_exact_mcnemar_test(to_wrong, to_right):
    expected = stats.binomtest(to_wrong, to_wrong + to_right).pvalue
    assert inferred([1] * to_wrong + [-1] * to_right + [0] * 9).p_value == pytest.approx(expected, rel=1e-6, abs=0)


def test_the_p_value_is_the_chance_under_random_weights():
    sums, sizes = np.array([3, 2, 0.5, -1, 0, 1, 4, -2]), np.array([3, 2, 1, 5, 2, 1, 6, 2])
    weights = np.random.default_rng(0).exponential(size=(400_000, 8))
    clusters = Clusters.of(sums[:-1], sizes[:-1], sums[-1], sizes[-1])
    for mean in (-0.1, 0.2, 0.7):
        assert clusters.p_value(mean) == pytest.approx(np.mean(weights @ sums <= mean * weights @ sizes), abs=0.002)


@pytest.mark.parametrize(("right", "pairs"), [(0, 1), (10, 40), (48, 48), (3, 1000), (99_990, 100_000)])
def test_independent_results_get_clopper_and_pearsons_interval(right, pairs):
    found = rate_interval(np.arange(pairs) < right, np.arange(pairs))
    assert found == pytest.approx(tuple(stats.binomtest(right, pairs).proportion_ci()), abs=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_a_rates_interval_never_falls_as_its_count_rises(seed):
    clusters = np.random.default_rng(seed).integers(0, 36, 48)
    intervals = [rate_interval(np.arange(48) < right, clusters) for right in range(49)]
    assert (np.diff(intervals, axis=0) > 0).all()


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
