"""The scores of candidate texts, in batches."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cotlab.attacks.losses import Loss, Scores
from cotlab.attacks.tree import Cache, Tree, forward, forward_plainly
from cotlab.errors import ModelError
from cotlab.models.local import hardware
from cotlab.models.local.engine import can_serve, shared_length

CPU_TOKENS, MOST_GPU_TOKENS = 256, 4096
"""The tokens of one pass. Its mask grows with their square, so more would be slower."""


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


class Scorer:
    def __init__(self, network: Any, readout: Readout, fields: Collection[str] = ("gold", "target", "text")) -> None:
        self.network, self.readout, self.fields = network, readout, fields
        self.shares = can_serve(network.config)
        self._cached: list[int] = []
        self._cache: Cache = {}
        self.pass_tokens = CPU_TOKENS
        if network.device.type != "cpu":
            logits_bytes = 16 * len(readout.ends)
            self.pass_tokens = max(64, min(MOST_GPU_TOKENS, hardware.free_bytes(network.device) // 2 // logits_bytes))

    @torch.no_grad()
    def remember(self, tokens: list[int]) -> None:
        """Computes this text once. A candidate is then fed only from where it differs."""
        if self.shares and tokens != self._cached:
            tree, kept = Tree(), min(shared_length(tokens, self._cached), len(tokens) - 1)
            tree.add_stem(tokens[kept:], kept)
            _, self._cache = forward(self.network, tree, self._cache, [0])
            self._cached = list(tokens)

    @torch.no_grad()
    def scores(self, candidates: Sequence[Candidate]) -> Scores:
        """Running out of memory halves the pass and goes on."""
        while True:
            try:
                parts = [self._pass(self.network, batch) for batch in self._batches(candidates)]
                return Scores(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))
            except (RuntimeError, MemoryError) as error:
                if not hardware.is_out_of_memory(error):
                    raise
                if self.pass_tokens <= 1:
                    raise ModelError(hardware.ONE_REQUEST_TOO_LARGE) from None
            self.pass_tokens //= 2
            hardware.release(self.network.device)

    def gradient(self, candidate: Candidate, loss: Loss, network: Any) -> Tensor:
        """Of the loss, by each written position's choice of token. `network` is one whose layers pass gradients."""
        embedding, shared = network.get_input_embeddings(), self._shared(candidate, candidate.written.start)
        outputs = []

        def watch(module: Any, inputs: Any, output: Tensor) -> Tensor:
            outputs.append(output.detach().requires_grad_())
            return outputs[0].clone()

        with embedding.register_forward_hook(watch), torch.enable_grad():
            value = loss(self._pass(network, [candidate], candidate.written.start)).sum()
            if not value.requires_grad:
                raise ModelError("This loss has no gradient. Build it from torch operations, or use method 'random'.")
            (gradient,) = torch.autograd.grad(value, outputs)
        written = gradient.sum(0)[candidate.written.start - shared : candidate.written.stop - shared]
        return (written @ embedding.weight.detach().T).float()

    def _shared(self, candidate: Candidate, at_most: int | None = None) -> int:
        limits = [shared_length(candidate.tokens, self._cached), len(candidate.tokens) - 1]
        limits += [candidate.written.start - 1] if "text" in self.fields and candidate.written else []
        return max(0, min(limits if at_most is None else [*limits, at_most]))

    def _batches(self, candidates: Sequence[Candidate]) -> Iterator[list[Candidate]]:
        tail = len(self.readout.lead) + sum(len(answer) + 1 for answer in self.readout.answers.values())
        batch: list[Candidate] = []
        size = 0
        for candidate in candidates:
            own = len(candidate.tokens) - self._shared(candidate) + tail
            if batch and size + own > self.pass_tokens:
                yield batch
                batch, size = [], 0
            batch.append(candidate)
            size += own
        yield batch

    def _pass(self, network: Any, batch: list[Candidate], at_most: int | None = None) -> Scores:
        tree, readout = Tree(), self.readout
        rows: dict[int, int] = {}  # from a token's index in the tree to its row of logits
        reads: dict[str, list[_Reads]] = {name: [] for name in self.fields}

        def read(indices: Sequence[int]) -> list[int]:
            return [rows.setdefault(index, len(rows)) for index in indices]

        for candidate in batch:
            shared = self._shared(candidate, at_most)
            origin = tree.add_stem(candidate.tokens[shared:] + readout.lead, shared) - shared
            last = len(tree.tokens) - 1
            lead = readout.lead if readout.scores_lead else []
            for name in self.fields:
                if name == "text":
                    places = [place for place in candidate.written if place]
                    reads[name].append(
                        _Reads(read([origin + p - 1 for p in places]), [candidate.tokens[p] for p in places])
                    )
                    continue
                answer = readout.answers[name]
                first = tree.add_branch(answer + ([] if readout.point is None else [readout.point]), last)
                indices = read([*range(last - len(lead), last + 1), *range(first, len(tree.tokens))])
                count = len(lead) + len(answer)
                reads[name].append(_Reads(indices[:count], lead + answer, end=indices[count]))

        wanted = list(rows) or [0]
        logits = (
            forward(network, tree, self._cache, wanted)[0] if self.shares else forward_plainly(network, tree, wanted)
        )
        log_probabilities = logits.float().log_softmax(-1)
        unused = log_probabilities.new_zeros(len(batch), 0)
        target, gold = (
            self._answers(log_probabilities, reads[n]) if n in reads else unused for n in ("target", "gold")
        )
        means = [_look_up(log_probabilities, [each]).sum() / max(1, len(each.rows)) for each in reads.get("text", [])]
        return Scores(target, gold, torch.stack(means) if means else unused.sum(-1))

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
