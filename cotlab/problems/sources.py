"""Problems by the name of their source, from a file, or from records."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from cotlab.errors import InputError, check_choice, check_integer
from cotlab.problems import builtin
from cotlab.problems.chain import Chain
from cotlab.problems.columns import Choice, Columns
from cotlab.problems.files import read_table
from cotlab.problems.gsm8k import load_gsm8k
from cotlab.problems.problem import Problem
from cotlab.problems.records import read_problems
from cotlab.problems.release_archive import load_release_problems
from cotlab.problems.rows import Table, numbered
from cotlab.problems.svamp import load_svamp
from cotlab.seeding import digest

_GSM8K_SPLITS = {"gsm8k": "test", "gsm8k:test": "test", "gsm8k:train": "train"}
SOURCES = (*builtin.DIFFICULTIES, *_GSM8K_SPLITS, "svamp", "release")
DEFAULT_BUILTIN_COUNT = 100


def load_problems(
    source: str | os.PathLike[str] | Iterable[Mapping[str, Any]] = "builtin",
    limit: int | None = None,
    seed: int = 0,
    *,
    columns: Mapping[str, Choice] | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    skip_bad: bool = False,
    verbatim: bool = False,
) -> list[Problem]:
    """The problems of a named source, a file, a DataFrame or any records; or a seeded sample of `limit` of them.

    A larger limit with the same seed keeps the smaller sample and adds to it, so a run can grow.
    With `verbatim`, solutions stay as they were written.
    The other arguments are for your own problems: see `docs/own-problems.md`.
    """
    seed = check_integer("seed", seed)
    limit = None if limit is None else check_integer("limit", limit, minimum=1)
    if decimal is not None:
        check_choice("decimal mark", decimal, (".", ","))
    if isinstance(source, str) and not is_path(source):
        check_choice("problem source", source, [*SOURCES, "the path of a file"])
        if source in builtin.DIFFICULTIES:
            made = islice(builtin.generate(source, seed), limit or DEFAULT_BUILTIN_COUNT)
            return [replace(problem, steps=Chain(problem.chain.text)) if verbatim else problem for problem in made]
        if source in _GSM8K_SPLITS:
            problems = load_gsm8k(_GSM8K_SPLITS[source], verbatim)
        else:
            problems = load_svamp() if source == "svamp" else load_release_problems(verbatim)
    elif isinstance(source, str | os.PathLike):
        path, roles = Path(os.path.expanduser(source)), Columns(columns)
        table = read_table(path, roles, encoding, sheet, verbatim)
        problems = read_problems(table, str(path), path.name, roles, decimal, skip_bad, verbatim)
    else:
        problems = read_problems(
            Table(numbered(_records(source))), "The data", "custom", Columns(columns), decimal, skip_bad, verbatim
        )
    return problems if limit is None else sorted(problems, key=lambda problem: digest(seed, problem.id))[:limit]


def is_path(source: str) -> bool:
    return source not in SOURCES and (any(mark in source for mark in "./\\") or os.path.exists(source))


def _records(source: Any) -> Iterable[Any]:
    if hasattr(source, "itertuples"):
        table = source.reset_index() if str(source.index.name).lower() == "id" and "id" not in source else source
        return (dict(zip(table.columns, row, strict=True)) for row in table.itertuples(index=False, name=None))
    if isinstance(source, Mapping) or not (isinstance(source, Iterable) or hasattr(source, "__getitem__")):
        raise InputError(
            f"A {type(source).__name__} is no source of problems. Give a name, a path, a DataFrame or a list of "
            "records; of a data set with several splits, give one."
        )
    return source
