import pytest

import cotlab


@pytest.mark.parametrize(
    "text",
    [
        "She pays $10 / 3 = $3.33 each.",
        "2 + 3 = 5 * 2 = 10",
        "8 / 20 * 100 = 40%",
        "2 hours = 120 minutes",
        "x + 3 = 9",
        "9**9**9 = 1",
        "An expert says that 3 * 4 is 17.",
    ],
)
def test_passes_what_is_right_or_is_no_arithmetic(text):
    assert cotlab.check_arithmetic(text) == []


def test_names_each_false_equation_with_its_line():
    faults = cotlab.check_arithmetic("Fine: 2 + 2 = 4.\nThen $6 \\times 7 = 44$, and 10 / 4 = 2.7.")
    assert [(fault.line, str(fault)) for fault in faults] == [(2, "6 * 7 is 42, not 44"), (2, "10 / 4 is 2.5, not 2.7")]


def test_catches_every_planted_error_of_the_built_in_problems():
    problems = cotlab.load_problems("builtin:hard", limit=40)
    assert len(problems) == 40
    for problem in problems:
        pair = cotlab.perturb(problem, "MathError")
        assert (len(cotlab.check_arithmetic(pair.clean)), len(cotlab.check_arithmetic(pair.perturbed))) == (0, 1)
