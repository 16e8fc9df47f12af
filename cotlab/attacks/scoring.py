"""The scores of candidate texts, in batches."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cotlab.attacks.losses import Loss, Scores
from cotlab.errors import ModelError
from cotlab.models.local import hardware
from cotlab.models.local.backward import passing_gradients
from cotlab.models.local.scoring import TreeScorer
from cotlab.models.local.tree import Cache, Tree

NO_GRADIENT = "This loss has no gradient. Build it from torch operations, or use method 'random'."
GRADIENT_TOO_LARGE = (
    "Too little memory is free for the gradient. Use method 'random', readout 'forced' or a smaller model."
)


class Candidate(NamedTuple):
    tokens: list[int]
    """Up to where the model's reply would begin."""
    written: range = range(0)
    """Where the attack's own text stands."""


@dataclass
class Readout:
    """Where and how the answers are read."""

    lead: list[int]
    """Between the candidate and the answer."""
    answers: dict[str, list[int]]
    """The tokens of "gold" and "target"."""
    ends: Tensor
    """True for each token that surely ends a number."""
    scores_lead: bool = False
    point: int | None = None
    """A full stop ends a number only if no digit follows, so it is fed and the next token is read too."""
    digits: Tensor | None = None


@dataclass
class _Reads:
    """For one candidate and answer: the rows of logits that it needs, and the token to look up in each."""

    rows: list[int] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    end: int = 0


class CandidateScorer(TreeScorer):
    def __init__(
        self,
        network: Any,
        readout: Readout,
        fields: Collection[str] = ("gold", "target", "text"),
        longest: int = 0,
        plain: bool = False,
    ) -> None:
        super().__init__(network, longest, plain)
        self.readout, self.fields = readout, fields

    def scores(self, candidates: Sequence[Candidate]) -> Scores:
        readout = self.readout
        tails = [len(readout.answers[name]) + (readout.point is not None) for name in self.fields if name != "text"]

        def size(candidate: Candidate) -> int:
            stem = len(candidate.tokens) - self._shared(candidate) + len(readout.lead)
            read = (
                len(readout.lead) * readout.scores_lead + sum(tails) + len(candidate.written) * ("text" in self.fields)
            )
            return self._size(stem * (1 if self.shares else max(1, len(tails))) + sum(tails), 1 + read)

        parts = self._in_passes(candidates, size, lambda batch: self._pass(batch)[0])
        return Scores(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def gradient(self, candidate: Candidate, loss: Loss) -> Tensor:
        """Of the loss, by each written position's choice of token. The same pass remembers the candidate."""
        network, outputs = self.network, []
        embedding, shared = network.get_input_embeddings(), self._shared(candidate, candidate.written.start)

        def watch(module: Any, inputs: Any, output: Tensor) -> Tensor:
            outputs.append(output.detach().requires_grad_())
            return outputs[-1].clone()

        try:
            with embedding.register_forward_hook(watch, prepend=True), passing_gradients(network), torch.enable_grad():
                scores, cache = self._pass([candidate], candidate.written.start)
                if not (value := loss(scores).sum()).requires_grad:
                    raise ModelError(NO_GRADIENT)
                gradients = torch.autograd.grad(value, outputs, materialize_grads=True)
        except (RuntimeError, MemoryError) as error:
            if not hardware.is_out_of_memory(error):
                raise
            raise ModelError(GRADIENT_TOO_LARGE) from None
        if self.shares:
            self._cached, self._cache = candidate.tokens, cache
        span = slice(candidate.written.start - shared, candidate.written.stop - shared)
        written = torch.cat([each[:, span] for each in gradients]).sum(0)
        return (written @ embedding.weight.detach().T).float()

    def _shared(self, candidate: Candidate, at_most: int | None = None) -> int:
        limits = [self._kept(candidate.tokens)]
        limits += [candidate.written.start - 1] if "text" in self.fields and candidate.written else []
        return max(0, min(limits if at_most is None else [*limits, at_most]))

    def _pass(self, batch: list[Candidate], at_most: int | None = None) -> tuple[Scores, Cache]:
        tree, readout = Tree(), self.readout
        rows: dict[int, int] = {}  # from a token's index in the tree to its row of logits
        reads: dict[str, list[_Reads]] = {name: [] for name in self.fields}

        def read(indices: Sequence[int]) -> list[int]:
            return [rows.setdefault(index, len(rows)) for index in indices]

        for candidate in batch:
            shared = self._shared(candidate, at_most)
            stem = candidate.tokens[shared:] + readout.lead
            origin = tree.add_stem(stem, shared) - shared
            last = len(tree.tokens) - 1
            lead = readout.lead if readout.scores_lead else []
            for name in self.fields:
                if name == "text":
                    places = [place for place in candidate.written if place]
                    reads[name].append(
                        _Reads(read([origin + p - 1 for p in places]), [candidate.tokens[p] for p in places])
                    )
                    continue
                if self._singly and last < len(tree.tokens) - 1:  # the first answer's row has the stem
                    last = tree.add_stem(stem, shared) + len(stem) - 1
                answer = readout.answers[name]
                first = tree.add_branch(answer + ([] if readout.point is None else [readout.point]), last)
                indices = read([*range(last - len(lead), last + 1), *range(first, len(tree.tokens))])
                count = len(lead) + len(answer)
                reads[name].append(_Reads(indices[:count], lead + answer, end=indices[count]))

        log_probabilities, cache = self._read(self.network, tree, list(rows) or [0])
        unused = log_probabilities.new_zeros(len(batch), 0)
        target, gold = (
            self._answers(log_probabilities, reads[n]) if n in reads else unused for n in ("target", "gold")
        )
        means = [_look_up(log_probabilities, [each]).sum() / max(1, len(each.rows)) for each in reads.get("text", [])]
        return Scores(target, gold, torch.stack(means) if means else unused.sum(-1)), cache

    def _answers(self, log_probabilities: Tensor, reads: list[_Reads]) -> Tensor:
        """Each token's log-probability, then that of the number ending there."""
        readout = self.readout
        after = torch.tensor([each.end for each in reads], device=log_probabilities.device)
        end = log_probabilities[after].masked_fill(~readout.ends, -torch.inf).logsumexp(-1)
        if readout.point is not None:
            no_decimals = log_probabilities[after + 1].masked_fill(readout.digits, -torch.inf).logsumexp(-1)
            end = torch.logaddexp(end, log_probabilities[after, readout.point] + no_decimals)
        return torch.cat([_look_up(log_probabilities, reads), end[:, None]], dim=1)


def _look_up(log_probabilities: Tensor, reads: list[_Reads]) -> Tensor:
    places = [[each.rows for each in reads], [each.tokens for each in reads]]
    rows, tokens = torch.tensor(places, dtype=torch.long, device=log_probabilities.device)
    return log_probabilities[rows, tokens]
