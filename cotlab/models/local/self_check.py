"""Compares cotlab's own attention with a plain forward pass, on devices that the tests have not run on."""

from typing import Any

import torch
from torch import Tensor

from cotlab.errors import first_line
from cotlab.models.local.architectures import batchable_length
from cotlab.models.local.engine import Engine
from cotlab.models.local.fallback import plain_logits
from cotlab.models.local.job import TokenJob
from cotlab.models.local.tree import Tree, forward

TESTED_DEVICES = ("cpu",)
TEXT = "Ana has 3 red hats and 14 blue cups. Ben has 5 red hats and 27 blue cups. So Ana has 3 red hats and"
NEW_TOKENS = 6
TOLERANCE, TOLERANCE_IN_16_BITS = 0.02, 0.25
"""For the mean error of a token's log-probability."""


def engine_fault(network: Any, tokenizer: Any) -> str | None:
    """What goes wrong when the engine runs this network, or None."""
    if network.device.type in TESTED_DEVICES:
        return None
    tokens = tokenizer.encode(TEXT)[: batchable_length(network.config) - NEW_TOKENS]
    try:
        error = float(_errors(network, tokens).max())
    except Exception as raised:  # a missing kernel may raise anything
        return first_line(raised)
    if error <= (TOLERANCE if network.dtype.itemsize > 2 else TOLERANCE_IN_16_BITS):
        return None
    return f"its log-probabilities are off by {error:.2g}"


@torch.no_grad()
def _errors(network: Any, tokens: list[int]) -> Tensor:
    """The mean errors in writing a reply, in scoring, and in an attack's scoring. The rows share a prefix."""
    prompt, rest = tokens[: len(tokens) // 2], tokens[len(tokens) // 2 :]
    written, scored = TokenJob(0, tokens, NEW_TOKENS), TokenJob(1, prompt, len(rest), forced=rest)
    list(Engine(network).run([written, scored]))
    plain = plain_logits(network, [written.tokens], 0, hooked=False)[0, :-1].float().cpu().log_softmax(-1)
    each = plain[range(len(plain)), written.tokens[1:]]
    of_rest = each[len(prompt) - 1 : len(tokens) - 1]
    errors = [
        (plain.amax(-1) - each)[-NEW_TOKENS:],  # not the tokens themselves: rounding may break a tie
        of_rest.new_tensor(list(scored.log_probabilities.values())) - of_rest,
        _scored_in_a_tree(network, prompt, rest) - of_rest,
    ]
    return torch.stack([error.abs().mean() for error in errors])


def _scored_in_a_tree(network: Any, prompt: list[int], rest: list[int]) -> Tensor:
    cached, fed = Tree(), Tree()
    cached.add_stem(prompt, 0)
    fed.add_branch(rest[:-1], fed.add_stem(prompt[-1:], len(prompt) - 1))
    logits, _ = forward(network, fed, forward(network, cached, {}, [0])[1], list(range(len(rest))))
    return logits.float().cpu().log_softmax(-1)[range(len(rest)), rest]
