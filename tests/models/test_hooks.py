"""A network with hooks, against plain transformers."""

import copy
from contextlib import contextmanager

import pytest
import torch
from accelerate.hooks import AlignDevicesHook, ModelHook, add_hook_to_module, remove_hook_from_module
from peft import LoraConfig, get_peft_model
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

import cotlab
from cotlab import CotlabError, Request, load_model
from cotlab.models.local import checkpoint
from support.templates import TEMPLATES
from support.tiny import byte_tokenizer, saved, tiny

TOKENIZER = byte_tokenizer(TEMPLATES["plain"])
ENDS = TOKENIZER.convert_tokens_to_ids(["<eos>", "<|im_end|>"])
REQUESTS = [Request("Add.", prefill, max_tokens=5) for prefill in ("2 + 2 = ", "2 + 2 = 4, and so ", "2 + 2 = ", "")]
TEXTS = ["4", "it is 4.", "five", "Yes"]


def by_position(hidden):
    """Counts from both ends, and knows only the first row."""
    hidden = hidden.clone()
    hidden[0, 3:9] *= -3
    hidden[0, -2:-1] *= -3
    return hidden


def hide_the_start(module, arguments, options):
    mask = options["attention_mask"].clone()
    mask[..., -6:, :30] = torch.finfo(mask.dtype).min
    return arguments, options | {"attention_mask": mask}


@contextmanager
def replaced_forward(module):
    usual = module.forward
    module.forward = lambda hidden: by_position(usual(hidden))
    yield
    module.forward = usual


@contextmanager
def accelerates_kind(module):
    class Mine(ModelHook):
        def post_forward(self, module, output):
            return by_position(output)

    add_hook_to_module(module, Mine())
    yield
    remove_hook_from_module(module)


def layer(network):
    return network.model.layers[0]


HOOKS = {
    "mask": lambda net: layer(net).self_attn.register_forward_pre_hook(hide_the_start, with_kwargs=True),
    "output": lambda net: layer(net).mlp.register_forward_hook(lambda _, inputs, output: by_position(output)),
    "head": lambda net: net.lm_head.register_forward_pre_hook(lambda _, inputs: -by_position(inputs[0])),
    "whole": lambda net: net.register_forward_pre_hook(
        lambda _, given, named: (given, named | {"input_ids": named["input_ids"].flip(1)}), with_kwargs=True
    ),
    "global": lambda net: register_module_forward_hook(
        lambda module, inputs, output: by_position(output) if module is layer(net).mlp else None
    ),
    "global before": lambda net: register_module_forward_pre_hook(
        lambda module, inputs: by_position(inputs[0]) if module is layer(net).mlp else None
    ),
    "forward": lambda net: replaced_forward(layer(net).mlp),
    "accelerate": lambda net: accelerates_kind(layer(net).mlp),
}


def network_and_model(**options):
    network = tiny(vocab_size=len(TOKENIZER), max_position_embeddings=4096)
    return network, load_model(network, tokenizer=TOKENIZER, name="mine", **options)


def results(model):
    return [reply.text for reply in model.complete(REQUESTS)], model.score(REQUESTS, TEXTS)


def plain_results(model):
    replies, scores = [], []
    for request, text in zip(REQUESTS, TEXTS, strict=True):
        prompt, tokens = TOKENIZER.encode(model.render(request)), TOKENIZER.encode(text)
        whole = model.network.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=5, eos_token_id=ENDS)[0]
        replies.append(TOKENIZER.decode([token for token in whole[len(prompt) :].tolist() if token not in ENDS]))
        found = model.network(input_ids=torch.tensor([prompt + tokens])).logits[0].log_softmax(-1)
        scores.append(sum(found[len(prompt) + i - 1, token].item() for i, token in enumerate(tokens)))
    return replies, pytest.approx(scores, abs=2e-3)


@pytest.mark.parametrize(("hook", "backend"), [*((hook, "auto") for hook in HOOKS), ("mask", "generate")])
def test_a_hook_acts_as_in_transformers_for_as_long_as_it_is_there(hook, backend):
    network, model = network_and_model(backend=backend)
    before, settings, fingerprint = plain_results(model), model.run_settings, model.fingerprint
    assert results(model) == before
    with HOOKS[hook](network):
        replies, scores = results(model)
        assert (replies, scores) == plain_results(model)
        assert replies != before[0] and scores != before[1]
        assert fingerprint != model.fingerprint != model.fingerprint and model.run_settings["backend"] == "generate"
    assert results(model) == before and (model.run_settings, model.fingerprint) == (settings, fingerprint)


