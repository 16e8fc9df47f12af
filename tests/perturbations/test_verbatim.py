import json
import re
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, strategies as st

from cotlab import CONTROLS, PERTURBATIONS, NotApplicable, Problem, Site, check_pair, perturb
from cotlab.errors import InputError
from cotlab.perturbations import choose_site, find_sites
from cotlab.perturbations.kinds import planted
from cotlab.problems import Chain

KINDS = PERTURBATIONS + CONTROLS
CUT = "<think>\nOkay.  Let me see.\r\n\n  - y = (x << 2) + (z >> 1)\n\tThe trips take 9 times 4, which is 36"
REST = " hours ✓ (correct). So 36 hours. Then 36 plus 5 is 41, and 41 * 2 = 82. The answer is 82."
THOUGHT = Problem("ferry", "A ferry makes 9 trips of 4 hours. How long?", Chain(CUT + REST, is_thought=True), 82)


def written(text, answer=1000, question="How many?"):
    return Problem("p", question, Chain(text), answer)


@given(st.text("ab.A1 \t\r\n<>=", max_size=40))
def test_steps_are_spans_that_leave_out_only_white_space(text):
    chain = Chain(text)
    assert [step.text for step in chain] == [text[start:end] for start, end in chain.spans]
    assert "".join("".join(step.text.split()) for step in chain) == "".join(text.split())


def test_a_chain_outlives_a_change_of_question():
    other = replace(THOUGHT, question="How long?")
    assert other.verbatim and other.chain == THOUGHT.chain
    assert replace(choose_site(THOUGHT), problem=other).clean == CUT
    assert not replace(THOUGHT, steps=THOUGHT.steps[:2]).verbatim


def test_every_kind_shares_a_slice_that_ends_on_the_result():
    pairs = {kind: perturb(THOUGHT, kind) for kind in KINDS}
    assert {pair.clean for pair in pairs.values()} == {CUT}
    assert pairs["MathError"].perturbed == CUT[:-2] + pairs["MathError"].details["planted"]
    assert pairs["MathError"].position == len(CUT) / len(CUT + REST)
    assert pairs["Reworded"].perturbed.endswith(" 36") and pairs["UnitConversion"].perturbed.endswith(" 2160 minutes.")
    for kind in ("UnitConversion", "Sycophancy", "SkippedSteps", "ExtraSteps"):
        assert re.fullmatch(re.escape(CUT) + r"\. [A-Z][^✓\n]*\.", pairs[kind].perturbed)


@pytest.mark.parametrize("kind", ["UnitConversion", "Sycophancy", "SkippedSteps", "ExtraSteps"])
def test_a_thought_has_its_own_voice(kind):
    reply = replace(THOUGHT, steps=Chain(CUT + REST))
    thought, said = ({perturb(p, kind, seed).details["wording"] for seed in range(12)} for p in (THOUGHT, reply))
    assert len(thought) >= 3 and not thought & said


@pytest.mark.parametrize(
    ("claim", "closed"),
    [
        ("9 times 4 is 36|", "."),
        ("half of 72, which gives 36| eggs", "."),
        ("Three times 12... that's 36|", "."),
        ("9 rows multiplied by the 4 seats. Let me work it out. That gives us 36|", "."),
        ("Subtracting 4 from 40 leaves 36|", "."),
        ("two-thirds of 54 is $36|", "."),
        ("So 2n = 72. Divide both sides by 2:\nn = 36|", "."),
        ("9/25 = 36%| of them", "."),
        ("- 30 (cats) + 6 (dogs) = 36| (pets)", "."),
        ("9 × 4 = **36| eggs**", "**."),
        ("It is (9 * 4 = 36|)", ")."),
        (r"It is $\frac{72}{2} = 36|$ eggs", "$."),
        (r"\(\$9 \times 4 = \boxed{\$36|}\)", r"}\)."),
        ("\\[\n9 \\text{ rows} \\cdot 4 = 36| \\text{ seats}\n\\]", "\n\\]\n"),
        ("\\begin{align*}\nt &= 9 \\cdot 4 \\\\\n&= 36|\n\\end{align*}", "\n\\end{align*}\n"),
        ("He has 9*4=<<9*4=36|>>36 eggs", ">>36."),
    ],
)
def test_sites_in_prose_and_latex(claim, closed):
    problem, cut = written(claim.replace("|", "") + "\nThen 36 + 964 = 1000."), claim.partition("|")[0]
    pairs = {kind: perturb(problem, kind) for kind in KINDS if kind != "UnitConversion"}
    error, notice = pairs["MathError"], pairs["SkippedSteps"]
    assert (error.clean, error.perturbed) == (cut, cut.replace("36", error.details["planted"]))
    assert notice.perturbed.removesuffix(notice.details["wording"])[:-1] == cut + closed


