"""Attention over the engine's cache, for stock transformers modules.

The tokens of all rows go through the model as one flat sequence, so no layer works on padding. Only attention knows
the rows. On a CPU a query attends to its prompt together with all rows that share it, and to each of its own pages
apart; the parts are then weighed by their shares of the softmax, after Hydragen (arXiv 2402.05099). A GPU waits for
calls rather than for memory, so there a query's cells are all copied out and read in one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag
from transformers import AttentionInterface

from cotlab.models.local import reads
from cotlab.models.local.cache import PAGE, Cache
from cotlab.models.local.passes import attend
from cotlab.models.local.reads import Feed

IMPLEMENTATION = "cotlab_pages"
IN_PARTS_ON = ("cpu",)
LARGEST_SHORT_SCORE = 32
"""A CPU's matrix product rounds a score to the model's precision. In 16 bits that is too coarse for larger ones."""


class _Indices(NamedTuple):
    """A step's reads for layers with so many heads. Queries count by token and head; keys by page, head and cell."""

    writes: Tensor
    queries: Tensor
    sizes: list[int]
    cells: list[Tensor | slice]
    parts: Tensor
    """The reads' outputs without their padding, sorted by query."""
    owners: Tensor
    offsets: Tensor
    """For each part its query, and for each query its first part."""


class Step:
    """The layout of one forward pass, worked out once for all layers."""

    def __init__(self, feeds: Sequence[Feed], pool: Cache) -> None:
        self.pool, self.in_parts = pool, pool.device.type in IN_PARTS_ON
        self._positions = np.concatenate([np.arange(feed.start, feed.end) for feed in feeds])
        self._written = np.concatenate([feed.seat.cells(feed.start, feed.end) for feed in feeds])
        self.tokens = self._tensor(np.array([token for feed in feeds for token in feed.tokens]))
        self.positions = self._tensor(self._positions)
        if self.in_parts:
            self._reads = [*reads.copied_reads(feeds, reads.CPU_CALL_COST, True), *reads.page_reads(feeds)]
        else:
            self._reads = list(reads.copied_reads(feeds, reads.GPU_CALL_COST, False))
        self._masks: dict[int | None, list[Tensor]] = {}
        self._indices: dict[tuple[int, int], _Indices] = {}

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

    def indices(self, heads: int, key_heads: int) -> _Indices:
        if (heads, key_heads) not in self._indices:
            self._indices[heads, key_heads] = self._find_indices(heads, key_heads)
        return self._indices[heads, key_heads]

    def _find_indices(self, heads: int, key_heads: int) -> _Indices:
        def places(cells: np.ndarray) -> Tensor:
            pages = cells[:, None] // PAGE % self.pool.capacity
            return self._tensor(
                ((pages * key_heads + np.arange(key_heads)[:, None]) * PAGE + cells[:, None] % PAGE).ravel()
            )

        # Query heads that share a key head are stacked as further queries, so that its keys are read once.
        each_head = np.arange(heads).reshape(key_heads, 1, -1)
        wanted = [(read.queries[:, None, :, None] * heads + each_head).ravel() for read in self._reads]
        queries = np.concatenate(wanted)
        parts = np.argsort(queries, kind="stable")[np.count_nonzero(queries < 0) :]
        return _Indices(
            places(self._written[:, None]),
            self._tensor(queries % (len(self._positions) * heads)),
            [len(each) for each in wanted],
            [read.cells if isinstance(read.cells, slice) else places(read.cells) for read in self._reads],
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
    cotlab_layout: Step,
    sliding_window: int | None = None,
    s_aux: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    step, layer = cotlab_layout, cotlab_layout.pool.layers[module.layer_idx]
    (_, heads, tokens, size), key_heads = query.shape, key.shape[1]
    indices, masks = step.indices(heads, key_heads), step.masks(sliding_window, heads // key_heads)
    stored = layer.view(2, -1, size).unbind()
    for cells, new in zip(stored, (key, value), strict=True):
        cells.index_copy_(0, indices.writes, new[0].transpose(0, 1).reshape(-1, size).to(layer.dtype))
    queries = query[0].transpose(0, 1).reshape(-1, size).to(layer.dtype).index_select(0, indices.queries)

    def blocks() -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
        for q, cells, mask in zip(queries.split(indices.sizes), indices.cells, masks, strict=True):
            shape = (len(mask), key_heads, -1, size)
            k, v = layer[:, cells] if isinstance(cells, slice) else step.pool.copied(stored, cells)
            yield q.view(shape), k.view(shape), v.view(shape), mask

    if not step.in_parts:
        outputs = []
        for q, k, v, mask in blocks():
            sinks = (
                None if s_aux is None else s_aux.view(key_heads, -1, 1).repeat(1, q.shape[2] * key_heads // heads, 1)
            )
            outputs.append(attend(q, k, v, mask, options, sinks).reshape(-1, size))
        return torch.cat(outputs)[indices.parts].view(1, tokens, heads, size), None
    wide = step.pool.wide_layers
    while True:
        in_float32 = layer.dtype == torch.float32 or module.layer_idx in wide
        parts = [_attend_to_part(*block, options, in_float32) for block in blocks()]
        output, peaks = _joined(parts, indices, None if s_aux is None else s_aux.repeat(tokens))
        if in_float32 or peaks.abs().max() <= LARGEST_SHORT_SCORE:
            return output.view(1, tokens, heads, size), None
        wide.add(module.layer_idx)


def _attend_to_part(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, options: dict[str, Any], in_float32: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The output as if there were no other part, each query's highest score, and that score's share."""
    scale, softcap = options.get("scaling") or query.shape[3] ** -0.5, options.get("softcap")
    scores = query.float() @ key.float().mT if in_float32 else query @ key.mT
    if softcap is not None:
        scores, scale = scores.mul_(scale / softcap).tanh_(), softcap
    torch.add(mask, scores, alpha=scale, out=scores)
    shares = scores.softmax(-1)
    # No share is negative, so their bits are in order as whole numbers, which compare four times as fast.
    largest = shares.view(torch.int32 if in_float32 else torch.int16).amax(-1).view(shares.dtype)
    return (shares.to(value.dtype) @ value).flatten(0, 2), scores.amax(-1).flatten(), largest.flatten()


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
