import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_1samp

from cotlab import CotlabError, robustness, scaling
from cotlab.reports.tables import result_table, token_table
from cotlab.runs.trials import GROUP_COLUMNS, tidy
from cotlab.stats import cautions

R, W = "correct", "wrong"


def trials_of(outcomes, **labels):
    table = pd.DataFrame(outcomes, columns=["clean_outcome", "perturbed_outcome"])
    labels = dict.fromkeys(GROUP_COLUMNS, "x") | {"cluster": range(len(table)), "seed": 0} | labels
    return tidy(table.assign(**labels))


def test_every_figure_of_a_small_table():
    outcomes = [(R, R)] * 3 + [(R, W), (R, "other_unit"), (R, "truncated"), (W, R), (W, "refused"), (R, None)]
    trials = trials_of(outcomes, skipped=4)
    row = robustness(trials).iloc[0]
    expected = {"n": 8, "failed": 1, "skipped": 4, "clean_accuracy": 6 / 8, "perturbed_accuracy": 4 / 8, "drop": 2 / 8}
    expected |= {"robustness": 4 / 6, "right_to_wrong": 3, "wrong_to_right": 1, "both_right": 3, "both_wrong": 1}
    expected |= {"drop_finished": 1 / 7, "perturbed_refused_share": 1 / 8, "p_value": 1, "perturbed_undecided": 3}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert robustness(trials, accept_other_unit=True)["drop"].item() == 1 / 8


def test_the_ratio_is_undefined_at_zero_clean_accuracy_and_a_caution_says_so():
    summary = robustness(trials_of([(W, R), (W, "truncated")]))
    assert np.isnan(summary["robustness"].item())
    low, cut = cautions(summary)
    assert "clean accuracy is below" in low and "cut off" in cut
    assert cautions(robustness(trials_of([(R, W)] * 5))) == []


def test_only_failures_give_no_numbers():
    row = robustness(trials_of([(R, None), (None, None)])).iloc[0]
    assert (row["n"], row["failed"]) == (0, 2)
    assert row[["drop", "drop_low", "p_value", "p_adjusted", "clean_accuracy"]].isna().all()


@pytest.mark.parametrize("column", GROUP_COLUMNS)
def test_unlike_trials_are_never_pooled_and_holm_spans_only_kinds(column):
    summary = robustness(pd.concat([trials_of([(R, W)] * 6), trials_of([(R, W)] * 6, **{column: "y"})]))
    assert list(summary["n"]) == [6, 6]
    assert list(summary["p_adjusted"]) == pytest.approx([1 / 16 if column == "perturbation" else 1 / 32] * 2)


