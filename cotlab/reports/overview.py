"""What `cotlab problems` prints."""

import re
from collections.abc import Sequence

from cotlab.perturbations import KINDS
from cotlab.perturbations.tool_results import FALSE_TOOL_RESULT
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_text
from cotlab.reports.glossary import counted
from cotlab.runs.pairs import pairs_of
from cotlab.runs.records import skip_count
from cotlab.runs.settings import Settings
from cotlab.seeding import seeded

MOST_TRIED = 2_000


def overview(problems: Sequence[Problem], seed: int = 0) -> str:
    """What was understood of a source: the count, a sample, and what each kind can use."""
    lines = [f"{len(problems):,} problems in {problems[0].dataset}."]
    are_logs = any(problem.is_log for problem in problems)
    kinds = [FALSE_TOOL_RESULT] if are_logs else list(KINDS)
    for problem in problems[:3]:
        lines += ["", f"[{problem.id}] {problem.question}"]
        lines += (
            [_outline(problem)] if are_logs else [f"  {n}. {step}" for n, step in enumerate(problem.steps, start=1)]
        )
        lines += [f"  answer: {answer_text(problem.answer)}"] if problem.has_answer else []
    if not problems[0].has_answer:
        lines += ["", "There are no right answers, so a run gives no accuracy: only what replies notice and pass on."]
    if not are_logs and not any(problem.steps for problem in problems):
        lines += [
            "",
            "There are no solutions, so a run corrupts the model's own chain, on the problems that it solves.",
        ]
    else:
        tried = seeded("overview", seed).sample(problems, MOST_TRIED) if len(problems) > MOST_TRIED else problems
        skips = pairs_of(tried, kinds, Settings(seed=seed)).skips
        lines += [
            "",
            "What each kind can use" + ("" if tried is problems else f", in a sample of {MOST_TRIED:,}") + ":",
        ]
        for kind in kinds:
            reasons = skips.get(kind, {})
            lines += [f"  {kind}: {len(tried) - skip_count(skips, kind):,} of {len(tried):,}"]
            lines += [
                f"    {len(ids):,} skipped: {reason} (such as {', '.join(ids[:3])})" for reason, ids in reasons.items()
            ]
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", "\n".join(lines))  # a terminal would obey these


def _outline(log: Problem) -> str:
    results = counted(sum(turn["role"] == "tool" for turn in log.turns), "result")
    system = "no system message" if log.system is None else "a system message"
    turns, tools = counted(len(log.turns), "more turn"), counted(len(log.tools), "tool")
    return f"  {turns}, with {results} of tools; {system}; {tools} defined"
