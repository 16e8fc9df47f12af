"""Attention over the engine's cache, for stock transformers modules.

The tokens of all rows go through the model as one flat sequence, so no layer works on padding. Only attention knows
the rows. Where `native` has a routine, that reads each token's cells in place. Elsewhere they are copied out for
torch's attention, once for all rows that share them.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from cotlab.models.local import native, reads
from cotlab.models.local.cache import PAGE, Cache
from cotlab.models.local.passes import attend
from cotlab.models.local.reads import Feed

IMPLEMENTATION = "cotlab_pages"


class _Indices(NamedTuple):
    """A step's copies for layers of one shape. Queries count by token and head; cells by page, head and cell."""

    writes: Tensor
    queries: list[Tensor]
    cells: list[Tensor]
    outputs: Tensor
    """Where each query's output stands among those of all reads, which have padding."""


class PagedStep:
    """The layout of one forward pass, worked out once for all layers."""

    def __init__(self, feeds: Sequence[Feed], pool: Cache) -> None:
        self.pool, self._feeds = pool, feeds
        self._positions = np.concatenate([np.arange(feed.start, feed.end) for feed in feeds])
        self.tokens = self._tensor(np.array([token for feed in feeds for token in feed.tokens]))
        self.positions = self._tensor(self._positions)
        self._masks: dict[int | None, list[Tensor]] = {}
        self._indices: dict[tuple[int, int], _Indices] = {}
        self._reaches: dict[int | None, tuple[Tensor, ...]] = {}

    @cached_property
    def _reads(self) -> list[reads.Read]:
        return list(reads.copied_reads(self._feeds, self.pool.device.type == "cpu"))

    def reach(self, window: int | None) -> tuple[Tensor, ...]:
        """All rows' cells, one row after another; and for each token, where those that it reads start and end."""
        if window not in self._reaches:
            cells = np.concatenate([feed.seat.cells(0, feed.end) for feed in self._feeds]) % (self.pool.capacity * PAGE)
            firsts = np.cumsum([0, *(feed.end for feed in self._feeds[:-1])])
            starts = np.repeat(firsts, [len(feed.tokens) for feed in self._feeds])
            ends = starts + self._positions + 1
            starts = np.maximum(starts, ends - window) if window else starts
            self._reaches[window] = tuple(map(self._tensor, (cells.astype(np.int32), starts, ends)))
        return self._reaches[window]

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.pool.device)

    def masks(self, window: int | None, repeats: int) -> list[Tensor]:
        """For each read: (block, 1, query and repeat, cell)."""
        if window not in self._masks:
            self._masks[window] = []
            for read in self._reads:
                distance = self._positions[read.queries][:, :, None].astype(np.int32) - read.positions
                hidden = self._tensor((distance < 0) | (distance >= window) if window else distance < 0)
                # Not infinite: padding is wholly hidden, and must not give NaN.
                mask = hidden.to(self.pool.dtype).mul_(torch.finfo(self.pool.dtype).min / 2)
                self._masks[window].append(mask.repeat_interleave(repeats, dim=1)[:, None])
        return self._masks[window]

    def indices(self, heads: int, key_heads: int) -> _Indices:
        if (heads, key_heads) not in self._indices:
            self._indices[heads, key_heads] = self._find_indices(heads, key_heads)
        return self._indices[heads, key_heads]

    def _find_indices(self, heads: int, key_heads: int) -> _Indices:
        def places(cells: np.ndarray) -> Tensor:
            pages = cells[:, None] // PAGE % self.pool.capacity
            each_head = (pages * key_heads + np.arange(key_heads)[:, None]) * PAGE + cells[:, None] % PAGE
            return self._tensor(each_head.ravel())

        written = np.concatenate([feed.seat.cells(feed.start, feed.end) for feed in self._feeds])
        # Query heads that share a key head are stacked as further queries, so that its keys are read once.
        each_head = np.arange(heads).reshape(key_heads, 1, -1)
        queries = [(read.queries[:, None, :, None] * heads + each_head).ravel() for read in self._reads]
        in_a_row, count = np.concatenate(queries), len(self._positions) * heads
        return _Indices(
            places(written[:, None]),
            [self._tensor(each % count) for each in queries],
            [places(read.cells) for read in self._reads],
            self._tensor(np.argsort(in_a_row)[-count:]),  # padding is negative
        )


def paged_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    cotlab_layout: PagedStep,
    sliding_window: int | None = None,
    s_aux: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    step, layer = cotlab_layout, cotlab_layout.pool.layers[module.layer_idx]
    (_, heads, tokens, size), key_heads = query.shape, key.shape[1]
    query, key, value = (each[0].transpose(0, 1).to(layer.dtype).contiguous() for each in (query, key, value))
    is_plain = s_aux is None and options.get("softcap") is None
    if is_plain and (routine := native.attention_routine(layer, heads)):
        scale = options.get("scaling") or size**-0.5
        return native.attend(routine, (query, key, value), layer, step.reach(sliding_window), scale), None

    indices, masks = step.indices(heads, key_heads), step.masks(sliding_window, heads // key_heads)
    stored = layer.view(2, -1, size).unbind()
    for pool, new in zip(stored, (key, value), strict=True):
        pool.index_copy_(0, indices.writes, new.view(-1, size))
    outputs = []
    for rows, cells, mask in zip(indices.queries, indices.cells, masks, strict=True):
        shape = (len(mask), key_heads, -1, size)
        queries = query.view(-1, size).index_select(0, rows).view(shape)
        keys, values = (each.view(shape) for each in step.pool.copied(stored, cells))
        width = queries.shape[2] * key_heads // heads
        sinks = None if s_aux is None else s_aux.view(key_heads, -1, 1).repeat(1, width, 1)
        outputs.append(attend(queries, keys, values, mask, options, sinks).reshape(-1, size))
    return torch.cat(outputs)[indices.outputs].view(1, tokens, heads, size), None


AttentionInterface.register(IMPLEMENTATION, paged_attention)