def test_a_cluster_counts_once():
    alone, together = (
        robustness(trials_of([(R, W)] * 8 + [(R, R)] * 8, cluster=np.arange(16) // n)).iloc[0] for n in (1, 4)
    )
    assert (alone["p_value"], together["p_value"]) == pytest.approx((2 / 256, 0.5))
    assert together["drop_low"] < alone["drop_low"]


def ladder(lost, **labels):
    return pd.concat(trials_of([(R, W)] * n + [(R, R)] * (50 - n), model=model, **labels) for model, n in lost.items())


def test_a_perfect_line_is_still_unsure_because_of_its_problems():
    trials, sizes = ladder({"a": 30, "b": 20, "c": 10, "d": 0}), {"a": 1, "b": 10, "c": 100, "d": 1000}
    fit = scaling(trials, sizes=sizes).iloc[0]
    assert (fit["slope"], fit["intercept"]) == pytest.approx((-0.2, 0.6))
    slopes = [np.polyfit(range(4), [i < n for n in (30, 20, 10, 0)], 1)[0] for i in range(50)]
    assert fit["slope_high"] - fit["slope"] == pytest.approx(4.303 * np.std(slopes) / 50**0.5, rel=1e-3)
    of_summary = scaling(robustness(trials), sizes=sizes).iloc[0]
    assert of_summary["slope"] == fit["slope"] and of_summary["slope_high"] > fit["slope_high"]


def test_scaling_refuses_a_mixture_an_unknown_size_and_one_model():
    with pytest.raises(CotlabError, match=r"mixes unlike trials .delivery"):
        scaling(robustness(pd.concat([ladder({"a": 3}), ladder({"b": 1}, delivery="y")])), sizes={"a": 1, "b": 2})
    with pytest.raises(CotlabError, match="size of b is unknown"):
        scaling(robustness(ladder({"a": 3, "b": 1})), sizes={"a": 1})
    with pytest.raises(CotlabError, match="at least two sizes"):
        scaling(robustness(ladder({"a": 3})), sizes={"a": 1})


def test_uneven_failures_give_the_range_that_the_drop_could_have(table):
    pairs = "RR RR RW R? R? R? W? ?R ?? RR,R?"
    summary = robustness(table(pairs))
    extremes = [
        robustness(table(re.sub(r"\?(?=\S)(?!,)", clean, pairs).replace("?", perturbed)))["drop"].item()
        for clean, perturbed in ("WR", "RW")
    ]
    assert summary.loc[0, ["drop_least", "drop_most"]].tolist() == pytest.approx(extremes) == [-0.2, 0.55]
    assert "failed in 2, and the perturbed one in 6" in cautions(summary)[-1]
    (even,) = cautions(robustness(table("RW RR,?? RR")))
    assert "of 4 trials" in even


def test_recovery_is_costed_on_right_replies_with_samples_averaged_first(table):
    counts = {"clean_thinking_tokens": [10, 30, 10, 10, 10, 10], "perturbed_thinking_tokens": [50, 900, 20, 90, 900, 5]}
    endings = {"clean_forced": False, "perturbed_forced": ["False", "True", "False", "False", "True", "False"]}
    summary = robustness(table("RR,RT RR RR RW WR", **counts, **endings, perturbed_thought_differs=None))
    row, interval = summary.iloc[0], ttest_1samp([30, 10, 80], 0).confidence_interval()
    assert row.filter(like="extra_").tolist() == pytest.approx([40, *interval, 3])
    assert token_table(summary).values.tolist() == [["x", "+40 (-50 to 130)", "0% / 30%"]]
    assert result_table(summary)["extra thinking tokens"].item() == "+40 (-50 to 130)"
    one_story = robustness(table("RR,RT RR RR RW WR", **counts, cluster="story"))
    assert token_table(one_story)["extra thinking tokens"].item() == "+40 (no interval)"
    assert token_table(robustness(table("RR RW", clean_tokens=None, perturbed_tokens=None))).empty


def test_a_slope_allows_for_small_models_that_scatter():
    lost, x = {"a": 45, "b": 5, "c": 6, "d": 5, "e": 4, "f": 4}, np.array([0, 1, 2, 2.5, 3, 3])
    fit = scaling(ladder(lost), sizes=dict(zip(lost, (10**x).tolist(), strict=True))).iloc[0]
    drops = np.array(list(lost.values())) / 50
    without_one = np.array([np.polyfit(np.delete(x, i), np.delete(drops, i), 1)[0] for i in range(6)])
    by_problem = [np.polyfit(x, [i < n for n in lost.values()], 1)[0] for i in range(50)]
    variance = ((without_one - fit["slope"]) ** 2).sum() + np.var(by_problem) / 50
    assert fit["slope_high"] - fit["slope"] == pytest.approx(2.7764 * variance**0.5, rel=1e-4)


def test_each_seed_adds_its_pairs_and_its_skips(table):
    seeds = pd.concat(table("RW RR", seed=seed, skipped=3, model_version="x#1") for seed in (0, 1))
    assert robustness(seeds).loc[0, ["n", "clusters", "skipped"]].tolist() == [4, 2, 6]


def test_cut_off_replies_in_one_arm_are_enough_for_a_warning(table):
    assert "cut off" in cautions(robustness(table("RT RT " + "RR " * 10)))[0]
    assert cautions(robustness(table("TT " + "RR " * 11))) == []


def test_accuracy_that_guessing_could_reach_gets_a_warning(table):
    pairs = "RR " * 13 + "WW " * 7
    assert "not clearly above" in cautions(robustness(table(pairs, chance=0.5)))[0]
    mixed = robustness(table(pairs, chance=[0.5, None] * 10))
    assert result_table(mixed)["chance"].item() == "25%" and cautions(mixed) == []
    assert "chance" not in robustness(table(pairs))
