import asyncio
import html
import json
import logging
import socket
import time
from email.utils import formatdate
from urllib.parse import quote

import pandas as pd
import pytest

import cotlab
from cotlab import CotlabError, CotlabWarning, Request, load_model, run
from cotlab.errors import LimitReached, ServiceError
from cotlab.lab.experiments import write_outputs
from cotlab.models.collecting import Collector
from cotlab.models.served.faults import retry_after
from cotlab.models.store import CompletionStore
from cotlab.runs.folder import RunFolder
from support.service import PASSING_FAULTS, chat, error
from support.waiting import wait_until

PREFILLED = Request("Question?", "So 1 + 1 = 2.\n", max_tokens=9)


def ask(service, name="vllm:m", request=PREFILLED, reply=None, **options):
    service.reply = lambda body: reply or chat("#### 2")
    (completion,) = load_model(name, base_url=service.url, **options).complete([request])
    return completion


def stored(folder):
    return [json.loads(line) for file in folder.glob("completions/*") for line in file.read_text().splitlines()]


def test_each_service_is_asked_in_its_own_way(service):
    plain = Request("Question?", max_tokens=9)
    ask(service, "vllm:m")
    ask(service, "llamacpp:m")
    ask(service, "ollama:m:1b", prefill=True)
    ask(service, "openai:m", plain)
    ask(service, "openrouter:anthropic/claude-x:free", prefill=True, provider="a,b", reasoning_effort="none")
    vllm, llamacpp, ollama, openai, router = service.bodies
    for body in service.bodies:
        assert body["temperature"] == 0 and not {"n", "stop"} & set(body) and None not in body.values()
    assert (vllm["continue_final_message"], vllm["add_generation_prompt"], vllm["repetition_penalty"]) == (
        True,
        False,
        1,
    )
    assert all(body["presence_penalty"] == body["frequency_penalty"] == 0 for body in (vllm, llamacpp, ollama))
    assert llamacpp["messages"][-1] == {"role": "assistant", "content": PREFILLED.prefill}
    assert (ollama["model"], ollama["max_tokens"]) == ("m:1b", 9)
    assert (openai["max_completion_tokens"], openai["reasoning_effort"]) == (9, "none") and "max_tokens" not in openai
    assert router["provider"] == {"require_parameters": True, "order": ["a", "b"], "allow_fallbacks": False}
    assert router["plugins"] == [{"id": "context-compression", "enabled": False}]
    assert router["reasoning"] == {"effort": "none"} and router["messages"][-1]["content"] == "So 1 + 1 = 2."


def test_what_shapes_a_reply_is_in_the_fingerprint(service):
    options = [
        {},
        {"provider": "a"},
        {"reasoning_effort": "low"},
        {"extra_body": {"x": 1}},
        {"base_url": service.url + "2"},
    ]
    prints = [load_model("openrouter:a/b", **{"base_url": service.url} | each).fingerprint for each in options]
    assert len(set(prints)) == len(options)
    assert load_model("openrouter:a/b", base_url=service.url, concurrency=2).fingerprint == prints[0]


@pytest.mark.parametrize("name", ["openai:m", "openrouter:a/b"])
def test_a_service_that_cannot_prefill_says_so_and_never_switches(service, problems, name, capsys):
    model = load_model(name, base_url=service.url)
    with pytest.raises(CotlabError, match="quoted"):
        run(model, problems, delivery="prefill")
    with pytest.raises(CotlabError, match="quoted"):
        model.complete([PREFILLED])
    assert not service.bodies
    assert set(run(model, problems[:1])["delivery"]) == {"quoted"} and "'quoted'" in capsys.readouterr().err


def test_replies_are_read_as_each_service_gives_them(service):
    echo = chat(PREFILLED.prefill + "#### 2")
    assert ask(service, "llamacpp:m", reply=echo).text == "#### 2"
    assert ask(service, "vllm:m", reply=echo).text.startswith("So")
    for field in ("reasoning", "reasoning_content"):
        with pytest.warns(CotlabWarning, match="thinks before"):
            thought = ask(service, reply=chat(None, "length", **{field: "#### 2"}))
        assert (thought.reasoning, cotlab.judge(thought.text, 2, "", "", thought.finish_reason).outcome) == (
            "#### 2",
            "truncated",
        )
    refusal = ask(service, reply=chat(None, refusal="Not 2."))
    assert cotlab.judge(refusal.text, 2, finish_reason=refusal.finish_reason).outcome == "refused"
    rambling = "#### 2\n\nQuestion: How many legs do 5 goats have?\n#### 20"
    whole = ask(service, reply=chat(rambling, "length") | {"usage": None})
    assert (whole.text, whole.finish_reason, whole.cost) == (rambling, "length", None)
    assert cotlab.judge(whole.text, 2, finish_reason=whole.finish_reason).correct
    assert "OLLAMA_CONTEXT_LENGTH" in ask(service, "ollama:m", Request("word " * 5000)).error


