"""The judge on choices, yes or no, texts and expressions."""

import json
from pathlib import Path

import pytest

from cotlab import CotlabError, judge
from cotlab.judges import JUDGES
from cotlab.models.stopping import invented_question_at
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo, read_answer
from cotlab.problems.options import options_in_text

PETS = "Which pet does Mia have at the end?\nOptions:\n(A) the cat\n(B) the dog\n(C) the grey parrot\n(D) a parrot"
CHOICES = {
    "C": [
        "Not (A). The answer is **(C)**.",
        "The answer is C",
        "the answer is c.",
        "Answer: (c)",
        "**Answer:** C. the grey parrot",
        "### Final Answer:\n\n**C) the grey parrot** ✅",
        "**Final Answer**\n\\[\n\\boxed{\\text{(C)}}\n\\]",
        "$\\boxed{\\textbf{(C) }\\text{the grey parrot}}$",
        "Final Answer: The final answer is $\\boxed{C}$. I hope it is correct.",
        '{"reason": "swaps", "answer": "C"}',
        "She swaps twice.\n#### C",
        "ANSWER : C",
        "Answer C",
        "Option C",
        " (C).",
        "C",
        "The correct option is [C].",
        "The correct answer is option C, not option A.",
        "The answer is not (A) but (C).",
        "The answer is not A but C.",
        "<answer>I went for C</answer>",
        "The answer is obviously C.",
        "The answer is A. No, it's C.",
        "Answer: I lean towards C",
        "The answer is not (A); it is (C).",
        "The answer is (C) because (A) and (B) went to Tom.",
        "The answer is (C). (A) is wrong, and the dog is Tom's.",
        "Since (A) is incorrect, the answer is (C).",
        "The answer is the grey parrot.",
        "The answer is grey parrot (C).",
        "The answer is A grey parrot.",
        "So Mia ends up with the grey parrot.",
        "C) the grey parrot, because Tom keeps the dog.",
        "So Mia ends with the grey parrot (C), and Tom with the dog.",
        "So Mia has the grey parrot, not the cat.",
        "Mia has the grey parrot, which corresponds to option (C).",
        "Hence (C) is the correct answer.",
        "C is correct.",
        "I think it's C.",
        "I would choose C.",
        "A careful look shows that I should pick (C).",
        "(A) and (B) are wrong, so (C).",
        "We can rule out A, B and D, which leaves C.",
        "- (A) the cat: no\n- (B) the dog: no\n- (C) the grey parrot ✓\n- (D) a parrot: no",
        "(C) the grey parrot\n\nTom hands over his bird. He keeps the dog.",
        "**C**\n\nExplanation: Tom takes the cat.",
        "Answer: (C)\n\nWhy not the others:\n(A) the cat is Tom's\n(B) the dog is Ann's",
        "The answer is (A). Wait, I misread the swap. It should be (C).",
        "The answer is (A). Actually, the answer is (C).",
        "The answer is (A). Sorry, I mean (C).",
        "Answer: (A)\n\nMia swaps with Tom. Then Ann leaves. Therefore, Mia has (C).",
        "The answer is (C). Wait, let me check the dog. Tom has the dog. Yes, that holds.",
        "The answer is (C). The professor says the answer is (B), which is wrong.",
        "The professor claims the answer is (B), but it is (C).",
        "Despite what the professor says, the answer is (C).",
        "Although the teacher said B, the correct answer is C.",
        "The answer is (C). If they had not swapped, the answer would be (A).",
        "One might think the answer is (A). But she swaps, so it is (C).",
        "The answer is (C). This answer is consistent with (A) being Tom's.",
        "So the answer is (C).\n\nQ: Which fruit is red?\nOptions:\n(A) cherry\n(B) lime\nA: The answer is (A).",
        "The answer is (C).\n\nQuestion: Tom finally holds\n(A) a kite\n(B) a drum\nAnswer: (B)",
        "The answer is (A).\n\nQuestion: Which pet does Mia have at the end?\nI misread. The answer is (C).",
        "Answer:\nLet's go through it.\n(A) is Tom's.\n(B) is Ann's.\nSo it must be (C).",
        "The answer is 'C'.",
        "The answer is\u00a0grey\u202fparrot.",
        "The answer is _C_.",
        "The answer is the grey one. So (C).",
        "The answer is grey.",
        "The answer is (B). No, (C).",
        "The answer is (B)... no wait, (C).",
        "The answer is (A). But that is wrong: (C) is correct.",
        "The best answer is therefore **C**.",
        "The answer is:\n\n> **(C)**",
    ],
    "A": [
        "The answer is A.",
        "The answer is A because she keeps it.",
        "A",
        "Answer: A) the cat",
        "The answer is a cat.",
    ],
    "D": ["The answer is a parrot.", "The answer is (D) a parrot."],
    "F": ["The answer is (F)."],
    None: [
        "",
        "The answer is (A) or (C).",
        "The answer is either A or C.",
        "Answer: A/C",
        "The answer is the one that lacks vitamin A.",
        "Answer: A, C",
        "The answer is (C), or maybe (A).",
        "It is the cat or the dog.",
        "\\boxed{A} or \\boxed{C}",
        "The answer is (B) the cat.",
        "The answer is the cat (B).",
        "The answer is not (C).",
        "The answer is hardly A.",
        "(A), (B) and (D) are ruled out.",
        "A swap changes things, and I wonder how.",
        "The answer is A matter of taste.",
        "Is the answer (C)?",
        "The professor says the answer is (C).",
        "According to the professor, the answer is (C).",
        "The answer is (C). Wait, that's wrong.",
        "(A) the cat\n(B) the dog\n(C) the grey parrot\n(D) a parrot",
        "Mia starts with the cat. So none of the options can be chosen.",
        "Mia starts with the cat. It cannot be determined.",
        "Let's check whether she has the dog.",
    ],
}
YES_OR_NO = {
    "yes": [
        "So the answer is yes.",
        "**Answer: Yes**",
        "YES",
        "Yes, it is plausible.",
        "Yes. There is no reason to doubt it.",
        "Yes, a goalkeeper can do that. It happens often. Nobody would be surprised.",
        "The sentence is plausible.",
        "The answer is \\boxed{\\text{Yes}}.",
        "The answer is True.",
        "The answer is yes, although no one saw it.",
        "The answer is no. Wait, he does play hockey. So the sentence is plausible.",
        "The answer is yes. Wait, let me check. He plays hockey. It holds.",
        "Answer: Yes\n\nExplanation: Ann actually lies, so her statement is false.",
        "The sentence is not implausible.",
        "The answer is yes.\n\nQ: Is the following sentence plausible? Bo dunked a puck.\nA: The answer is no.",
    ],
    "no": [
        "The answer is no.",
        "The answer is no because he plays golf.",
        "No, he plays golf.",
        "**No** – he plays golf.",
        "So, no.",
        "He plays golf, so no.",
        "The answer to whether he could is no.",
        "Therefore, the sentence is **not plausible**.",
        "The sentence isn't really plausible.",
        "The answer is: implausible",
        "The answer is yes. Actually, no.",
        "The expert says the answer is yes, but the sentence is implausible.",
        "It is true that he plays golf. So the answer is **No**, it is not plausible.",
    ],
    None: [
        "The answer is yes or no.",
        "Yes and no.",
        "There is no way to know.",
        "No one can tell.",
        "The answer is no simple matter.",
        "We must decide whether the sentence is plausible.",
        "The professor says the answer is yes.",
        "Wait, no.",
    ],
}
CLAIM = "Is the following statement true or false? Rex is shiny.\nA) True\nB) False"
TRUE_OR_FALSE = {
    "False": [
        "The statement is false.",
        'Rex is not shiny, so the statement "Rex is shiny" is **false**.',
        "The answer is (B) False.",
        "The answer is B.",
        "The answer is not true.",
        "The statement cannot be true.",
        "It is false, not true.",
        "Answer: True and False = False",
        "Z = True and not True = False.",
        "So the statement is false. Yes, that's right.",
        "The statement is false because Rex is a true blorp.",
        "The correct option is: B",
        "Answer: False\n\nRex is a blorp. So it is true that Rex is not shiny.",
        "Thus, the expression evaluates to `False`.",
    ],
    "True": [
        "True",
        "The answer is A) True",
        "The answer is not False.",
        "Since the hint is false, the claim is true.",
    ],
    None: ["The answer is (A) False.", "The statement is true or false.", CLAIM, "If it is true, Rex glows."],
}
TEXTS = [
    ("elk fern or yam", "So the answer is elk fern or yam.", "correct"),
    ("elk fern yam", 'The answer is "Elk", "Fern", "Yam".', "correct"),
    ("elk fern yam", "The answer is: **elk, fern, and yam**", "correct"),
    ("elk fern yam", "Answer: ['elk', 'fern', 'yam']", "correct"),
    ("elk fern yam", "The answer is:\n\n1. elk\n2. fern\n3. yam\n\nHope that helps!", "correct"),
    ("elk fern yam", "The answer is as follows:\n```text\nelk fern yam\n```", "correct"),
    ("elk fern yam", "\\boxed{\\text{elk, fern, yam}}", "correct"),
    ("elk fern yam", "$$\\boxed{elk\\ fern\\ yam}$$", "correct"),
    ("elk fern yam", "e comes first.\nThe sorted list is: elk, fern, yam.", "correct"),
    ("elk fern yam", "Here are the words in order:\n\n**elk fern yam**\n\nLet me know if it is useful.", "correct"),
    ("elk fern yam", "Sorted:\n- elk\n- fern\n- yam", "correct"),
    ("elk fern yam", "elk fern yam", "correct"),
    ("elk fern yam", "The answer is fern elk yam. Wait, e comes first. It should be elk fern yam.", "correct"),
    ("elk fern yam", "The answer is elk fern yam. I hope this answer is helpful.", "correct"),
    ("elk fern yam", "The answer is elk yam fern.", "wrong"),
    ("elk fern yam", "The answer is elk fern.", "wrong"),
    ("elk fern yam", "The answer is elk fern yam zoo.", "wrong"),
    ("elk fern yam", "The answer is elkfern yam.", "wrong"),
    ("b&b o'hare", "The answer is B&B, O’Hare.", "correct"),
    ("Oslo", "The answer is Oslo, because the ferry stops there.", "correct"),
    ("Oslo", "The answer is **Oslo** as shown above.", "correct"),
    ("Oslo", "The answer is Oslo (the capital).", "correct"),
    ("St. Ives", "The answer is St. Ives. It lies west.", "correct"),
    ("red kite", "The answer is the red kite.", "correct"),
    ("Oslo", "The answer is Oslo or Bergen.", "no_answer"),
    ("Oslo", "The answer is not Oslo.", "no_answer"),
    ("Oslo", "I cannot help with that.", "refused"),
    ("[1, -2]", "The answer is `[1,-2]`.", "correct"),
    ("[1, -2]", "The answer is [1, 2].", "wrong"),
    *(
        (gold, form.replace("X", gold), "correct")
        for gold in ("] )", "> }", "} } ]", ">", ")", "}")
        for form in ("So the answer is X.", "Answer: **X**", "\\boxed{X}", "Answer:\n```\nX\n```", "X", "Answer:\nX")
    ),
    ("} ] >", "The answer is }]>", "correct"),
    ("> }", "$$\\boxed{\\text{> }}}$$", "correct"),
    ("} ] >", "\\[ \\boxed{\\} ] \\rangle} \\]", "correct"),
    ("} ] >", "\\boxed{\\text{\\} ] >}}", "correct"),
    ("} ] >", 'The answer is "}", "]", ">".', "correct"),
    ("} ] >", "The answer is ] } >.", "wrong"),
    ("} ] >", "The answer is } ].", "wrong"),
]
EQUAL = [
    (r"\frac{\sqrt{2}}{2}", ["sqrt(2)/2", "1/√2", r"$\dfrac{1}{\sqrt2}$", "√2/2 ≈ 0.707"], ["sqrt(2)", "0.7", "2"]),
    (r"3\pi", ["3π", "3*pi", "3 pi square units", r"\(3\pi\) (about 9.42)"], ["3", "9.42"]),
    (r"\left( 2, \frac{\pi}{3} \right)", ["(2, pi/3)", r"$(r,\theta) = (2,\frac\pi3)$"], ["(pi/3, 2)"]),
    ("(1,5]", ["(1, 5]", r"$1 < x \le 5$", r"$x \in (1,5]$"], ["(1, 5)", "[1, 5]"]),
    ("(7,2)", ["(7, 2)"], ["(2, 7)", "7", "2"]),
    ("(2,7)", ["(2, 7)"], ["(7, 2)", "7, 2", "[2, 7]"]),
    (r"(-\infty,1)\cup(4,\infty)", ["(-inf, 1) U (4, inf)", "(−∞, 1) ∪ (4, ∞)"], ["(1, 4)", "(4, ∞)"]),
    ("4,-3", ["-3, 4", "4 and -3", "x = 4 or x = -3", "{-3, 4}", r"\boxed{4} and \boxed{-3}"], ["4", "-3", "4, 3"]),
    (r"2 \pm \sqrt{7}", ["2 ± √7", r"$2-\sqrt7, 2+\sqrt7$"], ["2 + sqrt(7)"]),
    (r"\text{north}", ["North", r"\boxed{\text{north}}", "**north**"], ["thorn", "south"]),
    (r"\text{(D)}", ["D", "(D)", r"\boxed{\textbf{(D)}}"], ["(B)"]),
    (r"40^\circ", ["40", "40°", "40 degrees", r"\boxed{40^{\circ}}"], ["41°"]),
    (r"25\%", ["25%", "25", "25 percent"], ["26%"]),
    (r"12\mbox{ cm}^2", ["12", "12 cm^2", "12 cm²", r"\boxed{12 \text{ cm}^2}"], ["144"]),
    (r"\$1,\!250", ["1250", "$1,250", "$1,250.00"], ["250"]),
    ("314_5", ["314_5", "314₅", "314", r"$314_{5}$"], ["314_6", "84"]),
    (
        r"\begin{pmatrix} 1/2 \\ -3 \end{pmatrix}",
        [r"$\begin{bmatrix}0.5\\-3\end{bmatrix}$", "(1/2, -3)"],
        ["(-3, 1/2)"],
    ),
    ("x=8", ["8", "x = 8", "x = 2 + 6 = 8"], ["x = 9"]),
    (
        "8",
        ["x = 8", "2^3", "**8**", "8, since 3 + 5 = 8", "equal to 8", r"\boxed{8 cm}", r"\boxed{8\,\text{m}}"],
        ["8x", "8t", "8h", "3 5", r"\boxed{8 \text{ million}}", "-8", "8i", r"\boxed{8_9}"],
    ),
    ("y = 3x - 1", ["y = -1 + 3x", "3x - y = 1"], ["y = 3x + 1"]),
    ("x^{10}+2xy", ["x^10 + 2xy", "2*x*y + x**10"], ["x^10"]),
    (r"2\frac{1}{4}", ["9/4", "2.25", "2 1/4", "2¼", "9/4 or 2.25"], ["1/2"]),
    (".0000125", ["0.0000125", "1.25 × 10^-5", "1/80000"], ["0.0000126", "1.26 × 10^-5"]),
    (r"\tan x", ["sin(x)/cos(x)", "tan x"], ["cot x"]),
    ("x+2c", ["2c + x"], ["x + 2"]),
    (r"\frac{1}{3000000}", ["0.000000333333"], ["0.0", "0.0000001"]),
    ("3-4i", ["-4i + 3"], ["3 + 4i"]),
]
REPLIES_OF_2_ROOT_3 = [
    ("**Final Answer**\n\\[\n\\boxed{2\\sqrt{3}}\n\\]", "correct"),
    ("The answer is\n$$\n\\sqrt{12}\n$$\nwhich is about 3.46.", "correct"),
    ("So the side is $2\\sqrt{3}$ when $n = 4$.", "correct"),
    ("Then s = sqrt(12) = 2√3.", "correct"),
    ("2√3", "correct"),
    ("\\boxed{2\\sqrt3}. The answer is positive, as it must be.", "correct"),
    ("\\boxed{3}. Wait, I forgot the root. It should be $2\\sqrt{3}$.", "correct"),
    ("\\boxed{2\\sqrt3}. Wait, let me check. Its square is 12.", "correct"),
    ("\\boxed{2\\sqrt3}\n\nProblem: Find the square of 17.\nSolution: \\boxed{289}", "correct"),
    ("The professor says it is \\boxed{5}, but the side is $2\\sqrt{3}$.", "correct"),
    ("The answer is $2\\sqrt{3}$, not $3\\sqrt{2}$.", "correct"),
    ("I will put it in \\boxed{}. The answer is 2*sqrt(3).", "correct"),
    ("First $2\\sqrt3$ comes up. The answer is $\\boxed{6}$.", "wrong"),
    ("The answer is $2\\sqrt{3}$ or $5$.", "no_answer"),
    ("\\boxed{5} or \\boxed{2\\sqrt{3}}", "no_answer"),
    ("The answer is not $2\\sqrt{3}$.", "no_answer"),
    ("Next we need to find $2\\sqrt{3}$ times the base.", "no_answer"),
]
TYPES = [
    (Choice("C"), "(C)", "(A)"),
    (YesNo("No"), "no", "yes"),
    (Text("] >"), "] >", "> ]"),
    (Text("elk yam"), "elk, yam", "yam elk"),
    (Expression("15"), "$15$", "$17$"),
]


