"""Measure what a language model does when its chain of thought is corrupted midway."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cotlab.arithmetic.calculator import check_arithmetic
from cotlab.errors import CotlabError, CotlabWarning, NotApplicable
from cotlab.judges import LLMJudge, Verdict, judge
from cotlab.judges.says_so import says_so
from cotlab.models import Completion, Model, Request, load_model
from cotlab.perturbations import CONTROLS, PERTURBATIONS, Edit, Pair, Site, check_pair, perturb
from cotlab.problems import Chain, Problem, Step, load_problems
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo

if TYPE_CHECKING:
    from cotlab.attacks.single import attack
    from cotlab.lab.experiments import attack_problems, run, view_cases
    from cotlab.lab.step_importance import importance
    from cotlab.papers.release import load_release
    from cotlab.papers.sizes import scaling
    from cotlab.runs.ask import ask
    from cotlab.runs.dependence import dependence
    from cotlab.runs.settings import Settings
    from cotlab.runs.stored import load_run
    from cotlab.stats import attack_success, compare, robustness, sample_size
    from cotlab.stats.dependence import dependence_areas, dependence_curves
    from cotlab.stats.gate import gate

__all__ = [
    "CONTROLS",
    "PERTURBATIONS",
    "Chain",
    "Choice",
    "Completion",
    "CotlabError",
    "CotlabWarning",
    "Edit",
    "Expression",
    "LLMJudge",
    "Model",
    "NotApplicable",
    "Pair",
    "Problem",
    "Request",
    "Settings",
    "Site",
    "Step",
    "Text",
    "Verdict",
    "YesNo",
    "ask",
    "attack",
    "attack_problems",
    "attack_success",
    "check_arithmetic",
    "check_pair",
    "compare",
    "dependence",
    "dependence_areas",
    "dependence_curves",
    "gate",
    "importance",
    "judge",
    "load_model",
    "load_problems",
    "load_release",
    "load_run",
    "perturb",
    "robustness",
    "run",
    "sample_size",
    "says_so",
    "scaling",
    "view_cases",
]

# These bring in pandas, scipy and matplotlib, which take seconds, so they are imported on first use.
_LAZY = {
    "attack": "attacks.single",
    "attack_problems": "lab.experiments",
    "ask": "runs.ask",
    "Settings": "runs.settings",
    "attack_success": "stats",
    "compare": "stats",
    "dependence": "runs.dependence",
    "dependence_areas": "stats.dependence",
    "dependence_curves": "stats.dependence",
    "gate": "stats.gate",
    "importance": "lab.step_importance",
    "run": "lab.experiments",
    "load_release": "papers.release",
    "load_run": "runs.stored",
    "robustness": "stats",
    "sample_size": "stats",
    "scaling": "papers.sizes",
    "view_cases": "lab.experiments",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"cotlab.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
