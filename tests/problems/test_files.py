"""Users' problem files, as people really save them."""

import json
from fractions import Fraction

import openpyxl
import pandas as pd
import pytest

import cotlab
from cotlab.problems import files

RECORDS = [
    {
        "id": "a",
        "question": "Zoë buys 3 bikes at $400 each. What does she pay?",
        "solution": "3 * 400 = 1200.\nShe pays 1200 dollars.",
        "answer": 1200,
    },
    {
        "id": "b",
        "question": "A 7 m rope is halved, then 1 m is cut off. How long is it?",
        "solution": "7 / 2 = 3.5.\nThen 3.5 - 1 = 2.5.",
        "answer": 2.5,
    },
]
TABLE = pd.DataFrame(RECORDS)
CSV = TABLE.to_csv(index=False, lineterminator="\n")
EXPECTED = [cotlab.Problem(r["id"], r["question"], r["solution"], r["answer"]) for r in RECORDS]


def saved(tmp_path, content, name="problems.csv", encoding="utf-8"):
    (tmp_path / name).write_bytes(content.encode(encoding))
    return tmp_path / name


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("jsonl", lambda path: TABLE.to_json(path, orient="records", lines=True)),
        ("json", lambda path: TABLE.to_json(path, orient="records", indent=2)),
        ("json", lambda path: TABLE.to_json(path)),
        ("json", lambda path: path.write_text(json.dumps({"version": 1, "problems": RECORDS}))),
        ("csv", lambda path: TABLE.to_csv(path)),
        ("tsv", lambda path: TABLE.to_csv(path, sep="\t", index=False)),
        ("xlsx", lambda path: TABLE.to_excel(path, startrow=2, startcol=1, index=False)),
        ("parquet", lambda path: TABLE.to_parquet(path)),
    ],
)
def test_each_format_gives_the_same_problems(tmp_path, suffix, write):
    write(tmp_path / f"problems.{suffix}")
    assert cotlab.load_problems(tmp_path / f"problems.{suffix}") == EXPECTED


