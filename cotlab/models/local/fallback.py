"""transformers' own `generate` and forward pass, for what the engine does not serve."""

import copy
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from cotlab.models.local import hardware
from cotlab.models.local.architectures import batchable_length
from cotlab.models.local.hooks import has_hooks
from cotlab.models.local.job import TokenJob, choose
from cotlab.models.local.passes import reset_dynamic_rope, running


def generate(network: Any, jobs: list[TokenJob], batch_size: int, pad_token: int) -> Iterator[TokenJob]:
    """Yields the jobs of each batch when it ends."""
    return _in_batches(network, jobs, batch_size, partial(_write, pad_token=pad_token))


def score(network: Any, jobs: list[TokenJob], batch_size: int) -> Iterator[TokenJob]:
    """The same for jobs whose tokens are forced. Only those with one prompt share a batch, and on a CPU none do."""
    for _, alike in groupby(sorted(jobs, key=attrgetter("prompt")), key=attrgetter("prompt")):
        yield from _in_batches(network, list(alike), 1 if network.device.type == "cpu" else batch_size, _read)


def _in_batches(network: Any, jobs: list[TokenJob], size: int, finish: Callable[..., None]) -> Iterator[TokenJob]:
    """Halves the batch when memory runs out. A job goes alone if, with padding, it could grow too long for a batch."""
    jobs = sorted(jobs, key=lambda job: job.length)
    room = batchable_length(network.config) - jobs[-1].length
    while jobs := [job for job in jobs if not job.finish_reason]:
        batch = [job for job in jobs if job.max_tokens <= room][:size] or jobs[:1]
        try:
            with hardware.surviving_out_of_memory(can_shrink=len(batch) > 1):
                finish(network, batch)
        finally:  # so that Ctrl-C loses no reply that had ended
            yield from (job for job in batch if job.finish_reason)
        if not all(job.finish_reason for job in batch):
            size = len(batch) // 2
            hardware.release(network.device)


def selects_logits(network: Any) -> bool:
    return "logits_to_keep" in inspect.signature(network.forward).parameters


def plain_logits(network: Any, rows: list[list[int]], first: int, hooked: bool) -> torch.Tensor:
    """The logits from position `first` on, by an ordinary pass that is padded on the right. Hooks get to see all."""
    width = max(map(len, rows))
    tokens = torch.tensor([row + [0] * (width - len(row)) for row in rows], device=network.device)
    options = {"logits_to_keep": width - first} if selects_logits(network) and not hooked else {}
    reset_dynamic_rope(network)
    with running(network):
        return network(input_ids=tokens, use_cache=False, **options).logits[:, first - width :]


@torch.no_grad()
def _read(network: Any, jobs: list[TokenJob]) -> None:
    """Adds all their forced tokens to jobs that have the same prompt."""
    rows = [[*job.prompt, *job.forced] for job in jobs]
    logits = plain_logits(network, rows, len(jobs[0].prompt) - 1, has_hooks(network))
    for job, own in zip(jobs, logits, strict=True):
        for token in choose(own[: len(job.forced)], [(job, index) for index in range(len(job.forced))]):
            job.add(token)


def _write(network: Any, jobs: list[TokenJob], pad_token: int) -> None:
    """Adds tokens to the jobs until all have ended."""

    def force_our_choice(input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Each job chooses as it would in the engine, and `generate` is left only that token."""
        active = [i for i, job in enumerate(jobs) if not job.finish_reason]
        places = [(jobs[i], len(jobs[i].generated)) for i in active]
        for (job, _), token in zip(places, choose(logits[active], places), strict=True):
            job.add(token)
        forced = torch.full_like(logits, -torch.inf)
        for i, job in enumerate(jobs):
            forced[i, job.generated[-1]] = 0
        return forced

    def have_ended(input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        return torch.tensor([bool(job.finish_reason) for job in jobs], device=input_ids.device)

    settings = GenerationConfig(
        do_sample=False,
        # Only a hook can tell whether earlier tokens are fed again, so only then does the user's choice count.
        use_cache=network.generation_config.use_cache is not False or not has_hooks(network),
        repetition_penalty=1.0,
        max_new_tokens=max(job.max_tokens - len(job.generated) for job in jobs),
        pad_token_id=pad_token,
    )
    # Unset options would be inherited from the checkpoint, so a shallow copy runs without them.
    network = copy.copy(network)
    network.generation_config = GenerationConfig()
    width = max(job.length for job in jobs)
    tokens = [[pad_token] * (width - job.length) + job.tokens for job in jobs]
    mask = [[0] * (width - job.length) + [1] * job.length for job in jobs]
    reset_dynamic_rope(network)
    with running(network):
        network.generate(
            input_ids=torch.tensor(tokens, device=network.device),
            attention_mask=torch.tensor(mask, device=network.device),
            generation_config=settings,
            logits_processor=LogitsProcessorList([force_our_choice]),
            stopping_criteria=StoppingCriteriaList([have_ended]),
        )
