"""The routes by which a server shows its prompt, and completes a text with no chat template around it.

A final assistant message is not portable: servers put it inside a thinking block, after one, or in a turn of its own.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from cotlab.errors import ModelError
from cotlab.models.base import Completion, Request
from cotlab.models.fitting import with_parsed_arguments
from cotlab.models.placement import Placement, Variables
from cotlab.models.served import faults
from cotlab.models.served.connection import Connection
from cotlab.models.served.replies import OLLAMA_UNFINISHED, finish_reason, first_choice, part, reported_usage
from cotlab.models.served.services import Endpoint, merged
from cotlab.models.thinking import MARKERS

Messages = list[dict[str, Any]]
_TEMPLATE_FIELDS = ("chat_template", "tools", "documents")
_CHAT_FIELDS = {"messages", "chat_template_kwargs", "reasoning_effort", *_TEMPLATE_FIELDS}
_MARKER_TOKENS = sorted({token for pair in MARKERS for token in re.findall(r"<.*?>|\[.*?]", "".join(pair))})
_BOS = re.compile(r"\A<[|\uff5c]?(?:s|seed:bos|bos_token|startoftext|begin.of.(?:text|sentence))[|\uff5c]?>", re.I)
"""The token that begins a text, in the spellings other than `<bos>`."""


class RawPrompt(NamedTuple):
    """All that the model reads. A server gives its text, its tokens or both."""

    text: str | None
    tokens: list[int]


class Routes:
    SECONDS_TO_SHOW: ClassVar[float | None] = 10.0
    """A server that has not shown a prompt by then is taken to be down."""
    _KEEP_MARKERS: ClassVar[dict[str, Any]] = {"skip_special_tokens": False}
    DROPS_CONTROL_TOKENS: ClassVar = False
    """Whether a thinking marker may be missing from a reply."""

    def __init__(self, connection: Connection, endpoint: Endpoint) -> None:
        self.call, self.endpoint, self.model_id = connection.call, endpoint, endpoint.model_id

    async def show(self, messages: Messages, variables: Variables) -> str:
        """What the chat route would give the model: the text up to its own turn."""
        raise NotImplementedError

    async def weights(self) -> str | None:
        """What the server says stands behind the model's name, where it does."""
        return None

    async def version(self) -> Any:
        """What the raw route runs, where that does not go by the model's name. It is part of each key."""
        return None

    async def tokenize(self, text: str, is_whole: bool = False) -> list[int] | None:
        """Only a whole text gets a BOS. None where the server has no such route."""
        return None

    async def text(self, request: Request, placement: Placement) -> str | None:
        return placement.text(await self.show(placement.messages(request), placement.variables), request.prefill)

    async def prompt(self, request: Request, placement: Placement) -> RawPrompt:
        text = await self.text(request, placement)
        return RawPrompt(text, await self.tokenize(text or "", is_whole=True) or [])

    async def complete(self, request: Request, prompt: RawPrompt) -> Completion:
        """The reply as the server gives it, which may lack a text or a finish reason."""
        body = self._sampling(request) | {"prompt": prompt.tokens} | self._KEEP_MARKERS
        content = await self.call("completions", body)
        choice = first_choice(content)
        return replace(reported_usage(content), text=part(choice, "text", str), finish_reason=finish_reason(choice))

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        """The log-probability of each token of the continuation."""
        raise NotImplementedError

    async def score_along(self, texts: Sequence[tuple[RawPrompt, str]]) -> list[list[float]]:
        """`score` for texts along one chain. They are asked in turn, so that the server's cache serves the rest."""
        return [await self.score(prompt, continuation) if continuation else [] for prompt, continuation in texts]

    def _sampling(self, request: Request) -> dict[str, Any]:
        only_for_chat = {*_CHAT_FIELDS, *self.endpoint.service.prefill_fields}
        return {name: value for name, value in self.endpoint.body(request).items() if name not in only_for_chat}

    def chat(self, messages: Messages, variables: Variables) -> dict[str, Any]:
        """The body that asks for a prompt. The user's own template variables count, as they would on the chat route."""
        usual = self.endpoint.body(Request(""))
        effort = {"reasoning_effort": usual["reasoning_effort"]} if "reasoning_effort" in usual else {}
        kept = {name: usual[name] for name in ("model", *_TEMPLATE_FIELDS) if name in usual}
        variables = {**effort, **usual.get("chat_template_kwargs", {}), **variables}
        if "tools" in variables:  # a server takes them beside the messages
            kept["tools"] = variables.pop("tools")
        return {**kept, "messages": messages, "chat_template_kwargs": variables}

    async def _listed(self, route: str, name: str) -> list[Any]:
        return part(await self.call(route, timeout=10), name, list) or []


