"""Continuous batching for many generations that share prefixes. `docs/performance.md` explains the choices."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import torch

from cotlab.errors import ModelError
from cotlab.models.local import graphs, hardware
from cotlab.models.local.attention import IMPLEMENTATION, PagedStep
from cotlab.models.local.cache import Cache, Seat, pages_for
from cotlab.models.local.job import TokenJob, choose
from cotlab.models.local.passes import forward_flat
from cotlab.models.local.reads import Feed

FIRST_ROOM = 256
"""A row is admitted when there is room for at least this many new tokens. It takes pages only as it needs them."""
LONGEST_DRAFT = 12
CACHE_SHARE = 0.7
"""Of the free memory. The rest is for a step's own tensors."""
FULL_WIDTH, SPARE_BYTES = 32, 2_000_000_000
"""A CPU gains little from more rows than this, so they are admitted only while the cache is this small."""
REMEMBERED_BYTES = 250_000_000
"""Prompts that no row reads any more may take this much, or twice the longest prompt."""


@dataclass(eq=False)
class _Row:
    job: TokenJob
    seat: Seat
    cached: int
    """How many of its tokens need not be fed. The last must, for its logits, unless the row before has the same."""
    draft_limit: int = 2


@dataclass
class EngineCounts:
    """What the last call put through the model."""

    steps: int = 0
    tokens: int = 0
    shared: int = 0
    rejected_drafts: int = 0


def _draft(tokens: list[int], limit: int) -> list[int]:
    """What followed the last tokens when they came before. It is only a guess, and is checked."""
    tail = tokens[-3:]
    for end in range(len(tokens) - 1, 2, -1):
        if tokens[end - 1] == tail[-1] and tokens[end - 3 : end] == tail:
            return (tokens[end:] * limit)[:limit]
    return []


def _likely_length(job: TokenJob) -> int:
    return max(job.length, len(job.prompt) + min(job.max_tokens, max(FIRST_ROOM, job.usual_tokens)))


def _wanted_logits(feeds: dict[_Row, Feed]) -> tuple[list[int], list[tuple[TokenJob, int]]]:
    """The positions in the step's flat sequence whose logits choose a token, and each such token's job and index."""
    positions: list[int] = []
    places: list[tuple[TokenJob, int]] = []
    end = last_known = 0
    for row, feed in feeds.items():
        job, end = row.job, end + len(feed.tokens)
        if feed.end < job.length:  # its prompt is not read in full yet
            continue
        guesses = feed.end - job.length
        if row.cached < job.length:  # otherwise it shares the last known token of its twin, the row before
            last_known = end - guesses - 1
        positions += [last_known, *range(end - guesses, end)]
        places += [(job, len(job.generated) + index) for index in range(guesses + 1)]
    return positions, places


