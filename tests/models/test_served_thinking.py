"""Where a served model's prefix lands, against mocks of the servers' raw routes."""

import math

import pytest
from jinja2 import Template

from cotlab import CotlabError, CotlabWarning, Problem, Request, Study, load_model, load_run, run
from cotlab.errors import ModelError, ServiceError
from cotlab.models.adapter import Adapter
from cotlab.models.collecting import Collector
from cotlab.models.placement import place
from cotlab.models.store import CompletionStore
from cotlab.seeding import digest
from support.raw_service import RawService, logprob
from support.service import chat, error
from support.templates import TEMPLATES, renderer

SERVERS = ["vllm", "sglang", "llamacpp", "ollama"]
SWITCH = "opens itself, with a switch"
OFF = {"enable_thinking": False}
ASKED = "<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n"


@pytest.fixture
def serve(oracle, monkeypatch):
    monkeypatch.setattr("cotlab.models.served.faults.LONGEST_BACKOFF_SECONDS", 0)
    servers = []

    def start(kind, family=SWITCH, port=0, **options):
        servers.append(RawService(oracle, TEMPLATES[family], port))
        return servers[-1], load_model(f"{kind}:m", base_url=servers[-1].url, **options)

    yield start
    for server in servers:
        stop(server)


def stop(server):
    server.shutdown()
    server.server_close()


def collect(model, *requests):
    collector = Collector(progress=False)
    replies = collector.collect(model, requests)
    collector.raise_if_stopped()
    return replies


@pytest.mark.parametrize("kind", SERVERS)
def test_a_prefix_lands_inside_the_block_or_after_it(serve, kind):
    server, model = serve(kind, concurrency=1)
    server.go_on = lambda prompt: " 2." if "</think>" in prompt else " 2.</think>It is 2."
    requests = [Request("Q", "1 + 1 =", thinking=thinking) for thinking in (None, True, False)]
    replies = collect(model, *requests)
    inside, after = ASKED + "<think>\n1 + 1 =", ASKED + "<think>\n\n</think>\n\n1 + 1 ="
    assert server.prompts == [inside, inside, after] == [reply.rendered for reply in replies]
    assert server.prompts == list(map(model.render, requests)) and server.probes == []
    assert (replies[0].text, replies[0].thinking_tokens) == (" 2.</think>It is 2.", None if kind == "ollama" else 3)
    assert model.thinking_mode(None).open_block.opener == "<think>" and model.default_delivery == "prefill"


@pytest.mark.parametrize("family", TEMPLATES)
@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_every_family_is_placed_as_a_local_model_is(serve, family, kind):
    server, model = serve(kind, family)
    server.lacks = {"/v1/detokenize"}  # SGLang's
    render = renderer(TEMPLATES[family])
    for thinking in (None, True, False):
        request = Request("Q", "So\n", thinking=thinking, examples=[("A", "B")])
        try:
            local = place(render, thinking, "m")
        except ModelError:
            with pytest.raises(ModelError, match="think"):
                model.complete([request])
        else:
            model.complete([request])
            assert server.prompts.pop() == local.text(render(request.messages(), local.variables), "So\n")
    assert server.prompts == [] and (model.render(Request("Q")) is None) == (kind == "sglang")


def test_each_raw_route_gets_the_sampling_settings_and_keeps_the_markers(serve):
    sent = {}
    for kind in SERVERS:
        server, model = serve(kind)
        model.complete([Request("Q", "So", max_tokens=9, temperature=0.6, top_p=0.9)])
        (sent[kind],) = server.bodies
    vllm, sglang, llamacpp, ollama = sent["vllm"], sent["sglang"]["sampling_params"], sent["llamacpp"], sent["ollama"]
    assert all(
        (each["temperature"], each["top_p"]) == (0.6, 0.9) for each in (vllm, sglang, llamacpp, ollama["options"])
    )
    for each in (vllm, sglang, llamacpp, ollama["options"]):
        assert each["presence_penalty"] == each["frequency_penalty"] == 0 and "continue_final_message" not in each
    assert [vllm["max_tokens"], sglang["max_new_tokens"], ollama["options"]["num_predict"]] == [9, 9, 9]
    assert vllm["skip_special_tokens"] is sglang["skip_special_tokens"] is False and "messages" not in vllm
    assert {"</think>", "[/THINK]", "<|end|>", "<channel|>"} <= set(llamacpp["preserved_tokens"])
    assert (ollama["raw"], ollama["stream"], ollama["truncate"], ollama["options"]["top_k"]) == (True, False, False, 0)


