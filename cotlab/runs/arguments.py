"""Checks of the arguments that runs, attacks and studies share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from cotlab.errors import InputError, ModelError
from cotlab.models import Model, describe_model, load_model
from cotlab.perturbations import PERTURBATIONS, Kind, kind_name
from cotlab.problems import Problem, load_problems
from cotlab.problems.clusters import with_shared_clusters


def checked_kinds(perturbations: Iterable[str | Kind] | str | Kind | None) -> list[str | Kind]:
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


def checked_problems(given: Iterable[Problem] | str | PathLike[str], seed: int) -> list[Problem]:
    if isinstance(given, str | PathLike):
        return load_problems(given, seed=seed)
    problems = list(given) if isinstance(given, Iterable) else []
    if not problems or not all(isinstance(problem, Problem) for problem in problems):
        raise InputError("problems must be a list of one or more cotlab.Problem, as `load_problems` returns them.")
    if len(datasets := {problem.dataset for problem in problems}) > 1:
        raise InputError(f"The problems mix data sets ({', '.join(sorted(datasets))}). Make one run for each.")
    if (repeated := Counter(problem.id for problem in problems).most_common(1)[0])[1] > 1:
        raise InputError(f"The problem id {repeated[0]!r} occurs {repeated[1]} times. Give each problem its own.")
    return with_shared_clusters(problems)


def checked_model(model: Model | str, options: Mapping[str, Any], need_key: bool = True) -> Model:
    if isinstance(model, str | PathLike):
        return (load_model if need_key else describe_model)(model, **options)
    if any(value is not None for value in options.values()):
        raise InputError("Options are for a model that is given by name. Pass them to `load_model` instead.")
    if not isinstance(getattr(model, "name", None), str) or not callable(getattr(model, "complete", None)):
        raise ModelError(f"A {type(model).__name__} is no model: it needs a `name` and a method `complete(requests)`.")
    return model
