"""Decoding steps of fixed shapes, captured as CUDA graphs, so that a step is one launch instead of a thousand.

This has never run on a GPU, so it is used only where `COTLAB_CUDA_GRAPHS=1`.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from cotlab.errors import CotlabWarning, first_line
from cotlab.models.local import hardware
from cotlab.models.local.cache import Cache
from cotlab.models.local.passes import attend, forward_flat
from cotlab.models.local.reads import Feed

IMPLEMENTATION = "cotlab_fixed"
MOST_CELLS = 2**18
"""Each token copies out all that it sees, so a step with a long prompt in it is left to the usual way."""


def are_wanted(device: torch.device) -> bool:
    return device.type == "cuda" and os.environ.get("COTLAB_CUDA_GRAPHS") == "1"


def capture(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """The same work on the same tensors, as one launch."""
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        work()  # libraries must set themselves up outside a graph
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


class _FixedStep:
    """One tensor that each step of this shape overwrites. A row is a token, its position, and the cells it sees."""

    def __init__(self, pool: Cache, tokens: int, cells: int) -> None:
        self.pool, self.table = pool, torch.zeros(tokens, 2 + cells, dtype=torch.long, device=pool.device)
        self.tokens, self.positions, self.cells = self.table[:, 0], self.table[:, 1], self.table[:, 2:]
        self.every_token = torch.arange(tokens, device=pool.device)
        self.replay: Callable[[], Tensor] | None = None

    def fill(self, feeds: Sequence[Feed]) -> None:
        table, row = np.zeros(self.table.shape, np.int64), 0
        for feed in feeds:
            rows, row = table[row : row + len(feed.tokens)], row + len(feed.tokens)
            rows[:, 0], rows[:, 1] = feed.tokens, range(feed.start, feed.end)
            rows[:, 2 : 2 + feed.end] = feed.seat.cells(0, feed.end)
        table[row:] = table[0]  # padding repeats a real token, and so writes nothing new
        self.table.copy_(torch.from_numpy(table))


def fixed_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    cotlab_layout: _FixedStep,
    sliding_window: int | None = None,
    s_aux: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    step, layer = cotlab_layout, cotlab_layout.pool.layers[module.layer_idx]
    _, pages, key_heads, page_size, size = layer.shape
    page, cell = step.cells // page_size % pages, step.cells % page_size
    own = step.every_token, step.positions
    for stored, new in zip(layer, (key, value), strict=True):
        stored[page[own], :, cell[own]] = new[0].transpose(0, 1).to(layer.dtype)
    keys, values = (stored[page, :, cell].transpose(1, 2) for stored in layer)
    distance = step.positions[:, None] - torch.arange(step.cells.shape[1], device=layer.device)
    hidden = (distance < 0) | (distance >= sliding_window) if sliding_window else distance < 0
    mask = layer.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)[:, None, None]
    queries = query[0].transpose(0, 1).reshape(len(mask), key_heads, -1, size).to(layer.dtype)
    sinks = None if s_aux is None else s_aux.view(key_heads, -1, 1)
    return attend(queries, keys, values, mask, options, sinks).reshape(1, len(mask), -1, size), None


AttentionInterface.register(IMPLEMENTATION, fixed_attention)


class Graphs:
    """One for each shape. Shapes are powers of two, so that there are few."""

    def __init__(self, network: Any, pool: Cache) -> None:
        self.network, self.pool, self.has_failed = network, pool, False
        self._steps: dict[tuple[int, ...], _FixedStep] = {}

    def forget(self) -> None:
        """A graph holds the addresses of the pool's tensors, so it is void when they move."""
        self._steps.clear()

    def logits(self, feeds: Sequence[Feed]) -> Tensor | None:
        """After each token, or None if this step cannot be a graph."""
        sizes = sum(len(feed.tokens) for feed in feeds), max(256, *(feed.end for feed in feeds))
        tokens, cells = (1 << (size - 1).bit_length() for size in sizes)
        if self.has_failed or tokens * cells > MOST_CELLS:
            return None
        step = self._steps.get((tokens, cells)) or _FixedStep(self.pool, tokens, cells)
        self._steps[tokens, cells] = step
        step.fill(feeds)
        try:
            step.replay = step.replay or capture(
                lambda: forward_flat(self.network, IMPLEMENTATION, step, step.every_token)
            )
        except RuntimeError as error:  # a layer that reads a value on the host, as experts' routers do
            if hardware.is_out_of_memory(error):
                raise
            self.has_failed = True
            warnings.warn(f"This model runs without CUDA graphs ({first_line(error)}).", CotlabWarning, stacklevel=2)
            return None
        return step.replay()
