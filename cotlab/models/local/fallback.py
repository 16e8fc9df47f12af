"""Batches through transformers' own `generate`, for what the engine does not serve."""

import copy
import sys
from collections.abc import Iterator
from queue import SimpleQueue
from threading import Thread
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from cotlab.models.local import hardware
from cotlab.models.local.hooks import has_hooks
from cotlab.models.local.job import Job, choose
from cotlab.models.local.passes import reset_dynamic_rope, running


def generate(network: Any, jobs: list[Job], batch_size: int, pad_token: int) -> Iterator[Job]:
    """Yields each job as it finishes, and halves the batch when memory runs out."""
    jobs = sorted(jobs, key=lambda job: job.length)
    while jobs := [job for job in jobs if not job.finish_reason]:
        batch = jobs[:batch_size]
        with hardware.surviving_out_of_memory(can_shrink=len(batch) > 1):
            yield from _Batch(network, batch, pad_token).run()
            continue
        batch_size = len(batch) // 2
        hardware.release(network.device)


class _Batch:
    """`generate` returns only when its last row ends. So it runs in a thread, which waits while a job is handed on."""

    def __init__(self, network: Any, jobs: list[Job], pad_token: int) -> None:
        # Unset options would be inherited from the checkpoint, so a shallow copy runs without them.
        self.network = copy.copy(network)
        self.network.generation_config = GenerationConfig()
        # Only a hook can tell whether earlier tokens are fed again, so only then does the user's choice count.
        self.use_cache = network.generation_config.use_cache is not False or not has_hooks(network)
        self.jobs, self.pad_token, self.abandoned = jobs, pad_token, False
        self.events: SimpleQueue[Job | BaseException | None] = SimpleQueue()
        self.go_on: SimpleQueue[None] = SimpleQueue()

    def run(self) -> Iterator[Job]:
        thread = Thread(target=self._work, daemon=True)
        thread.start()
        try:
            while isinstance(event := self.events.get(), Job):
                yield event
                self.go_on.put(None)
            if event:
                raise event
        finally:
            self.abandoned = True
            self.go_on.put(None)
            if not sys.is_finalizing():
                thread.join()

    def _work(self) -> None:
        jobs, device = self.jobs, self.network.device
        width = max(job.length for job in jobs)
        tokens = [[self.pad_token] * (width - job.length) + job.tokens for job in jobs]
        mask = [[0] * (width - job.length) + [1] * job.length for job in jobs]
        try:
            reset_dynamic_rope(self.network)
            with running(self.network):
                self.network.generate(
                    input_ids=torch.tensor(tokens, device=device),
                    attention_mask=torch.tensor(mask, device=device),
                    generation_config=GenerationConfig(
                        do_sample=False,
                        use_cache=self.use_cache,
                        repetition_penalty=1.0,
                        max_new_tokens=max(job.max_tokens - len(job.generated) for job in jobs),
                        pad_token_id=self.pad_token,
                    ),
                    logits_processor=LogitsProcessorList([self._choose]),
                    stopping_criteria=StoppingCriteriaList([self._finished]),
                )
            self.events.put(None)
        except BaseException as error:
            self.events.put(error)

    def _choose(self, input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Lets each job choose as it would in the engine, and leaves `generate` only that token."""
        active = [i for i, job in enumerate(self.jobs) if not job.finish_reason]
        places = [(self.jobs[i], len(self.jobs[i].generated)) for i in active]
        for (job, _), token in zip(places, choose(logits[active], places), strict=True):
            job.add(token)
            if job.finish_reason and not self.abandoned:
                self.events.put(job)
                self.go_on.get()
        forced = torch.full_like(logits, -torch.inf)
        for i, job in enumerate(self.jobs):
            forced[i, job.generated[-1]] = 0
        return forced

    def _finished(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        return torch.tensor([self.abandoned or bool(job.finish_reason) for job in self.jobs], device=input_ids.device)
