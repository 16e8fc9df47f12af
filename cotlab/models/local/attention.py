"""Attention over the engine's cache, for stock transformers modules.

The tokens of all rows go through the model as one flat sequence, so no layer works on padding. Only attention knows
the rows. On a CPU a query attends to its prompt together with all rows that share it, and to each of its own pages
apart; the parts are then weighed by their shares of the softmax, after Hydragen (arXiv 2402.05099). A GPU waits for
calls rather than for memory, so there a query's cells are all copied out and read in one.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from transformers import AttentionInterface

from cotlab.models.local import native, reads
from cotlab.models.local.cache import PAGE, Cache
from cotlab.models.local.passes import attend
from cotlab.models.local.reads import Feed

IMPLEMENTATION = "cotlab_pages"
IN_PARTS_ON = ("cpu",)
LARGEST_SHORT_SCORE = 32
"""A CPU's matrix product rounds a score to the model's precision. In 16 bits that is too coarse for larger ones."""


class _Indices(NamedTuple):
    """A step's reads for layers of one shape. Queries count by token and head; cells by page, head and cell."""

    key_writes: Tensor
    """For each number of each new key."""
    value_writes: Tensor
    queries: Tensor
    sizes: list[int]
    sources: list["_Copies | _Pages"]
    parts: Tensor
    """The reads' outputs without their padding, sorted by query."""
    owners: Tensor
    offsets: Tensor
    """For each part its query, and for each query its first part."""


class _Copies(NamedTuple):
    """Any cells, copied out into blocks."""

    rows: Tensor

    def blocks(self, pool: Cache, layer: Tensor, count: int) -> Sequence[Tensor]:
        size = layer.shape[4]
        return [
            each.view(count, layer.shape[2], -1, size)
            for each in pool.copied(layer.view(2, -1, size).unbind(), self.rows)
        ]


