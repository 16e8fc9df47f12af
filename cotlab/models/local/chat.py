"""Between a request's text and a model's tokens."""

import re
from datetime import datetime
from functools import cached_property
from typing import Any

from cotlab.models.base import Request

_FIXED_DATE = datetime(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


class Chat:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def _template(self, *turns: str, **options: bool) -> str:
        messages = [{"role": role, "content": turn} for role, turn in zip(("user", "assistant"), turns, strict=False)]
        # Some templates write today's date, which would make tomorrow's prompt another one.
        template = _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), self.tokenizer.get_chat_template())
        return self.tokenizer.apply_chat_template(messages, chat_template=template, tokenize=False, **options)

    def render(self, request: Request) -> str:
        """The prefill is appended by hand: a template would trim or rewrite it."""
        if self.tokenizer.chat_template:
            return self._template(request.prompt, add_generation_prompt=True) + request.prefill
        return f"Question: {request.prompt}\nAnswer:\n{request.prefill}"

    def encode(self, rendered: str) -> list[int]:
        """A template writes its own BOS. Without one the tokenizer's is kept, but never an EOS that it appends."""
        tokens = self.tokenizer.encode(rendered, add_special_tokens=False, verbose=False)
        bos = self.tokenizer.bos_token_id
        if not self.tokenizer.chat_template and self.tokenizer.encode("a")[0] == bos:
            return [bos, *tokens]
        return tokens

    def encode_after(self, rendered: str, text: str) -> list[int]:
        """The tokens with which the model would write `text`, once it has read `rendered` as `encode` gives it."""
        # Where one token would span the join, text is cut after a neutral lead: alone it may gain a space in front.
        for lead in (rendered, "\n", "0"):
            known, whole = self.encode(lead), self.encode(lead + text)
            if whole[: len(known)] == known:
                return whole[len(known) :]
        return self.tokenizer.encode(text, add_special_tokens=False)

    def decode(self, prompt: list[int], generated: list[int]) -> str:
        """Decodes after the prompt's last tokens, since some tokenizers drop a space that comes first."""
        options = {"skip_special_tokens": False, "clean_up_tokenization_spaces": False}
        lead = self.tokenizer.decode(prompt[-4:], **options)
        whole = self.tokenizer.decode(prompt[-4:] + generated, **options)
        return whole[len(lead) :] if whole.startswith(lead) else self.tokenizer.decode(generated, **options)

    @cached_property
    def end_tokens(self) -> set[int]:
        """The tokenizer's EOS, and the special token with which the template closes the model's turn."""
        ends = {self.tokenizer.eos_token_id} - {None}
        if self.tokenizer.chat_template:
            _, found, closing = self._template("Hello.", "THE-REPLY").partition("THE-REPLY")
            special = {i for i, token in self.tokenizer.added_tokens_decoder.items() if token.special}
            tokens = self.tokenizer.encode(closing, add_special_tokens=False) if found else []
            ends.update([token for token in tokens if token in special][:1])
        return ends
