"""Continuous batching for many short generations that share prefixes. `docs/performance.md` explains the choices."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from cotlab.models.local import hardware
from cotlab.models.local.architectures import key_shapes
from cotlab.models.local.attention import IMPLEMENTATION, Feed, Step
from cotlab.models.local.job import Job, best_tokens
from cotlab.models.local.passes import forward_flat

FIRST_ROOM = 256
"""A slot first has room for at least this many new tokens. A row that outgrows it gets more if memory allows, and
otherwise goes on in a later, narrower pass."""
LONGEST_DRAFT = 12


@dataclass
class _Row:
    job: Job
    cached: int
    """How many of its tokens are in its slot."""
    prefix_from: int | None = None
    draft_limit: int = 2


class _Shape(NamedTuple):
    slots: int
    length: int
    width: int
    """How many numbers one token keeps, over all layers."""


@dataclass
class Counts:
    """What the last call put through the model."""

    steps: int = 0
    tokens: int = 0
    shared: int = 0
    rejected_drafts: int = 0


def shared_length(first: list[int], second: list[int]) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )


def _draft(tokens: list[int], limit: int) -> list[int]:
    """What followed the last tokens when they came before. It is only a guess, and is checked."""
    tail = tokens[-3:]
    for end in range(len(tokens) - 1, 2, -1):
        if tokens[end - 1] == tail[-1] and tokens[end - 3 : end] == tail:
            return (tokens[end:] * limit)[:limit]
    return []


class Engine:
    def __init__(self, network: Any, max_rows: int | None = None) -> None:
        self.network, self.key_shapes = network, key_shapes(network.config)
        on_cpu = self.device.type == "cpu"
        self.max_rows = max_rows or (64 if on_cpu else 512)
        self.step_tokens = 512 if on_cpu else 4096
        # Below this many tokens a step mostly waits for the weights, so drafts ride along almost free.
        self.cheap_tokens = 24 if on_cpu else 128
        self.counts = Counts()

    @property
    def device(self) -> torch.device:
        return self.network.device

    def run(self, jobs: list[Job]) -> Iterator[Job]:
        """Yields each job as it finishes."""
        self.counts = Counts()
        while jobs := [job for job in jobs if not job.finish_reason]:
            # One very long request must not set the length of every slot.
            typical = sorted(map(self._room, jobs))[len(jobs) // 2]
            chosen = sorted((job for job in jobs if self._room(job) <= 2 * typical), key=lambda job: job.tokens)
            shape = self._cache_shape(chosen)
            with hardware.surviving_out_of_memory(can_shrink=shape.slots > 1 or self.step_tokens > 16):
                yield from self._pass(deque(chosen), shape)
                continue
            # Jobs keep the tokens that they have.
            self.max_rows, self.step_tokens = max(1, shape.slots // 2), max(16, self.step_tokens // 2)
            hardware.release(self.device)

    @staticmethod
    def _room(job: Job) -> int:
        return len(job.prompt) + min(job.max_tokens, max(FIRST_ROOM, job.usual_tokens, 4 * len(job.generated)))

    def _cache_shape(self, jobs: list[Job]) -> _Shape:
        length, width = max(map(self._room, jobs)), sum(2 * heads * size for heads, size in self.key_shapes)
        return _Shape(max(1, min(len(jobs), self.max_rows, self._budget() // (length * width))), length, width)

    def _budget(self) -> int:
        return hardware.cache_budget(self.network) // self.network.dtype.itemsize

    def _layer_cache(self, layer: int, slots: int, length: int) -> torch.Tensor:
        heads, size = self.key_shapes[layer]
        return torch.zeros(2, slots, heads, length, size, dtype=self.network.dtype, device=self.device)

    @torch.inference_mode()
    def _grow(self, cache: list[torch.Tensor], kept: list[int], slots: int, length: int) -> None:
        """The kept slots move to the front. It goes layer by layer, so that the cache is never held twice."""
        for layer, old in enumerate(cache):
            cache[layer] = self._layer_cache(layer, slots, length)
            cache[layer][:, : len(kept), :, : old.shape[3]] = old[:, kept]

    def _pass(self, waiting: deque[Job], shape: _Shape) -> Iterator[Job]:
        """Runs the jobs, which are sorted, until each has finished or has filled a slot that cannot grow."""
        (slots, length, width), budget = shape, self._budget()
        cache = [self._layer_cache(layer, slots, length) for layer in range(len(self.key_shapes))]
        rows: dict[int, _Row] = {}
        previous: tuple[int, list[int]] = (0, [])
        while waiting or rows:
            unread = sum(row.job.length - row.cached for row in rows.values())
            while waiting and len(rows) < slots and unread < self.step_tokens:
                # In sorted order no earlier job shares more with this one than the one just before it.
                job, (source, source_tokens) = waiting.popleft(), previous
                shared = shared_length(job.tokens[:-1], source_tokens)
                slot = source if source not in rows else next(s for s in range(slots) if s not in rows)
                rows[slot] = _Row(job, shared, source if shared and slot != source else None)
                previous = (slot, job.tokens)
                unread += job.length - shared
                self.counts.shared += shared
            self._step(rows, cache, draft_room=self.cheap_tokens - unread)
            for slot in [slot for slot, row in rows.items() if row.job.finish_reason]:
                yield rows.pop(slot).job
            if full := [slot for slot, row in rows.items() if row.job.length > length]:
                needed, longer = min(slots, len(rows) + len(waiting)), length + length // 2 + 1
                if needed * longer * width <= budget:
                    self._grow(cache, list(rows), needed, longer)
                    slots, length, rows, previous = needed, longer, dict(enumerate(rows.values())), (0, [])
                else:
                    rows = {slot: row for slot, row in rows.items() if slot not in full}

    def _feeds(self, rows: dict[int, _Row], length: int, draft_room: int) -> dict[int, Feed]:
        """In the order of admission, so that only the newest row can be left with part of its prompt."""
        feeds, room = {}, self.step_tokens
        for slot, row in rows.items():
            job, tokens = row.job, row.job.tokens
            fed = tokens[row.cached : row.cached + max(1, room)]
            # A row whose drafts keep coming true, as in a loop, may draft even when the step is full.
            limit = row.draft_limit if row.draft_limit == LONGEST_DRAFT else min(row.draft_limit, draft_room)
            limit = min(
                limit, length - job.length, job.max_tokens - len(job.generated) - 1, self.step_tokens + draft_room
            )
            room -= len(fed)  # drafts are not counted: a new row relies on its predecessor being read in full
            if job.generated and row.cached == job.length - 1 and limit > 0:
                fed += _draft(tokens, limit)
                draft_room -= len(fed) - 1
            feeds[slot] = Feed(slot, row.cached, fed, row.prefix_from)
        return feeds

    @torch.inference_mode()
    def _step(self, rows: dict[int, _Row], cache: list[torch.Tensor], draft_room: int) -> None:
        feeds = self._feeds(rows, cache[0].shape[3], draft_room)
        ordered = [feeds[slot] for slot in sorted(feeds)]
        step = Step(ordered, cache)
        step.copies = [feed for feed in feeds.values() if feed.prefix_from is not None]
        wanted: list[int] = []  # logits are needed after a row's last known token, and after each drafted one
        first_logit, offset = {}, 0
        for feed in ordered:
            first_logit[feed.slot] = len(wanted)
            wanted += range(offset + rows[feed.slot].job.length - 1 - feed.start, offset + len(feed.tokens))
            offset += len(feed.tokens)
        logits = self._forward(step, wanted or [0])
        best = best_tokens(logits)
        self.counts.steps += 1
        self.counts.tokens += offset

        for slot, feed in feeds.items():
            row, job = rows[slot], rows[slot].job
            row.prefix_from = None
            if feed.end < job.length:
                row.cached = feed.end
                continue
            draft = feed.tokens[job.length - feed.start :]
            for i, guess in enumerate([*draft, None], start=first_logit[slot]):
                job.add(job.sample(logits[i]) if job.temperature else best[i])
                if job.finish_reason or job.generated[-1] != guess:
                    break
            row.cached = job.length - 1
            if draft:
                self.counts.rejected_drafts += feed.end - row.cached
                row.draft_limit = min(LONGEST_DRAFT, 2 * row.draft_limit) if row.cached == feed.end else 2

    def _forward(self, step: Step, wanted: list[int]) -> torch.Tensor:
        return forward_flat(self.network, IMPLEMENTATION, step, wanted)
