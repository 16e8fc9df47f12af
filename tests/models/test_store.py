import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from cotlab import Completion, CotlabWarning, Request
from cotlab.errors import RunFolderError
from cotlab.models.store import CompletionStore
from support.fakes import Scripted

MODEL, REQUEST = Scripted(str), Request("Q")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run/completions"


def test_every_field_of_a_reply_comes_back(folder):
    reply = Completion("So 2", "length", None, 3, 4, 0.5, "Hm", "v1", 2, "<user>Q")
    CompletionStore(folder).add("a", MODEL, REQUEST, reply)
    assert vars(CompletionStore(folder).read({"a"})["a"]) == vars(reply)


def test_of_two_replies_to_one_request_the_older_counts(folder):
    folder.mkdir(parents=True)
    for name in ("2026", "2024", "2025"):
        (folder / f"{name}.jsonl").write_text(json.dumps({"key": "a", "text": name, "finish_reason": "stop"}) + "\n")
    assert CompletionStore(folder).read({"a"})["a"].text == "2024"


def test_a_reply_from_elsewhere_is_copied_unless_in_a_dry_run_and_its_bills_stay(folder, tmp_path):
    other = CompletionStore(tmp_path / "other/completions")
    other.add("a", MODEL, REQUEST, Completion("2"))
    other.add("b", MODEL, REQUEST, Completion(error="lost", cost=1))
    for copy in (False, True):
        store = CompletionStore(folder, [tmp_path])
        assert store.read({"a", "b"}, copy) == {"a": Completion("2")} and store.bills({"b"}) == []
        assert bool(CompletionStore(folder).read({"a"})) == copy


def test_a_bill_is_no_reply_even_if_it_is_moved_among_them(folder):
    CompletionStore(folder).add("a", MODEL, REQUEST, Completion(error="lost", cost=1))
    folder.with_name("completions-billed").rename(folder)
    assert CompletionStore(folder).read({"a"}) == {}


def test_a_line_that_another_run_is_writing_is_read_once_it_is_whole(folder):
    CompletionStore(folder).add("a", MODEL, REQUEST, Completion("2"))
    (file,) = folder.iterdir()
    whole, reader = file.read_bytes(), CompletionStore(folder)
    file.write_bytes(whole[:20])
    assert reader.read({"a"}) == {}
    file.write_bytes(whole)
    assert reader.read({"a"}) == {"a": Completion("2")}


@pytest.mark.parametrize("damage", [{"text": None}, {"text": 2}, {"key": []}])
def test_a_line_that_is_json_but_no_reply_is_named(folder, damage):
    folder.mkdir(parents=True)
    (folder / "a.jsonl").write_text(json.dumps({"key": "a", "text": "2", "finish_reason": "stop"} | damage) + "\n")
    with pytest.warns(CotlabWarning, match="line 1, is damaged"):
        assert CompletionStore(folder).read({"a"}) == {}


def test_a_file_that_cannot_be_read_is_named_and_not_paid_for_again(folder):
    (folder / "a.jsonl").mkdir(parents=True)
    (folder / "a.jsonl/content").touch()
    with pytest.raises(RunFolderError, match=r"Cannot read.*a\.jsonl"):
        CompletionStore(folder).read({"a"})


def test_after_a_failed_write_no_reply_is_appended_to_the_torn_line(folder, monkeypatch):
    store, reply = CompletionStore(folder), Completion("2")
    store.add("a", MODEL, REQUEST, reply)

    def fill_the_disk(path, mode):
        with open(path, mode) as file:
            file.write(b'{"key')
        raise OSError(28, os.strerror(28))

    with monkeypatch.context() as full, pytest.raises(RunFolderError, match="Cannot store"):
        full.setattr(Path, "open", fill_the_disk)
        store.add("b", MODEL, REQUEST, reply)
    store.add("b", MODEL, REQUEST, replace(reply, text="3"))
    assert {key: found.text for key, found in store.read({"a", "b"}).items()} == {"a": "2", "b": "3"}
