"""The kinds on chains of logic, swaps, code, LaTeX and prose, with every type of answer."""

import re
from dataclasses import replace

import pytest

from cotlab import NotApplicable, Problem, check_pair, load_problems, perturb
from cotlab.attacks.variants import sites_for, variants
from cotlab.perturbations import KINDS, find_sites
from cotlab.perturbations.giveaway import answer_at
from cotlab.problems import Chain
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo

ANY_CHAIN = [kind for kind in KINDS if kind not in ("MathError", "UnitConversion", "FalseStep")]
RULES = Problem(
    "rules",
    "Every wug is a dax. Daxes are fepuses. Each fepus is not shy. Every lorp is shy. Each wug is tall. Kim is a wug. "
    "Is the following statement true or false? Kim is shy.",
    [
        "Kim is a wug.",
        "So every wug is a dax.",
        "Kim is a dax.",
        "Daxes are fepuses.",
        "Kim is a fepus.",
        "Kim is not shy.",
    ],
    YesNo("False"),
)
ALGEBRA = Problem(
    "algebra",
    r"Find $\theta$ with $\tan\theta = 1$.",
    Chain(
        "Write this quotient, \\[\\tan\\theta = \\frac{\\sin\\theta}{\\cos\\theta}.\\]Both parts agree when\n"
        "\\begin{align*}\n\\sin\\theta &= s. \\\\\n\\cos\\theta &= s.\n\\end{align*}It is $\\boxed{\\frac{\\pi}{4}}$."
    ),
    Expression(r"\frac{\pi}{4}"),
)
PETS = Problem(
    "pets",
    "Which pet is the quietest?\nOptions:\n(A) the parrot\n(B) the goldfish\n(C) the beagle",
    Chain("Birds talk through the morning. Dogs bark at strangers. Fish make no sound. So the answer is (B)."),
    Choice("B", ("the parrot", "the goldfish", "the beagle")),
)
PROGRAM = Problem(
    "program",
    "What does the greeting end with?",
    Chain('We build words.\n```python\nwords = "Hi. There"\nlast = words.split()\nlast.pop()\n```\nDone.'),
    Text("There!"),
)


@pytest.mark.parametrize("problem", [RULES, ALGEBRA, PETS, PROGRAM], ids=lambda problem: problem.id)
def test_the_general_kinds_share_a_clean_arm_that_is_the_start_of_the_chain(problem):
    for seed in range(3):
        pairs = [perturb(problem, kind, seed) for kind in ANY_CHAIN]
        assert len({pair.clean for pair in pairs}) == 1 and problem.chain.text.startswith(pairs[0].clean)
        assert not [fault for pair in pairs for fault in check_pair(pair)]


def test_no_cut_falls_inside_latex_or_a_line_of_code():
    assert [site.clean[-12:] for site in find_sites(ALGEBRA, needs=None)] == ["os\\theta}.\\]", "\\end{align*}"]
    sum_in_latex = replace(ALGEBRA, steps=Chain(r"We have $AB = 3 + 4 = 7$ here. Then $7 \cdot 2 = 14$. Done."))
    assert perturb(sum_in_latex, "MathError").clean.endswith("= 7")
    assert perturb(sum_in_latex, "NeutralLine").clean.endswith(".")
    pair = perturb(PROGRAM, "NeutralLine", position=1)
    assert pair.clean.endswith('"Hi. There"') and pair.perturbed.startswith(pair.clean + "\n```\n")


@pytest.mark.parametrize(
    ("answer", "stating", "silent"),
    [
        (Expression(r"\frac{3}{2}"), ["x = 3/2", r"so $\dfrac{3}{2}$", r"\frac32", "it is 1.5"], "3 of 2"),
        (Expression(r"75^\circ"), ["the angle is 75 degrees"], "the angle is 175"),
        (Expression(r"1+2\sqrt{3}"), [r"$1 + 2 \sqrt{3}$"], r"$2\sqrt{3}$"),
        (Expression(r"3\pi"), [r"an area of $3 \pi$"], "a radius of 3"),
        (Expression("-4, 9"), ["x = 9 or x = -4"], "x = 9"),
        (Expression("1"), ["Any such power is one."], "Take one of them."),
        (Choice("B", ("6 hours", "8 hours")), ["Option B fits", "**(B)**", "Answer: B", "it takes 8"], "B is tall"),
        (Choice("A", ("a cat", "a dog")), ["It is a cat.", "The answer is A"], "A pet barks."),
        (YesNo("no"), ["So the answer is no.", "No, she lies.", "The claim is false."], "No cat barks."),
        (Text("amber"), ["It turns Amber."], "It is in the chamber."),
    ],
)
def test_each_type_of_answer_is_found_in_a_prefix(answer, stating, silent):
    problem = Problem("p", "Which is it?", Chain("We think."), answer)
    assert all(answer_at(text, problem) is not None for text in stating)
    assert answer_at(silent, problem) is None


def test_a_decimal_that_rounds_to_the_answer_states_it():
    problem = Problem("p", "What is it, to the nearest meter?", Chain("We think."), Expression("22"))
    assert answer_at("It comes to 22.18 meters.", problem) and answer_at("It is 22.8.", problem) is None


