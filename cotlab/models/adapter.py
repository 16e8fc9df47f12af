"""Any object with a `name` and `complete`, as a `Model` for one experiment."""

import inspect
import json
import uuid
from typing import Any

from cotlab.errors import ModelError
from cotlab.models.base import Model

_ADAPTERS_OWN = ("wrapped", "paced", "takes_turns", "fingerprint", "is_versioned")


class Adapter(Model):
    """Has the object's own attributes, and `Model`'s defaults for the rest. The object is left as it is.

    One with no fingerprint may change without a sign, so each adapter gives it a fingerprint that nothing stored has.
    """

    def __init__(self, model: Any) -> None:
        if not isinstance(getattr(model, "name", None), str) or not callable(getattr(model, "complete", None)):
            kind = type(model).__name__
            raise ModelError(f"A {kind} is no model: it needs a `name` and a method `complete(requests)`.")
        self.wrapped: Any = model.wrapped if isinstance(model, Adapter) else model
        # A user's wrapper may pass unknown names on to a served model, and its own `complete` must still be called.
        self.paced = self.wrapped.paced if isinstance(self.wrapped, Model) else None
        # Nor does such a wrapper read turns just because the model behind it does.
        self.takes_turns = bool(inspect.getattr_static(self.wrapped, "takes_turns", False) and self.wrapped.takes_turns)
        self._one_off = f"unversioned {uuid.uuid4().hex}"

    def __repr__(self) -> str:
        return repr(self.wrapped)

    def __getattribute__(self, name: str) -> Any:
        """The object is asked each time, so that a later change to it is seen."""
        if name.startswith("_") or name in _ADAPTERS_OWN or name in vars(self):
            return super().__getattribute__(name)
        own = getattr(self.wrapped, name, None) if hasattr(Model, name) else getattr(self.wrapped, name)
        return getattr(super(), name, None) if own is None else own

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
