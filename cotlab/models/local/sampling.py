"""Draws a token for each row of logits at once, with no sort of the vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

BLOCK = 256


class Draw(NamedTuple):
    temperature: float
    top_p: float
    seed: int
    top_k: int = 0
    """0 keeps every token."""


def sample(logits: Tensor, draws: Sequence[Draw]) -> list[int]:
    """A row's token depends on its own logits and draw alone.

    A token that falls outside the top p is struck out, with all that are less likely, and the row draws again. What
    is left always holds the top p whole, so the result has their exact distribution.
    """
    temperatures, top_ps = torch.tensor([draw[:2] for draw in draws], dtype=torch.float32, device=logits.device).T
    scores = (logits - logits.amax(-1, keepdim=True).float()).div_(temperatures.clamp(min=1e-30)[:, None])
    for top_k in {draw.top_k for draw in draws if 0 < draw.top_k < scores.shape[1]}:
        applies = torch.tensor([[draw.top_k == top_k] for draw in draws], device=logits.device)
        scores.masked_fill_(applies & (scores < scores.topk(top_k).values[:, -1:]), -torch.inf)
    shares = scores.softmax(-1)
    if short := -shares.shape[1] % BLOCK:
        shares = torch.nn.functional.pad(shares, (0, short))
    sources = [np.random.default_rng(draw.seed) for draw in draws]
    tokens = _race_in_blocks(shares, sources)
    # What comes before a token has at most 1 minus its share, so only an unlikely one can be outside.
    doubtful = (top_ps < 1) & (shares.gather(1, tokens[:, None])[:, 0] <= 1 - top_ps)
    chosen = tokens.tolist()
    for row in doubtful.nonzero()[:, 0].tolist():
        left = shares[row]
        while (before := _likelier(left, chosen[row])).sum() >= draws[row].top_p:
            left, chosen[row] = before, int(_race_in_blocks(before[None], sources[row : row + 1]))
    return chosen


def _likelier(shares: Tensor, token: int) -> Tensor:
    """The shares of the tokens that a stable sort would put before this one."""
    own = shares[token]
    just_below = torch.nextafter(own, own.new_zeros(()))
    parts = ((shares[:token], just_below), (shares[token:], own))
    return torch.cat([torch.threshold(part, float(bound), 0) for part, bound in parts])


def _race_in_blocks(shares: Tensor, sources: Sequence[np.random.Generator]) -> Tensor:
    """First a block of the vocabulary, then a token in it: some hundred random numbers in place of one a token."""
    blocks = shares.view(len(shares), -1, BLOCK)
    block = _race(blocks.sum(-1), sources)
    return block * BLOCK + _race(blocks[torch.arange(len(shares), device=shares.device), block], sources)


def _race(shares: Tensor, sources: Sequence[np.random.Generator]) -> Tensor:
    """The Gumbel-max draw: unlike a search of the cumulative sum, it barely feels rounding in the logits."""
    waits = np.stack([source.standard_exponential(shares.shape[1], np.float32) for source in sources])
    return (shares / torch.from_numpy(waits).to(shares.device).clamp_(min=1e-30)).argmax(-1)