def test_a_network_that_keeps_no_cache_shows_its_hooks_the_whole_text_for_each_token():
    network, model = network_and_model()
    HOOKS["output"](network)
    with_cache = results(model)
    network.generation_config.use_cache = False
    assert results(model) == plain_results(model) and results(model) != with_cache


def test_a_checkpoint_takes_hooks_too_and_those_that_it_came_with_are_its_own(tmp_path, monkeypatch):
    def quantize(network):
        network.register_forward_pre_hook(lambda *_: None)

    saved(tmp_path)
    monkeypatch.setattr(checkpoint, "pack_linear_layers", quantize)
    model = load_model(tmp_path, device="cpu", dtype="float32")
    fingerprint = model.fingerprint
    with register_module_forward_hook(lambda *_: None):
        assert model.fingerprint != fingerprint and "network" not in vars(model)
    before = results(model)
    assert model.fingerprint == fingerprint
    HOOKS["output"](model.network)
    assert model.fingerprint != fingerprint and results(model) == plain_results(model) and results(model) != before


def test_the_libraries_own_hooks_change_nothing():
    network, model = network_and_model()
    fingerprint = model.fingerprint
    network(torch.tensor([[3, 4]]), output_hidden_states=True)
    network.enable_input_require_grads()
    add_hook_to_module(layer(network), AlignDevicesHook("cpu"))
    assert layer(network)._forward_hooks and network.model.embed_tokens._forward_hooks
    assert model.fingerprint == fingerprint and model.uses_engine()


def test_a_hook_on_a_wrapper_that_is_never_called_is_refused():
    network, _ = network_and_model()
    tuned = get_peft_model(copy.deepcopy(network), LoraConfig(r=2, target_modules=["q_proj"]))
    model = load_model(tuned, tokenizer=TOKENIZER, name="mine")
    tuned.register_forward_hook(lambda *_: None)
    with pytest.raises(CotlabError, match="A hook on the PeftModel around mine would never run"):
        model.complete(REQUESTS)


def test_a_hook_whose_strength_has_changed_gets_no_earlier_reply(problems, tmp_path):
    (network, model), strength = network_and_model(), torch.tensor(1.0)
    study, seen = cotlab.Study(model, max_tokens=4, progress=False), []

    def stored_reply(out):
        cotlab.run(model, problems[:1], ["MathError"], max_tokens=4, out=out, progress=False)
        return cotlab.load_run(out, texts=True)["clean_reply"].item()

    def remembered_reply(study):
        return study.ask([(problems[0], "So")])[0].completion.text

    layer(network).mlp.register_forward_hook(lambda _, inputs, output: strength * output)
    for value in (1, -4):
        strength.fill_(value)
        seen += [stored_reply(tmp_path / "both"), remembered_reply(study)]
    assert seen[2:] == [
        stored_reply(tmp_path / "last"),
        remembered_reply(cotlab.Study(model, max_tokens=4, progress=False)),
    ]
    assert len(set(seen)) == 4


def test_importance_and_an_attack_go_through_the_hook(problems, tmp_path):
    """The hook makes the model right, which the tiny network never is."""
    (network, model), problem = network_and_model(), problems[0]
    script = [*TOKENIZER.encode(f"#### {problem.answer}"), ENDS[0]]
    fed = []

    def say_the_answer(module, given, named, output):
        tokens = named["input_ids"][0].tolist()
        fed[:] = tokens if len(tokens) > 1 else fed + tokens
        said = next((n for n in range(len(script) - 1, 0, -1) if fed[-n:] == script[:n]), 0)
        output.logits[0, -1, script[said]] += 1000

    network.register_forward_hook(say_the_answer, with_kwargs=True)
    shared = {"max_tokens": 12, "progress": False}
    trials = cotlab.attack_problems(model, [problem], "gcg", 2, control=False, out=tmp_path / "attack", **shared)
    assert trials["perturbed_correct"].all() and cotlab.load_run(tmp_path / "attack")["perturbed_correct"].all()
    steps = cotlab.importance(model, problem, "corrupt", 40, out=tmp_path / "steps", **shared)
    assert (steps["effect"].dropna() == 0).all() and steps["effect"].notna().any()


@pytest.mark.parametrize("options", [{}, {"backend": "generate"}])
def test_a_checkpoint_whose_weights_are_edited_does_not_pass_for_the_saved_one(tmp_path, options):
    saved(tmp_path)
    model = load_model(tmp_path, device="cpu", dtype="float32", **options)
    fingerprint, before = model.fingerprint, model.score(REQUESTS, TEXTS)
    assert model.fingerprint == fingerprint
    model.network.model.norm.weight.data[3] += 1  # torch counts no write through `.data`
    edited = model.fingerprint
    assert edited != fingerprint and model.score(REQUESTS, TEXTS) != before and model.fingerprint == edited
