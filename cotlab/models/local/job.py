"""One request as tokens, and how its next token is chosen. The engine and the fallback share this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from cotlab.errors import ModelError
from cotlab.models.local.sampling import Draw, sample
from cotlab.seeding import digest

NOT_FINITE = "The model's logits are not finite, so its replies would be noise. Try dtype='float32'."
ROWS_IN_FLOAT32 = 32
"""So many rows of logits are copied at a time."""


@dataclass(eq=False)
class TokenJob:
    index: int
    prompt: list[int]
    max_tokens: int
    end_tokens: frozenset[int] = frozenset()
    should_stop: Callable[[list[int]], bool] | None = None
    """Asked after each new token, with all new tokens."""
    temperature: float = 0.0
    top_p: float = 1.0
    seed: str = ""
    generated: list[int] = field(default_factory=list)
    finish_reason: str | None = None
    usual_tokens: int = 0
    """How long such a reply tends to be, if it is known to be long."""
    forced: Sequence[int] = ()
    """Tokens to take in place of the model's choice, to learn how likely they are."""
    top_k: int = 0
    log_probabilities: dict[int, float] = field(default_factory=dict)

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.generated)

    @property
    def tokens(self) -> list[int]:
        return self.prompt + self.generated

    def add(self, token: int) -> None:
        self.generated.append(token)
        if token in self.end_tokens or (self.should_stop and self.should_stop(self.generated)):
            self.finish_reason = "stop"
        elif len(self.generated) >= self.max_tokens:
            self.finish_reason = "length"

    def draw(self, index: int) -> Draw:
        """For the new token with this index. It is seeded by the request, so that neighbours cannot change it."""
        return Draw(self.temperature, self.top_p, int(digest(self.seed, index)[:15], 16), self.top_k)


def choose(logits: torch.Tensor, places: Sequence[tuple[TokenJob, int]]) -> list[int]:
    """A token for each row of logits. Its place is a job, and the token's index among the job's new ones."""
    if not logits.amax(-1).isfinite().all():
        raise ModelError(NOT_FINITE)
    tokens = [0] * len(places)
    forced = [row for row, (job, _) in enumerate(places) if job.forced]
    sampled = [row for row, (job, _) in enumerate(places) if job.temperature]
    if len(forced) + len(sampled) < len(places):
        tokens = logits.max(-1).indices.tolist()
    if sampled:
        draws = [job.draw(index) for job, index in places if job.temperature]
        their_logits = logits if len(sampled) == len(places) else logits[sampled]  # indexing would copy them
        for row, token in zip(sampled, sample(their_logits, draws), strict=True):
            tokens[row] = token
    if forced:
        for row in forced:
            job, index = places[row]
            tokens[row] = job.forced[index]
        for row, value in zip(forced, _log_probabilities(logits, forced, tokens), strict=True):
            job, index = places[row]
            job.log_probabilities[index] = value
    return tokens


def _log_probabilities(logits: torch.Tensor, rows: list[int], tokens: list[int]) -> list[float]:
    """Of these rows' tokens. They are fetched together, since each fetch waits for the device."""
    wanted = torch.tensor([(row, tokens[row]) for row in rows], device=logits.device)
    parts = [
        logits[part[:, 0]].float().log_softmax(-1).gather(1, part[:, 1:]) for part in wanted.split(ROWS_IN_FLOAT32)
    ]
    return torch.cat(parts).flatten().tolist()
