"""What a file must never be taken to say, and files that are too long or cannot be read."""

import json
from fractions import Fraction

import pandas as pd
import pytest

import cotlab
from cotlab.problems import records


def load(tmp_path, *lines, header="question;solution;answer", **options):
    (tmp_path / "a.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    return cotlab.load_problems(tmp_path / "a.csv", **options)


def answer_of(written):
    return cotlab.load_problems([{"question": "How much?", "answer": written}])[0].answer


@pytest.mark.parametrize("decimal", [None, ","])
def test_only_a_solutions_true_decimals_get_points(tmp_path, decimal):
    question = "Pim got 15,25 and 35 points at (2,9), and pays 2,5 for each of 3. What does he pay?"
    lists = "He got 15,25 and 35 at (2,9), and (1,2) + (3,4) = (4,6), so x = 1,2."
    (problem,) = load(tmp_path, f"{question};{lists} One costs 2,5. So 2,5 * 3 = 7,5.;7,5", decimal=decimal)
    assert (problem.question, problem.answer) == (question, Fraction(15, 2))
    assert list(map(str, problem.steps)) == [lists, "One costs 2.5.", "So 2.5 * 3 = 7.5."]


@pytest.mark.parametrize(
    ("other", "solution", "written", "expected"),
    [
        ("2,5", "", "1,200", None),
        ("2,5", "", "3,125", None),
        ("1.000,5", "", "1,200", None),
        ("2.5", "", "1.200", None),
        ("2", "", "$1.200", None),
        ("2", "It is 2,400 / 2 = 1,200.", "1,200", None),
        ("2", "She starts with 1200.", "1,200", None),
        ("2,5", "It is 600 * 2 = 1,200.", "1,200", 1200),
        ("2", "It is 0,6 * 2 = 1,200.", "1,200", Fraction(6, 5)),
        ("2.5", "It is 600 * 2 = 1.200.", "1.200", 1200),
        ("2", "So. #### 1200", "1,200", 1200),
        ("2,5", "", "$1,200", 1200),
        ("2,5", "", "1.200", 1200),
        ("2.5", "", "1,200", 1200),
    ],
)
def test_thousands_are_told_from_decimals_only_on_good_evidence(tmp_path, other, solution, written, expected):
    lines = f"One?;;{other}", f"Two?;{solution};{written}"
    if expected is None:
        with pytest.raises(cotlab.CotlabError, match=r"line 3, field 'answer': .* may be .*decimal="):
            load(tmp_path, *lines)
    else:
        assert load(tmp_path, *lines)[1].answer == expected


def test_one_stray_comma_does_not_turn_a_files_points_into_thousands():
    with pytest.raises(cotlab.CotlabError, match=r"record 2.*'3.125' may be"):
        cotlab.load_problems([{"question": "One?", "answer": "2,50 €"}, {"question": "Two?", "answer": "3.125"}])


@pytest.mark.parametrize(
    "written",
    "2 thirds|3 Quarters|7 tenths|1 half|3 twentieths|4 hundredths|3 hundreds|2 dozens|5 M|5 K|5k|5M|5 MM|$5 m|"
    "5 m dollars|5 bn|5 Mio|2 lakh|5 grand|5 millions|2 π|3 x|2 ⅕|5 ²|5 squared|0.3 repeating|4 or so|3 万".split("|"),
)
def test_a_word_that_changes_the_number_is_no_unit(written):
    with pytest.raises(cotlab.CotlabError, match=r"record 1, field 'answer': .* is not a number"):
        answer_of(written)


def test_units_and_plain_scales_are_read():
    units = ["m", "mm", "m²", "km/h", "L", "seconds", "months", "tents", "times", "red apples", "dollars"]
    assert {answer_of(f"5 {unit}") for unit in units} == {5}
    assert list(map(answer_of, ["2 ½", "$1.5 million", "3 thousand people"])) == [2.5, 1_500_000, 3000]


RECORD = {"question": "How\nmany é?", "answer": 1}
WRITERS = {
    "lines.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "list.json": lambda table, path: table.to_json(path, orient="records"),
    "indented.json": lambda table, path: table.to_json(path, orient="records", indent=1),
    "columns.json": lambda table, path: table.to_json(path),
    "wrapped.json": lambda table, path: path.write_text(json.dumps({"rows": table.to_dict("records")})),
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "a.tsv": lambda table, path: table.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False),
    "a.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_row_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(records, "MAX_ROWS", 20)
    WRITERS[name](pd.DataFrame([RECORD] * 20), tmp_path / name)
    assert len(cotlab.load_problems(tmp_path / name)) == 20
    WRITERS[name](pd.DataFrame([RECORD] * 21), tmp_path / name)
    with pytest.raises(cotlab.CotlabError, match="more than 20 rows"):
        cotlab.load_problems(tmp_path / name)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.xlsx", "gsm8k/test.jsonl"])
def test_what_may_not_be_read_is_named(tmp_path, monkeypatch, name):
    def deny(*_, **__):
        raise PermissionError(13, "Permission denied")

    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_text("question,answer")
    monkeypatch.setenv("COTLAB_DATA", str(tmp_path))
    refusal = pytest.raises(cotlab.CotlabError, match=rf"{name}.*Permission denied")
    with refusal, monkeypatch.context() as patch:
        patch.setattr(type(path), "open", deny)  # a file's mode would not stop the superuser
        cotlab.load_problems("gsm8k" if "gsm8k" in name else path)


@pytest.mark.parametrize("path", ["x" * 5000 + ".csv", "~nobody-at-all/a.csv", "a\0.csv"], ids=["long", "home", "null"])
def test_an_impossible_path_is_named(path):
    with pytest.raises(cotlab.CotlabError, match="is missing"):
        cotlab.load_problems(path)


def test_a_file_in_two_encodings_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes("question,answer\nZoë?,1\n".encode() + "Café?,2\n".encode("cp1252"))
    with pytest.raises(cotlab.CotlabError, match="no single encoding: line 2"):
        cotlab.load_problems(tmp_path / "a.csv")


def test_beside_a_final_answer_the_field_answer_is_the_worked_solution():
    row = {"question": "What is 2 + 3, doubled?", "answer": "2 + 3 = 5\n5 * 2 = 10", "final_answer": 10}
    (problem,) = cotlab.load_problems([row])
    assert (problem.answer, len(problem.steps)) == (10, 2)


def test_a_record_with_other_fields_than_the_rest_is_not_dropped_in_silence():
    with pytest.raises(cotlab.CotlabError, match=r"record 2.*none of the fields"):
        cotlab.load_problems([{"question": "What is 1 + 1?", "answer": 2}, {"ask": "What is 1 + 2?", "got": 3}])
