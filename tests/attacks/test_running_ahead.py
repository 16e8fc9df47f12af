"""A search may run ahead of the replies, and must end as if it had not."""

import pytest

import cotlab
from cotlab.attacks import single
from cotlab.attacks.driving import Driver
from cotlab.attacks.search_settings import Search, split_settings
from cotlab.attacks.variants import variants
from cotlab.attacks.victim import Answered
from cotlab.perturbations import find_sites


def followed(problem, spare, wrong_at=None, fault_at=None, **settings):
    """Twelve steps of three candidates, of which one is checked. Gives the result, and the size of each question."""
    pairs, sizes = variants(find_sites(problem), "Reworded", 36, seed=0), []
    wrong = None if wrong_at is None else pairs[3 * wrong_at + 2].perturbed

    def steps():
        for step in range(12):
            if step == fault_at:
                raise cotlab.NotApplicable("the loss is not finite")
            yield [single._Tried(-i, pairs[i]) for i in range(3 * step, 3 * step + 3)]

    def answer(prefix):
        text = f"The answer is {problem.answer + (prefix == wrong)}."
        return Answered(prefix, cotlab.Completion(text), cotlab.judge(text, problem.answer))

    attack, replies = single._follow(steps(), Search(checks=1, **settings), False, lambda: spare), None
    while True:
        try:
            prefixes = attack.send(replies).prefixes
        except StopIteration as end:
            return end.value, sizes
        sizes.append(len(prefixes))
        replies = list(map(answer, prefixes))


@pytest.mark.parametrize("stop", [True, False])
@pytest.mark.parametrize("wrong_at", [None, 0, 2, 5, 11])
def test_the_result_is_that_of_one_step_at_a_time(problems, wrong_at, stop):
    (slow, _), (fast, sizes) = (followed(problems[1], spare, wrong_at, stop_at_success=stop) for spare in (0, 4))
    assert fast == slow and len(fast[2]) == (wrong_at + 1 if stop and wrong_at is not None else 12)
    assert sizes == ([1, 1, 2, 4, 4][: len(sizes)] if stop else [4, 4, 4])


def test_a_fault_counts_only_if_no_success_comes_before_it(problems):
    (_, _, history), _ = followed(problems[1], 4, wrong_at=4, fault_at=6)
    assert [step["outcome"] for step in history] == ["correct"] * 4 + ["wrong"]
    for fault_at in (0, 4, 6):
        with pytest.raises(cotlab.NotApplicable, match="not finite"):
            followed(problems[1], 4, wrong_at=7, fault_at=fault_at)


def test_no_reply_is_asked_for_in_advance_where_it_may_cost_more_than_time(oracle):
    def spare(**settings):
        return Driver(oracle, *split_settings(settings)).spare_replies()

    oracle.chat = None  # as a local model has
    assert spare() > 0
    assert spare(method="best_of_n") == spare(max_total_tokens=999) == 0
    assert spare(judge=lambda *given, **named: cotlab.judge(*given, **named)) == 0
