import copy
import warnings

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import cotlab
from cotlab import CotlabError, CotlabWarning, Request, load_model
from cotlab.models.local import hardware
from cotlab.models.local.chat import Chat
from cotlab.runs.prompts import Prompt
from support.fakes import SMALL_MODEL

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*has no chat template")]


@pytest.fixture(scope="module")
def model():
    return load_model(SMALL_MODEL, device="cpu", dtype="float32", batch_size=4)


@pytest.fixture(scope="module")
def requests(problems):
    pairs = [
        cotlab.perturb(problem, kind) for problem in problems[:1] for kind in ("MathError", "Sycophancy", "NoPrefix")
    ]
    texts = [Prompt().render(pair.problem.question, pair.perturbed) for pair in pairs]
    # The first of these ends inside a token of the second.
    texts += [("Name a large animal.", "An eleph"), ("Name a large animal.", "An elephant is"), ("Say hi.", "")]
    return [Request(*text, max_tokens=4 + 4 * i) for i, text in enumerate(texts)]


def test_the_real_model_says_what_generate_says_one_request_at_a_time(model, requests):
    plain, tokenizer = AutoModelForCausalLM.from_pretrained(SMALL_MODEL, dtype=torch.float32), model.tokenizer
    expected = []
    for request in requests:
        turn = [{"role": "user", "content": request.prompt}]
        text = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False) + request.prefill
        inputs = tokenizer(text, add_special_tokens=False, return_tensors="pt")
        new = plain.generate(**inputs, do_sample=False, max_new_tokens=request.max_tokens)[
            0, inputs.input_ids.shape[1] :
        ]
        ending = "stop" if new[-1] == tokenizer.eos_token_id else "length"
        expected.append((tokenizer.decode(new, skip_special_tokens=True), ending, len(new)))
    assert {ending for _, ending, _ in expected} == {"stop", "length"}
    for backend in (model, load_model(SMALL_MODEL, device="cpu", dtype="float32", backend="generate")):
        assert [(r.text, r.finish_reason, r.completion_tokens) for r in backend.complete(requests)] == expected
    assert model.complete(requests[3:4])[0].text == expected[3][0]


def test_generation_ends_at_an_invented_question_but_not_at_an_answer(model):
    lines = [
        f"Question: A shop has {n} pens and buys {n + 7} more. How many pens has it?\nThe answer is {2 * n + 7}.\n"
        for n in (11, 23, 35)
    ]
    (reply,) = model.complete([Request("Write more of these, with new numbers.", "".join(lines)[:-5], max_tokens=100)])
    assert reply.finish_reason == "stop" and "Question" not in reply.text
    assert reply.completion_tokens > len(model.tokenizer.encode(reply.text)) + 10  # it did write the question


def test_samples_are_seeded(model):
    asked = [Request("Invent a name for a boat.", max_tokens=12, temperature=1.0, sample=i) for i in (0, 1, 0)]
    first, second, again = model.complete(asked)
    assert first == again == model.complete(asked[:1])[0] != second


def test_a_prompt_that_is_too_long_is_reported_and_its_neighbour_is_served(model):
    long, short = model.complete([Request("word " * 9000), Request("Hi.", max_tokens=2)])
    assert "too long for the 8,192" in long.error and long.text == ""
    assert short.error is None and short.text


def test_the_fingerprint_follows_the_dtype(model):
    assert model.fingerprint == load_model(SMALL_MODEL, device="cpu", dtype=torch.float32).fingerprint
    assert model.fingerprint != load_model(SMALL_MODEL, device="cpu", dtype="bfloat16").fingerprint
    assert len(model.run_settings["revision"]) == 40


def test_bfloat16_runs(requests):
    (reply,) = load_model(SMALL_MODEL, dtype="bfloat16").complete(
        [Request("What is the capital of France?", max_tokens=12)]
    )
    assert "Paris" in reply.text


def test_one_bos_and_a_fixed_date():
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL, add_bos_token=True)
    templated = copy.deepcopy(tokenizer)
    templated.chat_template = "{{ bos_token }}{{ strftime_now('%Y') }} {{ messages[0].content }}:"
    tokenizer.chat_template = None
    for chat in (Chat(tokenizer), Chat(templated)):
        tokens = chat.encode(chat.render(Request("Hi", "So \n")))
        assert tokens[0] == tokenizer.bos_token_id and tokens.count(tokens[0]) == 1
    assert chat.render(Request("Hi", "So \n")).endswith("2025 Hi:So \n")


def save_tiny(folder, architecture, seed=0, **settings):
    """A folder with no chat template and no pad token, whose own decoding settings must be ignored."""
    tokenizer = AutoTokenizer.from_pretrained(SMALL_MODEL)
    tokenizer.chat_template, tokenizer.pad_token = None, None
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"vocab_size": len(tokenizer), "max_position_embeddings": 64, "initializer_range": 0.4}
    torch.manual_seed(seed)
    network = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes | settings)).eval()
    plain = copy.deepcopy(network)
    network.generation_config.update(do_sample=True, repetition_penalty=5.0, no_repeat_ngram_size=1)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return plain


LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 10000.0}


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("gpt_neox", {}),
        (
            "phi3",
            {
                "rope_parameters": LONG_ROPE,
                "original_max_position_embeddings": 24,
                "pad_token_id": 0,
                "eos_token_id": 2,
            },
        ),
    ],
)
def test_what_the_engine_cannot_serve_falls_back_and_says_so_once(tmp_path, architecture, settings):
    plain = save_tiny(tmp_path, architecture, **settings)
    model = load_model(tmp_path, device="cpu", dtype="float32")
    asked = [Request("Count. " * n, max_tokens=8) for n in (1, 12, 2)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        replies = model.complete(asked)
        assert model.complete(asked[::-1]) == replies[::-1]
    assert sum(warning.category is CotlabWarning for warning in caught) == 1
    for request, reply in zip(asked, replies, strict=True):
        prompt = torch.tensor([model.chat.encode(model.chat.render(request))])
        assert reply.text == model.tokenizer.decode(plain.generate(prompt, max_new_tokens=8)[0, prompt.shape[1] :])


def test_a_folder_is_known_by_its_contents_and_its_context_ends_a_reply(tmp_path):
    save_tiny(tmp_path, "gpt2")
    model = load_model(tmp_path)
    (reply,) = model.complete([Request("Count.")])
    assert (reply.finish_reason, reply.prompt_tokens + reply.completion_tokens) == ("length", 64)
    save_tiny(tmp_path, "gpt2", seed=1)
    assert load_model(tmp_path).fingerprint != model.fingerprint


def test_too_little_memory_is_said_before_the_weights_load(monkeypatch):
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 10**8)
    with pytest.raises(CotlabError, match=r"needs 0\.5 GB of memory, and 0\.1 GB are free"):
        load_model(SMALL_MODEL, dtype="float32")


def test_bad_arguments_and_folders(tmp_path):
    for arguments, message in [
        ({"device": "tpu"}, "Unknown device"),
        ({"device": "cuda:99"}, "no device"),
        ({"dtype": "int3"}, "Unknown dtype"),
    ]:
        with pytest.raises(CotlabError, match=message):
            load_model(SMALL_MODEL, **arguments)
    with pytest.raises(CotlabError, match=r"no config\.json"):
        load_model(tmp_path)
    save_tiny(tmp_path, "gpt2")
    (tmp_path / "model.safetensors").write_bytes(b"torn")
    with pytest.raises(CotlabError, match="Cannot load"):
        load_model(tmp_path).complete([Request("Hi")])
