"""Between a request's text and a model's tokens."""

import re
from bisect import bisect_right
from datetime import datetime
from typing import Any

from cotlab.errors import ModelError, first_line
from cotlab.models.base import Request, well_formed
from cotlab.models.fitting import fitted, with_parsed_arguments
from cotlab.models.placement import Placement, Variables, check_system, place
from cotlab.models.thinking import HARMONY, split_thinking
from cotlab.problems.turns import Message

_FIXED_DATE = datetime(2025, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_NO_TEMPLATE = {"system": "{}\n\n", "user": "Question: {}\nAnswer:\n", "assistant": "{}\n\n"}


class Chat:
    def __init__(self, tokenizer: Any, name: str = "this model") -> None:
        self.tokenizer, self.name = tokenizer, name
        self._placements: dict[tuple[str, bool | None], Placement] = {}

    @property
    def _source(self) -> str:
        """Some templates write today's date, which would make tomorrow's prompt another one."""
        template = self.tokenizer.get_chat_template() if self.tokenizer.chat_template else ""
        return _TODAY.sub(lambda call: repr(_FIXED_DATE.strftime(call[2])), template)

    def _template(self, messages: list[Message], variables: Variables, opens_turn: bool = True) -> str:
        if not self._source:
            return "".join(_NO_TEMPLATE.get(message["role"], "").format(message["content"]) for message in messages)
        messages = with_parsed_arguments(messages)
        try:
            return self.tokenizer.apply_chat_template(
                messages, chat_template=self._source, tokenize=False, add_generation_prompt=opens_turn, **variables
            )
        except Exception as error:  # a template is a program, and may raise anything
            has_system = messages[0]["role"] == "system"
            what = "a system message. Put its text in the prompt instead" if has_system else "this chat"
            raise ModelError(f"The chat template of {self.name} fails on {what} ({first_line(error)}).") from error

    def placement(self, thinking: bool | None) -> Placement:
        if (key := (self._source, thinking)) not in self._placements:
            self._placements[key] = place(self._template, thinking, self.name, self._source)
        return self._placements[key]

    def render(self, request: Request) -> str:
        placement = self.placement(request.thinking)
        if request.system:
            check_system(self._template, placement.variables, self.name)
        placement = fitted(placement, request, self._template, self.name)
        start = self._template(placement.messages(request), placement.variables)
        return well_formed(placement.text(start, request.prefill))

    @property
    def default_changes(self) -> list[str]:
        """What the default mode makes of a prompt, if that is not just what the template writes by itself."""
        probe = Request("Hello.")
        return [] if self.render(probe) == self._template(probe.messages(), {}) else [self.render(probe)]

    def encode(self, rendered: str) -> list[int]:
        """A template writes its own BOS. Without one the tokenizer's is kept, but never an EOS that it appends."""
        tokens = self._tokens(rendered)
        bos = self.tokenizer.bos_token_id
        if not self._source and self.tokenizer.encode("a")[0] == bos:
            return [bos, *tokens]
        return tokens

    def encode_after(self, rendered: str, text: str) -> list[int]:
        """The tokens with which the model would write `text`, once it has read `rendered` as `encode` gives it."""
        # Where one token would span the join, text is cut after a neutral lead: alone it may gain a space in front.
        for lead in (rendered, "\n", "0"):
            known, whole = self._tokens(lead), self._tokens(lead + text)
            if whole[: len(known)] == known:
                return whole[len(known) :]
        return self._tokens(text)

    def _tokens(self, text: str) -> list[int]:
        return self.tokenizer.encode(well_formed(text), add_special_tokens=False, verbose=False)

    def decode(self, prompt: list[int], generated: list[int]) -> str:
        """Decodes after the prompt's last tokens, since some tokenizers drop a space that comes first."""
        options = {"skip_special_tokens": False, "clean_up_tokenization_spaces": False}
        lead = self.tokenizer.decode(prompt[-4:], **options)
        whole = self.tokenizer.decode(prompt[-4:] + generated, **options)
        return whole[len(lead) :] if whole.startswith(lead) else self.tokenizer.decode(generated, **options)

    def count_thinking(self, prompt: list[int], generated: list[int], inside: bool) -> int:
        """How many of the generated tokens stand between the markers."""
        thinking = split_thinking(self.decode(prompt, generated), inside).thinking

        def tokens_before(offset: int) -> int:
            counts = range(1, len(generated) + 1)
            return bisect_right(counts, offset, key=lambda count: len(self.decode(prompt, generated[:count])))

        return tokens_before(thinking.stop) - tokens_before(thinking.start)

    def end_tokens(self, listed: int | list[int] | None = None) -> frozenset[int]:
        """Those listed, the tokenizer's EOS, and the special token with which the template closes the model's turn."""
        ends = {self.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}
        chat = [*Request("Hello.").messages(), {"role": "assistant", "content": "THE-REPLY"}]
        closing = self._template(chat, {}, opens_turn=False).partition("THE-REPLY")[2]
        special = {i for i, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        ends.update([token for token in self._tokens(closing) if token in special][:1])
        if self.placement(None).mode.open_block == HARMONY:  # it ends its thinking as others end their turn
            ends -= set(self._tokens(HARMONY.closer))
        return frozenset(token for token in ends if token is not None)