@pytest.mark.parametrize("options", [{"reasoning_effort": "none"}, {"extra_body": {"chat_template_kwargs": OFF}}])
def test_a_users_own_switch_sets_the_default(serve, options):
    _, model = serve("vllm", **options)
    assert not model.thinking_mode(None).thinks and model.thinking_mode(True).open_block


def test_a_vllm_without_detokenize_shows_its_prompt_through_the_chat_route(serve):
    server, model = serve("vllm")
    server.lacks = {"/detokenize"}
    collect(model, Request("Q", "So"))
    assert server.prompts == [ASKED + "<think>\nSo"] == [model.render(Request("Q", "So"))]


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize(("family", "parts"), [("plain", []), ("closed, with a switch", []), (SWITCH, ["placed"])])
def test_the_default_mode_is_in_the_fingerprint_as_stored_keys_have_it(serve, kind, family, parts):
    server, model = serve(kind, family)
    assert model.fingerprint == digest({"base_url": server.url}, None, *parts)


@pytest.mark.parametrize(
    "options",
    [
        {"reasoning_effort": "low"},
        {"extra_body": {"reasoning_effort": "low"}},
        {"extra_body": {"chat_template_kwargs": {"reasoning_effort": "low"}}},
    ],
)
def test_vllm_renders_gpt_oss_at_the_effort_that_is_asked_for(serve, options):
    server, model = serve("vllm", **options)
    server.template = Template("Reasoning: {{ effort }}" + TEMPLATES["header"])
    collect(model, Request("Q", "So"))
    assert server.prompts[0].startswith("Reasoning: low")
    assert model.fingerprint != digest({"base_url": server.url} | options, None, "placed")


@pytest.mark.parametrize(("name", "extra_body"), [("base:tuned", {}), ("base", {"lora_path": "tuned"})])
def test_sglang_runs_the_adapter_that_is_named_and_not_the_base_model(serve, name, extra_body):
    server, _ = serve("sglang", "plain")
    model = load_model(f"sglang:{name}", base_url=server.url, extra_body=extra_body)
    collect(model, Request("Q", "So"))
    model.score([Request("Q")], ["2"])
    assert [body["lora_path"] for body in server.bodies] == ["tuned"] * 2
    assert "lora_path" not in server.bodies[0]["sampling_params"]
    assert model.fingerprint != digest(model.run_settings, None)


@pytest.mark.parametrize(("family", "closer"), [("channel", "<channel|>"), ("brackets", "[/THINK]")])
def test_ollama_thinks_only_if_a_test_reply_shows_the_closing_marker(serve, family, closer):
    server, model = serve("ollama", family)
    thinks = Request("Q", "So", thinking=True)
    for ask in (lambda: collect(model, thinks), lambda: model.complete([thinks])):
        with pytest.raises(ServiceError, match="lacks the marker"):
            ask()
    assert collect(model, Request("Q", "So", thinking=False))[0].text == " 2" and len(server.prompts) == 3
    server.go_on = lambda prompt: f" 2.{closer}It is 2."
    assert [collect(model, thinks)[0].error for _ in range(2)] == [None, None] and len(server.prompts) == 6


def test_a_reply_that_ollama_breaks_off_for_repeating_itself_is_cut_off_on_both_routes(serve):
    server, model = serve("ollama", "plain")
    text = "The answer is 1" + "0" * 30
    broken = {"response": text, "done": False} | chat(text, None)
    server.fault = lambda number, body: (200, broken)
    replies = collect(model, Request("Q"))
    server.lacks = {"/api/chat"}
    replies += collect(load_model("ollama:m", base_url=server.url), Request("Q"))
    assert [(reply.text, reply.finish_reason) for reply in replies] == [(text, "length")] * 2
    assert server.paths == ["/api/generate", "/v1/chat/completions"]


@pytest.mark.parametrize("bos", ["<\uff5cbegin\u2581of\u2581sentence\uff5c>", "<|startoftext|>", "<s>", ""])
def test_ollama_gets_no_first_token_since_it_adds_its_own(serve, bos):
    server, model = serve("ollama", prefill=True)
    server.template = Template(bos + TEMPLATES["plain"])
    collect(model, Request("Q", "So <s>"))
    assert server.prompts == [ASKED + "So <s>"]


@pytest.mark.parametrize(
    ("kind", "path", "page"),
    [
        ("vllm", "/v1/models", lambda weights: {"data": [{"id": "m", "root": weights}]}),
        ("ollama", "/api/tags", lambda weights: {"models": [{"name": "m:latest", "digest": weights}]}),
    ],
)
def test_other_weights_under_the_same_name_do_not_get_the_folders_replies(serve, problems, tmp_path, kind, path, page):
    server, model = serve(kind)
    server.pages[path] = page("step-1000")
    for _ in range(2):
        run(model, problems[:1], ["MathError"], out=tmp_path, progress=False)
    server.pages[path] = page("step-2000")
    with pytest.raises(ModelError, match="now step-2000, and the folder has replies of step-1000"):
        run(model, problems[:1], ["MathError"], out=tmp_path, progress=False)
    assert len(server.prompts) == 2


