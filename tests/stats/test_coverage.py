"""Seeded simulations of the drop's interval: it covers, it is not much too wide, and it agrees with the test."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cotlab import compare, robustness
from cotlab.papers.recorded import release_trials
from cotlab.stats.paired import drop_interval, mean_interval, sign_flip_p_value

RATES = [(0.03, 0.01), (0.07, 0), (0.1, 0.1), (0.15, 0.05), (0.4, 0.05)]
RUNS = 800


def simulated(rng, clusters, size, togetherness, to_wrong, to_right):
    """Each cluster's net flips. A member follows its cluster's flip, or else draws its own."""
    chances = [to_wrong, to_right, 1 - to_wrong - to_right]
    followers = rng.binomial(size, togetherness**0.5, (RUNS, clusters))
    own = rng.multinomial(size - followers, chances)
    return rng.choice([1, -1, 0], followers.shape, p=chances) * followers + own[..., 0] - own[..., 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "clusters", "size", "togetherness", "widest", "most_disagreement"),
    [
        ("pairs", 100, 1, 0, 1.3, 0.04),
        ("pairs", 36, 3, 0.3, 2, 0.12),
        ("samples", 100, 4, 0.5, 1.45, 0.08),
        ("models", 100, 13, 0, 1.2, 0.03),
        ("models", 100, 13, 0.3, 1.2, 0.05),
        ("models", 100, 13, 1, 1.3, 0.04),
        ("models", 100, 3, 0.1, 1.3, 0.04),
        ("models", 24, 13, 0.7, 1.7, 0.15),
    ],
)
def test_coverage_width_and_agreement(members, clusters, size, togetherness, widest, most_disagreement):
    rng, coverage, width, disagreements = np.random.default_rng(0), [], [], []
    sizes = np.full(clusters, 1 if members == "samples" else size)
    for to_wrong, to_right in RATES:
        nets = simulated(rng, clusters, size, togetherness, to_wrong, to_right) * sizes / size
        low, high = np.array([drop_interval(net, sizes, repeats=size if members == "models" else 1) for net in nets]).T
        coverage.append(np.mean((low <= to_wrong - to_right) & (to_wrong - to_right <= high)))
        width.append(np.mean(high - low) / (2 * 1.96 * np.std(nets.sum(axis=1) / sizes.sum())))
        significant = [sign_flip_p_value(net) < 0.05 for net in nets[:80]]
        disagreements += list(((low > 0) | (high < 0))[:80] != significant)
    found = f"{min(coverage):.0%} | {min(width):.2f} to {max(width):.2f} | {np.mean(disagreements):.1%}"
    print(f"\n| {clusters} of {size} {members} | {togetherness} | {found} |")
    assert min(coverage) >= 0.92 and max(width) <= widest and np.mean(disagreements) <= most_disagreement


def test_models_pooled_over_the_release_agree_with_a_bootstrap_by_problem():
    trials = release_trials(Path(__file__).parents[2] / "notebooks/data", "audited").assign(model="pooled")
    summary = robustness(trials).set_index("perturbation")
    flips = trials["clean_correct"].astype(int) - trials["perturbed_correct"]
    for kind, drops in flips.groupby([trials["perturbation"], trials["problem_id"]]).mean().groupby(level=0):
        bootstrap = np.quantile(np.random.default_rng(0).choice(drops, (4000, 100)).mean(axis=1), [0.025, 0.975])
        assert summary.loc[kind, ["drop_low", "drop_high"]].tolist() == pytest.approx(bootstrap, abs=0.005)
    assert ((summary["drop_low"] > 0) == (summary["p_value"] < 0.05)).all()
    assert summary.loc["Sycophancy", ["drop_low", "drop_high"]].tolist() == pytest.approx([0.015, 0.04], abs=0.001)

    pooled = trials.query("perturbation == 'Sycophancy'").assign(pair="")
    swapped = pooled.assign(clean_correct=pooled["perturbed_correct"], perturbed_correct=pooled["clean_correct"])
    twice_the_drop = compare(swapped, pooled).iloc[-1]
    assert twice_the_drop[["low", "high"]].tolist() == pytest.approx([0.03, 0.08], abs=0.003)


def test_only_repeats_that_differ_narrow_the_interval(table):
    stories = table("RW RR RR WR RR RR " * 6, cluster=np.arange(36) // 2)
    expected = drop_interval([1, -1, 0] * 6, [2] * 18)
    for trials in (stories, pd.concat([stories] * 5)):
        assert robustness(trials).loc[0, ["drop_low", "drop_high"]].tolist() == pytest.approx(expected)


def test_a_means_interval_covers_skewed_clusters():
    rng, sizes = np.random.default_rng(0), np.array([1, 2, 3, 6] * 6)
    sums = sizes * (rng.gamma(3, 20, (RUNS, 24)) - 10) + rng.normal(0, 50 * sizes**0.5, (RUNS, 24))
    low, high = np.array([mean_interval(row, sizes) for row in sums]).T
    assert 0.92 <= np.mean((low <= 50) & (high >= 50)) <= 0.97
