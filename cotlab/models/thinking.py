"""How models mark their thinking. Whatever looks for a thinking block does it through this table."""

import re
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
_TAG = re.compile(
    r"[<\[◁«⟨【](?:[/|\w:-]{0,20}|begin |end )(?:think|thought|reason|scratch|reflect|analysis|monologue|draft)"
    r"[/|\w:-]{0,12} ?[>\]▷»⟩】]",
    re.IGNORECASE,
)
"""Any tag that names thinking, for the models that the table lacks."""
_CLOSES = re.compile("/|end|stop", re.IGNORECASE)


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
    openers, closers = _markers_for(text, inside)
    closed = max(((at + len(closer), at) for closer in closers if (at := text.rfind(closer)) >= 0), default=(0, 0))
    answer_start, thinking_end = closed
    reopened, _ = _first(openers, text, answer_start)
    is_open = reopened < len(text) or (inside and not answer_start)
    if is_open and not answer_start:
        thinking_end, reopened = len(text), 0 if inside else reopened
    opened, thinking_start = _first(openers, text, 0)
    if opened >= thinking_end or (inside and text[:opened].strip()):
        thinking_start = 0
    return Parts(slice(thinking_start, thinking_end), slice(answer_start, reopened), is_open)


def _markers_for(text: str, inside: bool) -> tuple[set[str], set[str]]:
    """The openers and the closers: those of the table, or in a text with none of them, its other tags for thinking."""
    known = {markers.opener for markers in MARKERS}, {markers.closer for markers in MARKERS}
    if any(marker in text for markers in MARKERS for marker in markers) or not (tags := list(_TAG.finditer(text))):
        return known
    closers = [tag for tag in tags if _CLOSES.search(tag[0])]
    opens = not text[: tags[0].start()].strip()
    # Reasoning in tags that ends a reply explains the answer before it, and a draft within a thought does not end that.
    closes = closers and text[closers[-1].end() :].strip() and (tags[0] in closers or not inside)
    closing = {tag[0] for tag in closers}
    return ({tag[0] for tag in tags} - closing, closing) if opens or closes else known


def _first(openers: set[str], text: str, start: int) -> tuple[int, int]:
    found = ((at, at + len(opener)) for opener in openers if (at := text.find(opener, start)) >= 0)
    return min(found, default=(len(text), len(text)))


def after_thinking(reply: str, in_thinking: bool = False) -> str:
    """The reply without its thought. `in_thinking` says that it began inside one, which it may never have closed."""
    return reply[split_thinking(reply, in_thinking).answer]
