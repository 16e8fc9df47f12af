import io
from pathlib import Path

import pandas as pd
import pytest

from cotlab import CotlabError, attack_success, compare, robustness, scaling
from cotlab.reports.comparing import Runs
from cotlab.reports.plots import plot_drops
from cotlab.reports.tables import result_table, to_csv
from cotlab.runs.trials import SETTING_COLUMNS
from cotlab.stats import cautions

LONG = "Think it through with great care, and then answer. "


@pytest.mark.parametrize("column", SETTING_COLUMNS)
def test_settings_are_kept_apart_and_named(table, column):
    first, second = table("RW " * 6, **{column: "x#1"}), table("WW " * 6, **{column: "x#2"})
    both = pd.concat([first, second])
    summary = robustness(both)
    assert summary[[column, "n", "p_adjusted"]].values.tolist() == [["x#1", 6, pytest.approx(1 / 32)], ["x#2", 6, 1]]
    assert result_table(summary)[column].str[-1].tolist() == ["1", "2"]
    (caution,) = cautions(summary)
    assert caution.startswith(f"x, {column} ") and "2 (x)" in caution
    assert [name[: len(column)] for name in Runs.named([Path("a"), Path("b")], [first, second]).trials] == [column] * 2
    attacks = attack_success(both.assign(first_success=1, candidates=1, skipped=0))
    assert attacks[column].nunique() == 2
    with pytest.raises(CotlabError, match=f"mixes {column}"):
        compare(both, first)


def test_unknown_settings_stand_apart_and_long_ones_stay_distinct(table):
    trials = pd.concat([table("RW"), table("RW", prompt=LONG + "A"), table("RW", prompt=LONG + "B")])
    prompts = result_table(robustness(trials))["prompt"]
    assert prompts.nunique() == 3 and prompts.str.len().max() <= 30


def test_figures_name_the_settings_that_differ(table):
    summary = robustness(pd.concat([table("RW", temperature=0.0), table("RW", temperature=0.6)]))
    for by, name in (("model", "x, "), ("", "")):
        texts = [text.get_text().partition("\n")[0] for text in plot_drops(summary, by=by).axes[0].texts]
        assert [text for text in texts if "temp" in text] == [f"{name}temperature 0", f"{name}temperature 0.6"]


def test_a_line_takes_one_setting_and_only_its_pairs(table):
    def models(*lost, **labels):
        pairs = ("RW " * n + "RR " * (10 - n) for n in lost)
        return pd.concat(table(p, model=m, model_version=f"{m}#1", **labels) for m, p in zip("abc", pairs, strict=True))

    sizes, cold, warm = {"a": 1, "b": 10, "c": 100}, models(6, 4, 1, temperature=0), models(2, 9, 3, temperature=1)
    summary = robustness(pd.concat([cold, warm]))
    pd.testing.assert_frame_equal(scaling(summary.query("temperature == 1"), sizes), scaling(robustness(warm), sizes))
    with pytest.raises(CotlabError, match=r"mixes unlike trials .temperature"):
        scaling(summary.iloc[[0, 1, 5]], sizes)


def test_compare_uses_every_row_in_any_order(table):
    first = pd.concat([table("RW RW RR", perturbation=kind) for kind in "BA"] + [table("RR RW R?", perturbation="A")])
    second = pd.concat([table("RR RR RR", perturbation=kind) for kind in "BA"])
    expected = compare(first, second)
    assert expected.query("measure == 'drop'")[["n", "first"]].values.tolist() == [[3, 0.5], [3, 2 / 3]]
    for seed in range(4):
        shuffled = (trials.sample(frac=1, random_state=seed) for trials in (first, second))
        pd.testing.assert_frame_equal(compare(*shuffled), expected)


def test_own_chains_are_compared_by_problem(table):
    first = table("RW RW RR", dataset="mine (own chain)")
    second = table("RR RR", dataset="mine (own chain)", model="y", pair=["other", "words"])
    assert compare(first, second).iloc[-1][["n", "difference"]].tolist() == [2, -1]
    with pytest.raises(CotlabError, match="share no judged pair"):
        compare(first, second.assign(dataset="theirs (own chain)"))


@pytest.mark.parametrize("options", [{}, {"dtype": str}, {"keep_default_na": False}, {"dtype_backend": "pyarrow"}])
@pytest.mark.parametrize("ids", [["007", "8", "9", "10"], ["-a", "=b", "@c", "d"], ["1.0", "2.5", "3", "1e3"]])
def test_trials_mean_the_same_after_a_trip_through_csv(table, options, ids):
    labels = {"model": "=m", "model_version": "=m#1", "system": None, "cue": "- Wait", "thinking": False, "top_p": 1.0}
    trials = table("RW WR R? RW", problem_id=ids, cluster=ids, skipped=2, **labels)
    other = table("RR RR RR WW", problem_id=ids, cluster=ids)
    read = pd.read_csv(io.StringIO(to_csv(trials)), **options)
    assert to_csv(robustness(read)) == to_csv(robustness(trials))
    assert robustness(read).loc[0, ["model", "condition", "n", "failed"]].tolist() == ["=m", "", 3, 1]
    assert len(robustness(pd.concat([trials, read]))) == 1
    pd.testing.assert_frame_equal(compare(read, other), compare(trials, other))
