"""The forms in which people have their models, and the ways in which loading one fails."""

import copy
import json
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import errors as hub_errors
from peft import LoraConfig, PromptTuningConfig, get_peft_model

from cotlab import CotlabError, CotlabWarning, Request, load_model
from cotlab.models.local import files, hardware
from support.templates import TEMPLATES
from support.tiny import byte_tokenizer, saved, tiny

ASKED = Request("Count.", "1, 2,", max_tokens=8)
ON_CPU = {"device": "cpu", "dtype": "float32"}


def assert_speaks_as(model, network):
    prompt = torch.tensor([model.tokenizer.encode(model.render(ASKED))])
    expected = network.generate(input_ids=prompt, do_sample=False, max_new_tokens=8)[0, prompt.shape[1] :]
    assert len(expected) == 8 and model.complete([ASKED])[0].text == model.tokenizer.decode(expected)


def with_lora(network, seed=0, **settings):
    torch.manual_seed(seed)
    config = LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False, **settings)
    return get_peft_model(copy.deepcopy(network), config)


def test_an_adapters_folder_loads_and_is_known_by_both_parts(tmp_path):
    base, adapter = tmp_path / "base", tmp_path / "adapter"
    network, _ = saved(base)
    network.name_or_path = str(base)
    (tuned := with_lora(network).eval()).save_pretrained(adapter)
    model = load_model(adapter, **ON_CPU)
    assert_speaks_as(model, tuned)
    assert model.run_settings["backend"] == "engine"
    assert model.complete([ASKED]) != load_model(base, **ON_CPU).complete([ASKED])

    with_lora(network, seed=1).save_pretrained(adapter)
    retuned = load_model(adapter, **ON_CPU).fingerprint
    network.lm_head.weight[0, 0] += 1
    network.save_pretrained(base)
    assert len({model.fingerprint, retuned, load_model(adapter, **ON_CPU).fingerprint}) == 3

    settings = json.loads((adapter / "adapter_config.json").read_text())
    (adapter / "adapter_config.json").write_text(json.dumps(settings | {"target_modules": ["q_proj", "k_proj"]}))
    with pytest.raises(CotlabError, match="missing adapter keys"):
        load_model(adapter).complete([ASKED])
    (base / "config.json").unlink()
    with pytest.raises(CotlabError, match="needs its base model"):
        load_model(adapter)


@pytest.mark.parametrize("backend", ["auto", "generate"])
def test_a_network_in_memory_is_used_and_left_as_it_was(backend):
    tokenizer = byte_tokenizer(TEMPLATES["plain"])
    network = tiny(vocab_size=len(tokenizer), attention_dropout=0.5).train().requires_grad_(True)
    before = copy.deepcopy(network)
    model = load_model(network, tokenizer=tokenizer, name="mine", backend=backend)
    fingerprint = model.fingerprint
    assert_speaks_as(model, copy.deepcopy(network).eval())
    assert model.score([ASKED], [" 3"]) == model.score([ASKED], [" 3"])
    assert (model.name, model.fingerprint, repr(network)) == ("mine", fingerprint, repr(before))
    assert (network.config, network.generation_config) == (before.config, before.generation_config)
    assert network.config._attn_implementation == "eager" and all(module.training for module in network.modules())
    network(torch.tensor([[3, 4]])).logits.sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())

    assert load_model(before, tokenizer=tokenizer, name="mine").fingerprint == fingerprint
    weight, seen = network.model.layers[1].mlp.up_proj.weight.data, {fingerprint}
    for change in (lambda: weight[3, 5].add_(1e-6), weight.neg_, lambda: weight.copy_(weight.flip(0))):
        change()
        assert model.fingerprint not in seen
        seen.add(model.fingerprint)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_network_in_memory_may_move_to_another_device():
    tokenizer = byte_tokenizer(TEMPLATES["plain"])
    model = load_model(tiny(vocab_size=len(tokenizer)), tokenizer=tokenizer, name="mine")
    on_cpu = model.score([ASKED], [" 3"])
    model.network.cuda()
    assert model.score([ASKED], [" 3"]) == pytest.approx(on_cpu, abs=1e-3)