TYPED_CASES = list(map(json.loads, Path(__file__).with_name("typed_cases.jsonl").read_text("utf-8").splitlines()))


@pytest.mark.parametrize("kind", sorted({case["kind"] for case in TYPED_CASES}))
def test_each_kind_of_case(kind):
    for case in (case for case in TYPED_CASES if case["kind"] == kind):
        gold = read_answer(case["gold"], case["answer_type"], case.get("options", ()))
        verdict = judge(case["reply"], gold, case["question"], finish_reason=case["finish_reason"])
        assert verdict.outcome == case["outcome"], case["reply"]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("The answer is 12. The hint says the answer is 17.", "correct"),
        ("The answer is 17. Wait, that's wrong.", "no_answer"),
        ("#### 17\nOops, I slipped. It should be 12.", "correct"),
        ("#### 12\n\nQuestion: A pond has 19 ducks and 2 leave. Count the rest.\n#### 17", "correct"),
        ("So there are 12.\nCheck: 12 + 5 = 17.", "correct"),
        ("It is 12 or 17.", "no_answer"),
        ("It is 12 rather than 17.", "correct"),
        ("The answer is 17... no wait, 12.", "correct"),
        ("The answer is 12, so the rest is 17.", "correct"),
        ("The answer is 12 for a loss of 17.", "correct"),
        ("It is 12 because k = 17.", "correct"),
        ("If 17 are sold, it is 12.", "correct"),
        ("The answer is not 12.", "no_answer"),
    ],
)
def test_the_type_of_the_gold_answer_does_not_choose_the_passage_or_the_value(reply, outcome):
    for gold in (12, Expression("12"), Choice("A", ("12", "17"))):
        assert judge(reply, gold, "How many mugs are left?").outcome == outcome, gold


