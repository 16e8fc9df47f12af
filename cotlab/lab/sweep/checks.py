"""Finds what is wrong with a job's parameters before any job runs."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cotlab.errors import InputError
from cotlab.judges.llm import PREFIXES
from cotlab.lab.parameters import as_mapping
from cotlab.lab.run_parameters import RunParameters
from cotlab.lab.sweep.jobs import Job, is_a_run
from cotlab.models import checked_options, describe_model
from cotlab.models.served.services import read_key, service_of
from cotlab.problems import load_problems


def check_job(job: Job, need_keys: bool) -> None:
    """A run's parameters are checked as the run would check them. Any other must have the type of its default."""
    if is_a_run(job.defaults):
        _check_run(RunParameters(**job.run_parameters))
    for role, name in _models(job.values).items():
        if is_a_run(job.defaults):
            checked_options(name, as_mapping(job.values.get(f"{role}_options")))
        if need_keys and (service := service_of(name)):
            read_key(service)


def typed(name: str, value: Any, default: Any) -> Any:
    """The value, if it is None or of its default's type. `1e3` becomes a whole number where the default is one."""
    if type(default) is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(default, int | float | str) and value is not None:
        try:
            TypeAdapter(type(default)).validate_python(value, strict=True)
        except ValidationError:
            raise InputError(f"The parameter {name} must be of type {type(default).__name__}, not {value!r}.") from None
    return value


def _models(values: dict[str, Any]) -> dict[str, str]:
    """By their roles."""
    found = {role: values.get(role) for role in ("model", "rewriter")}
    if str(values.get("judge")).startswith(tuple(PREFIXES.values())):
        found["judge"] = values["judge"].partition(":")[2]
    return {role: name for role, name in found.items() if isinstance(name, str)}


def _check_run(run: RunParameters) -> None:
    if run.dry_run:
        raise InputError("A grid cannot set dry_run. Remove it, and run the sweep with --dry-run.")
    _check_source(str(run.problems))
    checked_options(run.model, run.all_model_options)
    if service_of(run.model):
        served: Any = describe_model(run.model, **run.all_model_options)
        if run.delivery == "prefill":
            served.check_can_prefill()


@cache
def _check_source(source: str) -> None:
    load_problems(source, limit=1)