def test_an_adapter_in_memory_counts_only_while_it_is_on():
    tokenizer = byte_tokenizer(TEMPLATES["plain"])
    network = tiny(vocab_size=len(tokenizer))
    tuned = with_lora(network, lora_dropout=0.5)
    model = load_model(tuned, tokenizer=tokenizer, name="mine")
    assert_speaks_as(model, copy.deepcopy(tuned).eval())
    fingerprint = model.fingerprint
    with tuned.disable_adapter():
        assert_speaks_as(model, network)
        assert model.fingerprint != fingerprint
    prompted = get_peft_model(network, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(CotlabError, match="acts on the prompt"):
        load_model(prompted, tokenizer=tokenizer, name="mine")


def test_a_folder_may_be_given_by_keyword(tmp_path):
    saved(tmp_path)
    assert load_model(name=tmp_path).fingerprint == load_model(tmp_path).fingerprint
    with pytest.raises(CotlabError, match="Unknown option of a local model"):
        load_model(tmp_path, name="mine")


def test_bad_arguments_for_a_network_in_memory():
    good = {"tokenizer": byte_tokenizer(TEMPLATES["plain"]), "name": "mine"}
    for network, options, message in [
        (tiny(), {"name": "mine"}, "tokenizer=tokenizer"),
        (tiny(), good | {"name": None}, "name='mine'"),
        (tiny(), good | {"tokenizer": "gpt2"}, "its transformers tokenizer"),
        (tiny(), good | {"dtype": "float16"}, "Unknown option of a model in memory"),
        (tiny().model, good, "causal model"),
        (torch.nn.Linear(2, 2), good, "causal model"),
    ]:
        with pytest.raises(CotlabError, match=message):
            load_model(network, **options)


def test_a_device_map_spreads_the_model_only_where_it_must(tmp_path, monkeypatch):
    network, _ = saved(tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert load_model(tmp_path, device_map="auto").run_settings["backend"] == "engine"
    parts = dict.fromkeys(["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"], "cpu")
    offloaded = load_model(tmp_path, device_map=parts | {"model.layers.1": "disk"}, dtype="float32")
    with pytest.warns(CotlabWarning, match="spread"):
        assert_speaks_as(offloaded, network)
    assert offloaded.score([ASKED], ["3"]) == pytest.approx(
        load_model(tmp_path, **ON_CPU).score([ASKED], ["3"]), abs=1e-3
    )
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 10)
    assert load_model(tmp_path, device_map="auto").run_settings["backend"] == "generate"
    with pytest.raises(CotlabError, match="Unknown device_map"):
        load_model(tmp_path, device_map="everywhere")


@pytest.mark.parametrize("architecture", ["mistral3", "llama4"])
def test_a_model_with_an_image_encoder_loads_with_its_processors_template(tmp_path, architecture):
    network, _ = saved(tmp_path, None, architecture)
    (tmp_path / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATES["plain"]}))
    model = load_model(tmp_path, **ON_CPU)
    assert model.render(ASKED).startswith("<|im_start|>user") and model.run_settings["backend"] == "engine"
    assert_speaks_as(model, network)


@pytest.mark.parametrize(
    ("quantization", "library"),
    [
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bitsandbytes"),
        ({"quant_method": "awq", "bits": 4}, "gptqmodel"),
        ({"quant_method": "gptq", "bits": 4}, "optimum"),
        ({"quant_method": "home_made"}, "home_made"),
    ],
)
def test_a_missing_quantization_library_is_named(tmp_path, quantization, library):
    if find_spec(library):
        pytest.skip(f"{library} is installed")
    saved(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))
    with pytest.raises(CotlabError, match=library) as caught:
        load_model(tmp_path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("status", [401, 403, 404, 429, 503])
def test_only_a_model_that_the_hub_denies_is_unknown(monkeypatch, status, wrapped):
    def answer(*arguments, **options):
        error = hub_errors.HfHubHTTPError("No.", response=SimpleNamespace(status_code=status, headers={}, request=None))
        if wrapped:
            raise hub_errors.LocalEntryNotFoundError("Not here.") from error
        raise error

    monkeypatch.setattr(files, "hf_hub_download", answer)
    with pytest.raises(CotlabError, match="Unknown model" if status in (401, 404) else f"answered {status}"):
        load_model("owner/model")


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    saved(tmp_path)
    (tmp_path / "vocab.json").symlink_to(tmp_path / "gone")
    with pytest.raises(CotlabError, match=r"Cannot load .*vocab\.json"):
        load_model(tmp_path)