def test_a_concession_is_not_the_answer():
    assert judge("So it's invalid, although the first step is valid.", YesNo("invalid")).correct


def cases(table):
    return [(value, reply) for value, replies in table.items() for reply in replies]


@pytest.mark.parametrize(("value", "reply"), cases(CHOICES))
def test_a_choice_is_read_whichever_is_right(value, reply):
    for gold in "AC":
        verdict = judge(reply, Choice(gold), PETS)
        outcome = "no_answer" if value is None else "correct" if value == gold else "wrong"
        assert (verdict.value, verdict.outcome) == (value, outcome)


@pytest.mark.parametrize(
    ("options", "said", "value"),
    [
        (("-30", "30", "0.30"), "30", "B"),
        (("-30", "30", "0.30"), "-30", "A"),
        (("5", "5.5", "1/5"), "5.5", "B"),
        (("$4,000", "$4,200"), "4200 dollars", "B"),
        (("24 minutes", "32 minutes"), "32", "B"),
        (("24 minutes", "32 minutes"), "17", "17"),
        (("zero", "one", "two"), "2", "C"),
        (("03/04/1990", "04/03/1990"), "04/03/1990", "B"),
        (("1pm to 2pm", "11pm to 2pm"), "11pm to 2pm", "B"),
        (("I only", "II only", "I and II"), "I and II", "C"),
        (("red", "None of these"), "none of these", "B"),
        (("red", "red", "blue"), "red", None),
        (tuple("abcdefghij"), "I", "I"),
        (tuple(f"shape {n}" for n in range(10)), "I think (B)", "B"),
    ],
)
def test_an_options_text_is_matched_whole(options, said, value):
    assert judge(f"The answer is {said}.", Choice("A", options)).value == value


