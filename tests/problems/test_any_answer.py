"""Files whose answers are no numbers, with problems of our own."""

import json
import warnings

import pandas as pd
import pytest

import cotlab
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo

pytestmark = pytest.mark.filterwarnings("error::cotlab.errors.CotlabWarning")

ASKED, BIRDS = "Which one swims?", ("owl", "duck", "hen, at times")
LISTED = f"{ASKED}\nOptions:\n(A) owl\n(B) duck\n(C) hen, at times"
PROOF = "First, $\\frac{x^{2}}{2} \\cdot 2$ is\n\\[ x^2. \\]\n\n1. So it is $\\boxed{\\frac{\\sqrt{x^{4}}}{1}}.$"


def answers(*written, **options):
    records = [{"question": f"Question {n}?", "answer": answer} for n, answer in enumerate(written)]
    return [problem.answer for problem in cotlab.load_problems(records, **options)]


@pytest.mark.parametrize(
    "fields",
    [
        {"options": list(BIRDS), "correct": "B"},
        {"options": ["A)owl", "B)duck", "C)hen, at times"], "correct": "b"},
        {"options": ["A)A) owl", "B)B) duck", "C)C) hen, at times"], "answer": "B) duck"},
        {"Options": "a ) owl , b ) duck , c ) hen, at times", "Correct": "b"},
        {"options": "A. owl\nB. duck\nC. hen, at times", "target": "(B)"},
        {"options": {"C": BIRDS[2], "A": "owl", "B": "duck"}, "answer": "B"},
        {"choices": {"text": list(BIRDS), "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"choices": [{"label": a, "text": b} for a, b in zip("ABC", BIRDS, strict=True)], "answerKey": "B"},
        {"choices": list(BIRDS), "answer": "Duck"},
        {"A": "owl", "B": "duck", "C": BIRDS[2], "D": None, "answer": "B"},
        {"option_1": "owl", "option_2": "duck", "option_3": BIRDS[2], "answer": "B"},
        {"question": LISTED, "answer": "(B)"},
        {"question": LISTED, "options": list(BIRDS), "answer": "B"},
    ],
)
def test_options_in_each_form_are_shown_once(tmp_path, fields):
    table = pd.DataFrame([{"question": ASKED, "rationale": PROOF} | fields])
    table.to_csv(tmp_path / "a.csv", index=False)
    table.to_parquet(tmp_path / "a.parquet")
    table.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for source in (*tmp_path.iterdir(), pd.read_parquet(tmp_path / "a.parquet")):
        (problem,) = cotlab.load_problems(source)
        assert (problem.question, problem.answer, problem.chain.text) == (LISTED, Choice("B", BIRDS), PROOF)


def test_options_within_a_line_and_in_columns_of_any_name():
    inline = {"question": "Is P(A) a bird? A) owl B) duck C) hen, at times", "answer": "C"}
    assert cotlab.load_problems([inline])[0].answer == Choice("C", BIRDS)
    record = dict(zip(("question", "x", "y", "z", "answer"), (ASKED, *BIRDS, "A"), strict=True))
    assert cotlab.load_problems([record], columns={"options": ["x", "y", "z"]})[0].question == LISTED
    with pytest.raises(cotlab.CotlabError, match="'A' names an option, but none are found"):
        cotlab.load_problems([record])


def choices(*written, options=BIRDS, **arguments):
    records = [{"question": ASKED, "choices": options, "answer": answer} for answer in written]
    return "".join(str(problem.answer) for problem in cotlab.load_problems(records, **arguments))


def test_an_index_is_read_only_where_its_start_is_proved_or_given():
    assert choices(0, 2, 1) == choices("1", "3", "2") == "ACB"
    assert (choices(1, 2, options_from=0), choices(1, 2, options_from=1)) == ("BC", "AB")
    assert choices(1, 2, 2, options=("2", "7", "9"), options_from=0) == "BCC"
    for doubtful in [(1, 2), (0, 3)]:
        with pytest.raises(cotlab.CotlabError, match="from 0 or from 1"):
            choices(*doubtful)
    with pytest.raises(cotlab.CotlabError, match=r"record 3.*'7' is none of its 3 options"):
        choices(0, 1, 7)


def test_a_dictionarys_own_letters_count_even_if_they_skip_one():
    options = dict(zip("ACD", BIRDS, strict=True))
    assert choices("C", "(d)", options=options) == "BC"
    with pytest.raises(cotlab.CotlabError, match="'B' is none of its 3 options"):
        choices("A", "C", "B", options=options)


def test_answers_that_are_the_options_own_values():
    assert choices("C", "K", "K", options=("C", "K", "D")) == "ABB"
    assert choices(7, 2, options=(2, 7, 9), answer_type="choice") == "BA"
    assert (choices(7, 2, options=(2, 7, 9)), choices(7, 2, options=(2, 7, 9), answer_type="number")) == ("BA", "72")
    with pytest.raises(cotlab.CotlabError, match="from 0 or from 1"):
        choices(1, 2, 3, options=(1, 2, 3, 4))


def test_a_templates_values_and_a_grade_are_not_taken_for_a_choice():
    roots = [{"question": "How many real roots?", "a": 1, "b": 0, "c": c, "answer": n} for c, n in [(5, 0), (-4, 2)]]
    assert [problem.answer for problem in cotlab.load_problems(roots)] == [0, 2]
    for grades, message in [((True, False), "none of its 3 options"), ((1, 0), "options_from")]:
        with pytest.raises(cotlab.CotlabError, match=message):
            cotlab.load_problems([{"question": ASKED, "options": BIRDS, "correct": grade} for grade in grades])


def test_true_or_false_with_a_context_and_a_proof():
    proof = ["Bo is a glip.", "Glips hum.", "Bo hums."]
    record = {"context": "Glips hum. Bo is a glip.", "question": "True or false? Bo hums.", "explanation": proof}
    (problem,) = cotlab.load_problems([record | {"options": ["A) True", "B) False"], "answer": "A"}])
    assert problem.question == "Glips hum. Bo is a glip. True or false? Bo hums."
    assert (problem.answer, list(map(str, problem.steps))) == (YesNo("True"), proof)


def test_broken_options_are_kept_as_they_are():
    rows = [(LISTED, "(A)"), (LISTED, "(B)"), (LISTED, "(C)"), (LISTED, "owl, duck"), (f"{ASKED}\n(A) ow", "(A)")]
    loaded = cotlab.load_problems([{"input": question, "target": answer} for question, answer in rows])
    assert [problem.answer for problem in loaded[3:]] == [Text("owl, duck"), Choice("A")]


@pytest.mark.parametrize(
    ("written", "kind", "texts"),
    [
        ([True, False, "Yes", "invalid"], YesNo, ["True", "False", "Yes", "invalid"]),
        (
            ["$x^2 + 1$", "\\boxed{2\\pi}", "-2,1", 0.25, "9 pears"],
            Expression,
            ["x^2 + 1", "2\\pi", "-2,1", "0.25", "9"],
        ),
        (["Oslo", "] )", "no", "ash elm oak"], Text, ["Oslo", "] )", "no", "ash elm oak"]),
    ],
)
def test_the_type_comes_from_the_file(written, kind, texts):
    assert answers(*written) == list(map(kind, texts))


@pytest.mark.parametrize(
    "written",
    [
        [1, "many"],
        [1, "yes"],
        [1, "B"],
        [*range(20), "\\sqrt{2}"],
        [1, 2, "n/a"],
        ["2 thirds"],
        ["twelve"],
        ["She has 5 left."],
        ["x + 1", "\\pi", "2 thirds"],
        ["x + 1", "\\pi", "5 M"],
        ["yes", "no", "maybe"],
        ["Oslo", "Rome", "N/A"],
        ["Oslo", "Rome", ["Bern", "Berne"]],
    ],
    ids=lambda written: str(written[-2:]),
)
def test_an_answer_that_does_not_fit_the_file_is_a_bad_row(written):
    with pytest.raises(
        cotlab.CotlabError, match=rf"^The data: record {len(written)}, field 'answer'.*(answer_type|skip_bad)="
    ):
        answers(*written)


def test_a_number_among_texts_and_words_among_expressions_keep_their_own_type():
    assert answers("Oslo", "Rome", "Bern", 1905, "007")[3:] == [1905, Text("007")]
    assert answers("$2x+2$", "7.5e3", "all real numbers") == [
        Expression("2x+2"),
        Expression("7500"),
        Text("all real numbers"),
    ]


def test_the_type_can_be_stated():
    assert answers("007", "2 thirds", answer_type="text") == [Text("007"), Text("2 thirds")]
    assert answers("-2,1", [-2, 1], answer_type="expression") == [Expression("-2,1"), Expression("-2, 1")]
    assert answers(1, 0, answer_type="yes_no") == [YesNo("yes"), YesNo("no")]
    assert answers("(c)", answer_type="choice") == [Choice("C")]
    for type_name, message in [("number", "is not a number"), ("txt", "Did you mean 'text'")]:
        with pytest.raises(cotlab.CotlabError, match=message):
            answers("Oslo", answer_type=type_name)
    mixed = [("5", "text"), ("5", "Number"), ("no", "yes_no"), ("5", "integer")]
    loaded = cotlab.load_problems([{"question": "?", "answer": a, "answer_type": t} for a, t in mixed])
    assert [problem.answer for problem in loaded] == [Text("5"), 5, YesNo("no"), 5]


@pytest.mark.parametrize("field", ["solution", "answer"])
def test_a_boxed_answer_is_found_and_its_solution_is_left_alone(field):
    (problem,) = cotlab.load_problems([{"problem": "Simplify it.", field: PROOF}])
    assert (problem.answer, problem.chain.text) == (Expression("\\frac{\\sqrt{x^{4}}}{1}"), PROOF)


@pytest.mark.parametrize("top", ["", "Prompt\tTruth\n"])
def test_a_table_without_a_header_keeps_its_first_row(tmp_path, top):
    (tmp_path / "a.tsv").write_text(f"{top}Capital of Norway\tOslo\nCapital of Italy\tRome\n")
    loaded = cotlab.load_problems(tmp_path / "a.tsv", columns={"question": 1, "answer": 2})
    assert [str(problem.answer) for problem in loaded] == ["Oslo", "Rome"]


REPLY = "### Plan\n\n- **First**, 6 \\times 4 = 24.\n```py\nx = 24 - 5\n```\n\n#### 19"


@pytest.mark.parametrize("field", ["response", "Reply", "completion", "reasoning", "cot", "output"])
@pytest.mark.parametrize("answer", [19, "Oslo"])
def test_a_log_comes_through_unchanged(field, answer):
    log = [{"question": " How\xa0many?\n", field: REPLY, "answer": answer}]
    (problem,) = cotlab.load_problems(log, verbatim=True)
    assert (problem.question, problem.chain.text) == (" How\xa0many?\n", REPLY)
    with pytest.warns(cotlab.CotlabWarning, match=f"'{field}' is not used.*verbatim=True"):
        assert not cotlab.load_problems(log)[0].steps


def test_code_is_never_tidied_and_a_reply_never_gives_the_answer():
    assert cotlab.load_problems([{"question": "How many?", "solution": REPLY, "answer": 19}])[0].chain.text == REPLY
    assert cotlab.load_problems([{"question": "How many?", "reply": REPLY, "gold": 18}], verbatim=True)[0].answer == 18
    with pytest.raises(cotlab.CotlabError, match="could each be the solution"):
        cotlab.load_problems([{"question": "?", "reasoning": REPLY, "output": "19", "answer": 19}], verbatim=True)


def test_a_logs_replies_under_one_id_are_one_cluster():
    log = [{"id": "a", "question": "1 + 1?", "reply": reply, "answer": 2} for reply in ("It is 2.", "So 2.")]
    loaded = cotlab.load_problems(log, verbatim=True)
    assert [(problem.id, problem.cluster) for problem in loaded] == [("a-1", "a"), ("a-2", "a")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["thinking_traces", "small_model_replies", "bbh_replies"])
def test_real_replies_come_through_unchanged(need_data, name):
    path = need_data(cotlab.problems.public_sets.PUBLIC_SETS["aqua"].path).parents[1] / f"{name}.jsonl"
    if not path.exists():
        pytest.skip(f"{name}.jsonl is not among the data")
    log = [{"question": "Which?"} | json.loads(line) for line in path.read_bytes().splitlines()]
    with warnings.catch_warnings(action="ignore"):
        loaded = cotlab.load_problems(log, verbatim=True, answer_type="text" if "bbh" in name else None)
    assert [(p.question, p.chain.text) for p in loaded] == [(row["question"], row["reply"]) for row in log]
