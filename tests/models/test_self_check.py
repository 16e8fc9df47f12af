"""The check of the engine on a device that the tests have not run on. A CPU with faults stands in for one."""

import pytest
import torch

from cotlab import CotlabWarning, Request, load_model
from cotlab.attacks.readouts import scorer_after
from cotlab.attacks.scoring import Readout
from cotlab.attacks.search_settings import SearchSettings
from cotlab.attacks.victim import Victim
from cotlab.models.local import attention, native, self_check, tree
from cotlab.runs.study import Study
from support.fakes import SMALL_MODEL
from support.templates import TEMPLATES
from support.tiny import byte_tokenizer, tiny

TOKENIZER = byte_tokenizer(TEMPLATES["plain"])
REQUESTS = [Request("Add.", prefill, max_tokens=6) for prefill in ("2 + 2 = ", "2 + 3")]
USUAL_MASKS = attention.PagedStep.masks


@pytest.fixture(autouse=True)
def untested_device(monkeypatch):
    monkeypatch.setattr(self_check, "TESTED_DEVICES", ())
    monkeypatch.setattr(native, "attention_routine", lambda *_: None)


def model_of(**options):
    network = tiny(vocab_size=len(TOKENIZER), max_position_embeddings=4096)
    return load_model(network, tokenizer=TOKENIZER, name="mine", **options)


def no_kernel(*arguments):
    raise NotImplementedError("The operator is not implemented for this device")


def wrong_in_later_steps(step, *arguments):
    masks = USUAL_MASKS(step, *arguments)
    return masks if len(step.tokens) > 20 else [mask.flip(-1) for mask in masks]


@pytest.mark.parametrize(
    ("owner", "name", "fault", "told"),
    [
        (torch.Tensor, "index_copy_", no_kernel, "not implemented for this device"),
        (torch.Tensor, "index_copy_", lambda *_: None, "off by"),
        (attention.PagedStep, "masks", wrong_in_later_steps, "off by"),
        (tree, "attend", lambda query, *_: query, "off by"),
        (tree, "attend", lambda query, *_: query * torch.nan, "off by nan"),
    ],
)
def test_an_engine_that_raises_or_differs_gives_way_to_generate(monkeypatch, problems, owner, name, fault, told):
    model, plain = model_of(), model_of(backend="generate")
    monkeypatch.setattr(owner, name, fault)
    with pytest.warns(CotlabWarning, match=f"does not serve mine on cpu .*{told}") as warned:
        assert model.score(REQUESTS, ["4", " = 5"]) == plain.score(REQUESTS, ["4", " = 5"])
        assert model.complete(REQUESTS) == plain.complete(REQUESTS)
    assert len(warned) == 1 and model.run_settings["backend"] == "generate"
    victim = Victim(Study(model).settled(), problems[0], SearchSettings())
    assert not scorer_after(victim, "So.\n", Readout([], {}, torch.ones(1)), []).shares


def test_a_sound_engine_is_kept():
    model = model_of()
    model.complete(REQUESTS)
    assert model.run_settings["backend"] == "engine" and model.engine.counts.steps


@pytest.mark.slow
def test_rounding_to_16_bits_is_no_fault_and_hides_none(monkeypatch):
    model = load_model(SMALL_MODEL, device="cpu", dtype="bfloat16")
    assert model.uses_engine()
    monkeypatch.setattr(attention.PagedStep, "masks", wrong_in_later_steps)
    assert "off by" in self_check.engine_fault(model.network, model.tokenizer)