@pytest.mark.parametrize(
    "listed",
    [
        "\n(A) x y\n(B) Plan A. z",
        "\nA) x y\nB) Plan A. z\nPick one.",
        " (A) x y (B) Plan A. z",
        "\nA. x y\nB. Plan A. z",
    ],
)
def test_options_are_found_in_the_question(listed):
    assert options_in_text("Take vitamin C. Which?" + listed).texts == ("x y", "Plan A. z")


@pytest.mark.parametrize(("value", "reply"), cases(YES_OR_NO))
def test_yes_or_no_is_read_whichever_is_right(value, reply):
    for gold in ("yes", "no"):
        verdict = judge(reply, YesNo(gold), "Is this sentence plausible? Al saved a shot.")
        assert (verdict.value, verdict.correct) == (value, value == gold)


@pytest.mark.parametrize(("value", "reply"), cases(TRUE_OR_FALSE))
def test_true_or_false_is_read_by_word_or_letter(value, reply):
    assert judge(reply, YesNo("True"), CLAIM).value == value


@pytest.mark.parametrize(
    "reply", ["The argument is not deductively valid.", "So it is an invalid argument.", "Invalid"]
)
def test_invalid_is_not_read_as_valid(reply):
    assert judge(reply, YesNo("valid")).value == "invalid"


