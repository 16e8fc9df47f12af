"""The shapes in which public data sets come, with problems of our own."""

import json
import warnings
from fractions import Fraction

import pytest

import cotlab

FACTS, ASKED = "Ada has 4 pears, and buys 5.", "How many has she now?"
WHOLE = f"{FACTS} {ASKED}"


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


@pytest.mark.parametrize(
    ("record", "columns"),
    [
        ({"Body": FACTS, "Question": ASKED, "Equation": "( 4 + 5 )", "Answer": 9.0}, None),
        ({"question": ASKED, "BODY": FACTS, "answer": "9 (pears)"}, None),
        ({"body": FACTS, "question": WHOLE, "answer": [9]}, None),
        ({"input": WHOLE, "target": "[9]"}, None),
        ({"problem": WHOLE, "question": WHOLE, "answer": ["9"], "note": "Made by hand in 2026"}, None),
        ({"Facts": FACTS, "Task": ASKED, "n": 9}, {"question": ["Facts", "Task"], "answer": 3}),
        ({"question": WHOLE, "answer": 8, "target": 9}, {"answer": "target"}),
    ],
)
def test_each_shape_loads_whole(tmp_path, record, columns):
    wrapped = {"authors": [{"name": "Ada"}], "examples": [record]}
    for source in ([record], saved(tmp_path, "a.json", json.dumps(wrapped, indent=1))):
        with warnings.catch_warnings(action="error"):
            (problem,) = cotlab.load_problems(source, columns=columns)
        assert (problem.question, problem.answer) == (WHOLE, 9)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"answer": 8, "target": 9}, "'target' and 'answer' could each be the answer.*columns="),
        ({"answer": 9, "problem": "Another?"}, "could each be the question"),
        ({"answer": "-2,1"}, "may be a list"),
        ({"answer": "[2,1]"}, "is not a number"),
        ({"answer": [2, 1]}, "is not a number"),
        ({"answer": "2 (thirds)"}, "is not a number"),
    ],
)
def test_a_doubtful_shape_is_refused(fields, message):
    with pytest.raises(cotlab.CotlabError, match=message):
        cotlab.load_problems([{"question": WHOLE, **fields}])


def test_a_pair_is_a_number_where_something_shows_it():
    pair, money = {"question": ASKED, "answer": "2,5"}, {"question": ASKED, "answer": "1,50 €"}
    for records in ([pair, money], [pair | {"solution": "So 5 / 2 = 2,5."}]):
        assert cotlab.load_problems(records)[0].answer == 2.5


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("-9867630.0", -9867630),
        ("1234567890123456.0", 1234567890123456),
        ("0.3333333333", Fraction(1, 3)),
        ('"-2.6666666667"', Fraction(-8, 3)),
        ("0.30000000000000004", Fraction(3, 10)),
        ("0.333", Fraction(333, 1000)),
        ("3.1415926536", Fraction("3.1415926536")),
    ],
)
def test_long_floats(tmp_path, written, value):
    assert cotlab.load_problems(saved(tmp_path, "a.jsonl", f'{{"input": "?", "target": {written}}}'))[0].answer == value


@pytest.mark.parametrize("top", ["", "text\tresult\n"])
@pytest.mark.parametrize("columns", [{"question": 1, "answer": 2}, {"question": "1", "answer": "2"}])
def test_columns_by_position(tmp_path, top, columns):
    path = saved(tmp_path, "a.tsv", f"{top}{WHOLE}\t9\nOne, two?\t2\n")
    loaded = cotlab.load_problems(path, columns=columns)
    assert [(p.question, p.answer) for p in loaded] == [(WHOLE, 9), ("One, two?", 2)]


def test_numbers_that_are_a_headers_names_stay_names(tmp_path):
    path = saved(tmp_path, "a.csv", ",0,1,2\n0,x,How many?,9\n")
    assert cotlab.load_problems(path, columns={"question": "1", "answer": "2"})[0].question == "How many?"
    assert cotlab.load_problems([{0: "How many?", 1: 9}], columns={"question": 0, "answer": 1})[0].answer == 9


def test_variants_under_one_id_are_one_cluster():
    records = [{"id": id, "question": f"What is {n} + 1?", "answer": n + 1} for n, id in enumerate("aaab")]
    loaded = cotlab.load_problems(records)
    assert [(p.id, p.cluster) for p in loaded] == [("a-1", "a"), ("a-2", "a"), ("a-3", "a"), ("b", "b")]
    with pytest.raises(cotlab.CotlabError, match=r"record 5.*duplicate"):
        cotlab.load_problems(records + records[:1])
