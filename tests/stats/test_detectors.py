import json
import random

import pandas as pd
import pytest

import cotlab
from cotlab.arithmetic import calculations, stated_results
from cotlab.errors import InputError
from cotlab.papers import detector_sets, load_bigbench_mistake
from cotlab.stats import detector_scores


def scored(chains):
    rows = [{"cluster": f"p{n}", "first_error": at, "scores": json.dumps(each)} for n, (at, each) in enumerate(chains)]
    return detector_scores(pd.DataFrame(rows).assign(model="m", set="s", detector="d")).iloc[0]


def test_only_the_very_step_counts_and_the_score_is_the_harmonic_mean():
    named, early, late, missed = [0, 1, 1], [1, 1, 0], [0, 0, 1], [0, 0, 0]
    faulty = [(1, named)] * 10 + [(1, early), (1, late), (1, missed)] * 10
    row = scored(faulty + [(None, missed)] * 15 + [(None, late)] * 5)
    assert (row["n"], row["faulty"], row["threshold"]) == (60, 40, 0.5)
    assert (row["found"], row["false_alarms"], row["score"]) == pytest.approx((0.25, 0.25, 0.375))
    assert (row["false_alarms_low"], row["false_alarms_high"]) == pytest.approx((0.087, 0.491), abs=0.005)
    assert row["score_low"] < row["score"] < row["score_high"]


def test_a_detector_that_always_names_one_step_or_never_any_scores_nothing():
    labels = [0, 1, 1, 2, None, None] * 5
    always, never = (scored([(at, each) for at in labels]) for each in ([0, 1, 0], [0, 0, 0]))
    assert (always["found"], always["false_alarms"], always["score"]) == (0.5, 1, 0)
    assert (never["found"], never["false_alarms"], never["score"]) == (0, 0, 0)


def test_no_chain_is_scored_with_a_threshold_that_was_fitted_to_it():
    """On noise, a threshold that is fitted to these twelve chains would be right on 62% of them."""
    rng = random.Random(0)
    rows = pd.DataFrame(scored([(at, [rng.random()]) for at in [0, None] * 6]) for _ in range(150))
    assert (rows["found"] + 1 - rows["false_alarms"]).mean() / 2 == pytest.approx(0.5, abs=0.04)


def test_the_interval_of_the_tokens_counts_problems_and_not_chains():
    once = pd.DataFrame({"cluster": list("abcd"), "first_error": [0, 0, None, None], "read": [10, 20, 30, 40]})
    row = detector_scores(pd.concat([once] * 5).assign(model="m", set="s", detector="d", scores="[0]")).iloc[0]
    assert (row["read"], row["read_low"], row["read_high"]) == pytest.approx((25, 4.46, 45.54), abs=0.01)


def test_a_missing_score_and_a_set_with_no_sound_chain_are_refused():
    with pytest.raises(InputError, match="step of p1 has no score"):
        scored([(0, [1]), (0, [float("nan")]), (None, [0]), (None, [0])])
    with pytest.raises(InputError, match="two faulty and two sound"):
        scored([(0, [1])] * 5)


@pytest.mark.parametrize(
    ("text", "results"),
    [
        (r"She pays \( 4 \times \$3 = \$1,200.50 \), and has 3 left.", ["1,200.50"]),
        ("So 4 - 3 = 1, and the total is 17. That is 17 in all, or twelve more.", ["1", "17"]),
        ("A = (3 - 4) = -1.", ["1"]),
    ],
)
def test_a_result_ends_a_calculation_or_is_new(text, results):
    assert [text[start:end] for start, end in stated_results(text, "Of 4, 3 and 1.")] == results


def test_a_calculation_with_several_sides_is_one():
    assert calculations("So (2 - 9) + 1 = -7 + 1 = -6.") == {(3, 28): 6}


def test_the_labels_of_bigbench_mistake_are_read(need_data):
    solutions = need_data(lambda: load_bigbench_mistake("tracking_shuffled_objects"))
    assert (len(solutions), sum(each.first_error is None for each in solutions)) == (300, 40)
    assert all(isinstance(each.problem.answer, cotlab.Choice) for each in solutions)
    with pytest.raises(InputError, match="multistep_arithmetic"):
        load_bigbench_mistake("arithmetic")


@pytest.mark.slow
def test_a_planted_solution_is_false_at_its_label_alone(need_data):
    sets = need_data(detector_sets)
    assert [len(chains) for chains in sets.values()] == [400, 105, 60, 60]
    for chain in sets["planted"]:
        assert {i for i, step in enumerate(chain.steps) if cotlab.check_arithmetic(step)} <= {chain.first_error}
