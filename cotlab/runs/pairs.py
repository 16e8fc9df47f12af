"""All the pairs of a run: by rule, or with a rewriter's help."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from cotlab.errors import NotApplicable, check_integer
from cotlab.judges import CUT_OFF_REASONS, judge
from cotlab.models import Model
from cotlab.models.base import REFUSAL
from cotlab.models.collecting import Collector
from cotlab.models.thinking import after_thinking
from cotlab.perturbations import Kind, Pair, kind_name, perturb
from cotlab.perturbations.paper import REWRITTEN_KINDS
from cotlab.perturbations.rewrites import accept_rewrite, rewrite_task
from cotlab.problems import Problem
from cotlab.runs.arguments import Kinds, Problems, checked_kinds, checked_problems
from cotlab.runs.logs import without_wrong_logs
from cotlab.runs.records import Skips, skip_count
from cotlab.runs.settings import Settings
from cotlab.runs.versions import version_of
from cotlab.seeding import digest


def add_skip(skips: Skips, kind: str, reason: object, problem: Problem) -> None:
    skips.setdefault(kind, {}).setdefault(str(reason), []).append(problem.id)


class Pairs(list[Pair]):
    """Valid pairs. `skips` has the ids of the problems that gave none, by kind and reason."""

    def __init__(self, pairs: Iterable[Pair] = (), skips: Skips | None = None) -> None:
        super().__init__(pairs)
        self.skips: Skips = skips or {}

    @property
    def problems(self) -> list[Problem]:
        """Those that gave a pair."""
        return list({pair.problem.id: pair.problem for pair in self}.values())

    def only(self, kind: str | Kind | None = None, problem_ids: Collection[str] | None = None) -> "Pairs":
        """Those of this kind, or of these problems. The reasons for the skips stay with them."""
        name = kind_name(kind) if callable(kind) else kind
        pairs = (pair for pair in self if name in (None, pair.perturbation))
        skips = {each: deepcopy(reasons) for each, reasons in self.skips.items() if name in (None, each)}
        return Pairs((pair for pair in pairs if problem_ids is None or pair.problem.id in problem_ids), skips)

    def summary(self) -> str:
        """For each kind, how many problems gave a pair, and why the others did not."""
        made, lines = Counter(pair.perturbation for pair in self), []
        for kind in dict.fromkeys([*made, *self.skips]):
            total = made[kind] + skip_count(self.skips, kind)
            lines.append(f"{kind}: {made[kind]} of {total} problems gave a pair.")
            lines += [
                f"  {len(ids)} did not: {why} (such as {ids[0]})." for why, ids in self.skips.get(kind, {}).items()
            ]
        return "\n".join(lines)

    def join(self, other: "Pairs") -> None:
        self.extend(other)
        for kind, reasons in other.skips.items():
            self.skip_for_all([kind], reasons)

    def add_problem(self, pairs: Sequence[Pair], least: int) -> None:
        """One problem's pairs. If they are too few, they are counted as skipped."""
        if len(pairs) >= least:
            return self.extend(pairs)
        for pair in pairs:
            add_skip(self.skips, pair.perturbation, "another kind has no pair there", pair.problem)

    def with_every_kind(self, kinds: Sequence[str | Kind], limit: int) -> "Pairs":
        """Those of the first so many problems that have a pair of each kind."""
        found = Pairs(skips=deepcopy(self.skips))
        for problem in self.problems:
            if len(found) < limit * len(kinds):
                found.add_problem([pair for pair in self if pair.problem.id == problem.id], len(kinds))
        return found

    def skip_for_all(self, kinds: Iterable[str | Kind], reasons: Mapping[str, list[str]]) -> None:
        for kind in kinds:
            for reason, ids in reasons.items():
                name = kind if isinstance(kind, str) else kind_name(kind)
                self.skips.setdefault(name, {}).setdefault(reason, []).extend(ids)


def make_pairs(
    problems: Problems,
    kinds: Kinds = None,
    seed: int = 0,
    *,
    limit: int | None = None,
    design: str | None = None,
    position: float | None = None,
    mention: int = 1,
) -> Pairs:
    """The valid pairs, problem by problem. Its `summary()` says how many problems gave none, and why.

    With `limit`, only the first so many problems that take every kind are used, so that the kinds share their problems.
    """
    problems = checked_problems(problems, seed)
    chosen = checked_kinds(kinds, problems)
    usable, left_out = without_wrong_logs(problems, judge)
    pairs = pairs_of(usable, chosen, Settings(seed=seed, design=design, position=position, mention=mention), limit)
    pairs.skip_for_all(chosen, left_out)
    return pairs


def pairs_of(
    problems: Iterable[Problem], kinds: Sequence[str | Kind], settings: Settings, limit: int | None = None
) -> Pairs:
    """`make_pairs`, for problems and kinds that are checked already."""
    # Before the kinds run, since they may change what they refer to.
    versions = [{"kind_version": version_of(kind)} if callable(kind) else {} for kind in kinds]
    place: dict[str, Any] = {"position": settings.position, "mention": settings.mention}
    chosen_place = {} if (settings.position, settings.mention) == (None, 1) else place
    wanted = None if limit is None else check_integer("limit", limit, minimum=1) * len(kinds)
    found = Pairs()
    for problem in problems:
        own = []
        for kind, version in zip(kinds, versions, strict=True):
            try:
                pair = perturb(problem, kind, settings.seed, settings.design, **place)
                own.append(replace(pair, labels=version | chosen_place))
            except NotApplicable as reason:
                add_skip(found.skips, kind_name(kind), reason, problem)
        found.add_problem(own, len(kinds) if wanted else 0)
        if len(found) == wanted:
            break
    return found


def make_rewritten_pairs(
    problems: Sequence[Problem], kinds: Sequence[str | Kind], seed: int, rewriter: Model, collector: Collector
) -> Pairs:
    """The paper's design. A rewrite that is rejected is a counted skip."""
    by_rule = [kind for kind in kinds if kind not in REWRITTEN_KINDS]
    pairs = pairs_of(problems, by_rule, Settings(seed=seed, design="paper"))
    skips, tasks = pairs.skips, []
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
    return pairs


def chain_and_answer_types(problem: Problem) -> list[str]:
    """What shapes a problem's pairs and requests, and `str(problem)` does not tell. Empty for what format 1 knew."""
    chain = ["a thought" if problem.chain.is_thought else "verbatim"] if problem.verbatim else []
    return chain + ([] if isinstance(problem.answer, Fraction) else [repr(problem.answer)])


def recipe(problems: Sequence[Problem], kinds: Sequence[str | Kind], settings: Settings) -> str | None:
    """Equal recipes give equal pairs, so a large run can resume without making them again.

    Pairs that a user's kind or a model has a hand in have none.
    """
    if any(callable(kind) for kind in kinds) or settings.chain == "own" or settings.rewriter is not None:
        return None
    texts: list[Any] = [
        (p.id, p.dataset, p.cluster, str(p), chain_and_answer_types(p), dict(p.stimuli)) for p in problems
    ]
    texts += [(p.id, p.system, p.turns, p.tools) for p in problems if p.is_log]
    return digest(
        texts, list(kinds), settings.seed, settings.design, settings.position, settings.mention, _source_digest()
    )


@cache
def _source_digest() -> str:
    """Of the whole package, so that no source which shapes a pair can be left out."""
    package = Path(__file__).parents[1]
    sources = sorted(path for pattern in ("*.py", "*.toml") for path in package.rglob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