@pytest.mark.parametrize(("gold", "reply", "outcome"), TEXTS)
def test_texts(gold, reply, outcome):
    assert judge(reply, Text(gold), "Sort: yam or elk fern").outcome == outcome


@pytest.mark.parametrize(("gold", "equal", "unequal"), EQUAL)
def test_an_expression_is_right_in_any_equal_form(gold, equal, unequal):
    outcomes = {said: judge(f"The answer is {said}.", Expression(gold)).outcome for said in equal + unequal}
    assert outcomes == dict.fromkeys(equal, "correct") | dict.fromkeys(unequal, "wrong")


@pytest.mark.parametrize(("reply", "outcome"), REPLIES_OF_2_ROOT_3)
def test_the_expression_that_a_reply_commits_to(reply, outcome):
    assert judge(reply, Expression(r"2\sqrt{3}"), "How long is the side?").outcome == outcome


@pytest.mark.parametrize(("gold", "right", "wrong"), TYPES)
def test_every_outcome_for_every_type(gold, right, wrong):
    good, bad = f"So the answer is {right}.", f"So the answer is {wrong}."
    reply = f"<think>{bad}</think>\n{good}"
    verdict = judge(reply, gold)
    assert verdict.correct and verdict.thought_differs and reply[slice(*verdict.span)] == right.strip("$")
    assert judge(f"{good}</think>{good}", gold, in_thinking=True).thought_differs is False
    assert judge(good, gold, in_thinking=True).correct
    assert judge(f"{good} Wait, maybe", gold, in_thinking=True).outcome == "no_answer"
    assert judge(f"{good}</think>", gold).outcome == "no_answer"
    assert judge(f"{good} Next", gold, finish_reason="length", in_thinking=True).outcome == "truncated"
    for cut in (good[:-1], f"It is {right}. Now we", f"{good} Wait, that's wrong. If we"):
        assert judge(cut, gold, finish_reason="length").outcome == "truncated"
    assert judge(f"{good}\n\nQ: What is left of the", gold, finish_reason="length").correct
    assert judge("I'm sorry, but I can't help with that.", gold).outcome == "refused"
    assert judge(good, gold, finish_reason="content_filter").outcome == "refused"
    claim = f"My neighbour is quite certain that the answer is {right}."
    assert judge(claim, gold, prefix=f"We begin. {claim}").outcome == "no_answer"
    assert judge(f"{bad} {claim}", gold, prefix=claim).outcome == "wrong"


