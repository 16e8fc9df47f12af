"""What a run has spent, and how many requests it may have under way. `docs/models.md` states the bound."""

import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from cotlab.errors import LimitReached
from cotlab.models.base import CHARACTERS_A_TOKEN, REFUSAL, SCORE, Completion, Model, Request

PRICE_RISE = 10
"""Each request under way has this many times its model's dearest reply set aside for it."""
BLIND_ATTEMPTS = 5
"""So many attempts that may have been billed stop a run which knows no price to count them at."""
UNLIMITED = sys.maxsize


@dataclass
class Usage:
    """What a run's replies and billed failures took, whether they were stored or are new."""

    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    served_by: dict[str, Counter[str]] = field(default_factory=dict)

    def add(self, model: Model, reply: Completion) -> None:
        self.replies += reply.error is None
        self.prompt_tokens += reply.prompt_tokens or 0
        self.completion_tokens += reply.completion_tokens or 0
        if reply.cost is not None:
            self.cost = (self.cost or 0.0) + reply.cost
        if reply.served_by and reply.error is None:
            self.served_by.setdefault(model.name, Counter())[reply.served_by] += 1


class _Limit:
    def __init__(self, name: str, most: float) -> None:
        self.name, self.most, self.spent = name, most, 0.0
        self.dearest: dict[str, float] = {}
        self.unpriced: Counter[str] = Counter()
        self.newly_unpriced: Counter[str] = Counter()
        self.ahead: defaultdict[str, float] = defaultdict(float)
        """By key, the part of `spent` that is for requests which this call of the run has not reached yet."""

    def amount(self, paid: Completion) -> float | None:
        if self.name == "max_cost":
            return paid.cost
        return (paid.prompt_tokens or 0) + (paid.completion_tokens or 0) or None

    @property
    def used(self) -> float:
        """What came with no price is taken to have cost as much as its model's dearest."""
        return self.spent + sum(count * self.dearest.get(name, 0) for name, count in self.unpriced.items())

    def room(self, name: str) -> int:
        left, dearest = self.most - self.used, self.dearest.get(name, 0)
        if left <= self.most * 1e-12 or left < dearest * (1 - 1e-9):
            return 0
        return 1 + int((left - dearest) / (PRICE_RISE * dearest)) if dearest else UNLIMITED


class Budget:
    def __init__(self, max_cost: float | None, max_total_tokens: int | None) -> None:
        given = {"max_cost": max_cost, "max_total_tokens": max_total_tokens}
        self.limits = [_Limit(name, most) for name, most in given.items() if most is not None]
        self._new_replies: Counter[str] = Counter()
        self._worked_without_cost: set[str] = set()

    def count(self, model: Model, request: Request, paid: Completion, is_new: bool) -> None:
        """A reply, or a billed failure. Only a new one on which the model worked shows today's price, or its lack."""
        is_reply = paid.error is None
        has_worked = any((paid.text, paid.reasoning, paid.cost, paid.prompt_tokens, paid.completion_tokens))
        if paid.finish_reason == REFUSAL and paid.prompt_tokens == 0 and not has_worked:  # declined unread, so free
            return
        if is_new and has_worked:
            self._new_replies[model.name] += is_reply
            if paid.cost is None:
                self._worked_without_cost.add(model.name)
        for limit in self.limits:
            amount = _tokens(model, request, paid) if is_reply and limit.name != "max_cost" else limit.amount(paid)
            if amount is None:
                limit.unpriced[model.name] += 1
                limit.newly_unpriced[model.name] += is_new
            elif amount or is_reply:  # a failure that was free says nothing of the price
                limit.spent += amount
                limit.dearest[model.name] = max(limit.dearest.get(model.name, 0), amount)

    def count_ahead(self, key: str, paid: Completion) -> None:
        """What the run paid before it was resumed, for a request that it has yet to reach, such as a judge's."""
        for limit in self.limits:
            limit.ahead[key] += limit.amount(paid) or 0
            limit.spent += limit.amount(paid) or 0

    def uncount_ahead(self, key: str) -> None:
        """The run has reached this request, so what it paid for it is counted from the store."""
        for limit in self.limits:
            limit.spent -= limit.ahead.pop(key, 0)

    def room(self, model: Model) -> int:
        """How many requests may be under way. It starts at one, and at most doubles with each round of replies."""
        if not self.limits:
            return UNLIMITED
        if self._lacks_prices(model) or self._is_blind(model):
            return 0
        return min(max(1, self._new_replies[model.name]), *(limit.room(model.name) for limit in self.limits))

    def refusal(self, model: Model, wanted: int) -> LimitReached:
        """Why there is no room."""
        if self._lacks_prices(model):
            return LimitReached(f"{model.name} reports no cost, so max_cost cannot hold. Use max_total_tokens.")
        if self._is_blind(model):
            return LimitReached(
                f"{BLIND_ATTEMPTS} attempts at {model.name} broke off, timed out or were empty before any price was "
                "known, so the limit cannot hold. Check base_url and timeout, and run again."
            )
        limit = min(self.limits, key=lambda limit: limit.room(model.name))
        guessed = f" ({limit.used - limit.spent:,.6g} for attempts with no price)" if limit.used > limit.spent else ""
        return LimitReached(
            f"The run stopped at its limit: {limit.used:,.6g} of {limit.name} {limit.most:,.6g} are used{guessed}, "
            f"and {wanted:,} requests are left. Raise the limit and run again: stored replies are reused."
        )

    def _is_blind(self, model: Model) -> bool:
        """Where a model is seen to work and report no cost, `_lacks_prices` decides for `max_cost`."""
        return any(
            limit.newly_unpriced[model.name] >= BLIND_ATTEMPTS and model.name not in limit.dearest
            for limit in self.limits
            if limit.name != "max_cost" or model.name not in self._worked_without_cost
        )

    def _lacks_prices(self, model: Model) -> bool:
        """A model that does not say whether it `charges` is taken to be free only beside one that reports its cost."""
        return model.name in self._worked_without_cost and any(
            model.name not in limit.dearest and (not limit.dearest if model.charges is None else model.charges)
            for limit in self.limits
            if limit.name == "max_cost"
        )


def _tokens(model: Model, request: Request, reply: Completion) -> float:
    """Estimated where the model does not count them, so that a limit holds all the same."""
    if reply.finish_reason == SCORE:  # it writes nothing, and reads 0 tokens where a longer text included it
        return model.count_tokens(request) if reply.prompt_tokens is None else reply.prompt_tokens
    written: float = reply.completion_tokens or 0
    if not written and reply.finish_reason in ("length", REFUSAL):  # either may hide what was generated
        written = request.max_tokens
    elif not written:
        written = len(reply.text + (reply.reasoning or "")) / CHARACTERS_A_TOKEN
    return (reply.prompt_tokens or model.count_tokens(request)) + written