def test_an_own_chain_is_cut_inside_its_thinking_and_the_run_opens_with_the_server_down(serve, problems, tmp_path):
    problem, (server, model) = problems[0], serve("vllm")
    thought = "\n".join(map(str, problem.steps))
    ending = f"</think>The answer is {problem.answer}."
    server.go_on = lambda prompt: (thought if prompt.endswith("<think>\n") else " Hm") + ending
    arguments = {"chain": "own", "out": tmp_path, "progress": False}
    assert run(model, [problem], ["MathError"], dry_run=True, **arguments)["requests"].sum() == 1 and not server.bodies
    trials = run(model, [problem], ["MathError"], **arguments)
    assert trials["perturbed_correct"].item() and len(server.prompts) == 3
    assert all(prompt.count("<think>") == 1 and "</think>" not in prompt for prompt in server.prompts)
    stop(server)
    assert load_run(tmp_path).equals(trials)


def test_replies_from_the_chat_route_are_reused_only_while_the_prefix_stands_in_its_place(serve, problems, tmp_path):
    server, _ = serve("vllm")
    arguments = {"out": tmp_path, "progress": False, "model_options": {"base_url": server.url}}
    for server.lacks, paid in (({"/tokenize"}, 2), ({"/tokenize"}, 2), (set(), 4)):
        trials = run("vllm:m", problems[:1], ["MathError"], **arguments)
        assert len(server.bodies) == paid and trials["thinking"].item() == (not server.lacks)


def test_a_gateway_that_forbids_the_other_routes_is_asked_through_the_chat_route(service):
    aside, service.reply = service.aside, lambda body: chat("2")
    service.aside = lambda path, body: aside(path, body) if "chat" in path else (403, "<html>Forbidden</html>")
    (reply,) = collect(load_model("vllm:m", base_url=service.url), Request("Q", "So"))
    assert reply.text == "2" and len(service.probes) == 1


def test_a_server_that_comes_up_late_is_not_taken_for_one_that_cannot_think(serve):
    server, model = serve("vllm")
    stop(server)
    with pytest.raises(ServiceError):
        model.thinking_mode(None)
    serve("vllm", port=server.server_port)
    assert model.thinking_mode(None).thinks


@pytest.mark.parametrize("name", ["vllm:m", "sglang:m", "llamacpp:m", "ollama:m", "openrouter:a/b", "compatible:m"])
def test_without_a_render_route_one_probe_is_sent_and_thinking_is_refused(service, name):
    model, service.reply = load_model(name, base_url=service.url, prefill=True), lambda body: chat("2")
    with pytest.raises(ModelError, match="inside its thinking"):
        model.thinking_mode(True)
    collect(model, Request("Q"))
    assert service.probes == [] and model.render(Request("Q")) is None
    for prefill in ("So", "Thus"):
        collect(model, Request("Q", prefill))
    assert (len(service.probes), len(service.bodies)) == (1, 3)


@pytest.mark.parametrize(("name", "said"), [("vllm:m", "The old ferry leaves the harbor"), ("compatible:m", "Sorry!")])
def test_a_server_that_starts_afresh_is_refused_and_its_probe_is_billed(service, name, said):
    service.probe_reply, collector = chat(said), Collector(progress=False)
    collector.collect(load_model(name, base_url=service.url, prefill=True), [Request("Q", "So")])
    assert "started afresh" in str(collector.stopped) and not service.bodies and collector.usage.cost == 0.01


def test_a_continuation_in_reasoning_is_a_reply(service):
    service.reply = lambda body: chat(None, reasoning=" 2. The answer is 2.")
    with pytest.warns(CotlabWarning, match="thinks before"):
        (reply,) = collect(load_model("vllm:m", base_url=service.url), Request("Q", "1 + 1 ="))
    assert (reply.text, reply.reasoning, reply.error, len(service.bodies)) == ("", " 2. The answer is 2.", None, 1)


def test_hidden_reasoning_gets_a_warning_and_stops_a_run_that_turned_it_off(service):
    service.reply = lambda body: chat("2", usage={"completion_tokens_details": {"reasoning_tokens": 4}})
    model = load_model("openrouter:a/b", base_url=service.url)
    with pytest.warns(CotlabWarning, match="reasoning tokens that it does not show"):
        assert collect(model, Request("Q", thinking=True))[0].thinking_tokens == 4
    with pytest.raises(ServiceError, match="asked not to"):
        collect(model, Request("Q", thinking=False))
    assert [body["reasoning"]["effort"] for body in service.bodies] == ["medium", "none"]