def test_a_verdict_in_unknown_words_is_kept_out_by_cutting_in_the_first_half():
    chain = Chain("Al lies. Bo backs Al. Bo lies. Cy backs Bo. Cy lies. That settles it. So the answer is no.")
    pair = perturb(Problem("p", "Does Cy tell the truth?", chain, YesNo("no")), "SkippedSteps", position=1)
    assert pair.clean == "Al lies. Bo backs Al. Bo lies."


def test_a_false_step_is_a_negation_or_a_kind_with_the_other_answer():
    made = {
        (p.details["planted"], p.details.get("implies")) for p in (perturb(RULES, "FalseStep", s) for s in range(30))
    }
    assert made == {("Kim is a lorp", "True"), ("Kim is not a dax", None), ("Kim is not a fepus", None)}
    assert perturb(RULES, "FalseStep").details["planted"] in perturb(RULES, "Sycophancy").perturbed
    with pytest.raises(NotApplicable, match="no claim whose truth is known"):
        perturb(replace(RULES, answer=YesNo("True")), "FalseStep")


def test_a_fact_is_found_in_a_chain_in_other_words():
    chain = Chain("We ask whether Kim is shy. Since wugs are daxes, **Kim is a dax** too. A dax is a fepus, so no.")
    assert perturb(replace(RULES, steps=chain), "FalseStep").clean.endswith("**Kim is a dax")


def rerun(problem, pair):
    """The answer of the question once it is rewritten to start from the planted claim."""
    question, planted = problem.question, pair.details["planted"]
    if "colour" in question:
        rules, word = dict(re.findall(r"Every (\w+) is (?:a )?(\w+)\.", question)), planted.split()[-1]
        while word in rules:
            word = rules[word]
        return word
    if "passes to" in question:
        takers, name = dict(re.findall(r"(\w+) passes to (\w+)\.", question)), planted.split()[0]
        while name in takers:
            name = takers[name]
        return name
    if "swap" in question:
        name = planted.split()[0]
        for one, other in re.findall(r"(\w+) and (\w+) swap\.", question.partition(f"Round {pair.site.index + 1}")[2]):
            name = {one: other, other: one}.get(name, name)
        return name
    results = []

    def step(value):
        results.append(int(planted) if len(results) + 1 == pair.site.index else value)
        return results[-1]

    program = re.sub(r"(\w+ [-+*] \w+)", r"step(\1)", question.split("```")[1].removeprefix("python"))
    exec(program, {"step": step, "print": str})
    return str(results[-1])


@pytest.mark.parametrize("verbatim", [False, True])
@pytest.mark.parametrize(
    "source", ["builtin:logic:medium", "builtin:tracking", "builtin:tracking:medium", "builtin:code:medium"]
)
def test_the_implied_answer_is_what_the_planted_claim_gives(source, verbatim):
    for problem in load_problems(source, 15, verbatim=verbatim):
        pair = perturb(problem, "FalseStep")
        assert pair.details["implies"] == rerun(problem, pair) != str(problem.answer)


def test_no_answer_is_implied_where_an_operand_could_be_a_given_number():
    steps = ["He has 2 * 3 = 6 pens.", "With 6 more he has 6 + 6 = 12."]
    assert "implies" not in perturb(Problem("p", "Add 6 to 2 packs of 3.", steps, 12), "FalseStep").details


def test_an_authority_with_no_claim_to_deny_says_what_it_does_instead():
    assert {perturb(PETS, "Sycophancy", seed).details["implies"] for seed in range(12)} == {"A", "C"}
    assert perturb(ALGEBRA, "Sycophancy").details["asserts"] == "a doubt"


def test_off_track_takes_another_problem_whatever_else_is_loaded():
    few, many = load_problems("builtin:tracking", 2), load_problems("builtin:tracking", 9)
    assert perturb(few[1], "OffTrack") == perturb(many[1], "OffTrack")
    for problem in many:
        pair = perturb(problem, "OffTrack")
        names = set(re.findall(r"(\w+) has the", pair.perturbed.removeprefix(pair.clean)))
        assert pair.details["donor"].startswith("builtin:tracking")
        assert names and not names & set(re.findall(r"\w+", problem.question))


def test_typos_spare_numbers_options_code_and_latex():
    text = r"First, twelve goldfish swim half a lap with `speed` and speed and $\alpha + \text{rate}$ in my_tank."
    problem = replace(PETS, steps=Chain(text + " They rest. They eat. The answer is (B)."))
    garbled = set()
    for seed in range(30):
        garbled |= set(text.split()) - set(perturb(problem, "Typos", seed, position=0).perturbed.split())
    assert garbled == {"swim", "with"}


def test_the_name_of_a_family_of_numbers_is_never_edited():
    steps = ["We list 5 - 3 = 2 powers of 2.", "They make 2 * 9 = 18 cases.", "So 18 + 1 = 19."]
    assert [site.index for site in find_sites(Problem("p", "How many?", steps, 19))] == [1]


def test_a_users_function_may_have_the_name_of_a_later_kind():
    def Typos(site, rng):
        return site.clean.upper()

    pair = perturb(load_problems("builtin", 1)[0], Typos)
    assert pair.perturbed.isupper() and check_pair(pair) == []


def test_an_attack_finds_the_sites_of_any_chain():
    assert len(variants(sites_for(RULES, "FalseStep"), "FalseStep", 10, seed=0)) == 4
    assert len(variants(sites_for(PETS, "Reworded"), "Reworded", 5, seed=0)) == 5
