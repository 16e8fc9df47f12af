"""A notebook's parameters, as papermill passes them: under any name, and often as text."""

import ast
from collections.abc import Collection, Mapping
from os import PathLike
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
        check_choice("parameter", name, dict.fromkeys([*own, *also]))
    return {name: ast.literal_eval(value) for name, value in passed.items() if name not in own} or None


def injected() -> tuple[dict[str, ast.expr], list[str]]:
    """The assignments of the cell that papermill added, and the names that the cells before it set."""
    cells = shell.history_manager.input_hist_parsed if (shell := get_ipython()) else []
    own: list[str] = []
    for cell in cells:
        if cell.startswith(_INJECTED) and own:
            return assignments(cell), own
        own += _assigned(cell)
    return {}, own


def assignments(code: str) -> dict[str, ast.expr]:
    """Each name that the code assigns to at its top level, with the expression."""
    lines = [line for line in ast.parse(code).body if isinstance(line, ast.Assign | ast.AnnAssign)]
    targets = [line.targets[0] if isinstance(line, ast.Assign) else line.target for line in lines]
    return {ast.unparse(target): line.value for target, line in zip(targets, lines, strict=True) if line.value}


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