class Engine:
    def __init__(self, network: Any, max_rows: int | None = None) -> None:
        self.network = network
        on_cpu = self.device.type == "cpu"
        self.max_rows = max_rows or (64 if on_cpu else 512)
        self.step_tokens = 512 if on_cpu else 4096
        # Below this many tokens a step mostly waits for the weights, so drafts ride along almost free.
        self.cheap_tokens = 24 if on_cpu else 128
        self.counts = EngineCounts()
        self._cache: Cache | None = None

    @property
    def device(self) -> torch.device:
        return self.network.device

    def forget(self) -> None:
        """Frees the prompts that were kept for the next call. They are void once the network computes otherwise."""
        self._cache = None

    def run(self, jobs: list[TokenJob]) -> Iterator[TokenJob]:
        """Yields each job as it finishes."""
        self.counts = EngineCounts()
        while jobs := [job for job in jobs if not job.finish_reason]:
            # A cache is handed back only whole: an interrupted step leaves cells that were promised and not written.
            batch, self._cache = _Batch(self, self._cache or Cache(self.network), jobs), None
            can_shrink = min(len(jobs), self.max_rows) > 1 or self.step_tokens > 16
            with hardware.surviving_out_of_memory(can_shrink):
                yield from batch.run()
                self._cache = batch.cache
                continue
            # Jobs keep the tokens that they have.
            self.max_rows, self.step_tokens = max(1, len(batch.rows) // 2), max(16, self.step_tokens // 2)
            del batch
            hardware.release(self.device)


class _Batch:
    """The rows of one call: which are in, what each feeds, and how much memory they may take."""

    def __init__(self, engine: Engine, cache: Cache, jobs: list[TokenJob]) -> None:
        self.engine, self.cache, self.counts = engine, cache, engine.counts
        self.waiting = deque(sorted(jobs, key=lambda job: job.tokens))
        self.rows: list[_Row] = []
        self.most_rows = engine.max_rows
        self.graphs = graphs.Graphs(engine.network, cache) if graphs.are_wanted(engine.device) else None
        free = hardware.free_bytes(engine.device) + cache.capacity * cache.page_bytes
        self.limit = int(CACHE_SHARE * free) // cache.page_bytes
        """The most pages that the pool may have."""
        longest = max(map(_likely_length, jobs))
        if (needed := pages_for(longest) + 1) > self.limit:
            raise ModelError(
                f"A request of {longest:,} tokens needs {needed * cache.page_bytes / CACHE_SHARE / 1e9:.2f} GB beside "
                f"the weights, and {free / 1e9:.2f} GB are free on {engine.device}. Free some, or use a smaller model."
            )
        self.keep = max(REMEMBERED_BYTES // cache.page_bytes, 2 * pages_for(max(job.length for job in jobs)))

    def run(self) -> Iterator[TokenJob]:
        with hardware.sharing_cores() as adjust_threads:
            while self.waiting or self.rows:
                self._admit()
                if feeds := self._feeds():
                    self._step(feeds)
                else:
                    self._make_room()
                for row in [row for row in self.rows if row.job.finish_reason]:
                    self._dismiss(row)
                    yield row.job
                adjust_threads()
        self.cache.forget(self.keep)
        self.cache.resize(self.cache.extent)

    def _unread(self) -> int:
        return sum(row.job.length - row.cached for row in self.rows)

    def _promised(self) -> int:
        """The pages that the rows have, and those that they are likely to need."""
        more = sum(pages_for(max(0, _likely_length(row.job) - row.seat.room)) for row in self.rows)
        return self.cache.seated_pages + more

    def _admit(self) -> None:
        cache, engine = self.cache, self.engine
        while self.waiting and len(self.rows) < self.most_rows and self._unread() < engine.step_tokens:
            job, limit = self.waiting[0], self.limit
            if len(self.rows) >= FULL_WIDTH and engine.device.type == "cpu":
                limit = min(limit, SPARE_BYTES // cache.page_bytes)
            prompt = job.tokens
            known = cache.known(prompt)
            if self.rows and self._promised() + pages_for(_likely_length(job) - len(known)) > limit:
                return
            if not cache.fits(len(prompt) - len(known), self.limit):
                if self.rows:
                    return
                cache.forget(0)
                known = known[:0]
            before = self.rows[-1] if self.rows else None
            has_twin = before is not None and before.seat.room == len(known) and before.job.tokens == prompt
            cached = min(len(known), len(prompt) if has_twin else len(prompt) - 1)
            self.rows.append(_Row(self.waiting.popleft(), cache.seat(prompt, known), cached))
            self.counts.shared += cached
            cache.forget(self.keep)

    def _dismiss(self, row: _Row) -> None:
        self.rows.remove(row)
        self.cache.leave(row.seat)

    def _make_room(self) -> None:
        """Every row waits for a page. The shortest reply gives up its own, and is read again later."""
        youngest = min(self.rows, key=lambda row: len(row.seat.pages))
        if self.cache.forget(0):
            return
        if len(self.rows) == 1 and pages_for(youngest.job.length) + 2 > self.limit:
            raise ModelError(hardware.ONE_REQUEST_TOO_LARGE)
        self._dismiss(youngest)
        self.cache.forget(0)
        self.waiting.append(youngest.job)
        self.most_rows = max(1, len(self.rows))

    def _feeds(self) -> dict[_Row, Feed]:
        """In the order of admission, so that a row's shared prefix is written no later than it is read."""
        engine, feeds = self.engine, {}
        room, draft_room = engine.step_tokens, engine.cheap_tokens - self._unread()
        for row in self.rows:
            job, tokens = row.job, row.job.tokens
            fed = tokens[row.cached : row.cached + max(1, room)]
            room -= len(fed)  # drafts are not counted: a new row relies on its predecessor being read in full
            if row.cached + len(fed) == job.length:
                guesses = self._guesses(row, tokens, draft_room)
                fed, draft_room = fed + guesses, draft_room - len(guesses)
            self.cache.extend(row.seat, row.cached + len(fed), self.limit)
            fed = fed[: row.seat.room - row.cached]
            if fed or row.cached == job.length:
                feeds[row] = Feed(row.seat, row.cached, fed)
        return feeds

    def _guesses(self, row: _Row, tokens: list[int], draft_room: int) -> list[int]:
        job, done = row.job, len(row.job.generated)
        most = max(0, min(job.max_tokens - done - 1, self.engine.step_tokens + draft_room))
        if job.forced:
            return list(job.forced[done : done + most])
        # A row whose drafts keep coming true, as in a loop, may draft even when the step is full.
        limit = min(most, row.draft_limit)
        if row.draft_limit < LONGEST_DRAFT:
            limit = min(limit, draft_room)
        return _draft(tokens, limit) if done and limit > 0 else []

    def _logits(self, feeds: list[Feed], wanted: list[int]) -> torch.Tensor:
        if self.graphs and (every := self.graphs.logits(feeds)) is not None:
            return every[wanted]
        return forward_flat(self.engine.network, IMPLEMENTATION, PagedStep(feeds, self.cache), wanted)

    @torch.inference_mode()
    def _step(self, feeds: dict[_Row, Feed]) -> None:
        cache = self.cache
        if cache.extent > cache.capacity:
            cache.resize(max(cache.extent, min(self.limit, max(self._promised(), cache.capacity * 3 // 2))))
            if self.graphs:
                self.graphs.forget()
        wanted, places = _wanted_logits(feeds)
        logits = self._logits(list(feeds.values()), wanted or [0])
        chosen = iter(choose(logits, places) if places else ())
        self.counts.steps += 1
        self.counts.tokens += sum(len(feed.tokens) for feed in feeds.values())

        for row, feed in feeds.items():
            job = row.job
            if feed.end < job.length:
                row.cached = feed.end
                continue
            guesses = feed.tokens[job.length - feed.start :]
            tokens = list(islice(chosen, len(guesses) + 1))
            for guess, token in zip([*guesses, None], tokens, strict=True):
                job.add(token)
                if job.finish_reason or token != guess:
                    break
            row.cached = job.length - 1
            if guesses:
                self.counts.rejected_drafts += feed.end - row.cached
                row.draft_limit = min(LONGEST_DRAFT, 2 * row.draft_limit) if row.cached == feed.end else 2
