"""How models mark their thinking. Whatever looks for a thinking block does it through this table."""

from dataclasses import dataclass
from typing import NamedTuple


class Markers(NamedTuple):
    opener: str
    closer: str


THINK = Markers("<think>", "</think>")
GEMMA = Markers("<|channel>thought", "<channel|>")
HARMONY = Markers("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>")
"""gpt-oss's format."""
MARKERS = (
    THINK,
    GEMMA,
    HARMONY,
    Markers("[THINK]", "[/THINK]"),  # Ministral
    Markers("<seed:think>", "</seed:think>"),
    Markers("<|begin_of_thought|>", "<|end_of_thought|>"),  # OpenThinker
    Markers("<thinking>", "</thinking>"),  # models that are asked for it
)


@dataclass(frozen=True)
class Mode:
    """What `thinking=True`, `False` or `None` comes to on one model."""

    thinks: bool
    open_block: Markers | None = None
    """The block in which the prefill stands and the reply begins. None if it begins outside any."""
    temperature: float = 0.6
    top_p: float = 0.95
    """The default sampling while it thinks, since greedy thinking loops: the maker's, where that is known."""


class Parts(NamedTuple):
    """Where a reply's thinking and its answer stand, without the markers."""

    thinking: slice
    answer: slice
    is_open: bool
    """Whether the reply ends inside a block."""


def split_thinking(text: str, inside: bool = False) -> Parts:
    """`inside`: the text begins in an open block. The answer is what follows the last closer, up to any new opener."""
    closed = max(((at + len(m.closer), at) for m in MARKERS if (at := text.rfind(m.closer)) >= 0), default=(0, 0))
    answer_start, thinking_end = closed
    reopened, _ = _first_opener(text, answer_start)
    is_open = reopened < len(text) or (inside and not answer_start)
    if is_open and not answer_start:
        thinking_end, reopened = len(text), 0 if inside else reopened
    opened, thinking_start = _first_opener(text, 0)
    if opened >= thinking_end or (inside and text[:opened].strip()):
        thinking_start = 0
    return Parts(slice(thinking_start, thinking_end), slice(answer_start, reopened), is_open)


def _first_opener(text: str, start: int) -> tuple[int, int]:
    found = ((at, at + len(m.opener)) for m in MARKERS if (at := text.find(m.opener, start)) >= 0)
    return min(found, default=(len(text), len(text)))


def after_thinking(text: str) -> str:
    return text[split_thinking(text).answer]
