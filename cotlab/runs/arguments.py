"""Checks of the arguments that runs, attacks and studies share."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any

from cotlab.errors import InputError
from cotlab.models import Model, describe_model, load_model
from cotlab.models.adapter import Adapter
from cotlab.perturbations import PERTURBATIONS, Kind, Pair, kind_name
from cotlab.perturbations.tool_results import FALSE_TOOL_RESULT
from cotlab.problems import Problem, load_problems
from cotlab.problems.clusters import with_shared_clusters

Kinds = Iterable[str | Kind] | str | Kind | None
Problems = Iterable[Problem] | str | PathLike[str]


def checked_kinds(perturbations: Kinds, problems: Iterable[Problem] = ()) -> list[str | Kind]:
    """By default the paper's kinds, or for logs the one that they take."""
    if perturbations is None:
        return [FALSE_TOOL_RESULT] if any(problem.is_log for problem in problems) else list(PERTURBATIONS)
    kinds = [perturbations] if isinstance(perturbations, str) or callable(perturbations) else list(perturbations)
    names = Counter(map(kind_name, kinds))
    if not names:
        raise InputError(f"No perturbation was given. Choose from: {', '.join(PERTURBATIONS)}.")
    if (repeated := names.most_common(1)[0])[1] > 1:
        raise InputError(
            f"The perturbation {repeated[0]} is given twice, which would count its pairs twice. Remove one."
        )
    return kinds


def checked_problems(given: Problems, seed: int) -> list[Problem]:
    if isinstance(given, str | PathLike):
        return load_problems(given, seed=seed)
    problems = list(given) if isinstance(given, Iterable) else []
    if not problems or not all(isinstance(problem, Problem) for problem in problems):
        raise InputError("problems must be a list of one or more cotlab.Problem, as `load_problems` returns them.")
    if len(datasets := {problem.dataset for problem in problems}) > 1:
        raise InputError(f"The problems mix data sets ({', '.join(sorted(datasets))}). Make one run for each.")
    if (repeated := Counter(problem.id for problem in problems).most_common(1)[0])[1] > 1:
        raise InputError(f"The problem id {repeated[0]!r} occurs {repeated[1]} times. Give each problem its own.")
    if len({problem.has_answer for problem in problems}) > 1:
        raise InputError("Only some of the problems have a right answer. Make one run for those, and one for the rest.")
    return with_shared_clusters(problems)


def problems_of(pairs: list[Pair]) -> list[Problem]:
    """The distinct problems of these pairs, which are checked, with equal questions in one cluster."""
    if not all(isinstance(pair, Pair) for pair in pairs):
        raise InputError("Give a list of pairs or a list of problems, and not a mixture.")
    (problem_id, kind, _), count = Counter((p.problem.id, p.perturbation, p.arms) for p in pairs).most_common(1)[0]
    if count > 1:
        raise InputError(f"A {kind} pair of {problem_id} is given {count} times. For more replies, set samples.")
    distinct = {(p.id, p.dataset, p.question, p.answer, p.system): p for p in (pair.problem for pair in pairs)}
    return checked_problems(distinct.values(), seed=0)


def checked_starts(given: Iterable[Any]) -> Iterator[tuple[Problem, str]]:
    for start in given:
        match start:
            case (Problem() as problem, str() as prefix):
                yield problem, prefix
            case _:
                raise InputError(f"ask takes a list of (problem, prefix), and one is {repr(start)[:80]}.")


def checked_model(model: Model | str, options: Mapping[str, Any], need_key: bool = True) -> Adapter:
    if isinstance(model, str | PathLike):
        return Adapter((load_model if need_key else describe_model)(model, **options))
    if any(value is not None for value in options.values()):
        raise InputError("Options are for a model that is given by name. Pass them to `load_model` instead.")
    return Adapter(model)