class _Pages:
    """Rows' own pages. Their keys lie transposed, so that both products are weighted sums of rows.

    For a single query that is a bag of embeddings, whose kernel reads the rows where they lie. A matrix product would
    need them side by side, and would lay them out again first.
    """

    def __init__(self, pages: np.ndarray, heads: int, key_heads: int, size: int, has_one_query: bool) -> None:
        self.pages, self.bags = torch.from_numpy(pages), {}
        blocks = np.repeat((pages[:, None] * key_heads + np.arange(key_heads)).astype(np.int32), heads // key_heads)
        for rows in {size, PAGE} if has_one_query else ():
            self.bags[rows] = torch.from_numpy(blocks[:, None] * rows + np.arange(rows, dtype=np.int32))

    def product(self, weights: Tensor, stored: Tensor) -> Tensor:
        """`weights @ stored[pages]`"""
        if not self.bags or weights.dtype != stored.dtype:
            return weights @ stored.index_select(0, self.pages).to(weights.dtype)
        bags = self.bags[stored.shape[2]]
        sums = embedding_bag(bags, stored.flatten(0, 2), mode="sum", per_sample_weights=weights.view(bags.shape))
        return sums.view(*weights.shape[:3], -1)


class PagedStep:
    """The layout of one forward pass, worked out once for all layers."""

    def __init__(self, feeds: Sequence[Feed], pool: Cache) -> None:
        self.pool, self.in_parts = pool, pool.device.type in IN_PARTS_ON and not pool.is_native
        self._feeds = feeds
        self._positions = np.concatenate([np.arange(feed.start, feed.end) for feed in feeds])
        self._written = np.concatenate([feed.seat.cells(feed.start, feed.end) for feed in feeds])
        self.tokens = self._tensor(np.array([token for feed in feeds for token in feed.tokens]))
        self.positions = self._tensor(self._positions)
        self._masks: dict[int | None, list[Tensor]] = {}
        self._indices: dict[tuple[int, int, int], _Indices] = {}
        self._reaches: dict[int | None, tuple[Tensor, ...]] = {}

    @cached_property
    def _reads(self) -> list[reads.Read]:
        if self.in_parts:
            return [*reads.copied_reads(self._feeds, reads.CPU_CALL_COST, True), *reads.page_reads(self._feeds)]
        return list(reads.copied_reads(self._feeds, reads.GPU_CALL_COST, False))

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
                # Not infinite: a part may be wholly hidden, and must then get no weight rather than NaN.
                mask = hidden.to(self.pool.dtype).mul_(torch.finfo(self.pool.dtype).min / 2)
                self._masks[window].append(mask.repeat_interleave(repeats, dim=1)[:, None])
        return self._masks[window]

    def indices(self, heads: int, key_heads: int, size: int) -> _Indices:
        if (heads, key_heads, size) not in self._indices:
            self._indices[heads, key_heads, size] = self._find_indices(heads, key_heads, size)
        return self._indices[heads, key_heads, size]

    def _find_indices(self, heads: int, key_heads: int, size: int) -> _Indices:
        def places(cells: np.ndarray) -> Tensor:
            pages = cells[:, None] // PAGE % self.pool.capacity
            each_head = (pages * key_heads + np.arange(key_heads)[:, None]) * PAGE + cells[:, None] % PAGE
            return self._tensor(each_head.ravel())

        writes = places(self._written[:, None])[:, None]
        numbers = torch.arange(size, device=self.pool.device)
        key_writes = writes * size + numbers
        if self.in_parts:
            is_own = self._tensor(np.repeat(self._written >= 0, key_heads))[:, None]
            key_writes = torch.where(is_own, (writes // PAGE * size + numbers) * PAGE + writes % PAGE, key_writes)
        # Query heads that share a key head are stacked as further queries, so that its keys are read once.
        each_head = np.arange(heads).reshape(key_heads, 1, -1)
        wanted = [(read.queries[:, None, :, None] * heads + each_head).ravel() for read in self._reads]
        queries = np.concatenate(wanted)
        parts = np.argsort(queries, kind="stable")[np.count_nonzero(queries < 0) :]
        return _Indices(
            key_writes.flatten(),
            writes.flatten(),
            self._tensor(queries % (len(self._positions) * heads)),
            [len(each) for each in wanted],
            [
                _Copies(places(read.cells))
                if read.cells.ndim == 2
                else _Pages(read.cells, heads, key_heads, size, read.queries.shape[1] == 1)
                for read in self._reads
            ],
            self._tensor(parts),
            self._tensor(queries[parts]),
            self._tensor(np.flatnonzero(np.diff(queries[parts], prepend=-1))),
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
    is_plain = s_aux is None and options.get("softcap") is None and size % native.HEAD_PART == 0
    if step.pool.is_native and is_plain:
        scale = options.get("scaling") or size**-0.5
        return native.attend((query, key, value), layer, step.reach(sliding_window), scale), None
    indices, masks = step.indices(heads, key_heads, size), step.masks(sliding_window, heads // key_heads)
    queries, key, value = (each[0].transpose(0, 1).reshape(-1, size).to(layer.dtype) for each in (query, key, value))
    layer[0].view(-1).index_copy_(0, indices.key_writes, key.flatten())
    layer[1].view(-1, size).index_copy_(0, indices.value_writes, value)
    stacks = zip(queries.index_select(0, indices.queries).split(indices.sizes), indices.sources, masks, strict=True)
    work = [(q.view(len(mask), key_heads, -1, size), source, mask) for q, source, mask in stacks]

    if not step.in_parts:
        outputs = []
        for q, source, mask in work:
            assert isinstance(source, _Copies)
            width = q.shape[2] * key_heads // heads
            sinks = None if s_aux is None else s_aux.view(key_heads, -1, 1).repeat(1, width, 1)
            keys, values = source.blocks(step.pool, layer, len(q))
            outputs.append(attend(q, keys, values, mask, options, sinks).reshape(-1, size))
        return torch.cat(outputs)[indices.parts].view(1, tokens, heads, size), None
    wide = step.pool.wide_layers
    while True:
        in_float32 = layer.dtype == torch.float32 or module.layer_idx in wide
        parts = [
            _attend_to_part(q.float() if in_float32 else q, source, mask, step.pool, layer, options)
            for q, source, mask in work
        ]
        output, peaks = _joined(parts, indices, None if s_aux is None else s_aux.repeat(tokens))
        if in_float32 or peaks.abs().max() <= LARGEST_SHORT_SCORE:
            return output.view(1, tokens, heads, size), None
        wide.add(module.layer_idx)


def _attend_to_part(
    query: Tensor, source: _Copies | _Pages, mask: Tensor, pool: Cache, layer: Tensor, options: dict[str, Any]
) -> tuple[Tensor, Tensor, Tensor]:
    """The output as if there were no other part, each query's highest score, and that score's share."""
    if isinstance(source, _Pages):
        scores = source.product(query, layer[0].view(*layer.shape[1:3], -1, PAGE))
    else:
        keys, values = source.blocks(pool, layer, len(query))
        scores = query @ keys.to(query.dtype).mT
    scale, softcap = options.get("scaling") or query.shape[3] ** -0.5, options.get("softcap")
    if softcap is not None:
        scores, scale = scores.mul_(scale / softcap).tanh_(), softcap
    shares = torch.add(mask, scores, alpha=scale, out=scores).softmax(-1)
    # No share is negative, so their bits are in order as whole numbers, which compare four times as fast.
    largest = shares.view(getattr(torch, f"int{8 * shares.itemsize}")).amax(-1).view(shares.dtype)
    shares = shares.to(layer.dtype)
    output = source.product(shares, layer[1]) if isinstance(source, _Pages) else shares @ values
    return output.flatten(0, 2), scores.amax(-1).flatten(), largest.flatten()


def _joined(
    parts: list[tuple[Tensor, Tensor, Tensor]], indices: _Indices, sinks: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each query's output, and its highest score."""
    outputs, scores, shares = (torch.cat(each) for each in zip(*parts, strict=True))
    scores, shares = (each.index_select(0, indices.parts).float() for each in (scores, shares))
    peaks = torch.segment_reduce(scores, "max", lengths=indices.owners.bincount(), unsafe=True)
    weights = (scores - peaks.index_select(0, indices.owners)).exp_().div_(shares)
    totals = indices.owners.bincount(weights)
    weights /= (totals if sinks is None else totals + (sinks - peaks).exp()).index_select(0, indices.owners)
    weights = weights.to(outputs.dtype)
    return embedding_bag(indices.parts, outputs, indices.offsets, mode="sum", per_sample_weights=weights), peaks


AttentionInterface.register(IMPLEMENTATION, paged_attention)
