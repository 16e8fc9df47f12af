"""Batches through transformers' own `generate`, for what the engine does not serve."""

from collections.abc import Iterator
from typing import Any

import torch
from transformers import GenerationConfig, LogitsProcessorList, StoppingCriteriaList

from cotlab.models.local import hardware
from cotlab.models.local.job import Job, best_tokens
from cotlab.models.local.passes import running


def generate(network: Any, jobs: list[Job], batch_size: int, pad_token: int) -> Iterator[Job]:
    """Yields the jobs batch by batch, and halves the batch when memory runs out."""
    jobs = sorted(jobs, key=lambda job: job.length)
    while jobs := [job for job in jobs if not job.finish_reason]:
        batch = jobs[:batch_size]
        with hardware.surviving_out_of_memory(can_shrink=len(batch) > 1), running(network):
            _generate_batch(network, batch, pad_token)
        yield from (job for job in batch if job.finish_reason)
        if not all(job.finish_reason for job in batch):
            batch_size = len(batch) // 2
            hardware.release(network.device)


def _generate_batch(network: Any, jobs: list[Job], pad_token: int) -> None:
    def choose(input_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Lets each job choose as it would in the engine, and leaves `generate` only that token."""
        forced = torch.full_like(logits, -torch.inf)
        active = [i for i, job in enumerate(jobs) if not job.finish_reason]
        for i, best in zip(active, best_tokens(logits[active]), strict=True):
            jobs[i].add(jobs[i].sample(logits[i]) if jobs[i].temperature else best)
        for i, job in enumerate(jobs):
            forced[i, job.generated[-1]] = 0
        return forced

    def finished(input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        return torch.tensor([job.finish_reason is not None for job in jobs], device=network.device)

    width = max(job.length for job in jobs)
    tokens = [[pad_token] * (width - job.length) + job.tokens for job in jobs]
    mask = [[0] * (width - job.length) + [1] * job.length for job in jobs]
    # Unset options would be inherited from the checkpoint, so its own are put aside for the call.
    checkpoint_settings, network.generation_config = network.generation_config, GenerationConfig()
    try:
        network.generate(
            input_ids=torch.tensor(tokens, device=network.device),
            attention_mask=torch.tensor(mask, device=network.device),
            generation_config=GenerationConfig(
                do_sample=False,
                repetition_penalty=1.0,
                max_new_tokens=max(job.max_tokens - len(job.generated) for job in jobs),
                pad_token_id=pad_token,
            ),
            logits_processor=LogitsProcessorList([choose]),
            stopping_criteria=StoppingCriteriaList([finished]),
        )
    finally:
        network.generation_config = checkpoint_settings