def _needed(content: Any, name: str, kind: Any) -> Any:
    if (found := part(content, name, kind)) is None:
        raise faults.Passing(f"The server sent an answer with no `{name}`.")
    return found


class _TokenRoutes(Routes):
    """The server renders to tokens, not to text."""

    _PREFIX: ClassVar[str]
    _detokenizes = True

    async def show(self, messages: Messages, variables: Variables) -> str:
        chat = self.chat(messages, variables)
        if self._detokenizes:
            tokens = await self._tokens(chat)
            try:
                return await self._text(tokens)
            except faults.ServiceFault as fault:
                if fault.status not in (404, 405, 501):
                    raise
                self._detokenizes = False
        return await self._show_otherwise(chat)

    async def _show_otherwise(self, chat: dict[str, Any]) -> str:
        raise NotImplementedError

    async def tokenize(self, text: str, is_whole: bool = False) -> list[int]:
        body = {"model": self.model_id, "prompt": text, "add_special_tokens": is_whole}
        return await self._tokens(body) if text else []

    async def prompt(self, request: Request, placement: Placement) -> RawPrompt:
        tokens = await self._tokens(self.chat(placement.messages(request), placement.variables))
        start = await self._text(tokens) if self._detokenizes else placement.ending
        whole = placement.text(start, request.prefill)
        text = whole if self._detokenizes else None
        # In one piece, as for a local model, unless the tokenizer does not read its own markers back from text.
        if text and (together := await self.tokenize(text))[: len(tokens) - 1] == tokens[:-1]:
            return RawPrompt(text, together)
        return RawPrompt(text, tokens + await self.tokenize(whole[len(start) :]))

    async def _tokens(self, body: Mapping[str, Any]) -> list[int]:
        return _needed(await self.call(f"{self._PREFIX}tokenize", body), "tokens", list)

    async def _text(self, tokens: list[int]) -> str:
        body = {"model": self.model_id, "tokens": tokens, "skip_special_tokens": False}
        content = await self.call(f"{self._PREFIX}detokenize", body)
        return part(content, "prompt", str) or _needed(content, "text", str)


class Vllm(_TokenRoutes):
    _PREFIX = "/"

    def chat(self, messages: Messages, variables: Variables) -> dict[str, Any]:
        """It renders gpt-oss with no template, and so reads the effort only at the top level."""
        chat = super().chat(messages, variables)
        chat["add_generation_prompt"] = True
        effort = chat["chat_template_kwargs"].get("reasoning_effort")
        return chat | ({"reasoning_effort": effort} if effort else {})

    async def weights(self) -> str | None:
        paths = {part(entry, "id", str): part(entry, "root", str) for entry in await self._listed("models", "data")}
        return paths.get(self.model_id)

    async def _show_otherwise(self, chat: dict[str, Any]) -> str:
        content = await self.call("chat/completions", chat | {"max_tokens": 1, "return_prompt_text": True})
        return _needed(content, "prompt_text", str)

    async def score_along(self, texts: Sequence[tuple[RawPrompt, str]]) -> list[list[float]]:
        """It uses no cache for this, but scores every token, so one answer serves each start of the same text."""
        scores, known = [], list[tuple[int, Any]]()
        for prompt, continuation in texts:
            whole = prompt.tokens + await self.tokenize(continuation)
            if continuation and [token for token, _ in known[: len(whole)]] != whole:
                body = {"model": self.model_id, "prompt": whole, "max_tokens": 1, "prompt_logprobs": 0}
                entries = (await self.call("completions", body))["choices"][0]["prompt_logprobs"]
                known = list(zip(whole, entries, strict=True))
            scores.append([entry[str(token)]["logprob"] for token, entry in known[len(prompt.tokens) : len(whole)]])
        return scores


