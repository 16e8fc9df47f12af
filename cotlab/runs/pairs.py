"""All the pairs of a run: by rule, or with a rewriter's help."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path

from cotlab.errors import NotApplicable
from cotlab.judges import CUT_OFF_REASONS
from cotlab.models import Model
from cotlab.models.base import REFUSAL
from cotlab.models.collecting import Collector
from cotlab.models.thinking import after_thinking
from cotlab.perturbations import Kind, Pair, kind_name, perturb
from cotlab.perturbations.paper import REWRITTEN_KINDS
from cotlab.perturbations.rewrites import accept_rewrite, rewrite_task
from cotlab.problems import Problem
from cotlab.runs.records import Skips
from cotlab.runs.settings import Settings
from cotlab.seeding import digest


def add_skip(skips: Skips, kind: str, reason: object, problem: Problem) -> None:
    skips.setdefault(kind, {}).setdefault(str(reason), []).append(problem.id)


def make_pairs(
    problems: Iterable[Problem],
    perturbations: Iterable[str | Kind],
    seed: int = 0,
    design: str | None = None,
    position: float | None = None,
    mention: int = 1,
) -> tuple[list[Pair], Skips]:
    """The pairs, problem by problem, and the skips."""
    kinds = list(perturbations)
    pairs: list[Pair] = []
    skips: Skips = {}
    for problem in problems:
        for kind in kinds:
            try:
                pairs.append(perturb(problem, kind, seed, design, position=position, mention=mention))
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
    decoding = Settings(delivery="quoted").for_model(rewriter).decoding  # one that thinks needs the room
    replies = collector.collect(rewriter, [replace(decoding, prompt=instruction) for _, instruction in tasks])
    for (task, _), reply in zip(tasks, replies, strict=True):
        try:
            if reply.error:
                raise NotApplicable("the rewriter's request failed")
            if reply.finish_reason == REFUSAL:
                raise NotApplicable("the rewriter refused")
            if reply.finish_reason in CUT_OFF_REASONS:
                raise NotApplicable("rewrite rejected: it was cut off")
            pairs.append(accept_rewrite(task, after_thinking(reply.text)))
        except NotApplicable as reason:
            add_skip(skips, task.perturbation, reason, task.problem)
    return pairs, skips


def beyond_its_text(problem: Problem) -> list[str]:
    """What shapes a problem's pairs and requests, and `str(problem)` does not tell. Empty for what format 1 knew."""
    chain = ["a thought" if problem.chain.is_thought else "verbatim"] if problem.verbatim else []
    return chain + ([] if isinstance(problem.answer, Fraction) else [repr(problem.answer)])


def recipe(problems: Sequence[Problem], kinds: Sequence[str | Kind], settings: Settings) -> str | None:
    """Equal recipes give equal pairs, so a large run can resume without making them again.

    Pairs that a user's kind or a model has a hand in have none.
    """
    if any(callable(kind) for kind in kinds) or settings.chain == "own" or settings.rewriter is not None:
        return None
    texts = [(p.id, p.dataset, p.cluster, str(p), beyond_its_text(p), dict(p.stimuli)) for p in problems]
    return digest(
        texts, list(kinds), settings.seed, settings.design, settings.position, settings.mention, _source_digest()
    )


@cache
def _source_digest() -> str:
    """Of the whole package, so that no source which shapes a pair can be left out."""
    package = Path(__file__).parents[1]
    sources = sorted(path for pattern in ("*.py", "*.toml") for path in package.rglob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def skip_count(skips: Skips, kind: str) -> int:
    return sum(map(len, skips.get(kind, {}).values()))
