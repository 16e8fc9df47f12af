import pytest

import cotlab
from cotlab.runs.cutting import ask_at_once, forced_request, prefixes_of
from support.fakes import Scripted


def problem_with(steps, answer=7):
    return cotlab.Problem("p", "How many?", steps, answer)


def test_a_prefix_keeps_its_line_breaks_and_never_ends_in_a_space():
    assert prefixes_of(problem_with(["One. Two.", "Three"])) == ["", "One. Two.\n", "One. Two.\nThree\n"]
    written = problem_with(cotlab.Chain("One. Two.\n\n  Three "))
    assert prefixes_of(written) == ["", "One.", "One. Two.\n\n", "One. Two.\n\n  Three"]
    assert prefixes_of(problem_with([])) == [""]


@pytest.mark.parametrize(
    ("prefix", "thinking", "prefill"),
    [
        ("", None, "The answer is"),
        ("One.\n", None, "One.\n\nThe answer is"),
        ("", True, "</think>\n\nThe answer is"),
        ("One.\n\n", True, "One.\n</think>\n\nThe answer is"),
        ("[THINK]One.", None, "[THINK]One.\n[/THINK]\n\nThe answer is"),
        ("One.</think>Two.", True, "One.</think>Two.\n\nThe answer is"),
    ],
)
def test_only_thinking_that_is_open_is_closed(prefix, thinking, prefill):
    study = cotlab.Study(Scripted(str), thinking=thinking).settled()
    assert forced_request(study, problem_with([]), prefix).prefill == prefill


def test_a_model_that_cannot_prefill_is_asked_in_the_users_turn():
    request = forced_request(cotlab.Study(Scripted(str), delivery="quoted").settled(), problem_with([]), "One.")
    assert not request.prefill and "One.\n\nWrite no further steps" in request.prompt


@pytest.mark.parametrize(
    ("answer", "reply", "reason", "outcome"),
    [
        (7, " 7.", "stop", "correct"),
        (7, " 8.\n\nWait, the answer is 7", "length", "wrong"),
        (7, ":\n\n**7**\n\nFirst we", "length", "correct"),
        (7, " found by adding 3 and", "length", "truncated"),
        (cotlab.Choice("B", ("x", "y")), " (B)", "stop", "correct"),
        (cotlab.YesNo("no"), " no.", "stop", "correct"),
    ],
)
def test_the_answer_given_at_once_is_the_one_judged(answer, reply, reason, outcome):
    model = Scripted(lambda _: cotlab.Completion(reply, reason))
    [attempt] = ask_at_once(cotlab.Study(model, thinking=True).settled(), [(problem_with([], answer), "So.")])
    assert attempt.verdict.outcome == outcome


@pytest.mark.parametrize("boxed", ["", "3", r"\frac{1}{3}", r"\{3\}", "3\\\\"])
def test_a_box_ends_where_the_judge_ends_it(boxed):
    def script(request):
        return cotlab.Completion(boxed + r"}\). No: 1 +" if request.prefill.endswith("{") else " 1 + 2 =", "length")

    [attempt] = ask_at_once(cotlab.Study(Scripted(script)).settled(), [(problem_with([]), "So.")])
    assert attempt.completion.text == rf"The answer is \(\boxed{{{boxed}}}\)"
