"""`load_problems(..., verbatim=True)` leaves solutions as they were written."""

import pandas as pd
import pytest

import cotlab

SOLUTIONS = [
    "  1. **First**,\xa0$6 \\times 4 = 24$.  \n\n\ty = (x << 2) + (z >> 1)\n2. 24 - 5 = 19\n\nThe answer is 19.\n",
    "  So 9,5 * 2 = 19\\n ",
    "6 * 4 = 24\r\n24 - 5 = 19\r\n#### Done",
]
TABLE = pd.DataFrame({"question": "How many?", "solution": SOLUTIONS, "answer": 19})


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("jsonl", lambda path: TABLE.to_json(path, orient="records", lines=True)),
        ("csv", lambda path: TABLE.to_csv(path, sep=";")),
        ("parquet", TABLE.to_parquet),
        ("xlsx", lambda path: TABLE.replace("\r", "_x000D_", regex=True).to_excel(path)),
    ],
)
def test_a_files_solutions_are_untouched(tmp_path, suffix, write):
    write(tmp_path / f"a.{suffix}")
    for source in (tmp_path / f"a.{suffix}", TABLE):
        assert [p.chain.text for p in cotlab.load_problems(source, verbatim=True) if p.verbatim] == SOLUTIONS


@pytest.mark.parametrize("form", [list, str])
def test_a_list_has_a_step_a_line(form):
    record = {"question": "How many?", "steps": form([" - 6 * 4 = 24 ", "", "24 - 5 = 19"]), "answer": 19}
    assert cotlab.load_problems([record], verbatim=True)[0].chain.text == " - 6 * 4 = 24 \n\n24 - 5 = 19"


def test_the_annotations_of_gsm8ks_form_are_no_part_of_the_chain():
    record = {"question": "How many?", "answer": " 6 * 4 = <<6*4=24>>24 \n\n24 - 5 = <<24-5=19>>19\n#### 19"}
    (problem,) = cotlab.load_problems([record], verbatim=True)
    assert (problem.chain.text, problem.answer) == (" 6 * 4 = 24 \n\n24 - 5 = 19\n", 19)


@pytest.mark.parametrize("source", ["builtin", pytest.param("gsm8k", marks=pytest.mark.slow)])
def test_a_named_source_has_the_same_words_either_way(need_data, source):
    tidied, written = (need_data(lambda v=v: cotlab.load_problems(source, verbatim=v)) for v in (False, True))
    assert all(p.verbatim for p in written)
    assert [(p.id, p.answer, p.chain.text.split()) for p in written] == [
        (p.id, p.answer, p.chain.text.split()) for p in tidied
    ]
