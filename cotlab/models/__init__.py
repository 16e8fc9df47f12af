"""From requests to completions."""

from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from cotlab.errors import InputError
from cotlab.models.base import Completion, Model, Request

if TYPE_CHECKING:
    from cotlab.models.local.model import LocalModel

__all__ = ["Completion", "Model", "Request", "load_model"]

_SERVICES = ("openrouter:", "openai:", "vllm:", "llamacpp:", "ollama:")


def load_model(
    name: str | PathLike[str],
    *,
    device: Any = None,
    dtype: Any = None,
    revision: str | None = None,
    batch_size: int | None = None,
    backend: str = "auto",
) -> "LocalModel":
    """A transformers causal model, by hub id or folder.

    The device, the dtype and the batch size follow the hardware unless they are given.
    `backend="generate"` bypasses the fast engine, and leaves `.network` exactly as transformers loads it.
    """
    if not isinstance(name, str | PathLike) or not fspath(name).strip():
        raise InputError(f"A model is named by a hub id (owner/model) or a folder, not {name!r}.")
    if fspath(name).startswith(_SERVICES):
        raise InputError(f"Served models such as {name!r} are not built in yet. Wrap your client as a Model instead.")
    from cotlab.models.local.model import LocalModel

    return LocalModel(
        fspath(name), device=device, dtype=dtype, revision=revision, batch_size=batch_size, backend=backend
    )
