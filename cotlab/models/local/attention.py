"""Attention over fixed slots, for stock transformers modules.

The tokens of all rows go through the model as one flat sequence, so no layer works on padding. Only attention
knows the rows: it writes each token's key and value into its row's slot, and reads neighbouring slots together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface

from cotlab.models.local.passes import attend

IMPLEMENTATION = "cotlab_slots"
# One more call costs as much as this much padding (see `_Group.cost`).
CPU_CALL_COST, GPU_CALL_COST = 800, 400_000


@dataclass
class Feed:
    """The tokens that one row puts through the model in one step."""

    slot: int
    start: int
    tokens: list[int]
    prefix_from: int | None = None
    """The slot that holds this row's first `start` tokens, when the row is new and shares them."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


@dataclass
class _Group:
    """Neighbouring slots that are read in one call, padded to the widest and the longest of them."""

    feeds: list[Feed]
    width: int
    length: int

    @property
    def slots(self) -> slice:
        return slice(self.feeds[0].slot, self.feeds[-1].slot + 1)

    @property
    def rows(self) -> int:
        return self.feeds[-1].slot + 1 - self.feeds[0].slot

    @property
    def cost(self) -> int:
        return self.rows * self.length * (3 + self.width)  # reading a slot costs about as much as three queries


def _grouped(feeds: list[Feed], call_cost: int) -> list[_Group]:
    groups: list[_Group] = []
    for feed in feeds:
        group = _Group([feed], len(feed.tokens), feed.end)
        if groups:
            last = groups[-1]
            joined = _Group([*last.feeds, feed], max(last.width, group.width), max(last.length, group.length))
            if joined.cost <= last.cost + group.cost + call_cost:
                groups[-1] = joined
                continue
        groups.append(group)
    return groups


class Step:
    """The layout of one forward pass, worked out once for all layers."""

    def __init__(self, feeds: list[Feed], cache: Sequence[torch.Tensor]) -> None:
        """`feeds` are in the order of their slots. A layer's cache is (key or value, slot, head, position, size)."""
        self.cache, self.device = cache, cache[0].device
        self.tokens = self.indices([token for feed in feeds for token in feed.tokens])
        self.positions = self.indices([position for feed in feeds for position in range(feed.start, feed.end)])
        self.slots = self.indices([feed.slot for feed in feeds for _ in feed.tokens])
        self.copies: list[Feed] = []
        self.groups = _grouped(feeds, CPU_CALL_COST if self.device.type == "cpu" else GPU_CALL_COST)
        gather: list[int] = []
        scatter: list[int] = []
        for group in self.groups:
            offset = len(gather)
            gather += [len(scatter)] * (group.rows * group.width)  # padding repeats a real query and is dropped
            for feed in group.feeds:
                first = offset + (feed.slot - group.slots.start) * group.width
                gather[first : first + len(feed.tokens)] = range(len(scatter), len(scatter) + len(feed.tokens))
                scatter += range(first, first + len(feed.tokens))
        self.gather, self.scatter = self.indices(gather), self.indices(scatter)
        self.sizes = [group.rows * group.width for group in self.groups]
        self._masks: dict[int | None, list[torch.Tensor]] = {}

    def indices(self, values: list[int]) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self.device)

    def masks(self, window: int | None, repeats: int) -> list[torch.Tensor]:
        if window not in self._masks:
            self._masks[window] = []
            for group, positions in zip(self.groups, self.positions[self.gather].split(self.sizes), strict=True):
                queries = positions.view(group.rows, 1, group.width, 1).repeat_interleave(repeats, dim=2)
                distance = queries - torch.arange(group.length, device=self.device)
                hidden = (distance < 0) | (distance >= window) if window else distance < 0
                mask = torch.zeros(hidden.shape, dtype=self.cache[0].dtype, device=self.device)
                self._masks[window].append(mask.masked_fill_(hidden, -torch.inf))
        return self._masks[window]


def slot_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    cotlab_layout: Step,
    sliding_window: int | None = None,
    s_aux: torch.Tensor | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    step, cache = cotlab_layout, cotlab_layout.cache[module.layer_idx]
    keys, values = cache
    keys[step.slots, :, step.positions] = key[0].transpose(0, 1).to(cache.dtype)
    values[step.slots, :, step.positions] = value[0].transpose(0, 1).to(cache.dtype)
    for feed in step.copies:  # after the writes, since a source may be getting its own tokens in this very step
        cache[:, feed.slot, :, : feed.start] = cache[:, feed.prefix_from, :, : feed.start]

    heads, size, key_heads = query.shape[1], query.shape[3], key.shape[1]
    repeats = heads // key_heads
    queries = query[0].transpose(0, 1)[step.gather].to(cache.dtype).split(step.sizes)
    outputs = []
    for group, mask, q in zip(step.groups, step.masks(sliding_window, repeats), queries, strict=True):
        # Query heads that share a key head are stacked as further queries, so that its keys are read once.
        shape = (group.rows, key_heads, group.width, repeats, size)
        q = q.view(group.rows, group.width, key_heads, repeats, size).transpose(1, 2).flatten(2, 3)
        k, v = keys[group.slots, :, : group.length], values[group.slots, :, : group.length]
        sinks = None if s_aux is None else s_aux.view(key_heads, repeats, 1).repeat(1, group.width, 1)
        if q.shape[2] == 1 and q.is_cpu and q.dtype == torch.bfloat16:
            # The kernel takes twice as long for one query as for two.
            output = attend(q.repeat(1, 1, 2, 1), k, v, mask, options, sinks)[:, :, :1]
        else:
            output = attend(q, k, v, mask, options, sinks)
        outputs.append(output.reshape(shape).transpose(1, 2).reshape(-1, heads, size))
    return torch.cat(outputs)[step.scatter][None], None


AttentionInterface.register(IMPLEMENTATION, slot_attention)
