"""One request as tokens, and how its next token is chosen. The engine and the fallback share this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from cotlab.errors import ModelError
from cotlab.seeding import digest

NOT_FINITE = "The model's logits are not finite, so its replies would be noise. Try dtype='float32'."


@dataclass(eq=False)
class Job:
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

    def sample(self, logits: torch.Tensor) -> int:
        """Draws with noise seeded by the request and the position, so that neighbours cannot change the draw."""
        scores = logits.float() / self.temperature
        generator = torch.Generator(scores.device).manual_seed(int(digest(self.seed, len(self.generated))[:15], 16))
        # The Gumbel-max draw: unlike a search of the cumulative sum, it barely feels rounding in the logits.
        noisy = scores - torch.empty_like(scores).exponential_(generator=generator).clamp_(min=1e-30).log()
        token = int(noisy.argmax())
        if self.top_p < 1:
            shares = scores.softmax(-1)
            # Sorting the vocabulary is slow, and is needed only if the winner may be outside the top p.
            if (shares * (shares >= shares[token])).sum() - shares[token] > self.top_p - 1e-4:
                ordered, order = shares.sort(descending=True)
                noisy[order[ordered.cumsum(-1) - ordered >= self.top_p]] = -torch.inf
                token = int(noisy.argmax())
        return token


def best_tokens(logits: torch.Tensor) -> Sequence[int]:
    best = logits.max(-1)
    if not best.values.isfinite().all():
        raise ModelError(NOT_FINITE)
    return best.indices.tolist()
