"""What a local model reads, and where its reply ends."""

import json

import pytest
import torch

from cotlab import CotlabWarning, Request, load_model
from cotlab.errors import ModelError
from cotlab.models.local import hardware
from cotlab.models.local.chat import Chat
from cotlab.models.store import model_identity
from cotlab.models.thinking import HARMONY, THINK, Mode
from cotlab.runs.settings import Settings
from cotlab.runs.study import ask
from cotlab.seeding import digest
from support.templates import TEMPLATES
from support.tiny import byte_tokenizer, saved, tiny

THINKING_MODEL = "HuggingFaceTB/SmolLM3-3B"
HEADER_TOKENS = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>"]
INVENTED = "The answer is 4.\nQuestion: A farm has 17 goats and sells 9. How many goats remain?"


def scripted(family, reply, backend="auto"):
    """A model that says this, and then ends its turn."""
    tokenizer = byte_tokenizer(TEMPLATES[family], HEADER_TOKENS)
    network, script = tiny(vocab_size=len(tokenizer), max_position_embeddings=999), [*tokenizer.encode(reply), 1]

    class Says(torch.nn.Module):  # no hook, which would keep the engine out
        def forward(self, hidden):
            return hidden.new_zeros(*hidden.shape[:-1], len(tokenizer)).index_fill(-1, torch.tensor(script.pop(0)), 1)

    network.lm_head = Says()
    model = load_model(network, tokenizer=tokenizer, name="scripted", backend=backend)
    model.engine.cheap_tokens = 0  # no drafts: one token a step
    return model


@pytest.mark.parametrize("backend", ["auto", "generate"])
@pytest.mark.parametrize(("family", "markers"), [("opens itself, with a switch", THINK), ("header", HARMONY)])
def test_a_reply_keeps_the_closer_and_only_its_answer_meets_the_stop_rule(family, markers, backend):
    thought, answer = f"{INVENTED} No.", "\nThe answer is 5.\n"
    further = "Question: Some ship carries 300 barrels across 12 miles. What is its weight?"
    model = scripted(family, thought + markers.closer + answer + further + " More.", backend)
    (reply,) = model.complete([Request("What is 2 + 3?")])
    assert (reply.text, reply.finish_reason) == (thought + markers.closer + answer, "stop")
    assert reply.rendered.rstrip().endswith(markers.opener)
    assert reply.thinking_tokens == len(thought) < reply.completion_tokens


@pytest.mark.parametrize(
    ("asked", "reply", "tokens"),
    [
        ({"max_tokens": 3}, "Hmm, so", 3),
        ({"prefill": "So.\n</think>\n"}, "It is 5.", 0),
        ({"thinking": False}, "It is 5.", 0),
        ({"thinking": False}, "<think>Hm</think>5", 2),
        ({}, "Café</think>5", 5),
    ],
)
def test_thinking_tokens_are_counted(asked, reply, tokens):
    model = scripted("opens itself, with a switch", reply)
    assert model.complete([Request("What is 2 + 3?", **asked)])[0].thinking_tokens == tokens


@pytest.mark.parametrize(
    ("family", "kept"),
    [
        *((family, True) for family in ("plain", "always open", "open, with a switch", "channel", "asked for")),
        *((family, False) for family in ("opens itself, with a switch", "brackets", "header")),
    ],
)
def test_the_fingerprint_changes_only_where_the_prefill_has_moved(tmp_path, family, kept):
    saved(tmp_path, TEMPLATES[family])
    model = load_model(tmp_path, device="cpu", dtype="float32")
    assert (model.fingerprint == digest(model.revision, "torch.float32", "cpu", TEMPLATES[family], 1)) == kept


@pytest.mark.parametrize(
    ("maker", "sampling"),
    [
        ({"do_sample": True, "temperature": 0.7, "top_p": 0.8}, (0.7, 0.8)),
        ({"do_sample": True}, (1, 1)),
        ({}, (0.6, 0.95)),
    ],
)
def test_thinking_takes_the_makers_sampling_without_loading_weights(tmp_path, maker, sampling):
    saved(tmp_path, TEMPLATES["always open"])
    (tmp_path / "generation_config.json").write_text(json.dumps(maker))
    (tmp_path / "model.safetensors").unlink()
    assert load_model(tmp_path).thinking_mode(None) == Mode(True, THINK, *sampling)


