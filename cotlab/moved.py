"""Keeps the import paths of earlier releases working."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

MOVED = {
    "numerals": "arithmetic.numerals",
    "units": "arithmetic.units",
    "problems.equations": "arithmetic.equations",
    "problems.calculator": "arithmetic.calculator",
    "downloads": "problems.downloads",
    "judges.amounts": "judges.numbers.amounts",
    "judges.closing": "judges.numbers.closing",
    "judges.context": "judges.numbers.context",
    "judges.extraction": "judges.numbers.extraction",
    "judges.markers": "judges.numbers.markers",
    "judges.rules": "judges.numbers.rules",
    "judges.sentence": "judges.numbers.sentence",
    "attacks.tree": "models.local.tree",
    "prompts": "runs.prompts",
    "arguments": "runs.arguments",
    "experiment": "runs.experiment",
    "own_chain": "runs.own_chain",
    "pairmaking": "runs.pairs",
    "trials": "runs.trials",
    "runfolder": "runs.folder",
    "cases": "reports.cases",
    "plots": "reports.plots",
    "tables": "reports.tables",
    "report": "reports.report",
    "comparing": "reports.comparing",
    "viewer": "reports.viewer",
    "recorded": "papers.recorded",
    "release": "papers.release",
    "stats.sizes": "papers.sizes",
    "notebook": "lab.notebook",
    "study": "lab.study",
    "reproduce": "lab.reproduce",
    "sweep": "lab.sweep",
    "sweep.checks": "lab.sweep.checks",
    "sweep.grid": "lab.sweep.grid",
    "sweep.jobs": "lab.sweep.jobs",
    "sweep.pools": "lab.sweep.pools",
    "sweep.running": "lab.sweep.running",
    "models.collecting:CHARACTERS_A_TOKEN": "models.budget",
    "models.served.model:ATTEMPTS_TO_FIND_A_SERVER": "models.served.pacing",
    "models.served.model:FAILURES_IN_A_ROW": "models.served.pacing",
    "models.local.engine:ARCHITECTURES": "models.local.architectures",
    "models.local.engine:can_serve": "models.local.architectures",
    "problems:check_arithmetic": "arithmetic.calculator",
    "problems:Equation": "arithmetic.equations",
    "problems:parse_equations": "arithmetic.equations",
    "problems.records:NAMES": "problems.columns",
    "stats.summary:HIGHEST_HARMLESS_CUT_OFF": "stats.trust",
    "stats.summary:LOWEST_USEFUL_ACCURACY": "stats.trust",
    "stats.summary:refuse_attacks": "stats.scores",
    "stats:SIZES": "papers.sizes",
    "stats:scaling": "papers.sizes",
    "stats:with_sizes": "papers.sizes",
    "reports.viewer:view_cases": "lab.experiments",
    "attacks:attack": "attacks.single",
    "attacks:AttackResult": "attacks.single",
    "attacks:attack_problems": "lab.experiments",
    "attacks.many:attack_problems": "lab.experiments",
    "attacks.scoring:CPU_TOKENS": "models.local.scoring",
    "attacks.scoring:MOST_GPU_TOKENS": "models.local.scoring",
    "attacks.single:METHODS": "attacks.search_settings",
    "judges.numbers.rules:judge": "judges.audited",
    "judges.numbers.rules:CUT_OFF_REASONS": "judges",
    "runs.experiment:run": "lab.experiments",
    "runs.experiment:CHAINS": "runs.settings",
    "runs.folder:load_run": "runs.stored",
    "runs.folder:versions": "runs.records",
    "runs.pairs:MOST_TRIED": "reports.overview",
    "runs.pairs:overview": "reports.overview",
}
"""Below `cotlab`: an old module and its new one, or `module:name` and the module that has that name now."""


def find_moved(module: str, name: str) -> Any:
    """Serves as a module's `__getattr__`."""
    inner = module.partition(".")[2]
    if home := MOVED.get(f"{inner}:{name}"):
        return getattr(import_module(f"cotlab.{home}"), name)
    if home := MOVED.get(f"{inner}.{name}".lstrip(".")):
        return import_module(f"cotlab.{home}")
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _Alias(Loader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(f"cotlab.{MOVED[module.__name__.partition('.')[2]]}")


class _WithMovedNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = partial(find_moved, module.__name__)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "cotlab":
            return None
        if inner in MOVED:
            return ModuleSpec(name, _Alias())
        if any(old.startswith(f"{inner}:") for old in MOVED) and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _WithMovedNames(name, str(spec.origin))
            return spec
        return None


sys.meta_path.insert(0, _Finder())
