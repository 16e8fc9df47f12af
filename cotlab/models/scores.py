"""Log-probabilities in the shape of replies, so that they are stored, resumed and counted in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from cotlab.errors import ModelError
from cotlab.models.base import SCORE, Completion, Model, Request
from cotlab.seeding import digest

SCORES_AT_ONCE = 64


@dataclass(frozen=True)
class ScoreRequest(Request):
    continuation: str = ""

    @classmethod
    def of(cls, request: Request, continuation: str) -> "ScoreRequest":
        """Without the sampling settings, which do not shape a score."""
        return cls(request.prompt, request.prefill, 1, continuation=continuation, **request.additions)

    @property
    def plain(self) -> Request:
        return Request(self.prompt, self.prefill, **self.additions)

    def key(self, model_identity: str) -> str:
        return digest("score", super().key(model_identity), self.continuation)


def nested(requests: Sequence[Request], continuations: Sequence[str]) -> list[list[int]]:
    """Their indices, in groups that one pass can score: the first text of a group begins with each of the others."""
    texts = [
        (replace(request, prefill="").key(""), request.prefill + continuation)
        for request, continuation in zip(requests, continuations, strict=True)
    ]
    groups: list[list[int]] = []
    longest = ("", "")
    for index in sorted(range(len(texts)), key=texts.__getitem__, reverse=True):
        chat, text = texts[index]
        if chat != longest[0] or not longest[1].startswith(text):
            groups.append([])
            longest = chat, text
        groups[-1].append(index)
    return groups


class ScoringModel(Model):
    """A model whose reply to a `ScoreRequest` is another model's score."""

    def __init__(self, model: Model) -> None:
        if not callable(model.score):
            raise ModelError(f"{model.name} gives no log-probabilities: it has no `score(requests, continuations)`.")
        self.model, self.name, self.fingerprint = model, model.name, model.fingerprint
        self.charges = model.charges
        self.batch_size = model.batch_size or SCORES_AT_ONCE

    def count_tokens(self, request: Any) -> int:
        return self.model.count_tokens(replace(request.plain, prefill=request.prefill + request.continuation))

    def complete(self, requests: Sequence[Any]) -> list[Completion]:
        asked = [request.plain for request in requests], [request.continuation for request in requests]
        scores = self.model.score(*asked)
        if len(scores) != len(requests):
            raise ModelError(f"{self.name} gave {len(scores)} scores for {len(requests)} requests; give one each.")
        read = {first: self.count_tokens(requests[first]) for first, *_ in nested(*asked)}
        return [
            Completion(repr(float(score)), SCORE, prompt_tokens=read.get(index, 0), completion_tokens=0)
            for index, score in enumerate(scores)
        ]
