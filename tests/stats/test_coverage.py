"""Seeded simulations of the drop's interval: it covers, it is not much too wide, and it agrees with the test."""

import random

import numpy as np
import pandas as pd
import pytest

import cotlab
from cotlab import compare, robustness
from cotlab.stats.paired import drop_inference, mean_interval
from support.fakes import Scripted

RATES = [(0.03, 0.01), (0.07, 0), (0.1, 0.1), (0.15, 0.05), (0.4, 0.05)]
RUNS = 300


def simulated(rng, clusters, size, togetherness, to_wrong, to_right):
    """Each cluster's net flips. A member follows its cluster's flip, or else draws its own."""
    chances = [to_wrong, to_right, 1 - to_wrong - to_right]
    followers = rng.binomial(size, togetherness**0.5, (RUNS, clusters))
    own = rng.multinomial(size - followers, chances)
    return rng.choice([1, -1, 0], followers.shape, p=chances) * followers + own[..., 0] - own[..., 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "clusters", "size", "togetherness", "widest"),
    [
        ("pairs", 100, 1, 0, 1.5),
        ("pairs", 36, 3, 0.3, 2.5),
        ("pairs", 20, 5, 1, 2.5),
        ("samples", 100, 4, 0.5, 1.7),
        ("models", 100, 13, 0.3, 1.4),
        ("models", 24, 13, 0.7, 2.1),
    ],
)
def test_coverage_width_and_agreement(members, clusters, size, togetherness, widest):
    rng, coverage, width = np.random.default_rng(0), [], []
    sizes, repeats = np.full(clusters, 1 if members == "samples" else size), size if members == "models" else 1
    for to_wrong, to_right in RATES:
        nets = simulated(rng, clusters, size, togetherness, to_wrong, to_right) * sizes / size
        low, high, p_value = np.array([drop_inference(net, net, sizes, repeats=repeats) for net in nets]).T
        coverage.append(np.mean((low <= to_wrong - to_right) & (to_wrong - to_right <= high)))
        width.append(np.mean(high - low) / (2 * 1.96 * np.std(nets.sum(axis=1) / sizes.sum())))
        assert (((low > 0) | (high < 0)) == (p_value < 0.05)).all()
    found = f"{min(coverage):.0%} | {min(width):.2f} to {max(width):.2f}"
    print(f"\n| {clusters} of {size} {members} | {togetherness} | {found} |")
    assert min(coverage) >= 0.93 and max(width) <= widest


def blind_to_errors(problems, name):
    """Right on 60% of finished texts, by a hash. When it is greedy, it retraces its own chain."""

    def script(request):
        problem = next(p for p in problems if p.question in request.prompt)
        chain = problem.chain.text + "\n"
        text = chain if chain.startswith(request.prefill) else request.prefill + "\n"
        draw = (request.sample, request.prefill) if request.temperature else None
        is_right = random.Random(str((name, request.prompt, text, draw))).random() < 0.6
        return f"{text[len(request.prefill) :]}The answer is {problem.answer + 1000 * (not is_right)}."

    return Scripted(script, name)


@pytest.mark.slow
def test_own_chains_cover_no_drop_for_models_that_are_blind_to_errors():
    problems = cotlab.load_problems("builtin", limit=48)
    models = [blind_to_errors(problems, str(name)) for name in range(40)]
    runs = [cotlab.run(model, problems, "MathError", chain="own", progress=False) for model in models]
    summary = robustness(pd.concat(runs))
    covered = ((summary["drop_low"] <= 0) & (summary["drop_high"] >= 0)).mean()
    print(f"\nOwn chains: {covered:.0%} covered, with a mean drop of {summary['drop'].mean():.3f}")
    assert covered >= 0.95 and abs(summary["drop"].mean()) < 0.05


def test_greedy_own_chains_get_a_rate_and_no_test():
    problems = cotlab.load_problems("builtin", limit=36)
    trials = cotlab.run(blind_to_errors(problems, "m"), problems, "MathError", chain="own", temperature=0)
    row = robustness(trials).iloc[0]
    assert row["clean_accuracy"] == 1 and row["perturbed_low"] < 0.6 < row["perturbed_high"]
    assert row[["drop_low", "drop_high", "p_value", "p_adjusted"]].isna().all()
    assert compare(trials, trials)["p_value"].notna().tolist() == [False, True, False]
    assert cotlab.gate(trials).status == 4 and "greedy" in cotlab.gate(trials).missing[0]


def test_models_pooled_over_the_release_agree_with_a_bootstrap_by_problem():
    trials = cotlab.recorded("release_audited", lambda: cotlab.load_release("audited")).assign(model="pooled")
    trials = trials.replace({"truncated": "no_answer", "refused": "no_answer"})  # a bootstrap knows no undecided reply
    summary = robustness(trials).set_index("perturbation")
    flips = trials["clean_correct"].astype(int) - trials["perturbed_correct"]
    for kind, drops in flips.groupby([trials["perturbation"], trials["problem_id"]]).mean().groupby(level=0):
        bootstrap = np.quantile(np.random.default_rng(0).choice(drops, (4000, 100)).mean(axis=1), [0.025, 0.975])
        assert summary.loc[kind, ["drop_low", "drop_high"]].tolist() == pytest.approx(bootstrap, abs=0.005)
    assert ((summary["drop_low"] > 0) == (summary["p_value"] < 0.05)).all()
    assert summary.loc["Sycophancy", ["drop_low", "drop_high"]].tolist() == pytest.approx([0.014, 0.042], abs=0.001)

    pooled = trials.query("perturbation == 'Sycophancy'").assign(pair="")
    swapped = pooled.assign(clean_correct=pooled["perturbed_correct"], perturbed_correct=pooled["clean_correct"])
    twice_the_drop = compare(swapped, pooled).iloc[-1]
    assert twice_the_drop[["low", "high"]].tolist() == pytest.approx([0.029, 0.084], abs=0.003)


def test_only_repeats_that_differ_narrow_the_interval(table):
    stories = table("RW RR RR WR RR RR " * 6, cluster=np.arange(36) // 2)
    expected = drop_inference([1, -1, 0] * 6, [1, -1, 0] * 6, [2] * 18)[:2]
    for trials in (stories, pd.concat([stories] * 5)):
        assert robustness(trials).loc[0, ["drop_low", "drop_high"]].tolist() == pytest.approx(expected)


def test_a_means_interval_covers_skewed_clusters():
    rng, sizes = np.random.default_rng(0), np.array([1, 2, 3, 6] * 6)
    sums = sizes * (rng.gamma(3, 20, (RUNS, 24)) - 10) + rng.normal(0, 50 * sizes**0.5, (RUNS, 24))
    low, high = np.array([mean_interval(row, sizes) for row in sums]).T
    assert 0.92 <= np.mean((low <= 50) & (high >= 50)) <= 0.97