class Sglang(_TokenRoutes):
    _PREFIX = ""
    _NAMES: ClassVar = {"max_tokens": "max_new_tokens", "seed": "sampling_seed"}

    async def _show_otherwise(self, chat: dict[str, Any]) -> str:
        """Finds the messages and the markers by their tokens. Any other token stays a number."""
        said, outline = [message["content"] for message in chat["messages"]], _numbered(await self._tokens(chat))
        for text in (*said, *_MARKER_TOKENS, "<|think|>", "assistant", "analysis", "final", "thought", "\n\n", "\n"):
            outline = outline.replace(_numbered(await self.tokenize(text)) or text, text)
        if said[-1] not in outline:
            raise faults.ServiceFault("sglang cannot turn its prompt's tokens back into text. Upgrade it.")
        return outline

    async def text(self, request: Request, placement: Placement) -> str | None:
        return await super().text(request, placement) if self._detokenizes else None

    async def version(self) -> str | None:
        """The LoRA adapter that the chat route would use. The raw route ignores the model's name, and must be told."""
        return self.model_id.partition(":")[2].strip() or self.endpoint.extra_body.get("lora_path")

    async def _generate(self, tokens: list[int], sampling: dict[str, Any], **more: Any) -> Any:
        adapter = {"lora_path": name} if (name := await self.version()) else {}
        return await self.call("/generate", {"input_ids": tokens, "sampling_params": sampling} | more | adapter)

    async def complete(self, request: Request, prompt: RawPrompt) -> Completion:
        sampling = {self._NAMES.get(name, name): value for name, value in self._sampling(request).items()}
        sampling = {name: value for name, value in sampling.items() if name not in ("model", "lora_path")}
        content = await self._generate(prompt.tokens, sampling | self._KEEP_MARKERS)
        about = part(content, "meta_info", dict)
        finish = part(part(about, "finish_reason", dict), "type", str) or "null"
        return replace(reported_usage({"usage": about}), text=part(content, "text", str), finish_reason=finish)

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        forced = await self.tokenize(continuation)
        asked = {"return_logprob": True, "logprob_start_len": len(prompt.tokens) - 1}
        content = await self._generate(prompt.tokens + forced, {"max_new_tokens": 1}, **asked)
        entries = content["meta_info"]["input_token_logprobs"][-len(forced) :]
        if [entry[1] for entry in entries] != forced:
            raise ValueError("other tokens were scored")
        return [entry[0] for entry in entries]


def _numbered(tokens: list[int]) -> str:
    return "".join(f"({token})" for token in tokens)


class LlamaCpp(Routes):
    _KEEP_MARKERS: ClassVar = {"preserved_tokens": _MARKER_TOKENS}

    async def show(self, messages: Messages, variables: Variables) -> str:
        return _needed(await self.call("/apply-template", self.chat(messages, variables)), "prompt", str)

    async def version(self) -> list[Any] | None:
        with suppress(LookupError, TypeError, ValueError):
            (entry,) = await self._listed("models", "data")  # a router with several does go by the name
            return [entry["id"], entry["meta"]["n_params"], entry["meta"]["size"]]
        return None

    async def tokenize(self, text: str, is_whole: bool = False) -> list[int]:
        body = {"model": self.model_id, "content": text, "add_special": is_whole, "parse_special": True}
        return _needed(await self.call("/tokenize", body), "tokens", list)

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        """It scores only what it generates. So each token is forced, and it reports the unforced probability."""
        forced, scores = await self.tokenize(continuation), []
        for done, token in enumerate(forced):
            body = {"model": self.model_id, "prompt": prompt.tokens + forced[:done], "n_predict": 1, "n_probs": 1}
            content = await self.call("/completion", body | {"temperature": 0, "logit_bias": [[token, 1000]]})
            (entry,) = content["completion_probabilities"]
            if entry["id"] != token:
                raise ValueError("another token was scored")
            scores.append(entry["logprob"])
        return scores