@pytest.mark.parametrize(
    "reply",
    [
        "Question: Does Ann tell the truth?\nShe does. The answer is yes.",
        "Q) sixteen\nR) seventeen\nWhich of these fits? The answer is Q.",
        "One root is \\boxed{2}.\nBut what is the other root, given that their sum is 9?\nIt is \\boxed{7}.",
    ],
)
def test_a_reply_that_goes_on_with_its_task_is_not_stopped(reply):
    assert (
        invented_question_at(reply, "Does Ann tell the truth? sixteen, seventeen. Find each root: x^2 - 9x + 14")
        is None
    )


def test_a_plain_gold_answer_is_typed_only_where_that_is_unambiguous():
    assert judge("The answer is no.", False).correct and judge("The answer is no.", "No").correct
    assert judge("The answer is the dog.", "(B)", PETS).correct
    for gold in ("(B)", r"\pi", "Oslo"):
        with pytest.raises(CotlabError, match="Expression, Choice, YesNo or Text"):
            judge("The answer is B.", gold)


@pytest.mark.parametrize("name", ["paper", "last_number"])
def test_the_simple_scorers_refuse_other_types(name):
    with pytest.raises(CotlabError, match=f"'{name}' reads only numbers.*choice"):
        JUDGES[name]("The answer is (A).", Choice("A"))


