"""A notebook's parameters, as papermill passes them: under any name, and often as text."""

import ast
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from IPython import get_ipython

from cotlab.errors import InputError, check_choice
from cotlab.lab.yaml_values import read_yaml

_INJECTED = "# Parameters\n"
"""papermill begins the cell that it adds with this line."""


def check_parameters(also: Collection[str] = ()) -> dict[str, Any] | None:
    """Refuses a parameter from papermill that no earlier cell sets. papermill itself would only add a variable.

    The names in `also` are taken too, and the values that were passed for those are returned.
    """
    passed, own = injected()
    for name in passed:
        check_choice("parameter", name, own | dict.fromkeys(also))
    return {name: ast.literal_eval(value) for name, value in passed.items() if name not in own} or None


def injected() -> tuple[dict[str, Any], dict[str, Any]]:
    """The assignments of the cell that papermill added, and those of the cells before it."""
    cells = shell.history_manager.input_hist_parsed if (shell := get_ipython()) else []
    own: dict[str, Any] = {}
    for cell in cells:
        if cell.startswith(_INJECTED) and own:
            return _assignments(cell), own
        with suppress(SyntaxError):  # it set nothing
            own |= _assignments(cell)
    return {}, own


def notebook_defaults(notebook: Path) -> dict[str, Any]:
    """The parameters cell's names and values; None for one that is no literal."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        cell = next(cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
        assigned = _assignments(re.sub(r"(?m)^[%!].*", "", "".join(cell["source"])))
    except (ValueError, KeyError, TypeError, SyntaxError, StopIteration):
        raise InputError(f"{notebook} must be a notebook with a cell of Python that is tagged `parameters`.") from None
    defaults = dict.fromkeys(assigned)
    for name, value in assigned.items():
        with suppress(ValueError):
            defaults[name] = ast.literal_eval(value)
    return defaults


def _assignments(code: str) -> dict[str, Any]:
    """Each name that the code assigns to, with its expression if it has one to itself."""
    found = {}
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Assign(targets=[ast.Name(name)], value=value) | ast.AnnAssign(ast.Name(name), value=value):
                found[name] = value
            case ast.Name(name, ctx=ast.Store()):
                found.setdefault(name, None)
    return found


def as_list(value: Any, separator: str = ",") -> list[Any]:
    """A list, also from `A,B` or `["A", "B"]` given as text, which is how `papermill -p` passes one."""
    if isinstance(value, int | float | PathLike):
        return [value]
    if not isinstance(value, str):
        return list(value or [])
    if value.lstrip().startswith("["):  # so that an item may hold a comma
        return list(read_yaml(value))
    return [name for item in value.strip().strip("()").split(separator) if (name := item.strip(" '\""))]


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
