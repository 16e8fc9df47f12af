"""Any object with a `name` and `complete`, as a `Model` for one experiment."""

import json
import uuid
from collections.abc import Sequence
from typing import Any

from cotlab.errors import ModelError
from cotlab.models.base import Completion, Model, Request


def _own_or_default(name: str) -> Any:
    """A property that is read from the object each time, so that a later change to it is seen."""

    def read(adapter: "Adapter") -> Any:
        own = getattr(adapter.wrapped, name, None)
        return getattr(super(Adapter, adapter), name) if own is None else own

    return property(read)


class Adapter(Model):
    """Has the object's own attributes, and `Model`'s defaults for the rest. The object is left as it is.

    One with no fingerprint may change without a sign, so each adapter gives it a fingerprint that nothing stored has.
    """

    name = _own_or_default("name")
    run_settings = _own_or_default("run_settings")
    default_delivery = _own_or_default("default_delivery")
    batch_size = _own_or_default("batch_size")
    charges = _own_or_default("charges")
    stream = _own_or_default("stream")
    score = _own_or_default("score")
    render = _own_or_default("render")
    count_tokens = _own_or_default("count_tokens")
    thinking_mode = _own_or_default("thinking_mode")
    with_makers_top_k = _own_or_default("with_makers_top_k")
    check_can_prefill = _own_or_default("check_can_prefill")
    resume_from = _own_or_default("resume_from")

    def __init__(self, model: Any) -> None:
        if not isinstance(getattr(model, "name", None), str) or not callable(getattr(model, "complete", None)):
            kind = type(model).__name__
            raise ModelError(f"A {kind} is no model: it needs a `name` and a method `complete(requests)`.")
        self.wrapped: Any = model.wrapped if isinstance(model, Adapter) else model
        # A user's wrapper may pass unknown names on to a served model, and its own `complete` must still be called.
        self.paced = self.wrapped.paced if isinstance(self.wrapped, Model) else None
        self._one_off = f"unversioned {uuid.uuid4().hex}"

    def __repr__(self) -> str:
        return repr(self.wrapped)

    def __getattr__(self, name: str) -> Any:
        """What only some models have, such as a local one's `network`."""
        return getattr(object.__getattribute__(self, "wrapped"), name)

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        return self.wrapped.complete(requests)

    @property
    def fingerprint(self) -> str:
        own = getattr(self.wrapped, "fingerprint", None)
        own = own() if callable(own) else own
        if own is None:
            return self._one_off
        return own if isinstance(own, str) else json.dumps(own, sort_keys=True, default=str)

    @property
    def is_versioned(self) -> bool:
        return self.fingerprint != self._one_off
