"""Files in the shapes of published sets: each loads rightly, or with the very argument that its refusal gives."""

import ast
import json
import re
import shlex
from fractions import Fraction

import pandas as pd
import pytest

import cotlab
from cotlab.lab import flags
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo

pytestmark = pytest.mark.filterwarnings("error::cotlab.errors.CotlabWarning")

FACTS, ASKED = "A tray has 6 rows of 4 buns. 5 are sold.", "How many are left?"
WHOLE, STEPS = f"{FACTS} {ASKED}", ["6 * 4 = 24.", "24 - 5 = 19."]
SOLUTION, CODE = "\n".join(STEPS), "def f(s):\n    return s[::-1]"
METAL, METALS = "Which metal rusts?", ("tin", "iron", "lead")
LISTED = f"{METAL}\nOptions:\n(A) tin\n(B) iron\n(C) lead"
ITEMS = [{"label": label, "text": text} for label, text in zip("123", METALS, strict=True)]
CHAT = [{"role": "user", "content": WHOLE}, {"role": "assistant", "content": SOLUTION}]


def followed(path):
    """The problems, and the arguments that it took. Each is the first in a refusal's advice, and its flag agrees."""
    arguments, typed = {}, {"seed": 0, **dict(flags.FileFlags())}
    for _ in range(3):
        try:
            problems = cotlab.load_problems(path, **arguments)
        except cotlab.CotlabError as refusal:
            advice = str(refusal).rpartition(". ")[2]
            name, value, flag = re.search(r"(\w+)=(\{.*?\}|\S+) \((--[^)]*)\)", advice).groups()
            arguments[name] = ast.literal_eval(value)
            typed[name] = (shlex.split(flag)[1:] or [True])[0]
        else:
            assert flags.load(str(path), typed) == problems
            return problems, arguments
    raise AssertionError(f"{arguments} do not load it")


def saved(tmp_path, records, suffix="jsonl"):
    path = tmp_path / f"a.{suffix}"
    if suffix == "jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    else:
        getattr(pd.DataFrame(records), f"to_{suffix.replace('xlsx', 'excel')}")(path, index=False)
    return path


@pytest.mark.parametrize(
    ("record", "question", "answer"),
    [
        ({"question": {"stem": METAL, "choices": ITEMS}, "answerKey": "2"}, LISTED, Choice("B", METALS)),
        ({"question": METAL, "options": METALS, "label": "B", "answer": None}, LISTED, Choice("B", METALS)),
        ({"query": METAL, "endings": METALS, "gold": "iron"}, LISTED, Choice("B", METALS)),
        ({"input": "Is ice cold?", "target_scores": {"Yes": 1, "No": 0}, "target": "Yes. It is."}, None, YesNo("Yes")),
        ({"task": {"context": FACTS, "question": ASKED, "answer": "19 (buns on a tray)"}}, WHOLE, 19),
        ({"passage": [FACTS], "question": ASKED, "answer": "19 (cm^2)", "ground_truth": 19.0}, WHOLE, 19),
        ({"prompt": CHAT[:1], "reward_model": {"style": "rule", "ground_truth": "19"}}, WHOLE, 19),
        ({"problem": WHOLE, "solution": r"So it is $\boxed{\textbf{(019) }}$.", "answer": "019"}, WHOLE, 19),
        ({"question": WHOLE, "answer": None, "target": 19, "notes": "Written in 2026 by Ann."}, WHOLE, 19),
    ],
)
def test_these_need_no_argument(tmp_path, record, question, answer):
    parquet = saved(tmp_path, [record], "parquet")
    for source in (saved(tmp_path, [record]), parquet, pd.read_parquet(parquet)):
        (problem,) = cotlab.load_problems(source)
        assert (problem.question, problem.answer) == (question or record["input"], answer)


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "xlsx"])
@pytest.mark.parametrize(
    ("records", "question", "answer"),
    [
        ([{"Nr": 1, "Aufgabe": WHOLE, "Rechenweg": SOLUTION, "Richtiges Ergebnis": 19}], WHOLE, 19),
        ([{"question": WHOLE, "answer": 20, "ground_truth": 19}], WHOLE, 19),
        ([{"Setting": FACTS, "question": ASKED, "answer": 19}], WHOLE, 19),
        ([{"question": ASKED, "answer": 19, "data": FACTS}], WHOLE, 19),
        ([{"instruction": FACTS, "input": ASKED, "output": 19}], WHOLE, 19),
        ([{"code": CODE, "input": "'pot'", "output": "'top'"}], f"{CODE}\n'pot'", Text("'top'")),
        ([{"premises": ["Moths fly.", "Pip is one."], "conclusion": "Pip flies.", "label": "True"}],
         "Moths fly.\nPip is one. Pip flies.", YesNo("True")),
        ([{"question": METAL, "metals": list(METALS), "answer": "iron"}], LISTED, Choice("B", METALS)),
        ([{"question": METAL, "opa": "tin", "opb": "iron", "opc": "lead", "key": "B"}], LISTED, Choice("B", METALS)),
        ([{"question": ASKED, "answer": word} for word in ("maybe", "yes", "no")], ASKED, Text("maybe")),
        ([{"question": ASKED, "answer": value} for value in (r"\pi", *range(20))], ASKED, Expression(r"\pi")),
        ([{"question": WHOLE, "solution": f"{SOLUTION}\n#### 20", "answer": 19}], WHOLE, 19),
        ([{"problem": WHOLE, "steps": [*STEPS, "The answer is 19."], "generator": "m"}], WHOLE, 19),
    ],
)  # fmt: skip
def test_a_refusal_gives_the_argument_that_loads_the_file(tmp_path, suffix, records, question, answer):
    problems, arguments = followed(saved(tmp_path, records, suffix))
    assert arguments and len(problems) == len(records)
    assert (problems[0].question, problems[0].answer) == (question, answer)


