"""From requests to completions."""

import inspect
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

from cotlab.errors import InputError, check_choice
from cotlab.models.base import Completion, Model, Request
from cotlab.models.served.services import SERVICES, read_key, service_of

if TYPE_CHECKING:
    from cotlab.models.local.model import LocalModel
    from cotlab.models.served.model import ServedModel

__all__ = ["Completion", "Model", "Request", "load_model"]

LOCAL_OPTIONS = ("device", "dtype", "revision", "batch_size", "backend", "device_map")
IN_MEMORY_OPTIONS = ("tokenizer", "batch_size", "backend")


def load_model(source: Any = None, /, **options: Any) -> "LocalModel | ServedModel":
    """A transformers causal model by hub id or folder, or a served one such as `openrouter:owner/model`.

    A local model takes `device`, `dtype`, `revision`, `batch_size`, `backend` and `device_map`; all but the revision
    follow the hardware unless given. A served one takes `base_url`, `prefill`, `concurrency` and more: see
    `docs/models.md`. One that is already in memory is given as `load_model(network, tokenizer=..., name="mine")`.
    """
    if hasattr(source, "named_modules"):
        return _in_memory(source, options.pop("name", None), options)
    name = options.pop("name", None) if source is None else source
    model = describe_model(name, **options)
    if service := service_of(name):
        read_key(service)
    return model


def _in_memory(network: Any, name: Any, options: dict[str, Any]) -> "LocalModel":
    from cotlab.models.local.in_memory import InMemory

    options = {option: value for option, value in options.items() if value is not None}
    for option in options:
        check_choice("option of a model in memory,", option, IN_MEMORY_OPTIONS)
    if not isinstance(name, str) or not name.strip() or "tokenizer" not in options:
        raise InputError("Give a model in memory as load_model(network, tokenizer=tokenizer, name='mine').")
    return InMemory(name, network, **options)


def describe_model(name: str | PathLike[str], /, **options: Any) -> "LocalModel | ServedModel":
    """As `load_model`, but a missing key shows only at the first request. Counting requests needs none."""
    options = checked_options(name, options)
    if service_of(name):
        from cotlab.models.served.model import ServedModel

        return ServedModel(fspath(name), **options)
    from cotlab.models.local.checkpoint import Checkpoint

    return Checkpoint(fspath(name), **options)


def checked_options(name: str | PathLike[str], options: dict[str, Any]) -> dict[str, Any]:
    """The options that are set, if this kind of model has them all. Nothing is loaded."""
    if not isinstance(name, str | PathLike) or not fspath(name).strip():
        raise InputError(f"A model is named by a hub id (owner/model), a folder or service:model, not {name!r}.")
    prefix, colon, rest = fspath(name).partition(":")
    if colon and isinstance(name, str) and len(prefix) > 1 and prefix.isalpha() and not rest.startswith("\\"):
        check_choice("service", prefix, SERVICES)
    options = {option: value for option, value in options.items() if value is not None}
    known, kind = list(LOCAL_OPTIONS), "local"
    if service := service_of(name):
        from cotlab.models.served.model import ServedModel

        if {"api_key", "key"} & set(options):
            raise InputError(f"A key is never an option, since options are recorded. Set {service.key_variable}.")
        known, kind = list(inspect.signature(ServedModel).parameters)[1:], "served"
    for option in options:
        check_choice(f"option of a {kind} model,", option, known)
    return options