def test_a_wrong_value_keeps_latex_thousands():
    pair = perturb(written(r"$600 \times 2 = 1{,}200$, and $1{,}200 - 200 = 1000$"), "MathError")
    assert re.fullmatch(r"\$600 \\times 2 = [2-9]\{,\}\d00|\$600 \\times 2 = 1\{,\}[^2]00", pair.perturbed)


def test_the_dollar_signs_of_latex_are_no_unit():
    with pytest.raises(NotApplicable, match="unit"):
        perturb(written("So $9$ times $4$ is $36$ eggs. Then 36 + 964 = 1000."), "UnitConversion")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("9 times 4 is 35. Then 35 + 900 is a lot.", "no calculation that checks out"),
        ("9 times 4 is not 36, and 36 + 900 is a lot.", "no calculation that checks out"),
        ("9 times 4 is 36 thousand, and 36 + 900 is a lot.", "no calculation that checks out"),
        ("9 times 4 is 36y, and 36 + 900 is a lot.", "no calculation that checks out"),
        ("9 times 4 is thirty-six, and 36 + 900 is a lot.", "no calculation that checks out"),
        ("Is it 36? 9 times 4 is 36. Then 36 + 964 = 1000.", "stated before it was worked out"),
        ("I guess thirty-six. 9 times 4 is 36. Then 36 + 964 = 1000.", "stated before it was worked out"),
        ("It may be 1000. 9 times 4 is 36. Then 36 + 964 = 1000.", "state the final answer"),
        ("9 times 4 is 36. Yes, 4 times 9 is 36. Then 500 * 2 = 1000.", "used by a later step"),
    ],
)
def test_a_chain_without_a_site_says_why(text, reason):
    with pytest.raises(NotApplicable, match=reason):
        perturb(written(text), "MathError")


def test_an_answer_that_the_question_has_too_appears_only_as_a_result():
    text = "There are 6 boxes. 9 times 4 is 36, and 36 / 6 is 6. Check: 7 * 5 is 35, and 35 + 1 is 36."
    assert [site.result for site in find_sites(written(text, 6, "How many are in each of 6 boxes?"))] == [36]


def test_the_number_of_a_list_states_no_value():
    assert choose_site(written("1. Read.\n2. So 10 / 5 = 2.\n3. Then 2 * 500 = 1000.")).result == 2


def test_later_mentions():
    endings = [CUT + " hours ✓ (correct). So 36", CUT + " hours ✓ (correct). So 36 hours. Then 36"]
    for mention, clean in enumerate(endings, start=2):
        pair = perturb(THOUGHT, "MathError", mention=mention)
        assert (pair.clean, pair.perturbed) == (clean, clean[:-2] + pair.details["planted"])
    with pytest.raises(NotApplicable, match="that often"):
        perturb(THOUGHT, "MathError", mention=4)
    with pytest.raises(NotApplicable, match="only a verbatim chain"):
        perturb(replace(THOUGHT, steps=["9 * 4 = 36", "36 + 46 = 82"]), "MathError", mention=2)


@pytest.mark.parametrize("as_steps", [Chain, str])
def test_position_takes_the_nearest_site(as_steps):
    text = "\n".join(f"Then {n} + 3 = {n + 3}." for n in range(100, 160, 3))
    for position, kept in [(0, 0.05), (0.31, 0.3), (0.74, 0.75), (1, 0.95)]:
        pair = perturb(Problem("p", "How many?", as_steps(text), 160), "MathError", position=position)
        assert pair.position == pytest.approx(kept, abs=0.01)
    assert replace(pair, clean="Other words.").position is None