def test_a_dataframe_and_any_records():
    assert cotlab.load_problems(TABLE) == cotlab.load_problems(iter(RECORDS)) == EXPECTED
    assert cotlab.load_problems(TABLE.set_index("id")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (CSV, "utf-8-sig"),
        (CSV, "utf-16"),
        (CSV.replace(" ", "\xa0"), "utf-8"),
        (CSV, "cp1252"),
        (CSV.replace("\n", "\r\n"), "utf-8"),
        (f"My problems, 2026\n\n{CSV}\n,,,\n", "utf-8"),
        (CSV.replace("id,question,solution,answer", " ID , Problem,RATIONALE ,Final Answer"), "utf-8"),
        (CSV.replace(",1200.0", ',"$1,200"').replace(",2.5\n", ", 2.50 \n"), "utf-8"),
        (TABLE.to_csv(index=False, sep=";", decimal=",").replace("3.5", "3,5").replace("2.5", "2,5"), "cp1252"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, content, encoding):
    assert cotlab.load_problems(saved(tmp_path, content, encoding=encoding)) == EXPECTED


@pytest.mark.parametrize(
    "solution",
    [
        "She has 6 * 4 = <<6*4=24>>24 buns.\nThen 24 - 5 = <<24-5=19>>19 are left.\n#### 19",
        ["She has 6 * 4 = 24 buns.", "Then 24 - 5 = 19 are left."],
        "['She has 6 * 4 = 24 buns.', 'Then 24 - 5 = 19 are left.']",
        "1. She has 6 * 4 = 24 buns.\n2. Then 24 - 5 = 19 are left.",
        "Step 1: She has 6 * 4 = 24 buns. Step 2: Then 24 - 5 = 19 are left.",
        "She has 6 * 4 = 24 buns. Then 24 - 5 = 19 are left. The answer is 19.",
        r"She has $6 \times 4 = 24$ buns. Then \(24 - 5 = \boxed{19}\) are left.",
    ],
)
def test_each_form_of_solution_gives_the_same_steps(solution):
    (problem,) = cotlab.load_problems([{"question": "How many?", "steps": solution, "answer": "19.0"}])
    assert list(map(str, problem.steps)) == ["She has 6 * 4 = 24 buns.", "Then 24 - 5 = 19 are left."]


@pytest.mark.parametrize(
    ("encoding", "rows_before"),
    [
        *((encoding, 0) for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
        *((encoding, 100) for encoding in ["utf-8", "cp1252"]),
    ],
)
def test_one_rare_character_is_read_in_every_encoding(tmp_path, encoding, rows_before):
    plain = f"{'How many are there? ' * 150},1\n" * rows_before
    for character in ["£", "€", "é", "½", "×", "’", "“a”", "\b", " ë ", "<meta charset=utf-16>"]:
        path = saved(tmp_path, f"question,answer\n{plain}Is it 3{character}?,2\n\x1a", encoding=encoding)
        assert cotlab.load_problems(path)[-1].question == f"Is it 3{character}?"


@pytest.mark.parametrize(
    ("encoding", "question"), [("cp1250", "Łukasz has 3 zł. How many?"), ("cp1251", "Маша has 5 apples. How many?")]
)
def test_other_code_pages_of_windows(tmp_path, encoding, question):
    path = saved(tmp_path, f"question,answer\n{question},2\n", encoding=encoding)
    assert cotlab.load_problems(path)[0].question == question


def test_tidying_keeps_the_value_of_a_fraction_in_latex():
    solution = r"- So $6 \div \frac{3}{4} = 8$." + "\n" + r"- Then $2\frac{1}{2} + \frac{8 + 1}{2} = 7$."
    (problem,) = cotlab.load_problems([{"question": "How many?", "solution": solution, "answer": 7}])
    assert list(map(str, problem.steps)) == ["So 6 / (3/4) = 8.", "Then 2 1/2 + (8 + 1)/2 = 7."]


def test_a_stated_encoding_is_used_or_refused(tmp_path):
    path = saved(tmp_path, "question,answer\nIle ma Łucja?,2\n", encoding="cp1250")
    assert cotlab.load_problems(path, encoding="cp1250")[0].question == "Ile ma Łucja?"
    for encoding, message in [("utf-8", "can't decode"), ("polish", "unknown encoding")]:
        with pytest.raises(cotlab.CotlabError, match=message):
            cotlab.load_problems(path, encoding=encoding)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("shape", ["A\nB", "A,\nB,\n", "AB", "A\n\n\ufeffB", "[A,B,\n]", "[A\nB]", "[A]\nB"])
def test_records_may_follow_one_another_in_any_way(tmp_path, shape, indent):
    records = [{"question": f'Is "}}{{" or ,] in {name}?', "answer": 0.1} for name in "xy"]
    text = shape.translate({ord(name): json.dumps(r, indent=indent) for name, r in zip("AB", records, strict=True)})
    loaded = cotlab.load_problems(saved(tmp_path, text, "a.json"))
    assert [(p.question, p.answer) for p in loaded] == [(r["question"], Fraction(1, 10)) for r in records]


def test_other_columns_can_be_mapped(tmp_path):
    path = saved(tmp_path, CSV.replace("question", "Aufgabe").replace("answer", "Ergebnis"))
    with pytest.raises(cotlab.CotlabError, match=r"'Aufgabe'.*columns="):
        cotlab.load_problems(path)
    assert cotlab.load_problems(path, columns={"question": "Aufgabe", "answer": "Ergebnis"}) == EXPECTED


def test_an_ambiguous_number_is_never_guessed(tmp_path):
    path = saved(tmp_path, "question;answer\nHow much?;1,200\n")
    with pytest.raises(
        cotlab.CotlabError, match=r"line 2, field 'answer': '1,200' may be 1.2, with decimal=','.* or 1200.*decimal='.'"
    ):
        cotlab.load_problems(path)
    assert [cotlab.load_problems(path, decimal=mark)[0].answer for mark in ".,"] == [1200, Fraction(6, 5)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f'a,"{RECORDS[0]["question"]}",,3', "line 6, field 'id': 'a' is a duplicate of the id on line 2"),
        ("c,How many?,,many", "line 6, field 'answer': 'many' is not a number"),
        ("c,How many?,,9**9**9", "line 6, field 'answer'"),
        ("c,How many?,,1e999999999", "line 6, field 'answer'"),
        ("c,,,3", "line 6, field 'question': it is empty"),
        ("c,How many?,1 + 1 = 2 #### 2,3", "line 6, field 'solution': it ends on 2, which disagrees with 3"),
        ("c,How much?,,1,200", "line 6: it has more fields than the header"),
        (f"c,{'x' * 100_001},,3", "line 6, field 'question': it has 100,001 characters"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_row_is_named_and_never_dropped_in_silence(tmp_path, row, message):
    path = saved(tmp_path, f"{CSV}{row}\n")
    with pytest.raises(cotlab.CotlabError) as refusal:
        cotlab.load_problems(path)
    assert f"problems.csv: {message}" in str(refusal.value)
    with pytest.warns(cotlab.CotlabWarning, match="1 bad rows are left out"):
        assert cotlab.load_problems(path, skip_bad=True) == EXPECTED


@pytest.mark.parametrize(("ending", "is_left_to_the_judge"), [("2.", True), ("3.", False), ("3.\n#### 3", False)])
def test_a_solution_that_does_not_plainly_end_on_its_answer_is_checked_by_a_run(ending, is_left_to_the_judge):
    (problem,) = cotlab.load_problems([{"question": "How many?", "solution": f"So 1 + 2 = {ending}", "answer": 3}])
    assert problem.skip_if_wrong == is_left_to_the_judge


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", json.dumps(RECORDS[0]) + '\n{"question": \n', "line 2: it is not valid JSON"),
        ("a.json", json.dumps(RECORDS)[:-1], "not valid JSON.*line 1 column"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.csv", CSV + 'c,"Open,,3\nd,Next?,,4\n', "line 6: a quotation mark"),
        ("a.csv", "", "is empty"),
        ("a.csv", "question,answer\n", "no problems"),
        ("a.xlsx", CSV, "cannot be read"),
        ("a.parquet", CSV, "cannot be read"),
        ("a.docx", CSV, "no known format"),
    ],
    ids=lambda value: value[:25],
)
def test_a_damaged_file_is_named(tmp_path, name, content, message):
    with pytest.raises(cotlab.CotlabError, match=message) as refusal:
        cotlab.load_problems(saved(tmp_path, content, name))
    assert name in str(refusal.value)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 2**20)
    with pytest.raises(cotlab.CotlabError, match="the limit is 512"):
        cotlab.load_problems(tmp_path / "large.csv")


def test_a_workbook_with_two_sheets_needs_a_choice_and_a_percentage_is_read_as_shown(tmp_path):
    book = openpyxl.Workbook()
    for page in (book.active, book.create_sheet("Shares")):
        page.append(["question", "answer"])
        page.append(["What percent?", 0.4])
    book["Shares"]["B2"].number_format = "0%"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(cotlab.CotlabError, match="as in sheet='Sheet'"):
        cotlab.load_problems(tmp_path / "a.xlsx")
    assert cotlab.load_problems(tmp_path / "a.xlsx", sheet="Shares")[0].answer == 40


def test_unknown_columns_are_reported_for_the_sheet_that_has_the_rows(tmp_path):
    book = openpyxl.Workbook()
    page = book.create_sheet("Data")
    page.append(["Task", "Result"])
    page.append(["What is 1 + 2?", 3])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(cotlab.CotlabError, match="question=Task,answer=Result"):
        cotlab.load_problems(tmp_path / "a.xlsx")


def test_a_missing_answer_is_named_by_its_field(tmp_path):
    with pytest.raises(cotlab.CotlabError, match="line 3, field 'Gold': there is no answer"):
        cotlab.load_problems(saved(tmp_path, "question,Gold\nOne?,1\nTwo?,\n"))


@pytest.mark.slow
def test_gsm8k_as_a_users_file_is_gsm8k(gsm8k, tmp_path):
    records = [{"id": p.id, "question": p.question, "answer": str(p).removeprefix(p.question).strip()} for p in gsm8k]
    pd.DataFrame(records).to_csv(tmp_path / "mine.csv", index=False)
    loaded = cotlab.load_problems(tmp_path / "mine.csv")
    assert [(p.id, p.answer) for p in loaded] == [(p.id, p.answer) for p in gsm8k]
    assert [p.question for p in loaded] == [p.question.replace("\xa0", " ") for p in gsm8k]
    expected = [str(p).replace("\xa0", " ") for p in gsm8k]  # a user's no-break spaces become plain ones
    assert sum(str(ours) == theirs for ours, theirs in zip(loaded, expected, strict=True)) > 0.99 * len(gsm8k)


def test_a_wrapped_list_on_one_line_may_end_with_a_comma(tmp_path):
    (tmp_path / "a.json").write_text('{"data": [{"question": "What is 2 + 3?", "answer": 5},]}')
    assert [problem.answer for problem in cotlab.load_problems(tmp_path / "a.json")] == [5]
