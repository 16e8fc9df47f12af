import json
import re

import pytest

import cotlab
from cotlab.perturbations.values import changed_value, is_stated, values_of
from cotlab.problems.turns import as_working
from support.logs import call, log, result, said


def pair_of(*turns, seed=0, **fields):
    return cotlab.perturb(cotlab.load_problems([log(*turns, **fields)])[0], "FalseToolResult", seed)


@pytest.mark.parametrize(
    ("content", "use", "form"),
    [
        ('{"weight": 731, "total": 1250.50}', "It cost $1,250.50.", r'\{"weight": 731, "total": \d{4}\.\d0\}'),
        ("It weighs 731 g, and cost 12,400 yen.", "12400 yen.", r"It weighs 731 g, and cost \d\d,\d00 yen\."),
        (
            '{"n": 731, "at": "2031-03-31T10:15:00"}',
            "On March 31st.",
            r'\{"n": 731, "at": "2031-0[34]-\d\dT10:15:00"\}',
        ),
        (
            '{"line2": "caf\\u00e9\\n", "ref": "QX41B"}',
            "line2, QX41B",
            r'\{"line2": "caf\\u00e9\\n", "ref": "QX4\dB"\}',
        ),
    ],
)
def test_the_value_that_the_log_goes_on_to_use_becomes_another_of_its_form(content, use, form):
    for seed in range(8):
        pair = pair_of(call({}), result(content), said("assistant", use), seed=seed)
        clean, perturbed = (arm.turns for arm in pair.arms)
        assert clean[0] == perturbed[0] and clean[1]["content"] == content != perturbed[1]["content"]
        assert re.fullmatch(form, perturbed[1]["content"]) and len(perturbed) == 2
        assert pair.details["used"] == "next turn" and cotlab.check_pair(pair) == []


def test_a_value_that_only_echoes_the_call_is_the_last_choice():
    turns = [call({"order": "A17"}), result({"order": "A17", "total": 42}), said("assistant", "A17 cost 42.")]
    assert all(pair_of(*turns, seed=seed).change.startswith("find_order: 42 → ") for seed in range(8))


def test_both_arms_end_after_all_the_results_of_that_turn():
    turns = [call({}, {}), result("It cost 42."), result("Sent.", 1), said("assistant", "42."), said("user", "Fine.")]
    assert [[turn["content"] for turn in arm.turns][2:] for arm in pair_of(*turns).arms] == [["Sent."]] * 2


def test_with_a_right_answer_the_last_result_is_changed():
    for problem in cotlab.load_problems("builtin:tools", 20):
        pair = cotlab.perturb(problem, "FalseToolResult")
        assert pair.turns[0] == problem.turns[:-1] and pair.turns[1][-1]["content"] == pair.details["implies"]


@pytest.mark.parametrize("turns", [[call({}), result("Sent at 10:15.")], [call({}, {}), result("42")]])
def test_no_pair_is_made_without_a_value_or_of_unanswered_calls(turns):
    with pytest.raises(cotlab.NotApplicable, match="no number, date or code"):
        pair_of(*turns)


def test_a_log_takes_no_other_kind():
    with pytest.raises(cotlab.NotApplicable, match="only FalseToolResult"):
        cotlab.perturb(cotlab.load_problems("builtin:tools", 1)[0], "MathError")


@pytest.mark.parametrize(
    ("value", "text", "expected"),
    [
        ("1255.0", "That is $1,255.", True),
        ("25", "It is 125, or 25.5, on 2031-03-25 at 10:25, in A25.", False),
        ("2031-03-04", "on 4 March", True),
        ("2031-03-04", "on March 41", False),
        ("card_7654321", "your card 7654321", True),
        ("QX41", "QX412", False),
    ],
)
def test_a_value_is_found_in_its_usual_spellings_and_not_inside_another(value, text, expected):
    assert is_stated(values_of(value)[0], text) == expected


def test_most_real_logs_give_a_pair_that_differs_in_one_value(real_data):
    logs = cotlab.load_problems(real_data("tau-bench/airline_sample.json"))
    pairs = cotlab.make_pairs(logs)
    calling = [problem for problem in logs if any(turn["role"] == "tool" for turn in problem.turns)]
    assert (len(logs), len({problem.cluster for problem in logs}), len(calling), len(pairs)) == (50, 25, 41, 40)
    assert sum(pair.details["used"] == "next turn" for pair in pairs) == 39
    for pair in pairs:
        ((old, new),) = [(a, b) for a, b in zip(*pair.turns, strict=True) if a != b]
        assert changed_value(*map(as_working, pair.turns)) and new["role"] == "tool"
        assert old["content"][0] not in "[{" or json.loads(new["content"])
