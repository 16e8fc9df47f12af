"""A notebook's parameters: their names are checked, and their values are read from whatever form they come in."""

import sys
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from typing import Any

from cotlab.errors import InputError, check_choice
from cotlab.lab import kernel
from cotlab.lab.cells import assigned_names, nearest, unread_names
from cotlab.lab.yaml_values import read_yaml
from cotlab.runs.settings import Settings

NEEDED_BY_A_RUN = "model problems limit perturbations controls device dtype base_url shard".split()
RUN = [*NEEDED_BY_A_RUN, "answer_type", "verbatim", *Settings.model_fields, "figures_dir"]
"""The parameters of `03_run_a_model`."""
NEEDED_BY_A_STUDY = "model limit live rebuild out data_dir figures_dir".split()
SETTINGS_OF_A_STUDY = "max_tokens thinking judge judge_options model_options max_cost max_total_tokens dry_run".split()
"""A study may use another setting's name, such as `samples`, in a sense of its own."""
STUDY = [*NEEDED_BY_A_STUDY, *SETTINGS_OF_A_STUDY]
"""The parameters that a `Study` reads."""


def check_names(watch: kernel.Watch, known: Collection[str] | None) -> None:
    """Neither Python nor papermill refuses a name that nothing reads, so a misspelt limit would go unnoticed."""
    for name in assigned_names(watch.injected):
        if name not in watch.bound:
            check_choice("parameter", name, assigned_names(watch.parameters))
    own = "If it is one of your own, add it to `known` in the setup cell."
    for name in unread_names(watch.parameters):
        if known is not None and name not in known:
            if near := nearest(name, known):
                raise InputError(f"Unknown parameter {name!r}. Did you mean {near!r}? {own}")
            print(f"Warning: {name!r} is no parameter of this notebook. {own}", file=sys.stderr)


def require(parameters: Mapping[str, Any], needed: Collection[str], known: Collection[str]) -> None:
    """A notebook that declares no names may have its user's own, so there a near miss is only warned of."""
    cell = kernel.watch.parameters if kernel.watch and not kernel.watch.is_declared else ""
    for name in unread_names(cell):
        if name not in known and (near := nearest(name, known)):
            message = f"Unknown parameter {name!r}. Did you mean {near!r}?"
            if near in needed and near not in parameters:
                raise InputError(message)
            print(f"Warning: {message}", file=sys.stderr)
    if missing := [name for name in needed if name not in parameters]:
        raise InputError(f"The parameter {missing[0]} is missing. Set it in the parameters cell, and run that cell.")


def as_list(value: Any) -> list[Any]:
    """A list, also from `A,B` or `["A", "B"]` given as text, which is how `papermill -p` passes one."""
    if isinstance(value, int | float | PathLike):
        return [value]
    if not isinstance(value, str):
        return list(value or [])
    return [name for item in value.strip().strip("[]()").split(",") if (name := item.strip(" '\""))]


def as_mapping(value: Any, name: str = "model_options") -> dict[str, Any]:
    """A dictionary, also from `{concurrency: 8}` given as text."""
    value = read_yaml(value) if isinstance(value, str) else value
    if not isinstance(value, Mapping | None):
        raise InputError(f"{name} must be a dictionary, such as {{concurrency: 8}}.")
    return dict(value or {})


def as_flag(name: str, value: bool | int | str) -> bool:
    """`papermill -p` passes `false` as text, which Python would take for true."""
    text = str(value).lower()
    if text not in ("true", "false", "yes", "no", "1", "0"):
        raise InputError(f"The parameter {name} must be True or False, not {value!r}.")
    return text in ("true", "yes", "1")


def settings_from(parameters: Mapping[str, Any], names: Iterable[str] = Settings.model_fields) -> Settings:
    """Those of a notebook's parameters that are settings. papermill passes `42` as a number, even for a text."""
    given = {name: parameters[name] for name in names if parameters.get(name) is not None}
    given |= {name: as_mapping(value, name) for name, value in given.items() if name.endswith("_options")}
    return Settings.of(given | {name: str(given[name]) for name in given.keys() & {"system", "cue", "out"}})
