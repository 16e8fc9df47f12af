"""A model with no fingerprint may change without a sign, so each experiment takes it for a new version."""

import uuid
from collections.abc import Sequence
from typing import Any

from cotlab.models.base import Completion, Model, Request
from cotlab.models.store import fingerprint_of


def versioned(model: Model) -> Model:
    """The model itself if it has a fingerprint, or else the same model under one that nothing stored has."""
    return model if fingerprint_of(model) is not None else _Unversioned(model)


class _Unversioned:
    """Stands for the model in every way but its fingerprint, so that the user's object is left as it is."""

    def __init__(self, model: Model) -> None:
        self._model, self.name = model, model.name
        self.fingerprint = f"unversioned {uuid.uuid4().hex}"

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        return self._model.complete(requests)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_model"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` still tells a local or a served model."""
        return self._model.__class__
