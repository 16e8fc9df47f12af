"""Sorts a service's errors by what can be done about them."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Self

from cotlab.models.base import Completion
from cotlab.models.served.services import Service

LONGEST_WAIT_SECONDS = 600
NO_SUCH_ROUTE = (404, 405, 501)


class ServiceFault(Exception):
    """This request cannot succeed. The others may."""

    status: int | None = None
    paid = Completion()
    """The cost and tokens that the service reported all the same."""
    may_be_billed = False

    def with_bill(self, paid: Completion) -> Self:
        """For a fault in an answer with status 200. Unless that turns the request away, the model may have worked."""
        self.paid = paid
        self.may_be_billed = isinstance(self, Passing) and not isinstance(self, SlowDown)
        return self


class Passing(ServiceFault):
    """Worth another try."""


class Unreachable(Passing):
    """No connection was made."""


class Lost(Passing):
    """The request went out and no readable answer came back, so it may have been billed."""

    may_be_billed = True


class TimedOut(Lost):
    pass


class Unusable(Passing):
    """A reply came that does not count. It may be paid for, and the next may be the same, so it gets few tries."""


class Empty(Passing):
    """The model ended its turn without a word. That is its reply, unless the service was only starting up."""


class Refusal(ServiceFault):
    """The model or a filter declined. That is an outcome, and no failure."""


class SlowDown(Passing):
    def __init__(self, message: str, seconds: float | None) -> None:
        super().__init__(message)
        self.seconds = seconds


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
_BAD_KEY = re.compile(
    r"\b(?:invalid|incorrect|bad|missing) (?:api[ _])?key|key (?:is )?(?:invalid|not valid|expired)|valid api key"
)
_WITH_OPTIONAL_FIELDS = ("openai", "anthropic", "gemini", "deepseek", "compatible")
_OPTIONAL_FIELDS = ("reasoning_effort", "top_p", "temperature", "seed")
_GATEWAY_TIMEOUTS = (504, 524)
USE_QUOTED = "Use delivery 'quoted' (--delivery quoted), which puts the partial solution in the user's turn."


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the service asks us to wait."""
    readings = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        try:
            if math.isfinite(seconds := read()):
                return max(0.0, seconds)
        except (KeyError, ValueError, TypeError):
            continue
    return None


def classify(service: Service, status: int, error: Any, headers: Mapping[str, str]) -> ServiceFault:
    """`error` is the inner error object of a reply, or whatever came in its place."""
    if isinstance(error, list) and error and isinstance(error[0], dict):  # Gemini's
        error = error[0].get("error", error[0])
    if not isinstance(error, dict):
        error = {"message": "an HTML page" if str(error).lstrip().startswith("<") else error or "no message"}
    metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
    code, wait = str(error.get("code")), retry_after(headers)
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
    if status == 403 and re.search(r"(?<![a-z])(?:region|country|territory|location)", lowered):
        return Fatal(f"The service does not offer this model where you are. {message}")
    # A 400 may speak of a key in the request's JSON.
    says_api_key = status == 403 or (status == 400 and re.search("api[ _]key", lowered))
    if status == 401 or (says_api_key and _BAD_KEY.search(lowered)):
        return Fatal(f"The key was refused. Check {service.key_variable}. {message}")
    if status == 403:
        return Fatal(f"Access is denied. Check the account's permissions, guardrails and region. {message}")
    if status in (402, 429) or (status >= 500 and wait is not None):
        if wait is not None and wait > LONGEST_WAIT_SECONDS:
            return Fatal(f"The service asks for a pause of {wait / 60:.0f} minutes. Try again then. {message}")
        return SlowDown(message, wait)
    if "prefill" in lowered and status in (400, 500):
        thinks = service.name == "llamacpp" and "thinking" in lowered
        return Fatal(f"{'Start the server with --reasoning off. Or: ' if thinks else ''}{USE_QUOTED} {message}")
    if status in (408, 409) or status >= 500:
        return Lost(message) if status in _GATEWAY_TIMEOUTS else Passing(message)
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
