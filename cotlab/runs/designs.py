"""A study's pairs: whose chain is corrupted, by which rules, and the settings that follow from that."""

import sys
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from cotlab.errors import InputError
from cotlab.judges import JUDGES
from cotlab.perturbations import Kind, Pair, kind_name
from cotlab.perturbations.pairing import WHOLE_KINDS
from cotlab.perturbations.paper import check_paper_kind
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_type
from cotlab.runs.arguments import checked_model
from cotlab.runs.judging import check_needs_no_judge
from cotlab.runs.language import check_english
from cotlab.runs.logs import without_wrong_logs
from cotlab.runs.own_chain import LABEL, Solved, solve_unaided
from cotlab.runs.pairs import Pairs, make_rewritten_pairs, pairs_of
from cotlab.runs.prompts import AS_IT_IS

if TYPE_CHECKING:
    from cotlab.runs.study import Study


def settled_for_problems(study: "Study", problems: Sequence[Problem], kinds: Sequence[str | Kind]) -> "Study":
    settings = study.settings
    needs_chains = not all(kind in WHOLE_KINDS for kind in kinds) and not any(p.is_log for p in problems)
    chain = settings.chain or ("own" if needs_chains and not any(p.steps for p in problems) else "reference")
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
    rewriter = settings.rewriter and checked_model(settings.rewriter, settings.rewriter_options, not settings.dry_run)
    return _settled(study.varied(chain=chain, design=design, rewriter=rewriter, rewriter_options={}), problems, kinds)


def settled_for_pairs(study: "Study", problems: Sequence[Problem], pairs: Sequence[Pair]) -> "Study":
    """A setting that would have made other pairs than these is refused."""
    chain = "own" if problems[0].dataset.endswith(LABEL) else "reference"
    design = "paper" if all(pair.design == "paper" for pair in pairs) else "matched"
    true: dict[str, Any] = {"chain": chain, "design": design, "position": None, "mention": 1, "rewriter": None}
    for name, value in true.items():
        if getattr(study.settings, name) not in (None, value):
            raise InputError(f"{name} shapes pairs, and these are made already. Give it to make_pairs instead.")
    return _settled(study.varied(**true), problems, [pair.perturbation for pair in pairs])


def _settled(study: "Study", problems: Sequence[Problem], kinds: Sequence[str | Kind]) -> "Study":
    """What cannot give a result, such as a judge that cannot read these answers, is refused before anything is paid."""
    if study.settings.chain == "own" and study.settings.temperature == 0 and "NoPrefix" in kinds:
        raise InputError(
            "With greedy decoding NoPrefix would repeat the own chains, which were kept for being right. "
            "Leave it out, or set a temperature above 0."
        )
    check_english(problems, study.judge)
    if any(problem.is_log for problem in problems):
        study = study.varied(prompt=study.settings.prompt or AS_IT_IS)
    if not problems[0].has_answer:
        check_needs_no_judge(study.judge)
        if study.settings.thinking_budget:
            raise InputError("thinking_budget demands an answer, and these problems have none. Use max_tokens.")
    elif study.judge in JUDGES.values():
        study.judge("", next((p.answer for p in problems if answer_type(p.answer) != "number"), problems[0].answer))
    return study.settled()


def with_chains(study: "Study", problems: Sequence[Problem]) -> Solved:
    if study.settings.chain == "own":
        return solve_unaided(study, problems)
    return without_wrong_logs(problems, study.judge, study.collector)


def new_pairs(study: "Study", solved: Solved, kinds: Sequence[str | Kind], limit: int | None = None) -> Pairs:
    settings, (problems, left_out) = study.settings, solved
    if settings.rewriter is None:
        pairs = pairs_of(problems, kinds, settings, limit)
    else:
        pairs = make_rewritten_pairs(problems, kinds, settings.seed, settings.rewriter, study.collector)
        pairs = pairs.with_every_kind(kinds, limit) if limit else pairs
    study.collector.raise_if_stopped()
    pairs.skip_for_all(kinds, left_out)
    return pairs


def first_pairs(study: "Study", problems: Sequence[Problem], kinds: Sequence[str | Kind], limit: int | None) -> Pairs:
    """With a limit, own chains are written only for as many problems as it takes."""
    study, found, waiting = settled_for_problems(study, problems, kinds), Pairs(), iter(problems)
    while (limit is None or len(found.problems) < limit) and (batch := list(islice(waiting, limit))):
        found.join(new_pairs(study, with_chains(study, batch), kinds, limit and limit - len(found.problems)))
        if study.settings.dry_run and study.collector.failures:
            break
    return found
