"""Sorts a service's errors by what can be done about them."""

import math
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Self

from cotlab.models.base import Completion
from cotlab.models.served.services import Service

LONGEST_WAIT_SECONDS = 600
"""A service that asks for a longer pause stops the run."""
LONGEST_BACKOFF_SECONDS = 20
USE_QUOTED = "Use delivery 'quoted' (--delivery quoted), which puts the partial solution in the user's turn."


class ServiceFault(Exception):
    """This request cannot succeed. The others may."""

    status: int | None = None
    seconds = 0.0
    """The pause that the service asks for."""
    most_attempts: float = 1
    """How many attempts at one request may end in this way."""
    paid = Completion()
    """The cost and tokens that the service reported all the same."""
    may_be_billed = False

    @property
    def is_outage(self) -> bool:
        """Whether it says nothing of the server's routes: that is down, busy, loading or wants a key.

        A 403 is none, since a gateway may forbid all routes but the chat's.
        """
        return isinstance(self, Unreachable | SlowDown | TimedOut) or self.status in (401, 402, 408, 429, 502, 503, 504)

    def with_bill(self, paid: Completion) -> Self:
        """For a fault in an answer with status 200. Unless that turns the request away, the model may have worked."""
        self.paid = paid
        self.may_be_billed = isinstance(self, Passing) and not isinstance(self, SlowDown)
        return self


class Passing(ServiceFault):
    """Worth another try."""

    most_attempts = math.inf


class Unreachable(Passing):
    """No connection was made."""


class SlowDown(Passing):
    """A rate limit, which holds for all requests."""


class Lost(Passing):
    """The request went out and no readable answer came back, so it may have been billed."""

    may_be_billed = True


class TimedOut(Lost):
    """The server is there, but too slow."""


class Unusable(Passing):
    """A reply came that does not count. It may be paid for, and the next may be the same."""

    most_attempts = 3


class Empty(Passing):
    """The model ended its turn without a word. That is its reply, unless the service was only starting up."""

    most_attempts = 2


class Refusal(ServiceFault):
    """The model or a filter declined. That is an outcome, and no failure."""


class Fatal(ServiceFault):
    """No further request can succeed."""


class RefusedField(ServiceFault):
    """`fields` are those that the service names, in the order in which to give them up."""

    def __init__(self, message: str, fields: list[str]) -> None:
        super().__init__(message)
        self.fields = fields


_SPENT = {
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
}
# OpenRouter's `error_type` says more than the status, which is 200 once a reply has begun.
_STATUS_OF_TYPE = {
    "authentication": 401,
    "payment_required": 402,
    "rate_limit_exceeded": 429,
    **dict.fromkeys(["provider_overloaded", "provider_unavailable", "timeout", "server"], 503),
    **dict.fromkeys(
        "context_length_exceeded max_tokens_exceeded token_limit_exceeded string_too_long invalid_request "
        "invalid_prompt content_policy_violation payload_too_large unprocessable".split(),
        400,
    ),
}
_WITH_OPTIONAL_FIELDS = ("openai", "anthropic", "gemini", "deepseek", "compatible")
_OPTIONAL_FIELDS = ("reasoning_effort", "top_p", "temperature", "seed")


def backoff(attempts: int) -> float:
    """The seconds to wait after so many attempts: a random part of a span that doubles."""
    return random.SystemRandom().uniform(0, min(LONGEST_BACKOFF_SECONDS, 0.25 * 2 ** min(attempts - 1, 10)))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the service asks us to wait."""
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError, TypeError):
            if math.isfinite(seconds := read()):
                return max(0.0, seconds)
    return None


def classify(service: Service, status: int, error: Any, wait: float | None) -> ServiceFault:
    """`error` is the inner error object of an answer, or whatever came in its place. `wait` is its `retry_after`."""
    if not isinstance(error, dict):
        error = {"message": "an HTML page" if str(error).lstrip().startswith("<") else error}
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    code = str(error.get("code"))
    if status == 200:
        status = int(code) if code.isdecimal() else 503
    kind = str(metadata.get("error_type"))
    declined = kind == "refusal" or (status != 403 and {kind, code} & {"content_policy_violation", "content_filter"})
    status = _STATUS_OF_TYPE.get(kind, status)
    said = " ".join(f"{error.get('message') or 'no message'} {metadata.get('raw') or ''}".split())
    message, lowered = f"{service.name} answered {status}: {said.rstrip('.')[:400]}.", said.lower()
    if declined:
        return Refusal(message)

    in_flight = wait is not None or metadata.get("limit_source") == "openrouter_in_flight_budget"
    is_spent = {code, str(error.get("type"))} & _SPENT or (status == 400 and "credit balance" in lowered)
    if is_spent or (status == 402 and not in_flight):
        return Fatal(f"The credit is spent. Add some. {message}")
    if status == 403 and ({"reasons", "patterns"} & metadata.keys() or re.search("moderation|guardrail", lowered)):
        return ServiceFault(f"A guardrail blocked the request. {message}")
    if status == 401 or (status in (400, 403) and re.search("api[ _]key", lowered)):
        return Fatal(f"The key was refused. Check {service.key_variable}. {message}")
    if status == 403:
        return Fatal(f"Access is denied. Check the account's permissions, guardrails and region. {message}")
    if status in (402, 429) or (status >= 500 and wait is not None):
        if wait is not None and wait > LONGEST_WAIT_SECONDS:
            return Fatal(f"The service asks for a pause of {wait / 60:.0f} minutes. Try again then. {message}")
        return SlowDown(message)
    if "prefill" in lowered and status in (400, 500):
        return Fatal(f"{USE_QUOTED} {message}")
    if status in (408, 409) or status >= 500:
        return Lost(message) if status in (504, 524) else Passing(message)  # a gateway gave up, but not the model
    if "reasoning is mandatory" in lowered:
        return Fatal(f"This model always thinks. Leave thinking and reasoning_effort unset. {message}")
    if "requested parameters" in lowered:
        return Fatal(f"No provider takes these settings. Try the model option omit=temperature. {message}")
    if status in (404, 405) or 300 <= status < 400 or "not a valid model" in lowered:
        return Fatal(f"Check the model's name and base_url. {message}")
    if service.name == "compatible" and "max_tokens" in lowered and "max_completion_tokens" in lowered:
        return RefusedField(message, ["max_tokens"])
    named = [field for field in _OPTIONAL_FIELDS if field in str(error.get("param") or lowered)]
    if named == ["temperature"] and "top_p" in lowered:  # it refuses only the two together
        named.insert(0, "top_p")
    return RefusedField(message, named) if named and service.name in _WITH_OPTIONAL_FIELDS else ServiceFault(message)
