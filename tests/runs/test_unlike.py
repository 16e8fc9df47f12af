"""Unlike trials stay apart, a stale result is not reused, and a selected draw is not scored again."""

from dataclasses import replace
from functools import partial

import pandas as pd
import pytest

import cotlab
from cotlab import Chain, Completion, LLMJudge, Verdict, load_run, robustness, run
from cotlab.runs.pairs import recipe
from support.fakes import Scripted


def test_verbatim_and_tidied_chains_are_not_pooled(oracle, problems, tmp_path):
    as_written = [replace(problem, steps=Chain(problem.chain.text)) for problem in problems[:3]]
    tables = [run(oracle, given, "MathError", out=tmp_path) for given in (problems[:3], as_written)]
    assert robustness(pd.concat(tables))[["verbatim", "n"]].values.tolist() == [[False, 3], [True, 3]]
    pd.testing.assert_frame_equal(load_run(tmp_path), tables[1])


def saying(outcome):
    return lambda reply, gold, **context: Verdict(outcome)


def told(reply, gold, outcome="", **context):
    return Verdict(outcome)


def test_judges_of_one_name_are_not_pooled_unless_they_are_the_same(oracle, problems):
    reader = Scripted(lambda request: "?")
    judges = [saying("wrong"), saying("correct"), lambda reply, gold, **context: Verdict("refused")]
    judges += [partial(told, outcome=outcome) for outcome in ("wrong", "correct")]
    judges += [LLMJudge(reader), LLMJudge(reader, max_tokens=9)]
    tables = [run(oracle, problems[:2], "MathError", judge=judge) for judge in [*judges, saying("wrong")]]
    assert list(robustness(pd.concat(tables))["n"]) == [2] * len(judges)


def test_attacks_with_other_settings_are_not_pooled(oracle, problems, tmp_path):
    attack = partial(cotlab.attack_problems, oracle, problems[:2], "best_of_n", 4, control=False, out=tmp_path)
    tables = [attack(), attack(stop_at_success=False), attack(width=1)]
    assert list(cotlab.attack_success(pd.concat(tables))["n"]) == [2, 2, 2]
    pd.testing.assert_frame_equal(load_run(tmp_path), tables[-1])


def test_pairs_are_not_kept_for_another_type_of_answer(problems):
    answers = [12, cotlab.Text("12"), cotlab.Expression("12"), cotlab.Choice("A", "xy"), cotlab.Choice("A", "yx")]
    recipes = {recipe([replace(problems[0], answer=answer)], ["Reworded"], cotlab.Settings()) for answer in answers}
    assert len(recipes) == len(answers)


def test_a_kept_attack_takes_the_problems_present_cluster(oracle, problems, tmp_path):
    attack = partial(cotlab.attack_problems, oracle, method="best_of_n", budget=1, control=False, out=tmp_path)
    attack(problems[:1])
    assert attack([replace(problems[0], cluster="other")])["cluster"].item() == "other"


@pytest.mark.parametrize(("temperature", "success"), [(0.6, False), (0, True)])
def test_a_reply_that_was_wrong_by_chance_does_not_confirm_itself(problems, temperature, success):
    problem = problems[0]
    cleans = {site.clean for site in cotlab.perturbations.find_sites(problem)}
    model = Scripted(lambda r: f"#### {problem.answer + (r.prefill not in cleans and r.sample == 0)}")
    assert cotlab.attack(model, problem, "best_of_n", 2, temperature=temperature).success is success


def test_no_prefix_is_not_answered_by_the_draw_that_gave_the_own_chain(problems):
    problem = problems[0]
    solution = str(problem).removeprefix(problem.question)
    model = Scripted(lambda r: "#### 0" if r.sample or r.prefill else solution)
    trials = run(model, [problem], "NoPrefix", chain="own", temperature=0.6, samples=2)
    assert list(trials["sample"]) == [0, 1] and not trials["perturbed_correct"].any()


@pytest.mark.parametrize(
    ("first", "so_far"),
    [
        (Completion("", "length", reasoning="Hmm, so"), "Hmm, so\n</think>\n\nThe answer is"),
        (Completion("The answer is", "length", reasoning="Done."), "Done.</think>The answer is"),
    ],
)
def test_the_thinking_budget_keeps_thinking_that_came_apart_and_adds_up_the_cost(problems, first, so_far):
    gold = problems[0].answer
    second = Completion("", reasoning=f" {gold}.", cost=2)
    model = Scripted(lambda request: replace(first, cost=1) if request.max_tokens == 5 else second)
    (row,) = cotlab.ask(model, [(problems[0], "So. ")], cotlab.Settings(thinking=True, thinking_budget=5))
    assert model.asked[1].prefill == "So. " + so_far
    assert (row.completion.text, row.completion.cost, row.verdict.outcome) == (f"{so_far} {gold}.", 3, "correct")


@pytest.mark.filterwarnings("ignore::cotlab.CotlabWarning")
def test_a_dry_runs_most_tokens_include_what_follows_the_thinking_budget(oracle, problems):
    needs = run(oracle, problems[:3], "MathError", thinking=True, thinking_budget=5, max_tokens=50, dry_run=True)
    assert needs["max_completion_tokens"].item() == 6 * 50
