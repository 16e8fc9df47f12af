"""The routes by which a server shows its prompt, and completes a text with no chat template around it.

A final assistant message is not portable: servers put it inside a thinking block, after one, or in a turn of its own.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from cotlab.errors import ModelError
from cotlab.models.base import Completion, Request
from cotlab.models.placement import Placement
from cotlab.models.served import faults
from cotlab.models.served.connection import Connection
from cotlab.models.served.replies import OLLAMA_UNFINISHED, finish_reason, first_choice, part, reported_usage
from cotlab.models.served.services import ServiceOptions, merged, request_body
from cotlab.models.thinking import MARKERS

Messages = list[dict[str, str]]
Variables = Mapping[str, Any]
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
    CHAT_TAKES_ALL_SAMPLING: ClassVar = True
    """Whether the chat route will do for a request with nothing to place."""
    only_outlines = False
    """Whether `show` gives no more than tells where a prefill lands."""

    def __init__(self, connection: Connection, model_id: str, options: ServiceOptions) -> None:
        self.connection, self.model_id, self.options = connection, model_id, options

    async def show(self, messages: Messages, variables: Variables) -> str:
        """What the chat route would give the model: the text up to its own turn."""
        raise NotImplementedError

    async def weights(self) -> str | None:
        """What the server says stands behind the model's name, where it does."""
        return None

    async def tokenize(self, text: str) -> list[int] | None:
        """Without a BOS. None where the server has no such route."""
        return None

    async def prompt(self, request: Request, placement: Placement) -> RawPrompt:
        return RawPrompt(placement.text(await self.show(request.messages(), placement.variables), request.prefill), [])

    async def complete(self, request: Request, prompt: RawPrompt) -> Completion:
        """The finish reason is empty if the server gives none."""
        body = self._sampling(request) | {"prompt": prompt.tokens} | self._KEEP_MARKERS
        answer = await self.connection.call("completions", body)
        usage = reported_usage(answer.content)
        try:
            choice = first_choice(self.connection.service, *answer)
            text = self._needed(choice, "text", str)
        except faults.ServiceFault as fault:
            raise fault.with_bill(usage) from None
        return replace(usage, text=text, finish_reason=finish_reason(self.connection.service, choice))

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        """The log-probability of each token of the continuation."""
        raise NotImplementedError

    def _sampling(self, request: Request) -> dict[str, Any]:
        body = request_body(self.connection.service, self.model_id, request, self.options)
        only_for_chat = {*_CHAT_FIELDS, *self.connection.service.prefill_fields}
        return {name: value for name, value in body.items() if name not in only_for_chat}

    def _chat(self, messages: Messages, variables: Variables) -> dict[str, Any]:
        """The user's own template variables count, as they would on the chat route."""
        usual = request_body(self.connection.service, self.model_id, Request(""), self.options)
        effort = {"reasoning_effort": usual["reasoning_effort"]} if "reasoning_effort" in usual else {}
        kept = {name: usual[name] for name in ("model", *_TEMPLATE_FIELDS) if name in usual}
        variables = {**effort, **usual.get("chat_template_kwargs", {}), **variables}
        return {**kept, "messages": messages, "chat_template_kwargs": variables}

    async def _listed(self, route: str, name: str) -> list[Any]:
        return part((await self.connection.call(route, timeout=10)).content, name, list) or []

    async def _post(self, route: str, body: Mapping[str, Any]) -> Any:
        answer = await self.connection.call(route, body)
        if error := part(answer.content, "error", dict | str):
            raise faults.classify(self.connection.service, 200, error, answer.headers)
        return answer.content

    def _needed(self, content: Any, name: str, kind: Any) -> Any:
        if (found := part(content, name, kind)) is None:
            raise faults.Passing(f"{self.connection.service.name} sent an answer with no `{name}`.")
        return found


