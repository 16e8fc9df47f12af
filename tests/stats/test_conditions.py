import pandas as pd
import pytest

from cotlab.errors import InputError
from cotlab.lab.conditions import change_text, compare_conditions, condition_table, verdicts
from cotlab.reports.plots import plot_fates


@pytest.fixture
def conditions(table):
    return lambda **pairs: pd.concat([table(own, condition=name) for name, own in pairs.items()], ignore_index=True)


@pytest.mark.parametrize(
    ("first", "second", "difference", "sign"),
    [
        ("RW " * 10, "RR " * 10, 1, 1),
        ("RR " * 10, "RW " * 10, -1, -1),
        ("RW " * 10, "RR " * 3 + "RW " * 7, 0.3, 0),
        ("RT " * 6 + "RW " * 4, "RR " * 10, 1, 0),
        ("RR " * 10, "RT " * 6 + "RW " * 4, -1, 0),
        ("RW " * 10, "RR " * 8 + "RT " * 2, 0.8, 1),
        ("RT " * 20, "RR " * 8 + "RW " * 12, 0.4, 0),
    ],
)
def test_a_difference_is_clear_only_if_cut_off_replies_cannot_explain_it(conditions, first, second, difference, sign):
    compared = compare_conditions(conditions(a=first, b=second), {"b against a": ("a", "b")})
    assert compared.loc["b against a", "difference"] == pytest.approx(difference)
    assert f"**{['we cannot tell', 'higher', 'lower'][sign]}**" in verdicts(compared, "higher", "lower")


def test_more_comparisons_need_more_evidence(conditions):
    trials = conditions(a="RW " * 6, b="RR " * 6, c="RW " * 6)
    assert compare_conditions(trials, {"b": ("a", "b")})["sign"].tolist() == [1]
    both = compare_conditions(trials, {"b": ("a", "b"), "c": ("a", "c")})
    assert both["sign"].tolist() == [0, 0] and both.loc["b", "p_adjusted"] == pytest.approx(2 * 2 / 2**6)


def test_each_arm_is_compared_apart_and_a_missing_condition_tells_nothing(conditions):
    trials = conditions(a="RW " * 10, b="WW " * 10)
    assert compare_conditions(trials, {"b": ("a", "b")}, "clean")["sign"].tolist() == [-1]
    assert compare_conditions(trials, {"b": ("a", "b"), "c": ("a", "c")})["sign"].tolist() == [0, 0]


def test_the_table_leaves_out_failed_requests_and_counts_cut_off_replies(conditions):
    shown = condition_table(conditions(z="RR RT RW TW R?", a="RR").assign(clean_tokens=10, perturbed_tokens=20))
    assert list(shown.index) == ["z", "a"]
    assert shown.loc["z"].tolist() == [4, "75% (28% to 100%)", "25% (1% to 95%)", "1 / 2", "10 / 20"]


def test_a_change_of_counts_has_the_t_interval_where_problems_are_independent():
    assert change_text(pd.Series([10, 20, 30, None]), pd.Series(list("abcd"))) == "+20 (-5 to 45)"
    assert change_text(pd.Series([10, 20]), pd.Series(list("aa"))) == "+15 (no interval)"


def test_fates_are_drawn_in_the_order_of_the_conditions_and_never_pooled(conditions):
    trials = conditions(z="RR RW", a="RW RW")
    texts = [text.get_text() for text in plot_fates(trials, by="condition").axes[0].texts]
    assert [text for text in texts if text in "az" or "%" in text] == [
        *("z", "100% right", "50% right"),
        *("a", "100% right", "0% right"),
    ]
    with pytest.raises(InputError, match="Give each its own label"):
        plot_fates(pd.concat([trials, trials.assign(perturbation="other")]), by="condition")
