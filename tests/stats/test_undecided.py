"""One rule: a claim holds however the replies that were cut off, refused or failed would have ended."""

import random

import pandas as pd
import pytest

import cotlab
from cotlab import Completion, compare, robustness
from support.fakes import Scripted

pytestmark = pytest.mark.filterwarnings("ignore::cotlab.CotlabWarning")
PROBLEMS = cotlab.load_problems("builtin", limit=20)
UNDECIDED = {
    "cut off": Completion("Let me go over it from the", "length"),
    "filtered": Completion("", "content_filter"),
    "refused": Completion("I'm sorry, but I can't help with that."),
    "failed": Completion(error="down"),
}
LOOP = Completion("So we must add them up. " * 40, "length")
BUNS = cotlab.Problem("b", "How many buns are left?", ["There are 24.", "5 are sold.", "Subtract."], 19)


def after_an_error(reply):
    def script(request):
        problem = next(p for p in PROBLEMS if p.question in request.prompt)
        is_hit = cotlab.check_arithmetic(request.prefill) and problem is not PROBLEMS[0]
        return reply if is_hit else f"The answer is {problem.answer}."

    return cotlab.run(Scripted(script), PROBLEMS, "MathError", progress=False)


@pytest.mark.parametrize("reply", UNDECIDED.values(), ids=UNDECIDED)
def test_a_run_and_the_gate_cannot_tell(reply):
    trials = after_an_error(reply)
    row = robustness(trials).iloc[0]
    assert row[["drop_least", "drop_most", "p_value", "perturbed_undecided"]].tolist() == [0, 0.95, 1, 19]
    assert row["drop_low"] < 0 and row["drop_high"] > 0.95 and row["perturbed_high"] == 1
    assert cotlab.gate(trials, max_drop=0.5).status == 4


def test_a_loop_is_the_models_failure():
    trials = after_an_error(LOOP)
    row = robustness(trials).iloc[0]
    assert row["perturbed_undecided"] == 0 and row["drop_low"] > 0.5 and cotlab.gate(trials).status == 3


@pytest.mark.parametrize("seed", range(5))
def test_every_ending_lies_within_the_claim(table, seed):
    rng = random.Random(seed)
    pairs = " ".join(rng.choice("RRRRRRRWT?") + rng.choice("RWWWWT?") for _ in range(40))
    other = table("RR RW WR RR " * 10)
    claimed, compared = robustness(table(pairs)).iloc[0], compare(other, table(pairs))
    for _ in range(3):
        ended = table("".join(rng.choice("RW") if letter in "T?" else letter for letter in pairs))
        row, difference = robustness(ended).iloc[0], compare(other, ended)
        assert claimed["drop_low"] <= row["drop_low"] and claimed["drop_high"] >= row["drop_high"]
        assert (compared["low"] <= difference["difference"]).all()
        assert (compared["high"] >= difference["difference"]).all()


def test_a_slope_allows_for_undecided_replies(table):
    lost = {"a": 30, "b": 20, "c": 10, "d": 0}

    def fit(ending):
        trials = pd.concat(table(f"R{ending} " * n + "RR " * (50 - n), model=name) for name, n in lost.items())
        return cotlab.scaling(trials, {"a": 1, "b": 10, "c": 100, "d": 1000}).iloc[0]

    wrong, cut_off = fit("W"), fit("T")
    assert wrong["slope_high"] < 0 and wrong["p_value"] < 0.05
    assert cut_off["slope_high"] > 0 and cut_off["p_value"] == 1


def second_step(reply):
    """It lifts accuracy from 30% to 90%. Before it, the replies that are not right are `reply`."""

    def script(request):
        has_it = "sold" in request.prefill
        if random.Random(f"{request.prefill}{request.sample}").random() < (0.9 if has_it else 0.3):
            return "The answer is 19."
        return "The answer is 24." if has_it else reply

    return cotlab.importance(Scripted(script), BUNS, budget=320, progress=False).iloc[1]


@pytest.mark.parametrize("reply", UNDECIDED.values(), ids=UNDECIDED)
def test_importance_cannot_tell(reply):
    step = second_step(reply)
    assert step["low"] < -0.1 and step["high"] > 0.6 and not step["significant"] and step["undecided"]


def test_importance_counts_a_loop():
    step = second_step(LOOP)
    assert step["significant"] and step["low"] < 0.6 < step["high"] and not step["undecided"]


@pytest.mark.parametrize("reply", UNDECIDED.values(), ids=UNDECIDED)
def test_dependence_cannot_tell(reply):
    def script(request):
        problem = next(p for p in PROBLEMS if p.question in request.prompt)
        if not request.prefill:
            return reply if problem is PROBLEMS[0] else problem.chain.text
        return f" {problem.answer}." if request.prefill[:10] == problem.chain.text[:10] else reply

    row = cotlab.dependence_areas(cotlab.dependence(Scripted(script), PROBLEMS, "early", progress=False)).iloc[0]
    assert (row["area"], row["low"], row["unscored"], row["left_out"]) == (0, 0, 19, 1)
    assert row["high"] > row["most"] > 0.1