class _TokenRoutes(Routes):
    """The server renders to tokens, not to text."""

    _PREFIX: ClassVar[str]
    _detokenizes = True

    async def show(self, messages: Messages, variables: Variables) -> str:
        chat = self._chat(messages, variables)
        if self._detokenizes:
            tokens = await self._tokens(chat)
            try:
                return await self._text(tokens)
            except faults.ServiceFault as fault:
                if fault.status not in faults.NO_SUCH_ROUTE:
                    raise
                self._detokenizes = False
        return await self._show_otherwise(chat)

    async def _show_otherwise(self, chat: dict[str, Any]) -> str:
        raise NotImplementedError

    async def tokenize(self, text: str) -> list[int]:
        return await self._tokens({"model": self.model_id, "prompt": text, "add_special_tokens": False}) if text else []

    async def prompt(self, request: Request, placement: Placement) -> RawPrompt:
        tokens = await self._tokens(self._chat(request.messages(), placement.variables))
        start = await self._text(tokens) if self._detokenizes else placement.ending
        whole = placement.text(start, request.prefill)
        text = whole if self._detokenizes else None
        # In one piece, as for a local model, unless the tokenizer does not read its own markers back from text.
        if text and (together := await self.tokenize(text))[: len(tokens) - 1] == tokens[:-1]:
            return RawPrompt(text, together)
        return RawPrompt(text, tokens + await self.tokenize(whole[len(start) :]))

    async def _tokens(self, body: Mapping[str, Any]) -> list[int]:
        return self._needed(await self._post(f"{self._PREFIX}tokenize", body), "tokens", list)

    async def _text(self, tokens: list[int]) -> str:
        body = {"model": self.model_id, "tokens": tokens, "skip_special_tokens": False}
        content = await self._post(f"{self._PREFIX}detokenize", body)
        return part(content, "prompt", str) or self._needed(content, "text", str)


class Vllm(_TokenRoutes):
    _PREFIX = "/"

    def _chat(self, messages: Messages, variables: Variables) -> dict[str, Any]:
        """It renders gpt-oss with no template, and so reads the effort only at the top level."""
        chat = super()._chat(messages, variables)
        chat["add_generation_prompt"] = True
        effort = chat["chat_template_kwargs"].get("reasoning_effort")
        return chat | ({"reasoning_effort": effort} if effort else {})

    async def weights(self) -> str | None:
        paths = {part(entry, "id", str): part(entry, "root", str) for entry in await self._listed("models", "data")}
        return paths.get(self.model_id)

    async def _show_otherwise(self, chat: dict[str, Any]) -> str:
        content = await self._post("chat/completions", chat | {"max_tokens": 1, "return_prompt_text": True})
        return self._needed(content, "prompt_text", str)

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        forced = await self.tokenize(continuation)
        body = {"model": self.model_id, "prompt": prompt.tokens + forced, "max_tokens": 1, "prompt_logprobs": 0}
        entries = (await self._post("completions", body))["choices"][0]["prompt_logprobs"][len(prompt.tokens) :]
        return [entry[str(token)]["logprob"] for token, entry in zip(forced, entries, strict=True)]


