"""Whose chain a run corrupts, and by which rules. Each function gives the changes to the settings."""

import sys
from collections.abc import Sequence
from typing import Any

from cotlab.errors import InputError
from cotlab.perturbations import Kind, Pair, kind_name
from cotlab.perturbations.paper import check_paper_kind
from cotlab.problems import Problem
from cotlab.runs.arguments import checked_model
from cotlab.runs.own_chain import LABEL
from cotlab.runs.settings import Settings


def with_design(settings: Settings, problems: Sequence[Problem], kinds: Sequence[str | Kind]) -> dict[str, Any]:
    chain = settings.chain or ("reference" if any(problem.steps for problem in problems) else "own")
    if chain == "own" and not settings.chain and settings.progress:
        print(f"{problems[0].dataset} has no solutions, so the model's own chain is corrupted.", file=sys.stderr)
    ready_made, has_rewriter = bool(problems[0].stimuli) and chain == "reference", settings.rewriter is not None
    design = settings.design or ("paper" if ready_made else "matched")
    if has_rewriter and (design != "paper" or ready_made):
        raise InputError("A rewriter writes new pairs of the paper's design. Give design='paper' and other problems.")
    if design == "paper" and (settings.position is not None or settings.mention > 1):
        raise InputError("The paper's design cuts where the paper did. Use design='matched' with position or mention.")
    for kind in kinds if design == "paper" else ():
        check_paper_kind(kind_name(kind), ready_made or has_rewriter)
    _refuse_retracing(settings, chain, kinds)
    rewriter = settings.rewriter and checked_model(settings.rewriter, settings.rewriter_options, not settings.dry_run)
    return {"chain": chain, "design": design, "rewriter": rewriter, "rewriter_options": {}}


def for_given_pairs(settings: Settings, pairs: Sequence[Pair]) -> dict[str, Any]:
    """A setting that would have made other pairs than these is refused."""
    chain = "own" if pairs[0].problem.dataset.endswith(LABEL) else "reference"
    design = "paper" if all(pair.design == "paper" for pair in pairs) else "matched"
    true = {"chain": chain, "design": design, "position": None, "mention": 1, "rewriter": None}
    for name, value in true.items():
        if getattr(settings, name) not in (None, value):
            raise InputError(f"{name} shapes pairs, and these are made already. Give it to make_pairs instead.")
    _refuse_retracing(settings, chain, [pair.perturbation for pair in pairs])
    return true


def _refuse_retracing(settings: Settings, chain: str, kinds: Sequence[str | Kind]) -> None:
    if chain == "own" and settings.temperature == 0 and "NoPrefix" in kinds:
        raise InputError(
            "With greedy decoding NoPrefix would repeat the own chains, which were kept for being right. "
            "Leave it out, or set a temperature above 0."
        )
