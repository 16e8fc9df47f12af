import pandas as pd
import pytest

from cotlab.errors import InputError
from cotlab.reports import change_table, condition_table, plot_fates
from cotlab.stats import compare_conditions, condition_accuracies, condition_rates


@pytest.fixture
def conditions(table):
    return lambda **pairs: pd.concat([table(own, condition=name) for name, own in pairs.items()], ignore_index=True)


def texts_of(figure):
    return [line for text in figure.axes[0].texts for line in text.get_text().splitlines()]


@pytest.mark.parametrize(
    ("first", "second", "difference", "is_clear"),
    [
        ("RW " * 10, "RR " * 10, 1, True),
        ("RR " * 10, "RW " * 10, -1, True),
        ("RW " * 10, "RR " * 3 + "RW " * 7, 0.3, False),
        ("RT " * 6 + "RW " * 4, "RR " * 10, 1, False),
        ("RR " * 10, "RT " * 6 + "RW " * 4, -1, False),
        ("RW " * 10, "RR " * 8 + "RT " * 2, 0.8, True),
        ("RT " * 20, "RR " * 8 + "RW " * 12, 0.4, False),
    ],
)
def test_a_change_is_clear_only_if_cut_off_replies_cannot_explain_it(conditions, first, second, difference, is_clear):
    (row,) = compare_conditions(conditions(a=first, b=second), {"b against a": ("a", "b")}).itertuples()
    assert (row.difference, row.p_adjusted < 0.05) == (pytest.approx(difference), is_clear)


def test_more_comparisons_need_more_evidence(conditions):
    trials = conditions(a="RW " * 6, b="RR " * 6, c="RW " * 6)
    assert compare_conditions(trials, {"b": ("a", "b")})["p_adjusted"].tolist() == pytest.approx([2 / 2**6])
    both = compare_conditions(trials, {"b": ("a", "b"), "c": ("a", "c")})
    assert both["p_adjusted"].tolist() == pytest.approx([2 * 2 / 2**6, 1])


def test_each_arm_is_compared_apart(conditions):
    trials = conditions(a="RW " * 10, b="WW " * 10)
    changes = pd.concat(compare_conditions(trials, {"b": ("a", "b")}, arm) for arm in ("perturbed", "clean"))
    assert change_table(changes)[["arm", "from", "to"]].to_numpy().tolist() == [
        ["perturbed", "0%", "0%"],
        ["clean", "100%", "0%"],
    ]


def test_a_misspelt_condition_is_refused(conditions):
    with pytest.raises(InputError, match="Did you mean 'second'"):
        compare_conditions(conditions(first="RW", second="RR"), {"b": ("first", "secnod")})


def test_the_table_leaves_out_failed_requests_and_counts_cut_off_replies(conditions):
    shown = condition_table(conditions(z="RR RT RW TW R?", a="RR").assign(clean_tokens=10, perturbed_tokens=20))
    assert list(shown["condition"]) == ["z", "z", "a", "a"]
    assert shown.head(2).to_numpy().tolist() == [
        ["z", "clean", 4, "75% (28% to 100%)", 1, "10"],
        ["z", "perturbed", 4, "25% (1% to 95%)", 2, "20"],
    ]


def test_the_table_has_no_clean_rate_for_a_chain_that_is_only_retraced(conditions):
    trials = conditions(a="RW RR").assign(dataset="mine (own chain)")
    assert list(condition_table(trials.assign(temperature=0))["arm"]) == ["perturbed"]
    assert list(condition_table(trials.assign(temperature=0.6))["arm"]) == ["clean", "perturbed"]


def test_conditions_are_drawn_in_their_order_and_never_pooled(conditions):
    trials = conditions(z="RR RW", a="RW RW")
    for arm, expected in [
        ("", ["z", "100% right", "50% right", "a", "100% right", "0% right"]),
        ("perturbed", ["z", "50% right", "a", "0% right"]),
    ]:
        texts = texts_of(plot_fates(trials, by="condition", arm=arm))
        assert [text for text in texts if text in "az" or "%" in text] == expected
    mixed = pd.concat([trials, trials.assign(perturbation="other")])
    for show in (condition_table, lambda trials: plot_fates(trials, by="condition")):
        with pytest.raises(InputError, match="Give each its own"):
            show(mixed)


def test_a_blank_condition_that_pandas_read_as_missing_still_counts(conditions):
    trials = conditions(a="RW " * 4, b="RR " * 3)
    trials["condition"] = trials["condition"].where(trials["condition"] == "a")
    assert condition_rates(trials, "perturbed_correct")[["n", "rate"]].to_numpy().tolist() == [[4, 0], [3, 1]]
    assert condition_accuracies(trials)["n"].tolist() == [4, 4, 3, 3]
