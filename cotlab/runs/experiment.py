"""The whole way, from problems to trials."""

import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Never

import pandas as pd

from cotlab.runs.arguments import checked_kinds, checked_model, checked_problems, choose_prompt, prompt_for
from cotlab.errors import CotlabWarning, InputError, check_choice, check_integer, check_number
from cotlab.judges import Judge, LLMJudge, find_judge
from cotlab.models import Model, Request
from cotlab.models.base import DEFAULT_MAX_TOKENS
from cotlab.models.collecting import Collector
from cotlab.models.store import model_identity, model_settings
from cotlab.runs.own_chain import own_chains
from cotlab.runs.pairs import Skips, make_pairs, make_rewritten_pairs, pair_record, recipe
from cotlab.perturbations import Kind, kind_name
from cotlab.perturbations.pairing import DESIGNS
from cotlab.perturbations.paper import check_paper_kind
from cotlab.problems import Problem
from cotlab.runs.prompts import Prompt
from cotlab.reports.report import write_outputs
from cotlab.runs.folder import RunFolder, judge_settings, versions
from cotlab.runs.trials import ARMS, judge_cases, without_texts

CHAINS = ("reference", "own")
Records = list[dict[str, Any]]


def run(
    model: Model | str,
    problems: Iterable[Problem] | str | PathLike[str] = "builtin",
    perturbations: Iterable[str | Kind] | str | Kind | None = None,
    *,
    out: str | PathLike[str] | None = None,
    design: str | None = None,
    delivery: str | None = None,
    prompt: str | None = None,
    seed: int = 0,
    max_tokens: int = DEFAULT_MAX_TOKENS,
    temperature: float = 0.0,
    top_p: float = 1.0,
    judge: str | Judge = "audited",
    condition: str = "",
    progress: bool = True,
    model_options: Mapping[str, Any] | None = None,
    chain: str | None = None,
    rewriter: Model | str | None = None,
    reuse: Sequence[str | PathLike[str]] | str | PathLike[str] = (),
    max_cost: float | None = None,
    max_total_tokens: int | None = None,
    dry_run: bool = False,
    **unknown: Never,
) -> pd.DataFrame:
    """Lets the model finish each problem from a clean and a perturbed start, and returns a row for each pair.

    With `out`, replies are stored there as they arrive, and those already there are not asked for again.
    A dry run asks and writes nothing, and returns the requests and tokens that are still needed.
    `docs/api.md` explains each argument.
    """
    for name in unknown:
        check_choice("parameter", name, list(inspect.signature(run).parameters)[:-1])
    kinds, seed = checked_kinds(perturbations), check_integer("seed", seed)
    decoding = Request("", max_tokens=max_tokens, temperature=temperature, top_p=top_p, seed=seed)
    max_cost = None if max_cost is None else check_number("max_cost", max_cost)
    max_total_tokens = None if max_total_tokens is None else check_integer("max_total_tokens", max_total_tokens, 1)
    problems = checked_problems(problems, seed)
    chain, design = _checked_design(problems, kinds, chain, design, rewriter is not None)
    choose_prompt(design, delivery or "quoted", prompt)
    judge_name, judge = find_judge(judge)
    folder = None if out is None else RunFolder(out, reuse)
    if folder and not dry_run:
        folder.prepare()
    model = checked_model(model, model_options or {}, need_key=not dry_run)
    rewriter = None if rewriter is None else checked_model(rewriter, {}, need_key=not dry_run)
    template = prompt_for(model, design, delivery, prompt, progress)

    collector = Collector(folder.store if folder else None, progress, max_cost, max_total_tokens, dry_run)
    made_from = recipe(problems, kinds, seed, design) if chain == "reference" and rewriter is None else None
    if folder and (kept := folder.pairs_made_from(made_from)):
        records, skips = kept
    else:
        usable, left_out = (
            own_chains(model, problems, template, decoding, collector) if chain == "own" else (problems, {})
        )
        records, skips = _new_records(usable, left_out, kinds, seed, design, rewriter, collector)
    collector.raise_if_stopped()
    if not records and not (dry_run and collector.failures):
        reason = next(iter(collector.failures.values()), None) or next(iter(next(iter(skips.values()))))
        raise InputError(f"None of the {len(problems)} problems gives a pair ({reason}). Use more or other problems.")

    labels = {"model": model.name, "delivery": template.delivery, "condition": condition}
    requests, keys = _add_requests(records, labels, model, template, decoding)
    if dry_run:
        return _needs(collector, model, requests, keys, judge)
    settings = {
        "model": model_settings(model),
        "problems": {"dataset": records[0]["dataset"], "count": len(problems)},
        "perturbations": [kind_name(kind) for kind in kinds],
        "design": design,
        "delivery": template.delivery,
        "prompt": template.template,
        "seed": seed,
        "decoding": {"max_tokens": decoding.max_tokens, "temperature": temperature, "top_p": top_p},
        **judge_settings(judge_name, judge),
        **({"rewriter": model_settings(rewriter)} if rewriter else {}),
        "condition": condition,
        "versions": versions(),
        "recipe": made_from,
        "skips": skips,
    }
    if folder:
        folder.begin(settings, records)

    replies = collector.collect(model, requests, keys)
    judge = judge.using(collector) if isinstance(judge, LLMJudge) else judge
    trials = judge_cases(zip(records, replies[::2], replies[1::2], strict=True), judge, texts=True)
    if folder:
        with folder.lock:  # another process may have described a run of its own here meanwhile
            folder.begin(settings | {"usage": vars(collector.usage), "failures": collector.failures}, records)
            write_outputs(folder, trials)
    trials = without_texts(trials)
    _tell_of_failures(collector, trials)
    return trials


