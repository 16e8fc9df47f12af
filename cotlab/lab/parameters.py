"""A notebook's parameters, as papermill passes them: under any name, and often as text."""

import ast
from collections.abc import Mapping
from os import PathLike
from typing import Any

from IPython import get_ipython

from cotlab.errors import InputError, check_choice
from cotlab.lab.yaml_values import read_yaml

_INJECTED = "# Parameters\n"
"""papermill begins the cell that it adds with this line."""


def check_parameters() -> None:
    """Refuses a parameter from papermill that no earlier cell sets. papermill itself would only add a variable."""
    shell = get_ipython()
    known: list[str] = []
    for cell in shell.history_manager.input_hist_parsed if shell else ():
        for name in _assigned(cell) if cell.startswith(_INJECTED) and known else ():
            check_choice("parameter", name, known)
        known += _assigned(cell)


def _assigned(cell: str) -> list[str]:
    try:
        nodes = ast.walk(ast.parse(cell))
    except SyntaxError:  # it set nothing
        return []
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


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
