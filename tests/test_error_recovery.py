from pathlib import Path

import pandas as pd
import pytest

import cotlab
from cotlab.errors import DataError
from cotlab.papers import error_recovery
from cotlab.papers.error_recovery import ANSWER_CUE, load_error_recovery
from cotlab.problems import public_sets

pytestmark = pytest.mark.slow
RECORDED = Path(__file__).parents[1] / "notebooks/data/error_recovery.csv"


@pytest.fixture(scope="module")
def replies(need_data):
    return need_data(lambda: load_error_recovery(texts=True))


@pytest.fixture(scope="module")
def graded(replies):
    graded = replies.dropna(subset="correct").reset_index(drop=True)
    return graded.assign(says_so=list(map(cotlab.says_so, graded["reply"], graded["prefix"])))


def test_their_recovery_table_is_counted_again(graded):
    counted = graded.query("prompt_style == 'sbs' and place == 'calc' and error_type in ['calculation', 'copying']")
    rates = (100 * counted.pivot_table(index="model", columns="change", values="correct")).round()
    assert rates[["add1", "add101"]].dropna().T.to_dict("list") == {
        "gpt-4-0314": [79, 98],
        "claude-3-opus-20240229": [68, 90],
        "meta-llama/Llama-3-70b-chat-hf": [32, 79],
    }


def test_each_row_is_split_into_question_prefix_and_reply(replies):
    assert (len(replies), replies["problem_id"].nunique(), replies["correct"].isna().sum()) == (7867, 834, 851)
    assert replies[["question", "prefix", "reply", "answer"]].notna().all(axis=None)
    assert not replies["reply"].str.contains(ANSWER_CUE, regex=False).any()
    assert (replies.groupby("problem_id")["gold"].nunique() > 1).sum() == 1  # their files disagree about one answer


@pytest.mark.parametrize("whole", ["One.\nSo 7 jars.", "One.\r\n\r\nSo 7 jars."])
def test_the_reply_starts_after_the_prompt_whatever_the_line_ends(whole):
    assert error_recovery._continuation("One.\nSo 7", whole) == " jars."


def test_says_so_agrees_with_their_annotators_on_the_held_out_problems(graded):
    held_out = graded[graded["recovery"].notna() & graded["problem_id"].map(lambda id: int(id, 16) % 3 == 0)]
    theirs, ours = held_out["recovery"] == "explicitly identifies error", held_out["says_so"]
    assert 2 * (theirs & ours).sum() / (theirs.sum() + ours.sum()) > 0.93


def test_the_recorded_table_holds_todays_verdicts(graded):
    recorded = pd.read_csv(RECORDED, dtype={"problem_id": str})
    for ours, column in {"problem_id": "problem_id", "correct": "right", "says_so": "says_so"}.items():
        assert graded[ours].tolist() == recorded[column].tolist()
    for row in graded.sample(500, random_state=0).itertuples():
        text = f"{row.reply} {ANSWER_CUE} {row.answer.strip()}"
        assert cotlab.judge(text, row.gold, row.question, row.prefix).outcome == recorded["outcome"][row.Index]


def test_the_files_are_downloaded_checked_and_cached(replies, web, tmp_path, monkeypatch):
    files = [error_recovery._file(*key) for key in error_recovery._CHECKSUMS]
    web.files = {f"/{file.address}": file.path().read_bytes() for file in files}
    monkeypatch.setattr(public_sets, "HOST", web.url + "/")
    monkeypatch.delenv("COTLAB_DATA", raising=False)
    monkeypatch.setenv("COTLAB_CACHE", str(tmp_path))
    last = f"/{files[-1].address}"
    good, web.files[last] = web.files[last], web.files[last].replace(b"True", b"Tru3")
    with pytest.raises(DataError, match=r"random_annotated\.csv is partial or altered"):
        load_error_recovery()
    web.files[last] = good
    texts = ["question", "prefix", "reply", "answer"]
    pd.testing.assert_frame_equal(load_error_recovery(), replies.drop(columns=texts))
    assert web.hits == len(files) + 1