class Ollama(Routes):
    SECONDS_TO_SHOW = None  # it loads the model first
    DROPS_CONTROL_TOKENS = True
    ALTERNATIVES = 20

    async def weights(self) -> str | None:
        tags = await self._listed("/api/tags", "models")
        digests = {part(tag, "name", str): part(tag, "digest", str) for tag in tags}
        return digests.get(self.model_id) or digests.get(f"{self.model_id}:latest")

    async def show(self, messages: Messages, variables: Variables) -> str:
        """It has one switch, `think`, and takes no template variables."""
        effort = self.endpoint.reasoning_effort
        think: Any = variables.get("enable_thinking", None if effort is None else effort != "none")
        if think and effort not in (None, "none"):
            think = effort
        # A release that lacks the debugging field would answer, so the answer is kept short.
        body = self._native({"num_predict": 1}) | {"_debug_render_only": True}
        body["messages"] = with_parsed_arguments(messages)
        if "tools" in variables:
            body["tools"] = variables["tools"]
        try:
            content = await self.call("/api/chat", body | ({} if think is None else {"think": think}))
        except faults.ServiceFault as fault:
            if not think or "does not support thinking" not in str(fault):
                raise
            content = await self.call("/api/chat", body)
        return _needed(part(content, "_debug_info", dict), "rendered_template", str)

    async def complete(self, request: Request, prompt: RawPrompt) -> Completion:
        usual = {"num_predict" if name == "max_tokens" else name: v for name, v in self._sampling(request).items()}
        chosen = {name: value for name, value in usual.items() if name not in ("model", "options", "keep_alive")}
        # Only this route can turn off `repeat_penalty`, which works against repeating a number.
        neutral = {"top_k": 0, "top_p": 1.0, "min_p": 0.0, "repeat_penalty": 1.0}
        content = await self._generate(prompt.text or "", neutral | chosen)
        counts = {"prompt_tokens": "prompt_eval_count", "completion_tokens": "eval_count"}
        usage = reported_usage({"usage": {name: part(content, theirs, int) for name, theirs in counts.items()}})
        text, thought = part(content, "response", str), part(content, "thinking", str) or None
        finish = part(content, "done_reason", str) or ""
        if isinstance(content, dict) and content.get("done") is False:
            finish = OLLAMA_UNFINISHED if text or thought else "null"
        return replace(usage, text=text, finish_reason=finish, reasoning=thought, served_by=part(content, "model", str))

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        """It has no tokenizer route. Each step takes the longest of the likeliest tokens that fits."""
        done, scores = "", list[float]()
        while rest := continuation[len(done) :]:
            asked = {"logprobs": True, "top_logprobs": self.ALTERNATIVES}
            content = await self._generate(f"{prompt.text}{done}", {"num_predict": 1, "temperature": 0}, **asked)
            likely = [entry for step in content.get("logprobs", [])[:1] for entry in step["top_logprobs"]]
            if not (fitting := [entry for entry in likely if entry["token"] and rest.startswith(entry["token"])]):
                raise ModelError(
                    f"ollama shows only the {self.ALTERNATIVES} likeliest tokens, and none begins {rest[:20]!r}. "
                    "To score any text, use vLLM, SGLang, llama.cpp or a local model."
                )
            best = max(fitting, key=lambda entry: len(entry["token"]))
            done, scores = done + best["token"], [*scores, best["logprob"]]
        return scores

    async def _generate(self, text: str, options: dict[str, Any], **more: Any) -> Any:
        text = _BOS.sub("", text)  # it adds its own, and removes only a `<bos>` first
        raw = {"prompt": text, "raw": True, "think": False, "shift": False}  # with `think`, it would cut out the block
        return await self.call("/api/generate", self._native(options) | raw | more)

    def _native(self, options: dict[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in self.endpoint.extra_body.items() if name in ("options", "keep_alive")}
        return merged({"model": self.model_id, "stream": False, "truncate": False, "options": options}, own)


ROUTES: dict[str, type[Routes]] = {"vllm": Vllm, "sglang": Sglang, "llamacpp": LlamaCpp, "ollama": Ollama}
