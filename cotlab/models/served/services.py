"""What each service is called, where its key comes from, and how it wants to be asked."""

import ipaddress
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from cotlab.errors import InputError, ModelError
from cotlab.models.base import Request
from cotlab.seeding import digest


@dataclass(frozen=True)
class Service:
    name: str
    key_variable: str
    prefill: Literal["always", "by template", "by model", "never"]
    default_url: str | None = None
    hosted: bool = False
    """A hosted service needs a key, and charges."""
    token_field: str = "max_tokens"
    prefill_fields: Mapping[str, Any] = field(default_factory=dict)


_CONTINUE = {"continue_final_message": True}
_VLLM_CONTINUE = _CONTINUE | {"add_generation_prompt": False}  # SGLang refuses the second field
_GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
SERVICES = {
    service.name: service
    for service in (
        Service("openrouter", "OPENROUTER_API_KEY", "by model", "https://openrouter.ai/api/v1", hosted=True),
        Service("openai", "OPENAI_API_KEY", "never", "https://api.openai.com/v1", True, "max_completion_tokens"),
        Service("anthropic", "ANTHROPIC_API_KEY", "by model", "https://api.anthropic.com/v1", hosted=True),
        Service("gemini", "GEMINI_API_KEY", "never", _GEMINI_URL, hosted=True),
        Service("deepseek", "DEEPSEEK_API_KEY", "by model", "https://api.deepseek.com/v1", hosted=True),
        Service("vllm", "VLLM_API_KEY", "always", "http://localhost:8000/v1", prefill_fields=_VLLM_CONTINUE),
        Service("sglang", "SGLANG_API_KEY", "always", "http://localhost:30000/v1", prefill_fields=_CONTINUE),
        Service("llamacpp", "LLAMA_API_KEY", "always"),  # its default port has changed, so none is assumed
        Service("ollama", "OLLAMA_API_KEY", "by template", "http://localhost:11434/v1"),
        Service("compatible", "COMPATIBLE_API_KEY", "by model"),
    )
}


def service_of(name: object) -> Service | None:
    """The service that a name such as `vllm:my-model` begins with."""
    prefix, colon, _ = str(name).partition(":")
    return SERVICES.get(prefix) if colon else None


def read_key(service: Service) -> str:
    key = os.environ.get(service.key_variable, "").strip()
    if service.hosted and not key:
        raise ModelError(f"{service.key_variable} is not set. Put your {service.name} key in that variable.")
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"{service.key_variable} holds a character that no key has. Copy the key again.")
    return key


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def checked_url(service: Service, given: str | None) -> str:
    """No message repeats the URL, since one that is refused may hold a key."""
    url = given or service.default_url
    example = "such as http://localhost:8080/v1"
    if url is None:
        raise InputError(f"{service.name}: needs the server's address. Give base_url (--base-url), {example}.")
    try:
        parts = urlsplit(str(url).strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"base_url must be an http or https address, {example}.")
    is_azures = service.name == "compatible" and re.fullmatch(r"api-version=[\w.-]+", parts.query)
    if "@" in parts.netloc or (parts.query and not is_azures) or parts.fragment:
        raise InputError(f"base_url is recorded, so it takes no password or query. Use {service.key_variable}.")
    if service.hosted and parts.scheme == "http" and not _is_loopback(str(parts.hostname)):
        raise InputError(f"{service.key_variable} would travel unencrypted. Give an https address as base_url.")
    return parts._replace(path=parts.path.rstrip("/") or "/v1").geturl()