def test_the_makers_top_k_comes_with_its_sampling_and_no_other_key_changes(tmp_path, problems):
    saved(tmp_path, TEMPLATES["always open"])
    (tmp_path / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 9, "top_k": 1}))
    model, short = load_model(tmp_path, dtype="float32"), {"prompt": "{question}", "max_tokens": 4, "progress": False}
    makers, greedy, other = (
        ask(model, [(problems[0], "")], Settings(temperature=each, **short))[0] for each in (None, 0, 8)
    )
    assert makers.completion.text == greedy.completion.text != other.completion.text
    for attempt, is_kept in [(makers, False), (greedy, True), (other, True)]:
        assert (attempt.key == Request.key(attempt.request, model_identity(model))) == is_kept


def test_a_model_without_a_template_is_warned_of_and_reads_system_and_examples(tmp_path):
    saved(tmp_path, None)
    with pytest.warns(CotlabWarning, match="no chat template"):
        model = load_model(tmp_path)
    assert model.render(Request("B?", "So")) == "Question: B?\nAnswer:\nSo"
    asked = Request("B?", "So", system="Be {brief}.", examples=[("A?", "a.")])
    assert model.render(asked) == "Be {brief}.\n\nQuestion: A?\nAnswer:\na.\n\nQuestion: B?\nAnswer:\nSo"
    with pytest.raises(ModelError, match="no thinking mode"):
        model.thinking_mode(True)


@pytest.mark.parametrize(
    "guard", ["{% if messages[0].role == 'system' %}{{ raise_exception('Not supported') }}{% endif %}", ""]
)
def test_a_system_message_that_would_not_be_read_is_refused(guard):
    chat = Chat(byte_tokenizer(guard + "{{ messages[-1].content }}:"))
    assert chat.render(Request("Hi")) == "Hi:"
    with pytest.raises(ModelError, match="system message"):
        chat.render(Request("Hi", system="Be brief."))


def test_a_template_may_be_replaced_after_loading():
    chat = Chat(byte_tokenizer(TEMPLATES["plain"]))
    assert chat.render(Request("Hi", "So")).endswith("assistant\nSo")
    chat.tokenizer.chat_template = TEMPLATES["brackets"]
    assert chat.render(Request("Hi", "So")).endswith("[THINK]So")


def test_half_a_surrogate_pair_is_read_as_the_replacement_character(tmp_path):
    saved(tmp_path)
    model, broken, mended = load_model(tmp_path), Request("a\ud83d", "\udc00", 3), Request("a\ufffd", "\ufffd", 3)
    assert model.complete([broken]) == model.complete([mended])
    assert model.score([broken], ["\ud800"]) == model.score([mended], ["\ufffd"])


@pytest.mark.slow
def test_smollm3_has_both_modes_and_runs_on_the_engine(monkeypatch):
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 10**11)
    model = load_model(THINKING_MODEL)
    assert model.run_settings["backend"] == "engine"
    assert model.thinking_mode(None) == Mode(True, THINK, 0.6, 0.95) and not model.thinking_mode(False).thinks
    for extras in ({}, {"system": "Be brief.", "examples": [("One?", "1.")]}):
        on, off = (model.render(Request("Two?", "So", thinking=mode, **extras)) for mode in (True, False))
        assert on.endswith("assistant\n<think>\nSo") and "Mode: /think" in on
        assert off.endswith("assistant\n<think>\n\n</think>\nSo") and "Mode: /no_think" in off
    assert all(text in on and text in off for text in ("Be brief.", "One?", "1."))
    for flag, thinking in [("/no_think", True), ("/no_think", None), ("/think", False)]:
        with pytest.raises(ModelError, match="Take the flag out"):
            model.render(Request("Two?", system=f"Be brief. {flag}", thinking=thinking))
    assert model.render(Request("Two?", "So", system="/no_think", thinking=False)).endswith("</think>\nSo")
    assert "network" not in vars(model)
