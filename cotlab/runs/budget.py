"""The thinking budget: a reply is asked for up to the budget, and one that is cut off there gets a second request."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from cotlab.judges import CUT_OFF_REASONS
from cotlab.models import Completion
from cotlab.models.thinking import Markers, split_thinking
from cotlab.runs.judging import text_of
from cotlab.seeding import digest

CALL_FOR_THE_ANSWER = "\n\nThe answer is"

Fetch = Callable[[dict[int, str], Sequence[str]], list[Completion]]
"""Gives the second parts, from each reply's text so far (by its position) and their keys."""


def finish_replies(
    firsts: Sequence[Completion], keys: Sequence[str], block: Markers, rest: int, fetch: Fetch
) -> tuple[list[Completion], set[int]]:
    """The whole replies, and the positions of those whose `block` was closed here. A second part has `rest` tokens."""
    replies, forced, texts = list(firsts), set(), {}
    for i, first in enumerate(firsts):
        if first.finish_reason in CUT_OFF_REASONS:
            is_taken_apart = first.reasoning and first.text.strip()  # by the server
            texts[i] = f"{first.reasoning}{block.closer}{first.text}" if is_taken_apart else text_of(first)
            if split_thinking(texts[i], inside=True).is_open:
                texts[i] += f"\n{block.closer}{CALL_FOR_THE_ANSWER}"
                forced.add(i)
    seconds = fetch(texts, [digest(keys[i], text, rest) for i, text in texts.items()]) if texts else []
    for (i, text), second in zip(texts.items(), seconds, strict=True):
        first = firsts[i]
        replies[i] = replace(
            first,
            text=text + text_of(second),
            reasoning=None,
            finish_reason=second.finish_reason,
            error=second.error,
            completion_tokens=_total(first.completion_tokens, second.completion_tokens),
            cost=_total(first.cost, second.cost),
            thinking_tokens=first.completion_tokens if i in forced else first.thinking_tokens,
        )
    return replies, forced


def _total(first: float | None, second: float | None) -> Any:
    return None if first is None or second is None else first + second