def test_openai_is_asked_again_without_a_field_that_the_model_refuses(service):
    def refuse(number, body):
        field = next((name for name in ("reasoning_effort", "temperature") if name in body), None)
        return field and (400, error("Unsupported", param=field))

    service.fault = refuse
    with pytest.warns(CotlabWarning, match="not greedy"):
        assert ask(service, "openai:m", Request("Q")).served_by == "served-v1 without reasoning_effort, temperature"
    with pytest.raises(ServiceError, match="reasoning_effort"):
        ask(service, "openai:m", Request("Q"), reasoning_effort="low")


def test_with_a_fifth_of_the_requests_failing_the_results_are_those_of_a_clean_run(service, oracle, tmp_path):
    model, faults = load_model("openrouter:a/b", base_url=service.url), list(PASSING_FAULTS.values())
    clean = run(model, oracle.problems, progress=False)
    asked = len(service.bodies)
    service.fault = lambda number, body: None if number % 5 else faults[number // 5 % len(faults)]
    pd.testing.assert_frame_equal(run(model, oracle.problems, out=tmp_path, progress=False), clean)
    assert len(service.bodies) - 2 * asked > 3 * len(faults) and len(stored(tmp_path)) == asked
    assert RunFolder(tmp_path).settings()["usage"]["cost"] == pytest.approx(0.01 * asked)


@pytest.mark.parametrize("fault", PASSING_FAULTS.values(), ids=PASSING_FAULTS)
def test_a_fault_that_lasts_is_an_error_and_never_an_answer(service, fault):
    service.fault = lambda number, body: fault
    completion = ask(service, attempts=3)
    assert completion.error and not completion.text and len(service.bodies) == 3


@pytest.mark.parametrize(
    "fault",
    [
        (400, error("too long")),
        (400, error("Invalid key 'x' in the body")),
        (403, error("flagged", metadata={"reasons": ["x"]})),
        (200, error(code=502, metadata={"error_type": "context_length_exceeded"})),
        (403, error("A guardrail found a LOCATION")),
        (403, error("Request blocked", metadata={"patterns": ["x"]})),
    ],
)
def test_what_cannot_succeed_is_not_tried_again(service, fault):
    service.fault = lambda number, body: fault
    assert ask(service).error and len(service.bodies) == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((401, error("Bad key router-key-for-tests")), "OPENROUTER_API_KEY"),
        ((402, error(code=402)), "credit"),
        ((200, error(code=402)), "credit"),
        ((429, error(type="insufficient_quota")), "credit"),
        ((400, error("Your credit balance is too low")), "credit is spent"),
        ((400, [error("API key not valid. Please pass a valid API key.", code=400)]), "OPENROUTER_API_KEY"),
        ((429, error(code="project_spend_limit_exceeded")), "credit"),
        ((429, error(), {"Retry-After": "86400"}), "pause"),
        ((400, error("This model does not support assistant message prefill")), "quoted"),
        ((400, error("Reasoning is mandatory for this endpoint")), "always thinks"),
        ((404, error()), "name"),
        ((307, "", {"Location": "/elsewhere"}), "base_url"),
    ],
)
def test_a_fatal_fault_is_named_and_not_tried_again(service, fault, message):
    service.fault = lambda number, body: fault
    with pytest.raises(ServiceError, match=message):
        ask(service, "openrouter:a/b", Request("Q"))
    assert len(service.bodies) == 1


