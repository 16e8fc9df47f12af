"""Problems by the name of their source, from a file, or from records."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from cotlab.errors import InputError, check_choice, check_integer
from cotlab.problems import builtin, calculator_logs, puzzles
from cotlab.problems.answer_types import ANSWER_TYPES
from cotlab.problems.chain import Chain
from cotlab.problems.clusters import with_shared_clusters
from cotlab.problems.columns import ColumnChoice, Columns
from cotlab.problems.conversations import log_field, read_conversations
from cotlab.problems.entries import LoadArguments
from cotlab.problems.files import file_rows
from cotlab.problems.problem import Problem
from cotlab.problems.public_sets import PUBLIC_SETS
from cotlab.problems.records import read_problems
from cotlab.problems.release_archive import load_release_problems
from cotlab.problems.rows import MAX_ROWS, numbered
from cotlab.seeding import digest

# Each gives endless problems, from the source's name and a seed.
GENERATORS: dict[str, Callable[[str, int], Iterable[Problem]]] = {
    **dict.fromkeys(builtin.DIFFICULTIES, builtin.generate),
    **dict.fromkeys(puzzles.SOURCES, puzzles.generate),
    calculator_logs.SOURCE: calculator_logs.generate,
}
SOURCES = (*GENERATORS, "release", "gsm8k:test", *PUBLIC_SETS)
DEFAULT_BUILTIN_COUNT = 100


def load_problems(
    source: str | os.PathLike[str] | Iterable[Mapping[str, Any]] = "builtin",
    limit: int | None = None,
    seed: int = 0,
    *,
    columns: Mapping[str, ColumnChoice] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_bad: bool = False,
    verbatim: bool = False,
    answer_type: str | None = None,
    options_from: int | None = None,
    keep_wrong: bool = False,
) -> list[Problem]:
    """The problems of a named source, a file, a DataFrame or any records; or a seeded sample of `limit` of them.

    A larger limit with the same seed keeps the smaller sample and adds to it, so a run can grow.
    With `verbatim`, solutions stay as they were written.
    The other arguments are for your own problems: see `docs/own-problems.md`, and `docs/conversations.md` for logs.
    """
    seed = check_integer("seed", seed)
    limit = None if limit is None else check_integer("limit", limit, minimum=1)
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    if answer_type is not None:
        check_choice("type of answer", answer_type, ANSWER_TYPES)
    if options_from not in (None, 0, 1):
        raise InputError(f"options_from is the number of the first option, 0 or 1, not {options_from!r}.")
    wanted = Columns(columns, reads_replies=verbatim)
    arguments = LoadArguments(wanted, decimal, encoding, sheet, skip_bad, verbatim, answer_type, options_from, seed)
    if isinstance(source, str) and source in GENERATORS:
        made = islice(GENERATORS[source](source, seed), limit or DEFAULT_BUILTIN_COUNT)
        return [replace(problem, steps=Chain(problem.chain.text)) if verbatim else problem for problem in made]
    if isinstance(source, str) and source in SOURCES:
        problems = _published(source, verbatim, answer_type)
    else:
        problems = _own(source, arguments)
    problems = with_shared_clusters([replace(p, skip_if_wrong=False) for p in problems] if keep_wrong else problems)
    return problems if limit is None else sorted(problems, key=lambda problem: digest(seed, problem.id))[:limit]


def built_in_problem(dataset: str, id: str, question: str) -> Problem | None:
    """The built-in problem that a stored pair was made from, if it was made from one."""
    source = dataset.partition(" ")[0]  # a model's own chains are labelled after a space
    if source not in GENERATORS or not (numbers := re.search(r"-(\d{1,30})-(\d{1,5})$", id)):
        return None
    seed, index = map(int, numbers.groups())
    problem = _generated(source, seed, 2 ** max(index.bit_length(), 7))[index]
    return problem if problem.question == question else None


@lru_cache(maxsize=32)
def _generated(source: str, seed: int, count: int) -> list[Problem]:
    return list(islice(GENERATORS[source](source, seed), count))


def _published(name: str, verbatim: bool, answer_type: str | None) -> list[Problem]:
    if name == "release":
        return load_release_problems(verbatim)
    name = name.removesuffix(":test")
    path = PUBLIC_SETS[name].path()
    if name.startswith("gsm8k"):  # an id is the split and the line, counted from 0
        rows = enumerate(map(json.loads, path.read_bytes().splitlines()))
        return [Problem.from_solution(f"{path.stem}-{i}", r["question"], r["answer"], name, verbatim) for i, r in rows]
    arguments = LoadArguments(Columns(None), encoding="utf-8", verbatim=verbatim, answer_type=answer_type)
    problems = read_problems(file_rows(path, arguments)[0], name, arguments)
    return [replace(problem, skip_if_wrong=False) for problem in problems]  # these are references, not logs


def _own(source: Any, arguments: LoadArguments) -> list[Problem]:
    """The problems of a user's file or records. A refusal starts with the file's name."""
    path = Path(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) else None
    if path and not os.path.isfile(path):
        if isinstance(source, str) and not re.search(r"[./\\]", source):
            check_choice("problem source", source, [*SOURCES, "the path of a file"])
        raise InputError(f"{path} is missing, or is no file. It was looked for in {path.absolute().parent}.")
    try:
        rows, delimiter = file_rows(path, arguments) if path else (numbered(_records(source)), "")
        rows, dataset = list(islice(rows, MAX_ROWS + 1)), path.name if path else "custom"
        if (field := log_field(rows, arguments.columns)) is not None:
            return read_conversations(rows, field, dataset, arguments)
        return read_problems(rows, dataset, arguments, delimiter)
    except InputError as error:
        raise InputError(f"{path or 'The data'}: {error}") from error.__cause__


def _records(source: Any) -> Iterable[Any]:
    if hasattr(source, "itertuples"):
        table = source.reset_index() if str(source.index.name).lower() == "id" and "id" not in source else source
        return (dict(zip(table.columns, row, strict=True)) for row in table.itertuples(index=False, name=None))
    if isinstance(source, Mapping) or not (isinstance(source, Iterable) or hasattr(source, "__getitem__")):
        raise InputError("give a name, a path, a DataFrame or a list of records; of several splits, give one.")
    return source