def test_a_compatible_service_gets_standard_fields_and_no_prefill(service, monkeypatch):
    monkeypatch.setenv("COMPATIBLE_API_KEY", "azure-key-for-tests")
    service.reply = lambda body: chat("2")
    service.fault = lambda number, body: number == 1 and (400, error("Use max_completion_tokens, not max_tokens"))
    model = load_model("compatible:m", base_url=f"{service.url}/deployments/m?api-version=2025-01-01")
    assert collect(model, Request("Q", temperature=0.6))[0].text == "2" and model.default_delivery == "quoted"
    assert set(service.bodies[0]) == {"model", "messages", "max_tokens", "temperature", "seed"}
    assert service.bodies[1]["max_completion_tokens"] == 1024 and service.headers[0]["api-key"] == "azure-key-for-tests"
    assert service.paths[0] == "/v1/deployments/m/chat/completions?api-version=2025-01-01"
    with pytest.raises(CotlabError, match="quoted"):
        model.complete([Request("Q", "So")])
    with pytest.raises(CotlabError, match="no password or query"):
        load_model("compatible:m", base_url=f"{service.url}?api-version=1&key=secret")


@pytest.mark.parametrize("kind", SERVERS)
def test_a_score_sums_the_continuation_alone_and_is_stored_like_a_reply(serve, kind, tmp_path):
    server, model = serve(kind)
    before = ASKED + "<think>\n1 + 1 ="
    expected = [
        sum(logprob(before + text[:at], ord(text[at])) for at in range(len(text))) for text in (" 25", " 3", "")
    ]

    def score(seed, **options):
        collector = Collector(CompletionStore(tmp_path / "completions"), progress=False, **options)
        return collector.score(model, [Request("Q", "1 + 1 =", temperature=1, seed=seed)] * 3, [" 25", " 3", ""])

    assert all(map(math.isnan, score(0, dry_run=True))) and not server.bodies
    assert score(0) == pytest.approx(expected)
    server.bodies.clear()
    assert score(1) == pytest.approx(expected) and not server.bodies


@pytest.mark.parametrize("kind", SERVERS)
def test_texts_along_one_chain_score_as_they_do_alone_and_count_as_one_pass(serve, kind):
    server, model = serve(kind)
    problem, chain = Problem("1", "Q", [], 1), "1 + 1 = 2, 2 + 2 = 45, 4 + 4 = 8000"
    texts = [(problem, chain[:start], chain[start:end]) for start, end in [(19, 21), (8, 9), (31, 35)]]
    alone = [Study(model, progress=False).score([text])[0] for text in texts]
    study, last = Study(model, progress=False), Study(model, progress=False)
    last.score(texts[-1:])
    server.bodies.clear()
    assert study.score(texts) == pytest.approx(alone) and len(set(alone)) == 3
    assert study.tokens == last.tokens != (0, 0)
    assert sum("prompt_logprobs" in body for body in server.bodies) == (kind == "vllm")  # it has no cache for these

    other = (problem, chain[:8], "3")
    assert study.score([other, texts[0]]) == pytest.approx([last.score([other])[0], alone[0]])


def test_a_score_that_cannot_be_had_is_refused(serve, service, oracle):
    with pytest.raises(ModelError, match="20 likeliest"):
        serve("ollama")[1].score([Request("Q")], ["rare"])
    for model in (load_model("openai:m", base_url=service.url), oracle):
        with pytest.raises(ModelError, match="no log-probabilities"):
            Collector(progress=False).score(Adapter(model), [Request("Q")], ["2"])


def test_a_hitch_in_the_list_of_models_does_not_change_the_fingerprint(serve, monkeypatch):
    server, model = serve("llamacpp")
    listed = 200, {"data": [{"id": "m", "meta": {"n_params": 5, "size": 7}}]}
    answers = [listed, (503, error("Loading")), listed]
    monkeypatch.setattr(server.RequestHandlerClass, "do_GET", lambda handler: handler._send(*answers.pop(0)))
    assert model.fingerprint == load_model("llamacpp:m", base_url=server.url).fingerprint
    assert not answers


def test_a_long_pause_is_not_taken_for_a_missing_route(serve, monkeypatch):
    server, model = serve("llamacpp")
    monkeypatch.setattr(server, "aside", lambda path, body: (429, error("Slow down"), {"Retry-After": "3600"}))
    with pytest.raises(ServiceError, match="pause of 60 minutes"):
        model.thinking_mode(None)