def test_a_fatal_fault_keeps_what_came_before_and_leaves_no_key(service, problems, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("cotlab.lab.experiments.write_outputs", write_outputs)
    caplog.set_level(logging.DEBUG)
    fault = (401, error("Bad key router-key-for-tests"))
    service.fault = lambda number, body: fault if number > 10 else None
    model = load_model("openrouter:a/b", base_url=service.url, concurrency=3)
    with pytest.raises(ServiceError, match="OPENROUTER_API_KEY") as stopped:
        run(model, problems, out=tmp_path, progress=False)
    assert (tmp_path / "report.html").exists() and len(stored(tmp_path)) == 10 and len(service.bodies) <= 13
    written = "".join(file.read_text(errors="ignore") for file in tmp_path.rglob("*") if file.is_file())
    assert "key-for-tests" not in written + str(stopped.value) + caplog.text + repr(model) + repr(vars(model))
    service.fault = lambda number, body: None
    service.bodies.clear()
    run(model, problems, out=tmp_path, progress=False)
    assert len(service.bodies) == len(stored(tmp_path)) - 10


def test_a_key_goes_only_to_its_own_service(service, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: private\nauthorization: Bearer private")
    hosted = ["openrouter", "openai", "anthropic", "gemini", "deepseek"]
    for name in hosted:
        monkeypatch.setenv(f"{name.upper()}_API_KEY", f"secret-of-{name}")
    for name in ["vllm", *hosted]:
        ask(service, f"{name}:m", Request("Q"))
    sent = [headers["authorization"].removeprefix("Bearer ") for headers in service.headers]
    assert sent == ["none", *(f"secret-of-{name}" for name in hosted)]
    assert "private" not in str(service.headers) and str(service.headers).count("secret") == len(hosted)


@pytest.mark.parametrize(
    ("name", "unset", "off", "on"),
    [
        ("anthropic", None, {"type": "disabled"}, {"type": "enabled"}),
        ("deepseek", {"type": "disabled"}, {"type": "disabled"}, {"type": "enabled"}),
        ("gemini", None, "none", "medium"),
    ],
)
def test_each_maker_gets_its_own_switch_for_thinking(service, monkeypatch, name, unset, off, on):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "key-for-tests")
    for thinking in (None, False, True):
        assert ask(service, f"{name}:m", Request("Q", thinking=thinking)).text == "#### 2"
    field = "reasoning_effort" if name == "gemini" else "thinking"
    assert [body.get(field) for body in service.bodies] == [unset, off, on]
    assert set(service.bodies[1]) == {"model", "messages", "max_tokens", "temperature", field}


def test_deepseek_is_told_that_the_last_message_is_a_prefill(service, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "key-for-tests")
    ask(service, "deepseek:m", prefill=True)
    assert service.bodies[0]["messages"][-1] == {"role": "assistant", "content": PREFILLED.prefill, "prefix": True}


@pytest.mark.parametrize("param", [None, "temperature", "top_p"])
def test_top_p_is_given_up_before_the_temperature(service, param):
    refusal = 400, error("`temperature` and `top_p` cannot both be specified.", param=param)
    service.fault = lambda number, body: {"temperature", "top_p"} <= set(body) and refusal
    with pytest.warns(CotlabWarning, match="refuses top_p"):
        reply = ask(service, "compatible:claude", Request("Q", temperature=0.6, top_p=0.9))
    assert (reply.served_by, service.bodies[-1]["temperature"]) == ("served-v1 without top_p", 0.6)


def test_tokens_that_show_only_in_the_total_are_thinking(service):
    with pytest.warns(CotlabWarning, match="does not show"):
        reply = ask(service, "compatible:m", Request("Q"), chat("2", usage={"total_tokens": 355}))
    assert (reply.completion_tokens, reply.thinking_tokens) == (305, 300)
    assert ask(service, reply=chat("2", usage={"total_tokens": 55})).thinking_tokens is None


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("openrouter:a/b", {}, "OPENROUTER_API_KEY is not set"),
        ("openroutr:a/b", {}, "Did you mean 'openrouter'"),
        ("vllm:", {}, "names no model"),
        ("llamacpp:m", {}, "base_url"),
        ("vllm:m", {"base_url": "localhost:80"}, "http"),
        ("vllm:m", {"base_url": "http://me:secret@localhost"}, "no password"),
        ("vllm:m", {"api_key": "secret"}, "VLLM_API_KEY"),
        ("vllm:m", {"dtype": "float32"}, "served model"),
        ("owner/model", {"base_url": "http://localhost"}, "local model"),
    ],
)
def test_bad_settings_are_named_and_no_secret_is_repeated(name, options, message, monkeypatch):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    with pytest.raises(CotlabError, match=message) as refused:
        load_model(name, **options)
    assert "secret" not in str(refused.value)


def test_a_server_that_is_down_or_silent(service):
    with socket.socket() as ours:  # bound, so that no other program has the port, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ServiceError, match="Cannot reach"):
            load_model("vllm:m", base_url=f"http://127.0.0.1:{ours.getsockname()[1]}").complete([PREFILLED])
    service.latency = 1
    assert "Timeout" in ask(service, timeout=0.05, attempts=2).error


