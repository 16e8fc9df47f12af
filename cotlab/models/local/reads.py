"""Which queries read which cells in one step, in few calls and with little padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cotlab.models.local.cache import Seat

# The unit of cost is one query looking at one cell.
CELL_COST = 10
CPU_CALL_COST, GPU_CALL_COST = 4000, 1_000_000
MOST_QUERIES, MOST_SCORES, MOST_CELLS = 128, 2**20, 2**16
"""These bound the memory of one call."""
UNSEEN = 2**30
"""The position of a cell that a query must not see."""


class Feed(NamedTuple):
    """The tokens that one row puts through the model in one step."""

    seat: Seat
    start: int
    tokens: list[int]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class Read(NamedTuple):
    """One call: a stack of blocks of cells, each with its own queries."""

    queries: np.ndarray
    """(block, query): its index among the step's tokens, or -1 for padding."""
    positions: np.ndarray
    """(block, query, cell): where the cell stands in that query's text."""
    cells: np.ndarray
    """(block, cell)"""


@dataclass
class _Family:
    """Rows that share much of their text. They read the union of their cells, so that a shared one is read once."""

    cells: list[np.ndarray] = field(default_factory=list)
    members: list[tuple[range, np.ndarray]] = field(default_factory=list)
    """Each one's queries, and where its cells stand in the union."""
    width: int = 0
    length: int = 0

    def add(self, queries: range, cells: np.ndarray, shared: int) -> None:
        columns = np.arange(self.length - shared, self.length - shared + len(cells))
        if shared:
            columns[:shared] = self.members[-1][1][:shared]
        self.members.append((queries, columns))
        self.cells.append(cells[shared:])
        self.width, self.length = self.width + len(queries), self.length + len(cells) - shared


def _cost(width: int, length: int) -> int:
    return length * (CELL_COST + width)


def _families(feeds: Sequence[Feed]) -> list[_Family]:
    """Rows are admitted in sorted order, so each is compared with the one before it alone."""
    families, before, first = [_Family()], np.empty(0, int), 0
    for feed in feeds:
        all_queries = range(first, first := first + len(feed.tokens))
        for offset in range(0, len(all_queries), MOST_QUERIES):
            queries = all_queries[offset : offset + MOST_QUERIES]
            cells = feed.seat.cells(0, feed.start + offset + len(queries))
            last, both = families[-1], min(len(cells), len(before))
            shared = int((cells[:both] == before[:both]).sum())  # texts that have parted never meet again
            joined = _cost(last.width + len(queries), last.length + len(cells) - shared)
            if joined > min(MOST_SCORES, _cost(last.width, last.length) + _cost(len(queries), len(cells))):
                families.append(_Family())
            families[-1].add(queries, cells, shared if families[-1] is last else 0)
            before = cells
    return [family for family in families if family.members]


def _stacks(families: list[_Family], call_cost: int) -> Iterator[list[_Family]]:
    """Stacks families of like shape while the padding costs less than a call."""
    stack: list[_Family] = []
    width = length = 0
    for family in sorted(families, key=lambda family: (family.width.bit_length(), family.length)):
        apart = len(stack) * _cost(width, length) + _cost(family.width, family.length) + call_cost
        width, length, blocks = max(width, family.width), max(length, family.length), len(stack) + 1
        if stack and (blocks * _cost(width, length) > min(apart, 2 * MOST_SCORES) or blocks * length > MOST_CELLS):
            yield stack
            stack, width, length = [], family.width, family.length
        stack.append(family)
    if stack:
        yield stack


def copied_reads(feeds: Sequence[Feed], on_cpu: bool) -> Iterator[Read]:
    for stack in _stacks(_families(feeds), CPU_CALL_COST if on_cpu else GPU_CALL_COST):
        # A matrix kernel is compiled for each shape, so lengths are rounded.
        shape = (len(stack), max(each.width for each in stack), -(-max(each.length for each in stack) // 32) * 32)
        queries, positions = np.full(shape[:2], -1), np.full(shape, UNSEEN, np.int32)
        cells = np.zeros((shape[0], shape[2]), int)
        for block, family in enumerate(stack):
            cells[block, : family.length] = np.concatenate(family.cells)
            first = 0
            for own, columns in family.members:
                queries[block, first : first + len(own)] = own
                positions[block, first : first + len(own)][:, columns] = np.arange(len(columns))
                first += len(own)
        yield Read(queries, positions, cells)
