"""Reads a notebook's code cells: which one sets the parameters, which one is the setup, and what they name."""

import ast
import difflib
from collections.abc import Collection


def _nodes(cell: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(cell)))
    except (SyntaxError, ValueError):
        return []


def _called(node: ast.AST) -> str | None:
    return getattr(node.func, "attr", getattr(node.func, "id", None)) if isinstance(node, ast.Call) else None


def assigned_names(cell: str) -> list[str]:
    """Those that the cell's own statements set, outside any loop or function."""
    statements = (node for module in _nodes(cell)[:1] for node in ast.iter_child_nodes(module))
    parts = (part for node in statements if isinstance(node, ast.Assign | ast.AnnAssign) for part in ast.walk(node))
    return list(dict.fromkeys(p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)))


def bound_names(cell: str) -> set[str]:
    """All that it sets, however deep."""
    return {node.id for node in _nodes(cell) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def read_names(cell: str) -> set[str]:
    return {node.id for node in _nodes(cell) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def unread_names(cell: str) -> list[str]:
    """Those that the cell sets for other cells, and not for its own use."""
    read = read_names(cell)
    return [name for name in assigned_names(cell) if name not in read and not name.startswith("_")]


def nearest(name: str, names: Collection[str]) -> str | None:
    """The one of which `name` could be a misspelling."""
    if name in names:
        return name
    by_lower_case = {each.lower(): each for each in names}
    return next((by_lower_case[n] for n in difflib.get_close_matches(name.lower(), by_lower_case, 1, 0.74)), None)


def is_injected(cell: str) -> bool:
    """Whether papermill wrote it."""
    return cell.startswith("# Parameters\n")


def is_setup(cell: str) -> bool:
    """Whether it calls `start(globals())`."""
    calls = (node for node in _nodes(cell) if isinstance(node, ast.Call) and _called(node) == "start")
    return any(_called(argument) == "globals" for call in calls for argument in call.args)


def calls_any(cell: str, names: Collection[str]) -> bool:
    return any(_called(node) in names for node in _nodes(cell))


def defined_functions(cell: str) -> set[str]:
    return {node.name for node in _nodes(cell) if isinstance(node, ast.FunctionDef)}
