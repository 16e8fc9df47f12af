"""The thinking budget: a reply is asked for up to the budget, and one that is cut off there gets a second request."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cotlab.models import Completion
from cotlab.models.thinking import Markers, split_thinking
from cotlab.seeding import digest

CALL_FOR_THE_ANSWER = "\n\nThe answer is"

Fetch = Callable[[dict[int, str], Sequence[str]], list[Completion]]
"""Gives the second parts, from each reply's text so far (by its position) and their keys."""


def finish_replies(
    firsts: Sequence[Completion], keys: Sequence[str], blocks: Sequence[Markers | None], rest: int, fetch: Fetch
) -> tuple[list[Completion], list[bool]]:
    """The whole replies, and whether each one's thinking was closed for it. A second part has `rest` tokens."""
    replies, forced, texts = list(firsts), [False] * len(firsts), {}
    for i, (first, block) in enumerate(zip(firsts, blocks, strict=True)):
        if first.finish_reason == "length" and block:
            forced[i] = split_thinking(first.text, inside=True).is_open
            texts[i] = first.text + (f"\n{block.closer}{CALL_FOR_THE_ANSWER}" if forced[i] else "")
    seconds = fetch(texts, [digest(keys[i], text, rest) for i, text in texts.items()]) if texts else []
    for (i, text), second in zip(texts.items(), seconds, strict=True):
        first = firsts[i]
        counts = first.completion_tokens, second.completion_tokens
        replies[i] = replace(
            first,
            text=text + second.text,
            finish_reason=second.finish_reason,
            error=second.error,
            completion_tokens=None if None in counts else sum(filter(None, counts)),
            thinking_tokens=first.completion_tokens if forced[i] else first.thinking_tokens,
        )
    return replies, forced
