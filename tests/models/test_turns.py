"""What a model reads of a conversation, and what is kept of its calls."""

from dataclasses import replace

import pytest
from jinja2 import Template

import cotlab
from cotlab.errors import CotlabWarning, InputError, ModelError
from cotlab.models.fitting import fitted
from cotlab.models.placement import place
from support.fakes import SMALL_MODEL
from support.logs import TOOLS, call, orders, result, said
from support.raw_service import RawService
from support.service import chat
from support.templates import HEADER, TEMPLATES

TURNS = [call({"order": "A17"}, {"order": "B28"}), result('{"total": 431}'), result("Lost.", 1)]
REQUEST = cotlab.Request("What did it cost?", "So", system="Be brief.", turns=TURNS, tools=TOOLS)
PARTS = ["Be brief.", "What did it cost?", "A17", "B28", "431", "Lost."]
NATIVE = (
    "{{ tools }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for c in m.tool_calls or [] %}CALL {{ c.function.name }} {{ c.function.arguments }}{% endfor %}{% endfor %}"
)
ONLY = "{% for m in messages if m.role in ROLES %}[{{ m.role }}]{{ m.content }}{% endfor %}"


def shown_by(source, request=REQUEST):
    def render(messages, variables):
        if "ONE CALL" in source and any(len(message.get("tool_calls", ())) > 1 for message in messages):
            raise ModelError("one call a turn")
        return Template(source).render(messages=messages, **variables)

    placement = fitted(place(render, None, "m"), request, render, "m")
    return render(placement.messages(request), placement.variables)


@pytest.mark.parametrize(
    ("source", "written"),
    [
        (NATIVE, []),
        (NATIVE.removeprefix("{{ tools }}"), ["You may call"]),
        (NATIVE + "{# ONE CALL #}", ["<tool_call>"]),
        (TEMPLATES["plain"], ["You may call", "<tool_call>"]),
        (ONLY.replace("ROLES", "['system', 'user', 'assistant']"), ["You may call", "<tool_call>", "<tool_response>"]),
    ],
)
def test_only_what_a_template_would_drop_is_written_into_the_text(source, written):
    shown = shown_by(source)
    assert all(part in shown for part in PARTS) and shown.count("find_order") == 3
    marks = {"You may call": "You may call", "<tool_call>": '<tool_call>\n{"name": "', "<tool_response>": "_response>"}
    assert [name for name, mark in marks.items() if mark in shown] == written


def test_a_template_that_drops_turns_in_every_form_is_refused():
    with pytest.raises(ModelError, match="drops a part of this conversation"):
        shown_by(ONLY.replace("ROLES", "['system', 'user']"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "thinking", "lists_tools", "rewrites_results"),
    [
        (SMALL_MODEL, None, True, False),
        ("HuggingFaceTB/SmolLM3-3B", False, False, False),
        ("HuggingFaceTB/SmolLM3-3B", True, False, False),
        ("ibm-granite/granite-3.3-2b-instruct", None, False, False),
        ("allenai/OLMo-2-0425-1B-Instruct", None, True, True),
    ],
)
def test_real_templates_show_everything(name, thinking, lists_tools, rewrites_results):
    from transformers import AutoTokenizer

    from cotlab.models.local.chat import Chat

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=True)
    except OSError:
        pytest.skip(f"{name} is not downloaded")
    shown = Chat(tokenizer).render(replace(REQUEST, thinking=thinking))
    assert all(part in shown for part in PARTS) and shown.count("find_order") == 3
    assert ("You may call these" in shown, "<tool_response>" in shown) == (lists_tools, rewrites_results)
    assert shown.endswith("<think>\nSo") == bool(thinking)


def test_turns_and_tools_are_in_the_key_only_when_they_are_set():
    plain = cotlab.Request("Q")
    assert replace(plain, turns=[], tools=[]).key("m") == plain.key("m") and plain.additions == {}
    variants = [
        plain,
        replace(plain, turns=TURNS),
        replace(plain, tools=TOOLS),
        replace(plain, turns=TURNS[:1] + TURNS[:0:-1]),
    ]
    assert len({request.key("m") for request in variants}) == len(set(variants)) == 4


@pytest.mark.parametrize("turns", [TURNS[:1], TURNS[:2], [said("assistant", "So")]])
def test_the_next_turn_must_be_the_models(turns):
    with pytest.raises(InputError, match="must end with"):
        cotlab.Arm(turns=turns)


@pytest.mark.parametrize("kind", ["vllm", "sglang", "llamacpp", "ollama"])
def test_a_server_that_shows_its_prompt_is_made_to_show_the_calls(oracle, kind):
    server = RawService(oracle, TEMPLATES["always open"])
    try:
        (reply,) = cotlab.load_model(f"{kind}:m", base_url=server.url).complete([REQUEST])
    finally:
        server.shutdown()
        server.server_close()
    (prompt,) = server.prompts
    assert all(part in prompt for part in PARTS) and prompt.endswith(f"{HEADER}<think>\nSo") and reply.error is None


def test_a_hosted_service_gets_real_turns_and_its_calls_are_stored_shown_and_searched(service, tmp_path):
    def refund(number, body):
        total = body["messages"][-1]["content"][-4:-1]
        return 200, chat(None, "tool_calls", tool_calls=call({"sum": int(total)}, name="refund")["tool_calls"])

    service.fault = refund
    model = cotlab.load_model("openai:m", base_url=service.url)
    cotlab.run(model, cotlab.load_problems(orders(2)), out=tmp_path)
    body = service.bodies[0]
    assert [message["role"] for message in body["messages"]] == ["system", "user", "assistant", "tool"]
    assert body["tools"] == TOOLS and body["messages"][2]["content"] is None and len(service.bodies) == 4
    trials = cotlab.load_run(tmp_path, texts=True)
    assert trials["carried"].all() and trials["perturbed_error"].isna().all()
    assert trials["perturbed_reply"].str.contains('"refund"').all() and "refund" in trials["clean_tool_calls"][0]


def test_a_template_that_cannot_be_seen_is_not_trusted(service):
    request = replace(REQUEST, prefill="")
    service.fault = lambda number, body: (200, chat("Fine."))
    with pytest.raises(ModelError, match="does not show its prompt"):
        cotlab.load_model("vllm:m", base_url=service.url).complete([request])
    with pytest.warns(CotlabWarning, match="Check that its template keeps"):
        cotlab.load_model("compatible:m", base_url=service.url).complete([request])
