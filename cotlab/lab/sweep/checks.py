"""Finds what is wrong with a job's parameters before any job runs."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import JsonValue, TypeAdapter, ValidationError

from cotlab.errors import InputError, check_choice, check_integer
from cotlab.lab.notebook import as_list, settings_from
from cotlab.lab.sweep.inputs import named_models
from cotlab.models import checked_options, describe_model
from cotlab.models.served.services import read_key, service_of
from cotlab.problems import load_problems
from cotlab.runs.arguments import checked_kinds
from cotlab.runs.settings import Settings

_OF_A_RUN = {"limit": int | None, "perturbations": str | list, "device": str | None, "base_url": str | None}
"""The types of a run's other parameters, where the default does not show them."""
_adapter = cache(TypeAdapter)


def is_a_run(defaults: Mapping[str, Any]) -> bool:
    """Whether the notebook is `03_run_a_model` or a copy of it."""
    return {"model", "problems", "perturbations", "delivery"} <= defaults.keys()


def checked_parameters(parameters: dict[str, Any], defaults: dict[str, Any], need_keys: bool) -> dict[str, Any]:
    """A setting is checked by `Settings`. Any other parameter must have the type of its default."""
    types = {name: JsonValue if value is None else type(value) for name, value in defaults.items()}
    if is_a_run(defaults):
        types |= _OF_A_RUN | dict.fromkeys(Settings.model_fields, JsonValue)
    parameters = {name: _typed(name, value, types[name]) for name, value in parameters.items()}
    if is_a_run(defaults):
        _check_run(defaults | parameters)
    for model in named_models(defaults | parameters) if need_keys else ():
        if service := service_of(model.name):
            read_key(service)
    return parameters


def _typed(name: str, value: Any, wanted: Any) -> Any:
    if wanted in (int, int | None) and isinstance(value, float) and value.is_integer():
        return int(value)  # such as 1e3
    try:
        for kind in (list if wanted is tuple else wanted, JsonValue):
            _adapter(kind).validate_python(value, strict=True)
    except ValidationError:
        told = (
            "text, a number, a list or a mapping" if kind is JsonValue else f"of type {getattr(kind, '__name__', kind)}"
        )
        told = told.replace(" | None", "").replace("|", "or")
        raise InputError(f"The parameter {name} must be {told}, not {type(value).__name__} ({value!r}).") from None
    return value


def _check_run(given: dict[str, Any]) -> None:
    settings = settings_from(given)
    if settings.dry_run:
        raise InputError("A grid cannot set dry_run. Remove it, and run the sweep with --dry-run.")
    if given.get("dtype") is not None:
        check_choice("dtype", given["dtype"], ("float32", "bfloat16", "float16", "int8"))
    checked_kinds(as_list(given["perturbations"]))
    if given.get("limit") is not None:
        check_integer("limit", given["limit"], minimum=1)
    _check_source(given["problems"])
    checked_options(given["model"], {})
    for model in named_models(given):
        checked_options(*model)
        described: Any = describe_model(model.name, **model.options) if service_of(model.name) else None
        if described and model.name == given["model"] and settings.delivery == "prefill":
            described.check_can_prefill()


@cache
def _check_source(source: str) -> None:
    load_problems(source, limit=1)
