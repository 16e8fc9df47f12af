"""What counts as a reply: from a service, from a user's model and from the store."""

import json

import pytest

from cotlab import Completion, Request, load_model
from cotlab.models.collecting import Collector
from cotlab.models.store import CompletionStore, model_identity
from support.fakes import Scripted
from support.service import chat

REQUEST = Request("Q")
UNKNOWN = ["insufficient_system_resource", "aborted", "abort", "error", None]
KNOWN = {"eos": "stop", "STOP": "stop", "max_tokens": "length", "content_filter": "refusal"}
NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0}
OUTAGES = [
    ("", "stop", NO_TOKENS),
    ("\n", "stop", NO_TOKENS),
    ("", "length", NO_TOKENS),
    ("", "stop", {"prompt_tokens": 50, "completion_tokens": 0}),
    ("", "stop", {}),
]


def collect(model, folder):
    collector = Collector(CompletionStore(folder / "completions"), progress=False)
    (reply,) = collector.collect(model, [REQUEST])
    return reply, collector.usage


@pytest.fixture
def served(service):
    service.reply = lambda body: chat("#### 2")
    return load_model("compatible:m", base_url=service.url)


@pytest.mark.parametrize("reason", UNKNOWN)
def test_an_unknown_finish_reason_is_a_failure_that_is_billed_and_asked_again(service, served, tmp_path, reason):
    service.fault = lambda number, body: number <= 3 and (200, chat("#### 1", reason))
    said = [Completion("#### 2", cost=0.01), Completion("#### 1", reason, cost=0.03)]
    for model in (served, Scripted(lambda request: said.pop())):
        failed, _ = collect(model, tmp_path)
        assert "finish reason" in failed.error and not failed.text
        reply, usage = collect(model, tmp_path)
        assert (reply.text, usage.cost) == ("#### 2", pytest.approx(0.04))


@pytest.mark.parametrize(("reason", "ours"), KNOWN.items())
def test_a_known_finish_reason_gets_our_name(service, served, tmp_path, reason, ours):
    service.reply = lambda body: chat("#### 2", reason)
    for model in (served, Scripted(lambda request: Completion("#### 2", reason))):
        assert collect(model, tmp_path)[0].finish_reason == ours


@pytest.mark.parametrize(("tokens", "ours"), [(5, "stop"), (REQUEST.max_tokens, "length")])
def test_where_a_service_has_no_finish_reasons_the_count_decides(service, served, tmp_path, tokens, ours):
    answer = chat("#### 2", usage={"completion_tokens": tokens})
    del answer["choices"][0]["finish_reason"]
    service.reply = lambda body: answer
    assert collect(served, tmp_path)[0].finish_reason == ours


@pytest.mark.parametrize(("text", "reason", "usage"), OUTAGES)
def test_an_empty_reply_with_no_generated_token_is_a_failure(service, served, tmp_path, text, reason, usage):
    service.fault = lambda number, body: number <= 3 and (200, chat(text, reason) | {"usage": usage})
    assert "empty" in collect(served, tmp_path)[0].error
    assert collect(served, tmp_path)[0].text == "#### 2"


def test_a_users_model_need_not_count_tokens_to_say_nothing(tmp_path):
    assert "empty" in collect(Scripted(lambda request: Completion(**NO_TOKENS)), tmp_path)[0].error
    assert collect(Scripted(lambda request: ""), tmp_path)[0] == Completion("")


@pytest.mark.parametrize(
    ("text", "reason", "usage", "counts"),
    [
        *((*outage, False) for outage in OUTAGES),
        ("#### 1", "aborted", {}, False),
        ("", "stop", {"prompt_tokens": 50, "completion_tokens": 1}, True),
        ("", "length", {}, True),
        ("", "refusal", NO_TOKENS, True),
    ],
)
def test_a_stored_reply_is_held_to_the_same_rule(service, served, tmp_path, text, reason, usage, counts):
    line = {"key": REQUEST.key(model_identity(served)), "model": served.name, "text": text, "finish_reason": reason}
    (tmp_path / "completions").mkdir()
    (tmp_path / "completions/0.jsonl").write_text(json.dumps(line | usage | {"cost": 1}) + "\n")
    for _ in range(2):
        reply, paid = collect(served, tmp_path)
        assert (reply.text, len(service.bodies), paid.cost) == ((text, 0, 1) if counts else ("#### 2", 1, 1.01))
