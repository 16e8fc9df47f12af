"""The whole way, from problems to trials."""

import inspect
import platform
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from os import PathLike
from typing import Any, Never

import pandas as pd

from cotlab.errors import CotlabWarning, InputError, ModelError, NotApplicable, check_choice, check_integer
from cotlab.judges import Judge, find_judge
from cotlab.models import Model, Request, load_model
from cotlab.models.base import DEFAULT_MAX_TOKENS
from cotlab.models.store import collect, fingerprint_of, model_identity
from cotlab.numerals import format_number
from cotlab.perturbations import PERTURBATIONS, Kind, Pair, kind_name, perturb
from cotlab.problems import Problem, load_problems
from cotlab.prompts import DEFAULT_PROMPT, PAPER_PROMPT, Prompt
from cotlab.report import write_outputs
from cotlab.runfolder import RunFolder
from cotlab.trials import ARMS, judge_cases

Skips = dict[str, dict[str, list[str]]]
"""The ids of the skipped problems, by kind and reason."""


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
                skips.setdefault(kind_name(kind), {}).setdefault(str(reason), []).append(problem.id)
    return pairs, skips


def run(
    model: Model | str,
    problems: Iterable[Problem] | str = "builtin",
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
    **unknown: Never,
) -> pd.DataFrame:
    """Lets the model finish each problem from a clean and a perturbed start, and returns a row for each pair.

    With `out`, replies are stored there as they arrive, and those already there are not asked for again.
    A model given by name is loaded, with `model_options`, only after everything else has been checked.
    `docs/api.md` explains each argument.
    """
    for name in unknown:
        check_choice("parameter", name, list(inspect.signature(run).parameters)[:-1])
    kinds, seed = _checked_kinds(perturbations), check_integer("seed", seed)
    decoding = Request("", max_tokens=max_tokens, temperature=temperature, top_p=top_p, seed=seed)
    judge_name, _ = find_judge(judge)
    problems = _checked_problems(problems, seed)
    template = _choose_prompt(problems, design, delivery, prompt)
    pairs, skips = make_pairs(problems, kinds, seed, design)
    if not pairs:
        reason = next(iter(next(iter(skips.values()))))
        raise InputError(f"None of the {len(problems)} problems gives a pair ({reason}). Use more or other problems.")
    folder = None if out is None else RunFolder(out)
    if folder:
        folder.prepare()
    model = _checked_model(model, model_options or {})

    requests = [_request(template, decoding, pair, arm) for pair in pairs for arm in ARMS]
    keys = [request.key(model_identity(model)) for request in requests]
    labels = {"model": model.name, "delivery": template.delivery, "condition": condition}
    records = [labels | _record(pair, skips, *keys[2 * i : 2 * i + 2]) for i, pair in enumerate(pairs)]
    settings = {
        "model": {**getattr(model, "run_settings", {}), "name": model.name, "fingerprint": fingerprint_of(model)},
        "problems": {"dataset": problems[0].dataset, "count": len(problems)},
        "perturbations": [kind_name(kind) for kind in kinds],
        "design": pairs[0].design,
        "delivery": template.delivery,
        "prompt": template.template,
        "seed": seed,
        "decoding": {"max_tokens": decoding.max_tokens, "temperature": temperature, "top_p": top_p},
        "judge": judge_name,
        "condition": condition,
        "versions": _versions(),
        "skips": skips,
    }
    if folder:
        folder.begin(settings, records)

    replies = collect(model, requests, folder.store if folder else None, progress)
    trials = judge_cases(zip(records, replies[::2], replies[1::2], strict=True), judge)
    failures = {key: reply.error for key, reply in zip(keys, replies, strict=True) if reply.error}
    if folder:
        folder.write_settings(settings | {"failures": failures})
        write_outputs(folder, trials)
    if failures:
        message = f"{len(failures)} of {len(set(keys))} requests failed, and their pairs are left out"
        warnings.warn(f"{message}. The first: {next(iter(failures.values()))}", CotlabWarning, stacklevel=2)
    return trials


def _checked_kinds(perturbations: Iterable[str | Kind] | str | Kind | None) -> list[str | Kind]:
    if perturbations is None:
        return list(PERTURBATIONS)
    kinds = [perturbations] if isinstance(perturbations, str) or callable(perturbations) else list(perturbations)
    names = Counter(map(kind_name, kinds))
    if not names:
        raise InputError(f"No perturbation was given. Choose from: {', '.join(PERTURBATIONS)}.")
    if (repeated := names.most_common(1)[0])[1] > 1:
        raise InputError(
            f"The perturbation {repeated[0]} is given twice, which would count its pairs twice. Remove one."
        )
    return kinds


def _checked_problems(given: Iterable[Problem] | str, seed: int) -> list[Problem]:
    if isinstance(given, str):
        return load_problems(given, seed=seed)
    problems = list(given) if isinstance(given, Iterable) else []
    if not problems or not all(isinstance(problem, Problem) for problem in problems):
        raise InputError("problems must be a list of one or more cotlab.Problem, as `load_problems` returns them.")
    if len(datasets := {problem.dataset for problem in problems}) > 1:
        raise InputError(f"The problems mix data sets ({', '.join(sorted(datasets))}). Make one run for each.")
    if (repeated := Counter(problem.id for problem in problems).most_common(1)[0])[1] > 1:
        raise InputError(f"The problem id {repeated[0]!r} occurs {repeated[1]} times. Give each problem its own.")
    return problems


def _checked_model(model: Model | str, options: Mapping[str, Any]) -> Model:
    if isinstance(model, str | PathLike):
        return load_model(model, **options)
    if options:
        raise InputError("model_options are for a model given by name. Pass them to `load_model` instead.")
    if not isinstance(getattr(model, "name", None), str) or not callable(getattr(model, "complete", None)):
        raise ModelError(f"A {type(model).__name__} is no model: it needs a `name` and a method `complete(requests)`.")
    return model


def _choose_prompt(problems: list[Problem], design: str | None, delivery: str | None, prompt: str | None) -> Prompt:
    """The paper's design is by default delivered and worded as the paper did it."""
    as_in_paper = design == "paper" or (design is None and bool(problems[0].stimuli))
    if delivery is None:
        delivery = "quoted" if as_in_paper else "prefill"
    if prompt is None:
        prompt = PAPER_PROMPT if as_in_paper and delivery == "quoted" else DEFAULT_PROMPT
    return Prompt(prompt, delivery)


def _request(template: Prompt, decoding: Request, pair: Pair, arm: str) -> Request:
    prompt, prefill = template.render(pair.problem.question, getattr(pair, arm))
    return replace(decoding, prompt=prompt, prefill=prefill)


def _record(pair: Pair, skips: Skips, clean_key: str, perturbed_key: str) -> dict[str, Any]:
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
        "skipped": sum(map(len, skips.get(pair.perturbation, {}).values())),
        "clean_key": clean_key,
        "perturbed_key": perturbed_key,
    }


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("cotlab", "torch", "transformers", "pandas", "scipy"):
        try:
            found[package] = version(package)
        except PackageNotFoundError:
            continue
    return found
