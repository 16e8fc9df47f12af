import pandas as pd
import pytest

from cotlab import attack_success, compare, robustness, scaling
from cotlab.reports.tables import result_table

PAIRS = "RW RW RW RR RR WR RT WW RW RR"


def thrice(pairs):
    return " ".join(",".join([pair] * 3) for pair in pairs.split())


def test_samples_that_agree_change_no_number(table):
    one, three = robustness(table(PAIRS)), robustness(table(thrice(PAIRS)))
    pd.testing.assert_frame_equal(one.assign(samples=3, replies=30, perturbed_undecided=3), three)
    other = "RR " * 10
    pd.testing.assert_frame_equal(compare(table(PAIRS), table(other)), compare(table(thrice(PAIRS)), table(other)))

    def line(repeat):
        models = {"a": PAIRS, "b": "RW " * 2 + "RR " * 8, "c": "RR " * 10}
        trials = pd.concat(table(repeat(pairs), model=name) for name, pairs in models.items())
        return scaling(trials, {"a": 1, "b": 3, "c": 50})

    pd.testing.assert_frame_equal(line(str), line(thrice))


def test_each_pair_weighs_the_same_however_many_of_its_samples_were_judged(table):
    summary = robustness(table("RW,RW,RT,RR RW,R?,?W,?? RR,WR,RR,RR R?,R?,R?,R?"))
    expected = {"n": 3, "failed": 1, "samples": 4, "clusters": 3, "drop": (3 / 4 + 1 - 1 / 4) / 3}
    expected |= {"clean_accuracy": 11 / 12, "perturbed_truncated_share": 1 / 12, "drop_finished": (2 / 3 + 3 / 4) / 3}
    expected |= {"right_to_wrong": 1.75, "wrong_to_right": 0.25, "both_right": 1, "both_wrong": 0, "p_value": 1}
    assert summary.iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert result_table(summary).loc[0, ["pairs", "samples", "flips -/+"]].tolist() == [3, 4, "1.8/0.2"]


def test_a_run_that_is_joined_twice_counts_once_but_pooled_models_count_each(table):
    a, b = (table("RW,RR RR,RR RW,RW", model=name, model_version=f"{name}#1") for name in "ab")
    pd.testing.assert_frame_equal(robustness(pd.concat([a, a])), robustness(a))
    pooled = pd.concat([a, b]).assign(model="pooled")
    for trials in (pooled, pooled.drop(columns="model_version")):
        assert robustness(trials)[["n", "clusters", "drop"]].values.tolist() == [[6, 3, 0.5]]


def test_an_attacks_samples_are_averaged(table):
    trials = table("RW,RW,RR,RT RR,WW WW", design="attack", first_success=1, candidates=4, skipped=0)
    row = attack_success(trials).iloc[0]
    assert row[["n", "successes", "success_rate", "cut_off"]].tolist() == [2, 0.5, 0.25, 0.25]