class Sglang(_TokenRoutes):
    _PREFIX = ""
    _NAMES: ClassVar = {"max_tokens": "max_new_tokens", "seed": "sampling_seed"}

    async def _show_otherwise(self, chat: dict[str, Any]) -> str:
        """Finds the messages and the markers by their tokens. Any other token stays a number."""
        self.only_outlines, said = True, [message["content"] for message in chat["messages"]]
        outline = _numbered(await self._tokens(chat))
        for text in (*said, *_MARKER_TOKENS, "<|think|>", "assistant", "analysis", "final", "thought", "\n\n", "\n"):
            if text not in self._numbers:
                self._numbers[text] = _numbered(await self.tokenize(text))
            outline = outline.replace(self._numbers[text] or text, text)
        if said[-1] not in outline:
            raise faults.ServiceFault("sglang cannot turn its prompt's tokens back into text. Upgrade it.")
        return outline

    @cached_property
    def _numbers(self) -> dict[str, str]:
        return {}

    async def _generate(self, body: dict[str, Any]) -> Any:
        adapter = lora_adapter(self.model_id, self.options)
        return await self._post("/generate", body | ({"lora_path": adapter} if adapter else {}))

    async def complete(self, request: Request, prompt: RawPrompt) -> Completion:
        sampling = {self._NAMES.get(name, name): value for name, value in self._sampling(request).items()}
        sampling = {name: value for name, value in sampling.items() if name not in ("model", "lora_path")}
        body = {"input_ids": prompt.tokens, "sampling_params": sampling | self._KEEP_MARKERS}
        content = await self._generate(body)
        about = part(content, "meta_info", dict)
        usage = reported_usage({"usage": about})
        finish = part(part(about, "finish_reason", dict), "type", str) or "null"
        if (text := part(content, "text", str)) is None:
            raise faults.Passing("sglang sent a reply with no text.").with_bill(usage)
        return replace(usage, text=text, finish_reason=finish)

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        forced = await self.tokenize(continuation)
        body = {"input_ids": prompt.tokens + forced, "sampling_params": {"max_new_tokens": 1}}
        body |= {"return_logprob": True, "logprob_start_len": len(prompt.tokens) - 1}  # type: ignore[dict-item]
        entries = (await self._generate(body))["meta_info"]["input_token_logprobs"][-len(forced) :]
        if [entry[1] for entry in entries] != forced:
            raise ValueError("other tokens were scored")
        return [entry[0] for entry in entries]


def lora_adapter(model_id: str, options: ServiceOptions) -> str | None:
    """The one that SGLang's chat route would use. Its raw route ignores the model's name, and must be told."""
    return model_id.partition(":")[2].strip() or options.extra_body.get("lora_path")


def _numbered(tokens: list[int]) -> str:
    return "".join(f"({token})" for token in tokens)


class LlamaCpp(Routes):
    _KEEP_MARKERS: ClassVar = {"preserved_tokens": _MARKER_TOKENS}

    async def show(self, messages: Messages, variables: Variables) -> str:
        return self._needed(await self._post("/apply-template", self._chat(messages, variables)), "prompt", str)

    async def tokenize(self, text: str, is_whole: bool = False) -> list[int]:
        body = {"model": self.model_id, "content": text, "add_special": is_whole, "parse_special": True}
        return self._needed(await self._post("/tokenize", body), "tokens", list)

    async def prompt(self, request: Request, placement: Placement) -> RawPrompt:
        text, _ = await super().prompt(request, placement)
        return RawPrompt(text, await self.tokenize(text or "", is_whole=True))

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        """It scores only what it generates. So each token is forced, and it reports the unforced probability."""
        forced, scores = await self.tokenize(continuation), []
        for done, token in enumerate(forced):
            body = {"model": self.model_id, "prompt": prompt.tokens + forced[:done], "n_predict": 1, "n_probs": 1}
            content = await self._post("/completion", body | {"temperature": 0, "logit_bias": [[token, 1000]]})
            (entry,) = content["completion_probabilities"]
            if entry["id"] != token:
                raise ValueError("another token was scored")
            scores.append(entry["logprob"])
        return scores