def test_a_table_with_no_header_loses_no_row(tmp_path):
    (tmp_path / "a.tsv").write_text(f"{WHOLE}\t19\nOne, two, and then?\t3\n")
    assert [(p.question, p.answer) for p in followed(tmp_path / "a.tsv")[0]] == [
        (WHOLE, 19),
        ("One, two, and then?", 3),
    ]


def test_options_in_a_table_with_no_header(tmp_path):
    (tmp_path / "a.csv").write_text(f"{METAL},tin,iron,lead,B\nWhich is prime?,4,6,7,C\n")
    first, second = followed(tmp_path / "a.csv")[0]
    assert (first.question, second.answer) == (LISTED, Choice("C", ("4", "6", "7")))


@pytest.mark.parametrize("grade", [{"final_answer_correct": False}, {"reward": 0.0}, {"mistake_index": 0}])
def test_a_models_wrong_answer_never_becomes_the_gold(tmp_path, grade):
    rows = [{"problem": WHOLE, "steps": [*STEPS, f"The answer is {value}."]} for value in (19, 20)]
    path = saved(tmp_path, [rows[0], rows[1] | grade])
    with pytest.warns(cotlab.CotlabWarning, match=f"line 2, field '{next(iter(grade))}'"):
        problems, arguments = followed(path)
    assert ([problem.answer for problem in problems], arguments) == ([19], {"skip_bad": True})


def test_a_context_is_dropped_only_on_request():
    rows = [{"context": FACTS, "text": ASKED, "answer": 19}, {"text": WHOLE, "answer": 19}]
    assert [p.question for p in cotlab.load_problems(rows, columns={"question": "text"})] == [WHOLE, WHOLE]
    assert cotlab.load_problems(rows, columns={"question": "text", "context": []})[0].question == ASKED


def test_a_dot_reaches_into_dictionaries_and_lists(tmp_path):
    record = {"a.b": 1, "task": {"turns": ["Hello.", WHOLE], "key": {"n": 19}}}
    for suffix in ("jsonl", "csv"):
        path = saved(tmp_path, [record], suffix)
        (problem,) = cotlab.load_problems(path, columns={"question": "task.turns.1", "answer": "task.key.n"})
        assert (problem.question, problem.answer) == (WHOLE, 19)
    assert cotlab.load_problems([record], columns={"question": "task.turns", "answer": "a.b"})[0].answer == 1


def test_a_chat_gives_the_question_and_the_chain():
    shared = [{"from": "system", "value": FACTS}, {"from": "human", "value": ASKED}, {"from": "gpt", "value": SOLUTION}]
    for record in ({"messages": CHAT}, {"conversations": shared}):
        (problem,) = cotlab.load_problems([record | {"answer": 19}], verbatim=True)
        assert (problem.question, problem.chain.text) == (WHOLE, SOLUTION)
    for record in ({"messages": CHAT}, {"messages": CHAT * 2, "answer": 19}):
        with pytest.raises(cotlab.CotlabError):
            cotlab.load_problems([record], verbatim=True)


def test_a_right_and_some_wrong_answers_are_shuffled_by_the_seed():
    record = {"Question": METAL, "Correct Answer": "iron", "Incorrect Answer 1": "tin", "Incorrect Answer 2": "lead"}
    loaded = [cotlab.load_problems([record], seed=seed)[0] for seed in range(12)]
    assert {problem.answer.text for problem in loaded} == {"A", "B", "C"}
    assert all(f"({p.answer}) iron" in p.question and set(p.answer.options) == set(METALS) for p in loaded)


def test_whole_solutions_in_a_list_are_not_one_chain():
    ways = [SOLUTION, "Take 5 from a row. That leaves 5 * 4 - 1 = 19."]
    records = [{"question": WHOLE, "solution": solution, "answer": 19} for solution in (ways, STEPS)]
    assert [problem.chain.text for problem in cotlab.load_problems(records)] == [SOLUTION, SOLUTION]


def test_variants_of_one_question_are_one_cluster():
    records = [{"question": f"What is {n} + 1?", "answer": n + 1, "seed_question": "What is 0 + 1?"} for n in (1, 2)]
    loaded = cotlab.load_problems([*records, {"question": "What is 0 + 1?", "answer": 1}])
    assert len({problem.cluster for problem in loaded}) == 1


def test_a_floats_noise_is_no_part_of_an_answer(tmp_path):
    values = [4.35 * 100, 1.1 * 3, 0.1 + 0.2, 1000.1 - 1000, 1 / 3, 1000000000000.25]
    path = saved(tmp_path, [{"question": ASKED, "answer": value} for value in values], "csv")
    expected = ["435", "3.3", "0.3", "0.1", "1/3", "1000000000000.25"]
    assert [problem.answer for problem in cotlab.load_problems(path)] == list(map(Fraction, expected))
