"""Follows the cells that a kernel runs, so that no cell works with what was derived from earlier parameters."""

import ast
import sys
from collections.abc import Collection
from typing import Any

from cotlab.lab import cells

ASKING = frozenset("run attack attack_problems importance ask complete table trials own_chains".split())
"""A cell that calls one of these may ask a model, and so is only ever run by its user."""
_CATCH_UP = f"__import__('sys').modules[{__name__!r}].watch.catch_up()"


class Watch(ast.NodeTransformer):
    """The setup cell derives folders and a `Study` from the parameters. If it is skipped, it is run again from here."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.parameters = self.injected = self.setup = ""
        """The cell of each sort that was run last."""
        self.names: Collection[str] = ()
        self.is_declared = False
        self.first_values: dict[str, Any] = {}
        self.bound: set[str] = set()
        """What the notebook's own cells have set."""
        self._asking = set(ASKING)
        self._made_by: dict[str, str] = {}
        """For a name, the cell after the setup that set it last."""
        self._running, self._is_stale = "", False
        self._due: list[str] = []
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)
        shell.ast_transformers.append(self)

    def look_back(self, known: Collection[str] | None) -> None:
        """Finds the parameters cell among those run so far: the last one that sets many parameters."""
        history = [self.shell.transform_cell(cell) for cell in self.shell.history_manager.input_hist_raw]
        counts = [_count(cell, known) for cell in history]
        if likely := [cell for cell, count in zip(history, counts, strict=True) if 2 * count > max(counts)]:
            self.names = cells.assigned_names(likely[-1])
        self.is_declared = known is not None
        for cell in history:
            self._note(cell)

    def _note(self, cell: str) -> bool:
        """Whether it is one of the cells that follow the setup."""
        self._running = cell
        if cells.calls_any(cell, self._asking):
            self._asking |= cells.defined_functions(cell)
        if cells.is_setup(cell):
            self.setup = cell
        elif cells.is_injected(cell):
            self.injected = cell
        else:
            self.bound |= cells.bound_names(cell)
            if 2 * _count(cell, self.names) <= len(self.names):
                return True
            self.parameters, self.injected = cell, ""
        self._is_stale = True  # until the setup has ended well
        return False

    def _before(self, info: Any) -> None:
        cell = self.shell.transform_cell(info.raw_cell)
        self._due = self._skipped_before(cell) if self._note(cell) and self._is_stale else []

    def _skipped_before(self, cell: str) -> list[str]:
        """The setup, and any cell that made from the parameters what this one reads, such as a study's problems."""
        derived, read = {"globals", *cells.assigned_names(self.setup)}, cells.read_names(cell)
        if not read & derived or cells.calls_any(self.setup, self._asking):
            return []
        needed = read - cells.bound_names(cell)
        makers = dict.fromkeys(maker for name, maker in self._made_by.items() if name in needed)
        outdated = (maker for maker in makers if cells.read_names(maker) & {*derived, *self.names})
        return [self.setup, *(maker for maker in outdated if not cells.calls_any(maker, self._asking))]

    def _after(self, result: Any) -> None:
        cell, self._running, self._due = self._running, "", []
        if result and result.success and cell == self.setup:
            self._is_stale = False
        elif result and result.success and cell not in (self.parameters, self.injected):
            for name in cells.assigned_names(cell):
                self._made_by.pop(name, None)  # to keep them in the order of running
                self._made_by[name] = cell

    def visit_Module(self, node: ast.Module) -> ast.Module:
        """A hook's error would not stop the cell, so the skipped cells are run as its own first statement."""
        if self._due:
            node.body[:0] = ast.parse(_CATCH_UP).body
        return node

    def catch_up(self) -> None:
        due, self._due = self._due, []
        others = ", with the cells that prepare this one" if due[1:] else ""
        print(f"The setup cell has not run with these parameters, so it is run first{others}.", file=sys.stderr)
        for cell in due:
            self.shell.ex(cell)
        self._is_stale = False


def _count(cell: str, names: Collection[str] | None) -> int:
    """How many of these parameters the cell sets, even if misspelt."""
    assigned = [] if cells.is_setup(cell) or cells.is_injected(cell) else cells.assigned_names(cell)
    return len(assigned) if names is None else len({cells.nearest(name, names) for name in assigned} - {None})


watch: Watch | None = None


def follow(shell: Any, known: Collection[str] | None) -> Watch:
    global watch
    watch = watch or Watch(shell)
    if known is not None or not watch.names:  # with no names to go by, a later cell could pass for the parameters
        watch.look_back(known)
    return watch