class Ollama(Routes):
    SECONDS_TO_SHOW = None  # it loads the model first
    DROPS_CONTROL_TOKENS = True
    CHAT_TAKES_ALL_SAMPLING = False  # it keeps `repeat_penalty`, which works against repeating a number
    ALTERNATIVES = 20

    async def weights(self) -> str | None:
        tags = await self._listed("/api/tags", "models")
        digests = {part(tag, "name", str): part(tag, "digest", str) for tag in tags}
        return digests.get(self.model_id) or digests.get(f"{self.model_id}:latest")

    async def show(self, messages: Messages, variables: Variables) -> str:
        """It has one switch, `think`, and takes no template variables."""
        effort = self.options.reasoning_effort
        think = variables.get("enable_thinking", None if effort is None else effort != "none")
        if think and effort not in (None, "none"):
            think = effort
        # A release that lacks the debugging field would answer, so the answer is kept short.
        body = self._native({"num_predict": 1}) | {"messages": messages, "_debug_render_only": True}
        try:
            content = await self._post("/api/chat", body | ({} if think is None else {"think": think}))
        except faults.ServiceFault as fault:
            if not think or "does not support thinking" not in str(fault):
                raise
            content = await self._post("/api/chat", body)
        return self._needed(part(content, "_debug_info", dict), "rendered_template", str)

    async def complete(self, request: Request, prompt: RawPrompt) -> Completion:
        usual = {"num_predict" if name == "max_tokens" else name: v for name, v in self._sampling(request).items()}
        chosen = {name: value for name, value in usual.items() if name not in ("model", "options", "keep_alive")}
        neutral = {"top_k": 0, "top_p": 1.0, "min_p": 0.0, "repeat_penalty": 1.0}
        content = await self._generate(prompt.text or "", neutral | chosen)
        counts = {"prompt_tokens": "prompt_eval_count", "completion_tokens": "eval_count"}
        usage = reported_usage({"usage": {name: part(content, theirs, int) for name, theirs in counts.items()}})
        text, thought = part(content, "response", str), part(content, "thinking", str) or None
        if text is None:
            raise faults.Passing("ollama sent a reply with no text.").with_bill(usage)
        finish = part(content, "done_reason", str) or ""
        if content.get("done") is False:
            finish = OLLAMA_UNFINISHED if text or thought else "null"
        return replace(usage, text=text, finish_reason=finish, reasoning=thought, served_by=part(content, "model", str))

    async def score(self, prompt: RawPrompt, continuation: str) -> list[float]:
        """It has no tokenizer route. Each step takes the longest of the likeliest tokens that fits."""
        done, scores = "", list[float]()
        while rest := continuation[len(done) :]:
            asked = {"logprobs": True, "top_logprobs": self.ALTERNATIVES}
            content = await self._generate(f"{prompt.text}{done}", {"num_predict": 1, "temperature": 0}, asked)
            likely = [entry for step in content.get("logprobs", [])[:1] for entry in step["top_logprobs"]]
            if not (fitting := [entry for entry in likely if entry["token"] and rest.startswith(entry["token"])]):
                raise ModelError(
                    f"ollama shows only the {self.ALTERNATIVES} likeliest tokens, and none begins {rest[:20]!r}. "
                    "To score any text, use vLLM, SGLang, llama.cpp or a local model."
                )
            best = max(fitting, key=lambda entry: len(entry["token"]))
            done, scores = done + best["token"], [*scores, best["logprob"]]
        return scores

    async def _generate(self, text: str, options: dict[str, Any], more: Variables | None = None) -> Any:
        text = _BOS.sub("", text)  # it adds its own, and removes only a `<bos>` first
        raw = {"prompt": text, "raw": True, "think": False, "shift": False}  # with `think`, it would cut out the block
        return await self._post("/api/generate", {**self._native(options), **raw, **(more or {})})

    def _native(self, options: dict[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in self.options.extra_body.items() if name in ("options", "keep_alive")}
        return merged({"model": self.model_id, "stream": False, "truncate": False, "options": options}, own)


ROUTES: dict[str, type[Routes]] = {"vllm": Vllm, "sglang": Sglang, "llamacpp": LlamaCpp, "ollama": Ollama}


async def scored(routes: Routes, request: Request, placement: Placement, continuation: str) -> float:
    prompt = await routes.prompt(request, placement)
    try:
        return math.fsum(await routes.score(prompt, continuation)) if continuation else 0.0
    except (LookupError, TypeError, ValueError, AttributeError):
        raise ModelError(f"{routes.connection.service.name} gave no log-probabilities. Upgrade the server.") from None
