"""Follows the cells that a kernel runs, so that no cell works with a setup that was made from earlier parameters."""

import ast
import sys
from collections.abc import Collection
from typing import Any

from cotlab.lab.cells import assigned_names, bound_names, is_injected, is_setup, nearest, needs_setup

_CATCH_UP = f"__import__('sys').modules[{__name__!r}].watch.catch_up()"


class Watch(ast.NodeTransformer):
    """The setup cell derives folders and a `Study` from the parameters. If it is skipped, it is run again from here."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.parameters = self.injected = self.setup = ""
        """The cell of each sort that was run last."""
        self.names: Collection[str] = ()
        self.first_values: dict[str, Any] = {}
        self.bound: set[str] = set()
        """What the notebook's own cells have set."""
        self.is_declared = False
        self._is_stale = self._is_due = self._in_setup = False
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)
        shell.ast_transformers.append(self)

    def look_back(self, known: Collection[str] | None) -> None:
        """Finds the parameters cell among those run so far: the last one that sets many parameters."""
        history = [self.shell.transform_cell(cell) for cell in self.shell.history_manager.input_hist_raw]
        counts = [_count(cell, known) for cell in history]
        if likely := [cell for cell, count in zip(history, counts, strict=True) if 2 * count > max(counts)]:
            self.names = assigned_names(likely[-1])
        self.is_declared = known is not None
        for cell in history:
            self._note(cell)
        self._is_due = False

    def _note(self, cell: str) -> None:
        self._in_setup, self._is_due = is_setup(cell), False
        self.bound |= set() if self._in_setup or is_injected(cell) else bound_names(cell)
        if self._in_setup:
            self.setup, self._is_stale = cell, True  # until it has ended well
        elif 2 * _count(cell, self.names) > len(self.names):
            self.parameters, self.injected, self._is_stale = cell, "", True
        elif is_injected(cell):
            self.injected, self._is_stale = cell, True
        else:
            self._is_due = self._is_stale and needs_setup(cell, self.setup)

    def _before(self, info: Any) -> None:
        self._note(self.shell.transform_cell(info.raw_cell))

    def _after(self, result: Any) -> None:
        if self._in_setup and result and result.success:
            self._is_stale = False
        self._in_setup = self._is_due = False

    def visit_Module(self, node: ast.Module) -> ast.Module:
        """A hook's error would not stop the cell, so the setup is run as the cell's own first statement."""
        if self._is_due:
            self._is_due = False
            node.body[:0] = ast.parse(_CATCH_UP).body
        return node

    def catch_up(self) -> None:
        print("The setup cell has not run with these parameters, so it is run first.", file=sys.stderr)
        self.shell.ex(self.setup)
        self._is_stale = False


def _count(cell: str, names: Collection[str] | None) -> int:
    """How many of these parameters the cell sets, even if misspelt."""
    assigned = [] if is_setup(cell) or is_injected(cell) else assigned_names(cell)
    return len(assigned) if names is None else len({nearest(name, names) for name in assigned} - {None})


watch: Watch | None = None


def follow(shell: Any, known: Collection[str] | None) -> Watch:
    global watch
    watch = watch or Watch(shell)
    if known is not None or not watch.names:  # with no names to go by, a later cell could pass for the parameters
        watch.look_back(known)
    return watch
