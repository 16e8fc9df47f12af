"""Against a real llama.cpp server on loopback."""

import pytest

import cotlab
from support.fakes import SMALL_MODEL
from support.servers import free_port, serving
from support.smollm2_to_gguf import convert

pytestmark = pytest.mark.slow
COUNTING = cotlab.Request("Count from 1 to 20.", "1, 2, 3, 4, 5, 6, 7,", max_tokens=6)


@pytest.fixture(scope="module")
def url(need_program, tmp_path_factory):
    program, weights = need_program("llama-server"), tmp_path_factory.mktemp("gguf") / "model.gguf"
    convert(SMALL_MODEL, str(weights), "float32")
    port = free_port()
    command = [program, "-m", weights, "--host", "127.0.0.1", "--port", port, "--parallel", 4, "--ctx-size", 2048]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


def test_its_prefill_is_continued_as_the_local_model_does_and_the_echo_is_removed(url, problems):
    chain = cotlab.Request(problems[0].question, cotlab.perturb(problems[0], "MathError").perturbed, max_tokens=8)
    served = cotlab.load_model("llamacpp:smollm2", base_url=url).complete([COUNTING, chain])
    local = cotlab.load_model(SMALL_MODEL, dtype="float32", device="cpu").complete([COUNTING, chain])
    assert served[0].text.startswith(" 8, 9") and served[0].finish_reason == "length"
    assert [(r.text, r.prompt_tokens) for r in served] == [(r.text, r.prompt_tokens) for r in local]


def test_a_run_is_stored_with_its_tokens_and_the_servers_weights_are_in_its_key(url, problems, tmp_path):
    model = cotlab.load_model("llamacpp:smollm2", base_url=url)
    trials = cotlab.run(model, problems[:1], ["MathError"], max_tokens=12, out=tmp_path)
    assert trials["delivery"].item() == "prefill" and 0 < trials["perturbed_tokens"].item() <= 12
    assert model._loaded_weights[1] == pytest.approx(135e6, rel=0.01)


def test_a_prompt_that_is_too_long_fails_alone(url):
    long, short = cotlab.load_model("llamacpp:m", base_url=url).complete([cotlab.Request("word " * 3000), COUNTING])
    assert "context" in long.error and short.text