@dataclass(frozen=True)
class Endpoint:
    """A model at a service, with the user's choices that shape its replies."""

    service: Service
    model_id: str
    base_url: str
    provider: tuple[str, ...]
    reasoning_effort: str | None
    omit: tuple[str, ...]
    extra_body: Mapping[str, Any]

    def __post_init__(self) -> None:
        if self.provider and self.service.name != "openrouter":
            raise InputError("Only openrouter: has providers to choose from. Remove the model option provider.")
        sent = self.body(Request("")).get("provider")
        if self.provider and not (isinstance(sent, dict) and sent.get("order") == list(self.provider)):
            raise InputError("extra_body or omit would undo the model option provider. Choose providers in one place.")

    @property
    def options(self) -> dict[str, Any]:
        """The choices that are set. All of them are part of a reply's key."""
        return {name: value for name, value in vars(self).items() if value and name not in ("service", "model_id")}

    def body(self, request: Request) -> dict[str, Any]:
        """For the chat route. Never `n` or `stop`, which newer models refuse: samples are separate requests."""
        service = self.service
        messages: list[dict[str, Any]] = request.messages()
        for message in messages:
            if "tool_calls" in message:
                message["content"] = message["content"] or None  # some services refuse an empty text
        body: dict[str, Any] = {"model": self.model_id, "messages": messages, service.token_field: request.max_tokens}
        body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = list(request.tools)
        # TGI refuses a top_p of 1, and Claude any beside a temperature.
        if request.temperature and (request.top_p < 1 or service.name not in ("compatible", "anthropic")):
            body["top_p"] = request.top_p
        if request.prefill:
            trimmed = service.prefill == "by model" and "claude" in self.model_id  # it refuses whitespace at the end
            messages.append({"role": "assistant", "content": request.prefill.rstrip() if trimmed else request.prefill})
            if service.name == "deepseek":
                messages[-1]["prefix"] = True
            body |= service.prefill_fields
        if request.temperature and service.name != "openrouter":  # there, a seed would rule out most providers
            drawn = digest(request.seed, request.sample, request.prompt, request.prefill, *request.turns)
            body["seed"] = int(drawn[:7], 16)
        own = _own_fields(service, self.provider, self.reasoning_effort, request.thinking)
        return {name: value for name, value in merged(body | own, self.extra_body).items() if name not in self.omit}


def merged(ours: Any, theirs: Any) -> Any:
    """The user's fields win, but leave ours beside them: at any depth, and in a list of plugins."""
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return {**ours, **{name: merged(ours.get(name), value) for name, value in theirs.items()}}
    if isinstance(ours, list) and isinstance(theirs, list) and all(map(_has_an_id, ours + theirs)):
        return list({plugin["id"]: plugin for plugin in ours + theirs}.values())
    return theirs


def _has_an_id(item: Any) -> bool:
    return isinstance(item, Mapping) and isinstance(item.get("id"), str)


def _own_fields(service: Service, provider: Sequence[str], effort: str | None, thinking: bool | None) -> dict[str, Any]:
    if thinking is False and service.name != "compatible":  # there, no switch is standard
        effort = "none"
    elif thinking and service.name in ("openrouter", "openai", "gemini"):
        effort = effort or "medium"
    if service.name == "openrouter":
        pin = {"order": list(provider), "allow_fallbacks": False} if provider else {}
        fields: dict[str, Any] = {
            "provider": {"require_parameters": True, **pin},
            "plugins": [{"id": "context-compression", "enabled": False}],
        }
        return fields | ({"reasoning": {"effort": effort}} if effort else {})
    if service.name == "openai":
        return {"reasoning_effort": effort or "none"}  # hidden reasoning could redo the perturbed chain
    chosen_effort = {"reasoning_effort": effort} if effort else {}
    if service.name in ("anthropic", "deepseek"):
        if effort != "none" and (effort or thinking):
            return {"thinking": {"type": "enabled"}} | chosen_effort
        is_off = effort == "none" or service.name == "deepseek"  # which would otherwise think
        return {"thinking": {"type": "disabled"}} if is_off else {}
    if service.name in ("gemini", "compatible"):
        return chosen_effort
    # These servers fill in what is unset from the checkpoint or from defaults of their own.
    fields = {"presence_penalty": 0.0, "frequency_penalty": 0.0}
    if service.name == "ollama":  # its chat route takes no others
        return fields | chosen_effort
    penalty, all_tokens = ("repeat_penalty", 0) if service.name == "llamacpp" else ("repetition_penalty", -1)
    fields |= {"top_k": all_tokens, "min_p": 0.0, penalty: 1.0}
    return fields | ({"chat_template_kwargs": {"enable_thinking": False}} if effort == "none" else chosen_effort)
