"""A maker's top-k. It is no setting of a run: it comes with the maker's temperature and top-p."""

from dataclasses import dataclass

from cotlab.models.base import Request
from cotlab.seeding import digest


@dataclass(frozen=True)
class TopKRequest(Request):
    top_k: int = 0
    """Only so many of the likeliest tokens are sampled from, before top-p applies."""

    def key(self, model_identity: str) -> str:
        return digest("top_k", super().key(model_identity), self.top_k)
