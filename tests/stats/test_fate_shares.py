import pandas as pd
import pytest

import cotlab
from cotlab.errors import InputError
from cotlab.judges.fates import FATES
from cotlab.runs.trials import GROUP_COLUMNS, tidy
from cotlab.stats import cautions, fate_shares, rate_interval

LETTERS = {"R": "right_silently", "S": "stopped_early", "F": "followed", "U": "untraced", "O": "other_error", "?": None}


def table(pairs, **columns):
    """From a letter for each arm's fate."""
    rows = []
    for index, pair in enumerate(pairs.split()):
        row = dict.fromkeys(GROUP_COLUMNS, "x") | {"problem_id": str(index), "cluster": str(index)}
        for arm, column, letter in zip(("clean", "perturbed"), ("clean_fate", "fate"), pair, strict=True):
            row |= {column: LETTERS[letter], f"{arm}_outcome": {"R": "correct", "?": None}.get(letter, "wrong")}
        rows.append(row)
    return tidy(pd.DataFrame(rows).assign(**columns))


def test_each_arms_shares_are_of_the_judged_pairs():
    trials = table("RF RF SU RR R? ?F")
    shares = fate_shares(trials).set_index(["arm", "fate"])
    assert list(shares.loc["perturbed"].index) == list(FATES) and set(shares["n"]) == {4}
    assert shares.groupby("arm")["share"].sum().tolist() == [1, 1]
    assert shares.loc[("clean", "stopped_early"), "share"] == 0.25
    expected = [0.5, *rate_interval([1, 1, 0, 0], list("abcd"))]
    assert shares.loc[("perturbed", "followed"), ["share", "low", "high"]].tolist() == expected
    summary = cotlab.robustness(trials).iloc[0]
    assert summary[["fate_followed", "fate_followed_low", "fate_followed_high"]].tolist() == expected
    assert summary["fate_untraced"] == summary["clean_fate_stopped_early"] == 0.25


def test_clusters_widen_the_interval_and_samples_are_one_pair():
    def followed(trials, **by):
        return fate_shares(trials, **by).query("arm == 'perturbed' and fate == 'followed'")

    pairs = "RF " * 10 + "RR " * 10
    alone, clustered = followed(table(pairs)).iloc[0], followed(table(pairs, cluster=sorted("abcd" * 5))).iloc[0]
    assert clustered["low"] < alone["low"] - 0.1
    sampled = table("RF RR RF RF", problem_id=list("aabb"), cluster=list("aabb"), sample=[0, 1, 0, 1])
    assert followed(sampled)[["count", "n"]].to_numpy().tolist() == [[1.5, 2]]
    both = pd.concat([table("RF RR", perturbation="a"), table("RF RF", perturbation="b")])
    assert followed(both)["share"].tolist() == [0.5, 1]
    assert followed(both, by="model")[["n", "share"]].to_numpy().tolist() == [[4, 0.75]]


@pytest.mark.parametrize(
    ("pairs", "warns"),
    [
        ("RS RS RS RF RF RR", True),
        ("RS RS RS RF RF RF", False),  # half is not most
        ("RS RS RS SR SR SR RF RR RR", False),  # as many stop early without the perturbation
        ("SS SS SS SS RF RR RR RR", False),
        ("OS OS OS OS RF RR RR RR", False),  # these were wrong anyway
        ("RS RS RS OR OR OR", False),  # there is no drop
    ],
)
def test_the_warning_of_early_stopping(pairs, warns):
    assert any("early stopping" in text for text in cautions(cotlab.robustness(table(pairs)))) == warns


def test_bad_input():
    old = table("RF RR").drop(columns=["fate", "clean_fate"])
    assert "fate_followed" not in cotlab.robustness(old)
    with pytest.raises(InputError, match="lack clean_fate, fate"):
        fate_shares(old)
    with pytest.raises(InputError, match="modle"):
        fate_shares(table("RF"), by="modle")
    assert fate_shares(table("R?"))["share"].isna().all()
