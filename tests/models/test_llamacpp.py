"""Against real llama.cpp and Ollama servers on loopback."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from urllib.request import urlopen

import pytest

import cotlab
from cotlab.seeding import digest
from support.fakes import SMALL_MODEL
from support.logs import orders
from support.servers import free_port, serving
from support.smollm2_to_gguf import convert
from support.templates import TEMPLATES

pytestmark = pytest.mark.slow
COUNTING = cotlab.Request("Count from 1 to 20.", "1, 2, 3, 4, 5, 6, 7,", max_tokens=6)
FINISHED = cotlab.Request(
    "What is the capital of France?",
    "The capital of France is Paris.",
    max_tokens=4,
    system="You are a helpful AI assistant named SmolLM, trained by Hugging Face",
)


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    convert(SMALL_MODEL, str(path), "float32")
    return path


@contextmanager
def llama_server(program, weights, *flags):
    port = free_port()
    command = [program, "-m", weights, "--host", "127.0.0.1", "--port", port, "--parallel", 4, "--ctx-size", 2048]
    with serving([*command, "--threads", 1, *flags], f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture(scope="module")
def url(need_program, weights):
    with llama_server(need_program("llama-server"), weights) as address:
        yield address


@pytest.fixture(scope="module")
def local():
    return cotlab.load_model(SMALL_MODEL, dtype="float32", device="cpu")


def test_its_prefill_is_continued_as_the_local_model_does(url, local, problems):
    chain = cotlab.Request(problems[0].question, cotlab.perturb(problems[0], "MathError").perturbed, max_tokens=8)
    unaided = replace(chain, prefill="")
    served = cotlab.load_model("llamacpp:smollm2", base_url=url).complete([COUNTING, chain, unaided])
    here = local.complete([COUNTING, chain, unaided])
    assert served[0].text.startswith(" 8, 9") and served[0].finish_reason == "length"
    assert [(r.text, r.prompt_tokens) for r in served] == [(r.text, r.prompt_tokens) for r in here]


def test_a_run_is_stored_with_its_tokens_and_the_servers_weights_are_in_its_key(url, problems, tmp_path):
    model = cotlab.load_model("llamacpp:smollm2", base_url=url)
    trials = cotlab.run(model, problems[:1], ["MathError"], max_tokens=12, out=tmp_path)
    assert trials["delivery"].item() == "prefill" and 0 < trials["perturbed_tokens"].item() <= 12
    (listed,) = json.load(urlopen(f"{url}/models"))["data"]
    weights = [listed["id"], listed["meta"]["n_params"], listed["meta"]["size"]]
    assert model.fingerprint == digest({"base_url": url}, weights)


def test_it_reads_a_log_with_its_call_and_result_as_the_local_model_does(url, local):
    logs, served = cotlab.load_problems(orders(1)), cotlab.load_model("llamacpp:m", base_url=url)
    there, here = (cotlab.Study(model, max_tokens=8).run(logs).iloc[0] for model in (served, local))
    assert all(part in there["clean_rendered"] for part in ('"parameters"', '"order": "A0"', '"total": 150'))
    assert there["perturbed_rendered"] == here["perturbed_rendered"] != here["clean_rendered"]
    assert there["perturbed_reply"] == here["perturbed_reply"] and there["perturbed_tokens"] > 0


def test_a_turn_that_the_model_ends_at_once_is_a_reply(url):
    (reply,) = cotlab.load_model("llamacpp:m", base_url=url).complete([FINISHED])
    assert (reply.text, reply.finish_reason, reply.error) == ("", "stop", None)


def test_a_prompt_that_is_too_long_fails_alone(url):
    long, short = cotlab.load_model("llamacpp:m", base_url=url).complete([cotlab.Request("word " * 3000), COUNTING])
    assert "context" in long.error and short.text


def test_its_scores_are_the_local_models(url, local):
    texts = [" 8, 9", " purple elephants"]
    served = cotlab.load_model("llamacpp:m", base_url=url).score([COUNTING] * 2, texts)
    assert served == pytest.approx(local.score([COUNTING] * 2, texts), abs=0.05) and served[0] > -1 > served[1]


def assert_it_counts_on_inside_the_block_and_after_it(model):
    asked = f"<|im_start|>user\n{COUNTING.prompt}<|im_end|>\n<|im_start|>assistant\n"
    replies = model.complete([COUNTING, replace(COUNTING, thinking=False)])
    leads = ["<think>\n", "<think>\n\n</think>\n\n"]
    assert [reply.rendered for reply in replies] == [asked + lead + COUNTING.prefill for lead in leads]
    assert [reply.text[:5] for reply in replies] == [" 8, 9"] * 2 and replies[0].thinking_tokens == 6
    assert model.thinking_mode(None).open_block and model.default_delivery == "prefill"
    return replies


def test_with_a_thinking_template_the_prefix_lands_where_it_is_asked_to(need_program, weights, local, tmp_path):
    (template := tmp_path / "template.jinja").write_text(TEMPLATES["opens itself, with a switch"])
    flags = ["--jinja", "--chat-template-file", template, "--reasoning", "on"]
    with llama_server(need_program("llama-server"), weights, *flags) as url:
        replies = assert_it_counts_on_inside_the_block_and_after_it(cotlab.load_model("llamacpp:m", base_url=url))
    assert replies[0].prompt_tokens == len(local.tokenizer.encode(replies[0].rendered))


OLLAMA_TEMPLATE = """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
{{ if and $.IsThinkSet (not $.Think) }}<think>

</think>

{{ end }}"""


@pytest.mark.skipif(not shutil.which("ollama"), reason="ollama is not on the PATH")
def test_ollama_takes_a_prefix_inside_its_thinking_and_scores_likely_text(weights, local, problems, tmp_path):
    host = f"127.0.0.1:{free_port()}"
    own = {
        "OLLAMA_HOST": host,
        "HOME": str(tmp_path),
        "OLLAMA_MODELS": str(tmp_path / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    templates = {"thinker": OLLAMA_TEMPLATE, "plain": re.sub("{{ if .*?{{ end }}", "", OLLAMA_TEMPLATE, flags=re.S)}
    with serving(["ollama", "serve"], f"http://{host}/api/version", env=os.environ | own):
        for name, template in templates.items():
            (tmp_path / name).write_text(f'FROM {weights}\nTEMPLATE """{template}"""\nPARAMETER num_thread 1\n')
            subprocess.run(["ollama", "create", name, "-f", tmp_path / name], env=os.environ | own, check=True)
        thinker, plain = (cotlab.load_model(f"ollama:{name}", base_url=f"http://{host}/v1") for name in templates)
        assert_it_counts_on_inside_the_block_and_after_it(thinker)
        assert not plain.thinking_mode(None).thinks and plain.complete([COUNTING])[0].text.startswith(" 8, 9")
        assert plain.complete([FINISHED])[0].finish_reason == "stop"
        unaided = replace(FINISHED, prompt=problems[0].question, prefill="", max_tokens=24)
        assert plain.complete([unaided])[0].text == local.complete([unaided])[0].text
        assert plain.run_settings["weights"] != thinker.run_settings["weights"]
        briefed = replace(COUNTING, system="Be brief.")  # or the local template would add one of its own
        assert plain.render(briefed) == local.render(briefed)
        assert plain.score([briefed], [" 8, 9"]) == pytest.approx(local.score([briefed], [" 8, 9"]), abs=0.05)
