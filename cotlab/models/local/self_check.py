"""Compares cotlab's own attention with a plain forward pass, on devices that the tests have not run on."""

from typing import Any

import torch
from torch import Tensor

from cotlab.errors import first_line
from cotlab.models.local.architectures import batchable_length
from cotlab.models.local.engine import Engine
from cotlab.models.local.job import TokenJob
from cotlab.models.local.passes import running
from cotlab.models.local.scoring import TreeScorer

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


def _errors(network: Any, tokens: list[int]) -> Tensor:
    """The mean errors in writing a reply, in scoring, and in an attack's scoring. The rows share a prefix."""
    prompt, rest = tokens[: len(tokens) // 2], tokens[len(tokens) // 2 :]
    written, scored = TokenJob(0, tokens, NEW_TOKENS), TokenJob(1, prompt, len(rest), forced=rest)
    list(Engine(network).run([written, scored]))
    with torch.no_grad(), running(network):
        logits = network(input_ids=torch.tensor([written.tokens], device=network.device)).logits
    plain = logits[0, :-1].float().cpu().log_softmax(-1)
    each = plain[range(len(plain)), written.tokens[1:]]
    of_rest = each[len(prompt) - 1 : len(tokens) - 1]
    scorer = TreeScorer(network, len(tokens))
    scorer.remember(prompt)
    errors = [
        (plain.amax(-1) - each)[-NEW_TOKENS:].mean(),  # not the tokens themselves: rounding may break a tie
        (of_rest.new_tensor(list(scored.log_probabilities.values())) - of_rest).abs().mean(),
        (scorer.sums([prompt], [rest])[0] - of_rest.sum()).abs() / len(rest),
    ]
    return torch.stack(errors)
