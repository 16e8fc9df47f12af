"""Finds what is wrong with a job's parameters before any job runs."""

import json
from functools import cache
from typing import Any

from cotlab.errors import InputError, check_choice, check_integer, check_number
from cotlab.judges import JUDGES
from cotlab.judges.llm import PREFIXES
from cotlab.lab.notebook import as_list
from cotlab.models import checked_options, describe_model
from cotlab.models.served.services import read_key, service_of
from cotlab.perturbations.pairing import DESIGNS
from cotlab.problems import load_problems
from cotlab.runs.arguments import checked_kinds
from cotlab.runs.prompts import DELIVERIES, Prompt
from cotlab.runs.settings import CHAINS

_TEXT = (str, type(None))
_TYPES: dict[str, tuple[type, ...]] = {
    "limit": (int, type(None)),
    "perturbations": (str, list),
    "model_options": (dict, type(None)),
    **dict.fromkeys(["design", "delivery", "prompt", "device", "dtype", "base_url", "rewriter", "chain"], _TEXT),
}
"""Where the default does not show the type."""
_CHOICES = {"design": DESIGNS, "delivery": DELIVERIES, "chain": CHAINS, "dtype": ("float32", "bfloat16", "float16")}


def check_parameters(parameters: dict[str, Any], defaults: dict[str, Any], need_keys: bool) -> None:
    try:
        json.dumps(parameters)
    except TypeError:
        raise InputError("A value is a date or another special type. Put it in quotes.") from None
    is_a_run = {"model", "problems", "perturbations", "delivery"} <= defaults.keys()
    for name, value in parameters.items():
        default = defaults[name]
        types = _TYPES.get(name) if is_a_run else None
        types = types or {type(None): (type(value),), float: (float, int), tuple: (list,)}.get(type(default))
        if type(value) not in (types := types or (type(default),)):
            wanted = " or ".join(kind.__name__ for kind in types if kind is not type(None))
            raise InputError(f"The parameter {name} must be of type {wanted}, not {type(value).__name__} ({value!r}).")
    given = {name: value for name, value in (defaults | parameters).items() if value is not None}
    if is_a_run:
        _check_run(given)
    judged_by = [str(given.get("judge")).removeprefix(prefix) for prefix in PREFIXES.values()]
    for model in (given.get("model"), given.get("rewriter"), *judged_by) if need_keys else ():
        if service := service_of(model):
            read_key(service)


def _check_run(given: dict[str, Any]) -> None:
    for name in _CHOICES.keys() & given.keys():
        check_choice(name, given[name], _CHOICES[name])
    for name in {"limit", "seed", "max_tokens", "max_total_tokens"} & given.keys():
        check_integer(name, given[name], minimum=int(name != "seed"))
    if "max_cost" in given:
        check_number("max_cost", given["max_cost"])
    if not str(judge := given.get("judge", "audited")).startswith(tuple(PREFIXES.values())):
        check_choice("judge", judge, JUDGES)
    if "prompt" in given:
        Prompt(given["prompt"], given.get("delivery", "quoted"))
    checked_kinds(as_list(given["perturbations"]))
    _check_source(given["problems"])
    options = {name: given.get(name) for name in ("device", "dtype", "base_url")} | given.get("model_options", {})
    checked_options(given["model"], options)
    if service_of(given["model"]):
        model: Any = describe_model(given["model"], **options)
        if given.get("delivery") == "prefill":
            model.check_can_prefill()


@cache
def _check_source(source: str) -> None:
    load_problems(source, limit=1)