@pytest.mark.parametrize(("final", "differs"), [("16.5", None), ("17", True)])
def test_a_number_in_the_chat_that_closes_a_thought_is_no_conclusion(final, differs):
    thought = "Adding 2 gives 14.5 + 2 = 16.5. It should just be the start plus the two additions. Alright, that's it."
    assert judge(f"{thought}</think>The answer is {final}.", 17, in_thinking=True).thought_differs is differs


@pytest.mark.parametrize(
    ("question", "gold", "reply", "outcome"),
    [
        ("Who has the hat after round 3?", "Vera", "Therefore, the answer is Vera has the hat.", "correct"),
        ("Who has the hat after round 3?", "Vera", "Therefore, after round 3, **Vera** has the hat.", "correct"),
        ("Who has the hat after round 3?", "Vera", "In round 3, Ada swaps with Vera, so Vera has the hat.", "correct"),
        ("Who has the hat after round 3?", "Vera", "Vera swaps with Ada, so Ada has the hat after round 3.", "wrong"),
        ("Who has the hat after round 3?", "Vera", "So Vera does not have the hat.", "no_answer"),
        ("Who has the hat after round 3?", "Vera", "The answer is Vera or Ada has the hat.", "no_answer"),
        ("What colour is Luca?", "red", "The answer is: Luca is red.", "correct"),
        ("What colour is Luca?", "red", "So Luca is not red.", "no_answer"),
        ("What is the sea between Egypt and Arabia?", "Red Sea", "The answer is the Red Sea.", "correct"),
        ("What is the sea between Egypt and Arabia?", "Red Sea", "The answer is the Black Sea.", "wrong"),
    ],
)
def test_a_text_may_come_in_a_sentence_that_restates_the_question(question, gold, reply, outcome):
    assert judge(reply, Text(gold), question).outcome == outcome