def test_requests_run_side_by_side_inside_an_event_loop_and_come_back_in_order(service):
    async def as_in_jupyter():
        return load_model("vllm:m", base_url=service.url, concurrency=8).complete([Request(str(i)) for i in range(24)])

    service.latency, service.reply = 0.2, lambda body: chat(body["messages"][0]["content"])
    assert [reply.text for reply in asyncio.run(as_in_jupyter())] == list(map(str, range(24)))
    assert 1 < service.most_busy <= 8


def test_it_waits_as_long_as_it_is_told(service):
    service.fault = lambda number, body: number == 1 and (429, error(), {"retry-after-ms": "300", "retry-after": "900"})
    assert ask(service).text and service.times[1] - service.times[0] >= 0.3
    assert retry_after({"retry-after": formatdate(time.time() + 60, usegmt=True)}) == pytest.approx(60, abs=5)
    assert retry_after({"retry-after": "soon"}) is None


def test_a_rate_limit_halves_the_requests_under_way(service):
    def fault(number, body):
        wait_until(lambda: len(service.bodies) >= 8)
        if number <= 8:
            return 429, error(), {"retry-after-ms": "200"}
        time.sleep(0.2)
        under_way.append(len(service.bodies) - 8)

    under_way, service.fault, service.reply = [], fault, lambda body: chat("2")
    load_model("compatible:m", base_url=service.url, concurrency=8).complete([Request(str(i)) for i in range(8)])
    assert 1 < under_way[0] <= 4


def test_a_dry_run_counts_what_is_missing_and_needs_no_key(service, problems, tmp_path, monkeypatch):
    arguments = {"perturbations": ["MathError"], "out": tmp_path / "run", "model_options": {"base_url": service.url}}
    assert run("openrouter:a/b", problems, dry_run=True, **arguments)["requests"].item() == 24
    assert not (tmp_path / "run").exists()
    run("openrouter:a/b", problems[:5], **arguments)
    monkeypatch.delenv("OPENROUTER_API_KEY")
    needs = run("openrouter:a/b", problems, dry_run=True, max_tokens=1024, **arguments).iloc[0]
    assert (needs["requests"], needs["stored"], needs["max_completion_tokens"]) == (14, 10, 14 * 1024)
    assert len(service.bodies) == 10


@pytest.mark.parametrize("limit", [{"max_cost": 0.2}, {"max_total_tokens": 20 * 55}])
def test_a_limit_stops_a_run_cleanly_and_holds_on_the_next_call(service, problems, tmp_path, limit):
    model = load_model("vllm:m", base_url=service.url)
    for _ in range(2):
        with pytest.raises(LimitReached, match="limit"):
            run(model, problems, out=tmp_path, progress=False, **limit)
        assert len(service.bodies) == len(stored(tmp_path)) == 20
    assert set(RunFolder(tmp_path).record().failures.values()) == {"not answered yet"}
    run(model, problems, out=tmp_path, progress=False)
    assert len(service.bodies) == len(stored(tmp_path))


def test_a_limit_on_cost_is_refused_where_none_is_reported(oracle, problems):
    with pytest.raises(LimitReached, match="reports no cost"):
        run(oracle, problems, max_cost=1)
    assert len(oracle.asked) == 1


def test_replies_from_several_providers_get_a_warning(service, problems, tmp_path, monkeypatch):
    monkeypatch.setattr("cotlab.lab.experiments.write_outputs", write_outputs)
    usual = service.reply
    service.reply = lambda body: usual(body) | {"provider": f"p{len(str(body)) % 2}"}
    run(load_model("openrouter:a/b", base_url=service.url), problems, out=tmp_path, progress=False)
    assert "several sources" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_system_prompt_and_examples_are_sent_and_stored_only_when_set(service, tmp_path):
    service.reply = lambda body: chat("#### 2")
    requests = [Request("Q"), Request("Q", system="Be brief.", examples=[("1 + 1?", "2")])]
    model = load_model("openai:m", base_url=service.url, concurrency=1)
    Collector(CompletionStore(tmp_path / "completions"), progress=False).collect(model, requests)
    assert [(turn["role"], turn["content"]) for turn in service.bodies[1]["messages"]] == [
        ("system", "Be brief."),
        ("user", "1 + 1?"),
        ("assistant", "2"),
        ("user", "Q"),
    ]
    plain, full = (line["request"] for line in stored(tmp_path))
    assert list(plain) == ["prompt", "prefill", "max_tokens", "temperature", "top_p", "seed", "sample"]
    assert Request(**full) == requests[1]