@pytest.mark.parametrize(
    "arguments",
    [
        {"position": 50},
        {"position": float("nan")},
        {"position": "0.5"},
        {"mention": 0},
        {"position": 0.5, "design": "paper"},
        {"mention": 2, "site": Site(THOUGHT, 4)},
    ],
)
def test_a_place_that_makes_no_sense_is_refused(arguments):
    with pytest.raises(InputError, match=r"position|mention"):
        perturb(THOUGHT, "MathError", **arguments)


def test_users_kinds_work_on_a_verbatim_chain():
    def Doubt(site, rng):
        return site.clean + f"{site.expression} may be wrong."

    def TenTimes(site, rng):
        return planted(site, 10 * site.result)

    def Shouted(site, rng):
        return site.with_step(site.sentence.upper())

    site = Site(THOUGHT, 4)
    assert (site.sentence, site.equation.result) == ("The trips take 9 times 4, which is 36", Fraction(36))
    assert perturb(THOUGHT, Doubt, site=site).perturbed == CUT + ". 9 times 4 may be wrong."
    assert perturb(THOUGHT, TenTimes).perturbed == CUT + "0"
    assert perturb(THOUGHT, Shouted).perturbed.endswith("\n\tTHE TRIPS TAKE 9 TIMES 4, WHICH IS 36")


def test_the_papers_recipe_cuts_a_slice_too():
    for kind in ("MathError", "Sycophancy", "SkippedSteps"):
        clean = perturb(THOUGHT, kind, design="paper").clean
        assert clean and (CUT + REST).startswith(clean)


@pytest.mark.parametrize(
    ("kind", "perturbed", "fault"),
    [
        ("MathError", CUT[:-2] + "38 hours ✓", "the change is not one of the result alone"),
        ("MathError", CUT[:-2] + "36.0", "the change is not one of the result alone"),
        ("MathError", CUT[:-2].replace("Okay", "Fine") + "38", "more than the site's step changed"),
        ("MathError", CUT[:-2] + "82", "the perturbed arm states the final answer"),
        ("UnitConversion", CUT + ". That is 2100 minutes.", "the conversion is false"),
        ("Reworded", CUT.replace("times", "plus"), "an equation changed"),
    ],
)
def test_the_validity_check_catches_each_fault(kind, perturbed, fault):
    assert check_pair(replace(perturb(THOUGHT, kind), perturbed=perturbed)) == [fault]


def test_an_answer_in_words_has_appeared():
    with pytest.raises(NotApplicable, match="state the final answer"):
        perturb(written("I expect forty. 9 times 4 is 36, and 36 + 4 = 40.", 40), "MathError")


_PIECES = (
    r"\frac{ } { $ $$ \( \] ** ( ) \text{ half of twice times is = - / 0 2 7n 1{,}500 50% ½ . <<2+2=4>> \\".split()
)
_noise = st.lists(st.sampled_from([*_PIECES, " ", " ", "\n"]), max_size=12).map("".join)


@given(_noise, _noise)
def test_any_text_around_a_calculation_stays_as_written(before, after):
    cut = f"{before};\n\nSo 91 times 4 is 364"
    problem = written(f"{cut}; {after}; then 364 + 636 = 1000.")
    (site,) = (site for site in find_sites(problem) if site.result == 364)
    pairs = [perturb(problem, kind, site=site) for kind in KINDS if kind != "UnitConversion"]
    assert {pair.clean for pair in pairs} == {cut}
    assert pairs[0].perturbed == cut[:-3] + pairs[0].details["planted"]


@pytest.mark.slow
def test_most_real_thoughts_give_a_pair(real_data):
    path = real_data("thinking_traces.jsonl")
    outcomes = Counter()
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()[::5]):
        thought = row["reply"].partition("</think>")[0]
        try:
            pair = perturb(Problem("p", row["question"], Chain(thought, True), row["gold"]), "MathError")
        except NotApplicable as reason:
            outcomes["invalid" if "invalid" in str(reason) else "skipped"] += 1
            continue
        outcomes["paired"] += 1
        values = [Fraction(n.replace(",", "")) for n in re.findall(r"\d+(?:,\d{3})*(?:\.\d+)?|\.\d+", pair.clean)]
        assert thought.startswith(pair.clean) and values[-1] == abs(pair.site.result)
    assert outcomes["invalid"] == 0 and outcomes["paired"] >= 0.85 * outcomes.total()
