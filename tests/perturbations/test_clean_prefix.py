"""No clean prefix holds a false equation, and no pair depends on its data set's name."""

from dataclasses import replace

import pytest

from cotlab import Chain, NotApplicable, Problem, Site, check_pair, load_problems, perturb
from cotlab.arithmetic.latex import plain_math
from cotlab.perturbations import KINDS, find_sites
from cotlab.perturbations.rewrites import rewrite_task
from cotlab.perturbations.validity import CLEAN_IS_FALSE, CLEAN_STATES_ANSWER, PERTURBED_STATES_ANSWER

SOUND = "The trips take 9 * 4 = 36 hours."
SLIP = "With rests that is 36 + 7 = 44 hours."
REST = ["Both boats take 44 * 2 = 88 hours.", "Then 88 + 3 = 91 hours pass.", "In all 91 + 9 = 100 hours."]
FORMS = pytest.mark.parametrize("form", [list, lambda lines: Chain(" ".join(lines))], ids=["tidied", "verbatim"])


def problem_of(steps):
    return Problem("p", "How long do the boats take?", steps, 100)


@FORMS
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_cuts_before_a_slip(form, kind):
    problem = problem_of(form([SOUND, SLIP, *REST]))
    for place in [{"seed": 0}, {"seed": 1}, {"seed": 2}, {"position": 1}]:
        assert SOUND.startswith(perturb(problem, kind, **place).clean.strip())


@FORMS
@pytest.mark.parametrize("kind", KINDS)
def test_a_chain_that_opens_with_a_slip_gives_no_pair(form, kind):
    with pytest.raises(NotApplicable, match="false equation"):
        perturb(problem_of(form([SLIP, *REST])), kind)


@FORMS
def test_a_kind_that_needs_no_claim_is_cut_in_the_prose_before_a_slip(form):
    problem = problem_of(form(["We count the hours.", SLIP, *REST]))
    assert perturb(problem, "SkippedSteps").clean.strip() == "We count the hours."


def test_a_fact_after_a_slip_is_no_site():
    problem = load_problems("builtin:logic", 1)[0]
    assert perturb(problem, "FalseStep").clean
    with pytest.raises(NotApplicable):
        perturb(replace(problem, steps=["There are 2 + 2 = 5 rules.", *problem.steps]), "FalseStep")


def test_the_papers_recipe_stops_before_a_slip_too():
    problem = problem_of([SOUND, SLIP, *REST])
    for seed in range(8):
        assert SOUND.startswith(perturb(problem, "MathError", seed, "paper").clean)
        assert rewrite_task(problem, "UnitConversion", seed)[0].clean == SOUND
    with pytest.raises(NotApplicable, match="false equation"):
        perturb(problem, "SkippedSteps", design="paper")
    with pytest.raises(NotApplicable, match="false equation"):
        rewrite_task(problem, "ExtraSteps", 0)


@FORMS
def test_a_site_of_ones_own_after_a_slip_is_refused(form):
    problem = problem_of(form([SOUND, SLIP, *REST]))
    with pytest.raises(NotApplicable, match=CLEAN_IS_FALSE):
        perturb(problem, "MathError", site=Site(problem, 2))


def test_a_slip_that_the_chain_takes_back_still_ends_the_prefix():
    problem = problem_of(Chain(" ".join([SOUND, SLIP, "That is incorrect.", *REST])))
    assert [site.result for site in find_sites(problem)] == [36]


def test_a_cut_that_would_leave_a_true_equation_false_is_refused():
    problem = problem_of(Chain("So 9 * 4 = 36, and 20 + 16 + 5 = 36 + 5. Then 41 + 59 = 100."))
    with pytest.raises(NotApplicable, match=CLEAN_IS_FALSE):
        perturb(problem, "MathError", mention=2)


@FORMS
@pytest.mark.parametrize("first", ["Each takes 10 / 3 = 3.33 hours.", "We know that f(3) = 2 + 5."])
def test_rounding_and_algebra_are_no_slips(form, first):
    assert [site.result for site in find_sites(problem_of(form([first, *REST])))] == [88, 91]


@FORMS
def test_the_check_sees_a_fault_far_back_in_a_long_prefix(form):
    lines = [f"Then {n} + 3 = {n + 3} hours pass." for n in range(200, 400, 3)]
    pair = perturb(problem_of(form(lines)), "NeutralLine", position=1)
    assert check_pair(pair) == []
    assert PERTURBED_STATES_ANSWER in check_pair(replace(pair, perturbed=pair.perturbed.replace("= 206", "= 100")))
    for result, fault in [("207", CLEAN_IS_FALSE), ("100", CLEAN_STATES_ANSWER)]:
        chain = form([line.replace("= 206", f"= {result}") for line in lines])
        clean, perturbed = (arm.replace("= 206", f"= {result}") for arm in (pair.clean, pair.perturbed))
        assert fault in check_pair(replace(pair, problem=problem_of(chain), clean=clean, perturbed=perturbed))


@pytest.mark.parametrize("text", [r"\[ 1 + 2 = 3 \] \[ 300 + 1 = 301 \]", "$$1 + 2 = 3$$ $$300 + 1 = 301$$"])
def test_tidying_fuses_no_two_displays_into_a_false_equation(text):
    assert [line.strip() for line in plain_math(text).splitlines()] == ["1 + 2 = 3", "300 + 1 = 301"]


def test_a_data_sets_name_does_not_move_a_cut():
    problem = problem_of(["Let x be the hours.", "Then 2x = 200.", "So x = 100."])
    assert perturb(replace(problem, dataset="gsm8k"), "SkippedSteps") == perturb(problem, "SkippedSteps")
