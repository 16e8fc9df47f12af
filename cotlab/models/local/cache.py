"""Where the keys and values of tokens are kept, so that a prefix is computed and stored once, across calls too.

A *cell* holds one token's keys and values, and a *page* is `PAGE` neighbouring cells. A reply takes whole pages from
the pool's start. Prompts are packed cell by cell from its end, in pages with negative numbers. The pool grows in the
middle, so no number ever changes.
"""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
import torch

from cotlab.models.local.architectures import key_shapes

PAGE = 64


def pages_for(tokens: int) -> int:
    return math.ceil(tokens / PAGE)


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )


def _pages_of(cells: np.ndarray) -> list[int]:
    return np.unique(cells // PAGE).tolist()


@dataclass
class Seat:
    """One row's part of the cache: the cells of its prompt, which others may read too, then pages of its own."""

    prompt: np.ndarray
    pages: list[int] = field(default_factory=list)

    @property
    def room(self) -> int:
        return len(self.prompt) + PAGE * len(self.pages)

    def cells(self, start: int, end: int) -> np.ndarray:
        own = np.arange(max(0, start - len(self.prompt)), max(0, end - len(self.prompt)))
        return np.concatenate([self.prompt[start:end], np.array(self.pages, int)[own // PAGE] * PAGE + own % PAGE])


class Cache:
    def __init__(self, network: Any) -> None:
        self.dtype, self.device = network.dtype, network.device
        shapes = key_shapes(network.config)
        self.page_bytes = PAGE * self.dtype.itemsize * sum(2 * heads * size for heads, size in shapes)
        self.layers = [self._zeros(0, heads, size) for heads, size in shapes]
        """Each is (key or value, page, head, cell, size)."""
        self._scratch = self._zeros(0, 1, 1).flatten()
        self._prompts: dict[tuple[int, ...], np.ndarray] = {}  # the one that was used last comes last
        self._sorted: list[tuple[int, ...]] = []
        self._seated: Counter[int] = Counter()
        self._remembered: Counter[int] = Counter()
        self._spare_cells = np.empty(0, int)  # what the last prompt left of its page

    @property
    def capacity(self) -> int:
        return self.layers[0].shape[1]

    @property
    def seated_pages(self) -> int:
        return len(self._seated)

    @property
    def extent(self) -> int:
        """How many pages the pool must have."""
        return sum(self._ends())

    def _taken(self) -> set[int]:
        return {*self._seated, *self._remembered, *_pages_of(self._spare_cells)}

    def _ends(self) -> tuple[int, int]:
        taken = self._taken()
        return max(0, max(taken, default=-1) + 1), max(0, -min(taken, default=0))

    def _free_pages(self, numbers: Iterable[int], wanted: int) -> list[int]:
        taken = self._taken() if wanted > 0 else set()
        return [page for _, page in zip(range(wanted), (n for n in numbers if n not in taken), strict=False)]

    def known(self, tokens: Sequence[int]) -> np.ndarray:
        """The cells of as many of these tokens as are there."""
        place = bisect_left(self._sorted, tuple(tokens))
        # In sorted order, no prompt shares more with this one than its neighbours do.
        matches = [(shared_length(tokens, other), other) for other in self._sorted[max(0, place - 1) : place + 1]]
        length, source = max(matches, default=(0, ()))
        if not length:
            return np.empty(0, int)
        self._prompts[source] = self._prompts.pop(source)
        return self._prompts[source][:length]

    def seat(self, tokens: Sequence[int], known: np.ndarray) -> Seat:
        """The caller must fill the new cells no later than it reads them for another row."""
        new = len(tokens) - len(known)
        self._seated.update(held := _pages_of(known))
        pages = np.array(self._free_pages(count(-1, -1), pages_for(new - len(self._spare_cells))), int)
        free = np.concatenate([self._spare_cells, (pages[:, None] * PAGE + np.arange(PAGE)).ravel()])
        cells, self._spare_cells = np.concatenate([known, free[:new]]), free[new:]
        self._seated.update(set(_pages_of(cells)).difference(held))
        if new:
            self._prompts[tuple(tokens)] = cells
            self._remembered.update(_pages_of(cells))
            insort(self._sorted, tuple(tokens))
        return Seat(cells)

    def extend(self, seat: Seat, length: int, limit: int) -> None:
        """Gives the seat room for so many tokens, or for as many as a pool of `limit` pages allows."""
        if length > seat.room:
            first_beyond = limit - self._ends()[1]
            pages = self._free_pages(range(first_beyond), pages_for(length - seat.room))
            seat.pages += pages
            self._seated.update(pages)

    def leave(self, seat: Seat) -> None:
        self._seated -= Counter([*_pages_of(seat.prompt), *seat.pages])

    def forget(self, keep: int) -> bool:
        """Drops the oldest prompts until those that no row reads take at most so many pages. Says if it dropped any."""
        before = len(self._prompts)
        while len(self._remembered.keys() - self._seated.keys()) > keep:
            oldest = next(iter(self._prompts))
            self._remembered -= Counter(_pages_of(self._prompts.pop(oldest)))
            del self._sorted[bisect_left(self._sorted, oldest)]
        if not keep:
            self._spare_cells = self._spare_cells[:0]
        return len(self._prompts) < before

    def fits(self, new_tokens: int, limit: int) -> bool:
        """Whether a prompt with so many new tokens, and a first page for its reply, fit a pool of `limit` pages."""
        replies, prompts = self._ends()
        needed = self._free_pages(count(-1, -1), pages_for(new_tokens - len(self._spare_cells)))
        return max(replies, self._free_pages(count(), 1)[0] + 1) + max(prompts, -min(needed, default=0)) <= limit

    @torch.inference_mode()
    def resize(self, pages: int) -> None:
        """Layer by layer, so that the pool is never held twice."""
        replies, prompts = (min(end, self.capacity) for end in self._ends())  # too much is harmless: it is masked
        self._scratch = self._scratch.new_empty(0)
        for index, old in enumerate(self.layers):
            new = self.layers[index] = self._zeros(pages, old.shape[2], old.shape[4])
            new[:, :replies] = old[:, :replies]
            new[:, pages - prompts :] = old[:, old.shape[1] - prompts :]

    def copied(self, stored: Sequence[torch.Tensor], rows: torch.Tensor) -> Sequence[torch.Tensor]:
        """These rows of a layer's keys and values, until the next call. Fresh memory would cost more than the copy."""
        size = 2 * len(rows) * stored[0].shape[1]
        if len(self._scratch) < size:
            self._scratch = self._scratch.new_empty(size + size // 2)
        copies = self._scratch[:size].view(2, len(rows), -1)
        return [torch.index_select(each, 0, rows, out=copy) for each, copy in zip(stored, copies, strict=True)]

    def _zeros(self, pages: int, heads: int, size: int) -> torch.Tensor:
        """A cell that is masked is still multiplied, so it must not hold NaN."""
        shape = (2, pages, heads, PAGE, size)
        if self.device.type != "cpu" or not pages:
            return torch.zeros(shape, dtype=self.dtype, device=self.device)
        # NumPy's zeros take neither time nor memory until they are written.
        return torch.from_numpy(np.zeros(shape, f"i{self.dtype.itemsize}")).view(self.dtype)
