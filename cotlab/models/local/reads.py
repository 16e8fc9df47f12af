"""Which queries read which cells in one step, in few calls and with little padding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cotlab.models.local.cache import PAGE, Seat, pages_for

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
    cells: np.ndarray | slice
    """(block, cell) to copy them out, or pages to read in place."""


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


def _with_queries(feeds: Sequence[Feed]) -> Iterator[tuple[Feed, range]]:
    first = 0
    for feed in feeds:
        yield feed, range(first, first := first + len(feed.tokens))


def _families(feeds: Sequence[Feed], prompts_only: bool) -> list[_Family]:
    """Rows are admitted in sorted order, so each is compared with the one before it alone."""
    families, before = [_Family()], np.empty(0, int)
    for feed, all_queries in _with_queries(feeds):
        for offset in range(0, len(all_queries), MOST_QUERIES):
            queries = all_queries[offset : offset + MOST_QUERIES]
            end = feed.start + offset + len(queries)
            cells = feed.seat.prompt[:end] if prompts_only else feed.seat.cells(0, end)
            if not len(cells):
                continue
            last, both = families[-1], min(len(cells), len(before))
            shared = int((cells[:both] == before[:both]).sum())  # texts that have parted never meet again
            joined = _cost(last.width + len(queries), last.length + len(cells) - shared)
            if joined > min(MOST_SCORES, _cost(last.width, last.length) + _cost(len(queries), len(cells))):
                families.append(_Family())
            families[-1].add(queries, cells, shared if families[-1] is last else 0)
            before = cells
    return [family for family in families if family.members]


def _runs(widths: Sequence[int], cells: Callable[[int, int], int], call_cost: int) -> Iterator[slice]:
    """Joins neighbours while the padding costs less than a call. `cells(first, last)` is how many a run reads."""
    first, width, cost = 0, 0, 0
    for index, own in enumerate(widths):
        alone, length = _cost(own, cells(index, index)), cells(first, index)
        joined = _cost(max(width, own), length)
        if index and (joined > min(cost + alone + call_cost, 2 * MOST_SCORES) or length > MOST_CELLS):
            yield slice(first, index)
            first, width, cost = index, own, alone
        else:
            width, cost = max(width, own), joined
    if widths:
        yield slice(first, len(widths))


def copied_reads(feeds: Sequence[Feed], call_cost: int, prompts_only: bool) -> Iterator[Read]:
    families = sorted(_families(feeds, prompts_only), key=lambda family: (family.width.bit_length(), family.length))
    lengths = [family.length for family in families]
    widths = [family.width for family in families]
    for run in _runs(widths, lambda first, last: (last + 1 - first) * max(lengths[first : last + 1]), call_cost):
        # A matrix kernel is compiled for each shape, so lengths are rounded.
        shape = (len(families[run]), max(widths[run]), -(-max(lengths[run]) // 32) * 32)
        queries, positions = np.full(shape[:2], -1), np.full(shape, UNSEEN, np.int32)
        cells = np.zeros((shape[0], shape[2]), int)
        for block, family in enumerate(families[run]):
            cells[block, : family.length] = np.concatenate(family.cells)
            first = 0
            for own, columns in family.members:
                queries[block, first : first + len(own)] = own
                positions[block, first : first + len(own)][:, columns] = np.arange(len(columns))
                first += len(own)
        yield Read(queries, positions, cells)


def page_reads(feeds: Sequence[Feed]) -> Iterator[Read]:
    """Each row's own pages, where they lie."""
    found = []
    for feed, queries in _with_queries(feeds):
        first = len(feed.seat.prompt)
        for index, page in enumerate(feed.seat.pages[: pages_for(max(0, feed.end - first))]):
            position = first + index * PAGE
            found.append((page, position, queries[max(0, position - feed.start) :]))
    found.sort()
    widths = [len(queries) for *_, queries in found]
    for run in _runs(widths, lambda first, last: (found[last][0] + 1 - found[first][0]) * PAGE, CPU_CALL_COST):
        pages = slice(found[run][0][0], found[run][-1][0] + 1)
        readers = np.full((pages.stop - pages.start, max(widths[run])), -1)
        starts = np.zeros((len(readers), 1, 1), np.int32)
        for page, position, queries in found[run]:
            readers[page - pages.start, : len(queries)], starts[page - pages.start] = queries, position
        yield Read(readers, starts + np.arange(PAGE, dtype=np.int32), pages)
