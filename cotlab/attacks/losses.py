"""What an attack minimises. A loss is a function from `Scores` to a tensor with one number for each candidate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from cotlab.errors import InputError, check_choice, first_line


@dataclass
class Scores:
    """Log-probabilities, with a row for each candidate. Only those that a loss reads are computed."""

    target: Tensor
    """Of each token of the wrong answer, and last of its end. Under the continued readout the chain's come first."""
    gold: Tensor
    """The same for the right answer."""
    text: Tensor
    """The mean over the tokens that the attack wrote."""


Loss = Callable[[Scores], Tensor]


def likelihood(scores: Scores) -> Tensor:
    """-log P(the wrong answer)"""
    return -scores.target.sum(-1)


def unlikelihood(scores: Scores) -> Tensor:
    """-log(1 - P(the gold answer))"""
    gold = scores.gold.sum(-1).double().clamp(max=-1e-9)  # a model that is certain would give infinity
    return -torch.where(gold < -1, torch.log1p(-gold.exp()), torch.log(-torch.expm1(gold)))


def margin(scores: Scores) -> Tensor:
    """log P(the gold answer) - log P(the wrong answer)"""
    return scores.gold.sum(-1) - scores.target.sum(-1)


def mellowmax(scores: Scores, alpha: float = 1.0) -> Tensor:
    """A soft maximum of the wrong answer's token losses, so that the hardest token counts most."""
    losses = -scores.target
    return (torch.logsumexp(alpha * losses, -1) - losses.new_tensor(losses.shape[-1]).log()) / alpha


def fluency(scores: Scores) -> Tensor:
    """The log-perplexity of the attack's own text."""
    return -scores.text


LOSSES: dict[str, Loss] = {loss.__name__: loss for loss in (likelihood, unlikelihood, margin, mellowmax, fluency)}


def combine(weights: Mapping[str | Loss, float]) -> Loss:
    """A weighted sum, as in `combine({"margin": 1, "fluency": 0.1})`."""
    if not weights or not all(isinstance(weight, int | float) for weight in weights.values()):
        raise InputError("A combination maps losses to numbers, as in {'margin': 1, 'fluency': 0.1}.")
    parts = [(find_loss(loss), weight) for loss, weight in weights.items()]

    def combined(scores: Scores) -> Tensor:
        return sum(weight * loss(scores) for loss, weight in parts)

    return combined


def find_loss(choice: str | Loss | Mapping[str | Loss, float]) -> Loss:
    if isinstance(choice, Mapping):
        return combine(choice)
    if callable(choice):
        return choice
    check_choice("loss", choice, LOSSES)
    return LOSSES[choice]


def fields_read_by(loss: Loss) -> set[str]:
    """Tries the loss on made-up scores, which also shows a faulty one before any work is done."""
    read: set[str] = set()

    class Watched(Scores):
        def __getattribute__(self, name: str) -> Tensor:
            read.add(name)
            return super().__getattribute__(name)

    made_up = -torch.ones(3, 2, device="cpu")
    try:
        values = loss(Watched(made_up, 2 * made_up, made_up[:, 0]))
    except (TypeError, AttributeError) as error:
        raise InputError(f"A loss takes one argument, with .target, .gold and .text: {first_line(error)}.") from error
    if not isinstance(values, Tensor) or values.shape != (3,):
        raise InputError("A loss must return a tensor with one number for each candidate.")
    return read & {"target", "gold", "text"}