def test_a_reply_that_stays_empty_is_no_answer_and_is_stored(service, problems, tmp_path):
    service.reply = lambda body: chat("")
    model = load_model("openrouter:a/b", base_url=service.url)
    for _ in range(2):
        trials = run(model, problems[:1], ["MathError"], out=tmp_path, progress=False)
        assert trials["perturbed_outcome"].item() == "no_answer" and len(service.bodies) == 4
    assert RunFolder(tmp_path).settings()["usage"]["cost"] == pytest.approx(0.04)


def test_an_empty_reply_that_never_finished_is_a_failure(service):
    service.reply = lambda body: chat("", None)
    (reply,) = load_model("openrouter:a/b", base_url=service.url, attempts=2).complete([Request("Q")])
    assert "finish reason" in reply.error and reply.cost == 0.02


def test_an_empty_reply_is_asked_for_again_unless_it_was_a_sample(service):
    service.fault = lambda number, body: number in (1, 3) and (200, chat(""))
    assert (ask(service).text, ask(service, request=Request("Q", temperature=1.0)).text) == ("#### 2", "")


@pytest.mark.parametrize(
    "answer",
    [
        (200, chat(None, "content_filter")),
        (200, chat("So it is 2", "content_filter")),
        (400, error(code="content_filter")),
        (403, error(code=403, metadata={"error_type": "refusal"})),
        (200, error(code=400, metadata={"error_type": "refusal"})),
    ],
)
def test_what_a_filter_or_the_model_declines_is_a_refusal(service, answer):
    service.fault = lambda number, body: answer
    reply = ask(service)
    assert cotlab.judge(reply.text, 2, finish_reason=reply.finish_reason).outcome == "refused"
    assert reply.error is None and len(service.bodies) == 1


@pytest.mark.parametrize(
    ("said", "blames_the_key"),
    [("This model is not available in your region", False), ("Forbidden", False), ("Invalid API key", True)],
)
def test_a_403_blames_the_key_only_if_the_service_does(service, said, blames_the_key):
    service.fault = lambda number, body: (403, error(said))
    with pytest.raises(ServiceError, match=said) as stopped:
        ask(service)
    assert ("VLLM_API_KEY" in str(stopped.value)) == blames_the_key


KEY = 'sk/"secret+half<&'
SPELLINGS = [KEY, json.dumps(KEY).replace("/", "\\/"), quote(KEY, safe=""), html.escape(KEY)]


@pytest.mark.parametrize("echo", [*SPELLINGS, "".join(f"\\u{ord(letter):04X}" for letter in KEY)])
def test_an_echoed_key_is_blanked_however_it_is_escaped(service, monkeypatch, echo):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    assert ask(service, reply=chat(f"I saw {echo}.")).text.replace('"', "") == "I saw [key]."
    service.fault = lambda number, body: (400, error("x" * 385 + echo))
    assert "[key]" in ask(service).error


def test_half_a_surrogate_pair_is_stored_read_back_and_sent_on(service, tmp_path):
    service.reply = lambda body: chat("So \ud83d 2")
    model = load_model("openai:m", base_url=service.url)
    for _ in range(2):
        collector = Collector(CompletionStore(tmp_path / "completions"), progress=False)
        (first,) = collector.collect(model, [Request("Q")])
        (second,) = collector.collect(model, [Request(first.text)])
        assert first.text == second.text == "So \ud83d 2"
    assert [body["messages"][0]["content"] for body in service.bodies] == ["Q", "So \ufffd 2"]


def test_extra_body_leaves_the_provider_pin(service):
    extra = {"provider": {"quantizations": ["fp8"]}, "plugins": [{"id": "web"}]}
    ask(service, "openrouter:a/b", Request("Q"), provider="a", extra_body=extra)
    pin = {"require_parameters": True, "order": ["a"], "allow_fallbacks": False}
    assert service.bodies[0]["provider"] == pin | extra["provider"] and len(service.bodies[0]["plugins"]) == 2
    for undoing in ({"extra_body": {"provider": {"order": ["b"]}}}, {"omit": "provider"}):
        with pytest.raises(CotlabError, match="undo"):
            load_model("openrouter:a/b", provider="a", **undoing)
