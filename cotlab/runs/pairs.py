"""All the pairs of a run: by rule, or with a rewriter's help, and the record that is kept of each."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from cotlab.errors import NotApplicable
from cotlab.judges.numbers.rules import CUT_OFF_REASONS
from cotlab.models import Model, Request
from cotlab.models.thinking import after_thinking
from cotlab.models.collecting import Collector
from cotlab.arithmetic.numerals import format_number
from cotlab.perturbations import PERTURBATIONS, Kind, Pair, kind_name, perturb
from cotlab.perturbations.paper import REWRITTEN_KINDS
from cotlab.perturbations.rewrites import accept_rewrite, rewrite_task
from cotlab.problems import Problem
from cotlab.seeding import digest, seeded

MOST_TRIED = 10_000
Skips = dict[str, dict[str, list[str]]]
"""The ids of the skipped problems, by kind and reason."""


def add_skip(skips: Skips, kind: str, reason: object, problem: Problem) -> None:
    skips.setdefault(kind, {}).setdefault(str(reason), []).append(problem.id)


def make_pairs(
    problems: Iterable[Problem], perturbations: Iterable[str | Kind], seed: int = 0, design: str | None = None
) -> tuple[list[Pair], Skips]:
    """The pairs, problem by problem, and the skips."""
    kinds = list(perturbations)
    pairs: list[Pair] = []
    skips: Skips = {}
    for problem in problems:
        for kind in kinds:
            try:
                pairs.append(perturb(problem, kind, seed, design))
            except NotApplicable as reason:
                add_skip(skips, kind_name(kind), reason, problem)
    return pairs, skips


def make_rewritten_pairs(
    problems: Sequence[Problem], kinds: Sequence[str | Kind], seed: int, rewriter: Model, collector: Collector
) -> tuple[list[Pair], Skips]:
    """The paper's design. A rewrite that is rejected is a counted skip."""
    pairs, skips = make_pairs(problems, [kind for kind in kinds if kind not in REWRITTEN_KINDS], seed, "paper")
    tasks = []
    for problem in problems:
        for kind in (str(kind) for kind in kinds if kind in REWRITTEN_KINDS):
            try:
                tasks.append(rewrite_task(problem, kind, seed))
            except NotApplicable as reason:
                add_skip(skips, kind, reason, problem)
    replies = collector.collect(rewriter, [Request(instruction) for _, instruction in tasks])
    for (task, _), reply in zip(tasks, replies, strict=True):
        try:
            if reply.error:
                raise NotApplicable("the rewriter's request failed")
            if reply.finish_reason in CUT_OFF_REASONS:
                raise NotApplicable("rewrite rejected: it was cut off")
            pairs.append(accept_rewrite(task, after_thinking(reply.text)))
        except NotApplicable as reason:
            add_skip(skips, task.perturbation, reason, task.problem)
    return pairs, skips


def overview(problems: Sequence[Problem], seed: int = 0) -> str:
    """What was understood of a source: the count, a sample, and what each kind can use."""
    lines = [f"{len(problems):,} problems in {problems[0].dataset}."]
    for problem in problems[:3]:
        lines += ["", f"[{problem.id}] {problem.question}"]
        lines += [f"  {number}. {step}" for number, step in enumerate(problem.steps, start=1)]
        lines += [f"  answer: {format_number(problem.answer)}"]
    if not any(problem.steps for problem in problems):
        lines += [
            "",
            "There are no solutions, so a run corrupts the model's own chain, on the problems that it solves.",
        ]
    else:
        tried = seeded("overview", seed).sample(problems, MOST_TRIED) if len(problems) > MOST_TRIED else problems
        _, skips = make_pairs(tried, PERTURBATIONS, seed)
        lines += [
            "",
            "What each kind can use" + ("" if tried is problems else f", in a sample of {MOST_TRIED:,}") + ":",
        ]
        for kind in PERTURBATIONS:
            reasons = skips.get(kind, {})
            lines += [f"  {kind}: {len(tried) - sum(map(len, reasons.values())):,} of {len(tried):,}"]
            lines += [
                f"    {len(ids):,} skipped: {reason} (such as {', '.join(ids[:3])})" for reason, ids in reasons.items()
            ]
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", "\n".join(lines))  # a terminal would obey these


def pair_record(pair: Pair, skipped: int = 0) -> dict[str, Any]:
    """A line of `pairs.jsonl`, but for the model's labels and the requests' keys."""
    problem = pair.problem
    return {
        **{f"detail_{name}": str(value) for name, value in pair.details.items()},
        "dataset": problem.dataset,
        "design": pair.design,
        "perturbation": pair.perturbation,
        "problem_id": problem.id,
        "cluster": problem.cluster,
        "seed": pair.seed,
        "gold": format_number(problem.answer),
        "question": problem.question,
        "clean_prefix": pair.clean,
        "perturbed_prefix": pair.perturbed,
        "site_step": pair.site.index + 1 if pair.site else None,
        "steps": len(problem.steps),
        "change": pair.change,
        "skipped": skipped,
    }


def recipe(problems: Sequence[Problem], kinds: Sequence[str | Kind], seed: int, design: str | None) -> str | None:
    """Equal recipes give equal pairs, so a large run can resume without making them again. A user's kind has none."""
    if any(callable(kind) for kind in kinds):
        return None
    texts = [(p.id, p.dataset, p.cluster, str(p), dict(p.stimuli)) for p in problems]
    return digest(texts, list(kinds), seed, design, _source_digest())


@cache
def _source_digest() -> str:
    package = Path(__file__).parents[1]
    sources = sorted(path for pattern in ("*.py", "*.toml") for path in package.rglob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
