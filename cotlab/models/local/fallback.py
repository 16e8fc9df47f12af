"""Batches through transformers' own `generate`, for what the engine does not serve."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from cotlab.models.local import hardware
from cotlab.models.local.hooks import has_hooks
from cotlab.models.local.job import TokenJob, choose
from cotlab.models.local.passes import reset_dynamic_rope, running


def generate(network: Any, jobs: list[TokenJob], batch_size: int, pad_token: int) -> Iterator[TokenJob]:
    """Yields the jobs of each batch when it ends, and halves the batch when memory runs out."""
    jobs = sorted(jobs, key=lambda job: job.length)
    while jobs := [job for job in jobs if not job.finish_reason]:
        batch = jobs[:batch_size]
        try:
            with hardware.surviving_out_of_memory(can_shrink=len(batch) > 1):
                _finish(network, batch, pad_token)
        finally:  # so that Ctrl-C loses no reply that had ended
            yield from (job for job in batch if job.finish_reason)
        if not all(job.finish_reason for job in batch):
            batch_size = len(batch) // 2
            hardware.release(network.device)


def _finish(network: Any, jobs: list[TokenJob], pad_token: int) -> None:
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