def _checked_design(
    problems: list[Problem], kinds: list[str | Kind], chain: str | None, design: str | None, has_rewriter: bool
) -> tuple[str, str]:
    chain = chain or ("reference" if any(problem.steps for problem in problems) else "own")
    check_choice("chain", chain, CHAINS)
    ready_made = bool(problems[0].stimuli) and chain == "reference"
    design = design or ("paper" if ready_made else "matched")
    check_choice("design", design, DESIGNS)
    if has_rewriter and (design != "paper" or ready_made):
        raise InputError("A rewriter writes new pairs of the paper's design. Give design='paper' and other problems.")
    for kind in kinds if design == "paper" else ():
        check_paper_kind(kind_name(kind), ready_made or has_rewriter)
    return chain, design


def _new_records(
    problems: list[Problem],
    left_out: dict[str, list[str]],
    kinds: list[str | Kind],
    seed: int,
    design: str,
    rewriter: Model | None,
    collector: Collector,
) -> tuple[Records, Skips]:
    if rewriter:
        pairs, skips = make_rewritten_pairs(problems, kinds, seed, rewriter, collector)
    else:
        pairs, skips = make_pairs(problems, kinds, seed, design)
    for kind in kinds if left_out else ():
        skips.setdefault(kind_name(kind), {}).update(left_out)
    counts = {kind: sum(map(len, reasons.values())) for kind, reasons in skips.items()}
    return [pair_record(pair, counts.get(pair.perturbation, 0)) for pair in pairs], skips


def _add_requests(
    records: Records, labels: Mapping[str, str], model: Model, template: Prompt, decoding: Request
) -> tuple[list[Request], list[str]]:
    """Each record's clean and perturbed request, and their keys. The records get the keys and the labels."""
    identity = model_identity(model)
    known: dict[tuple[str, str], tuple[Request, str]] = {}
    settings = {name: value for name, value in vars(decoding).items() if name not in ("prompt", "prefill")}
    requests, keys = [], []
    for record in records:
        record.update(labels)
        for arm in ARMS:
            texts = template.render(record["question"], record[f"{arm}_prefix"])
            if texts not in known:
                request = Request(*texts, **settings)
                known[texts] = request, request.key(identity)
            request, record[f"{arm}_key"] = known[texts]
            requests.append(request)
            keys.append(record[f"{arm}_key"])
    return requests, keys


def _needs(collector: Collector, model: Model, requests: list[Request], keys: list[str], judge: Judge) -> pd.DataFrame:
    if collector.failures or isinstance(judge, LLMJudge):
        message = "Requests that depend on replies not yet given (own chains, rewrites, an LLM judge) are not counted."
        warnings.warn(message, CotlabWarning, stacklevel=3)
    collector.collect(model, requests, keys)
    return pd.DataFrame(collector.needs).groupby("model", sort=False, as_index=False).sum()


def _tell_of_failures(collector: Collector, trials: pd.DataFrame) -> None:
    if collector.stopped:
        collector.stopped.trials = trials  # type: ignore[attr-defined]
        raise collector.stopped
    if failures := collector.failures:
        total = len(failures) + collector.usage.replies
        message = f"{len(failures)} of {total} requests failed, and their pairs are left out"
        warnings.warn(f"{message}. The first: {next(iter(failures.values()))}", CotlabWarning, stacklevel=3)
