"""Problems by the name of their source."""

from itertools import islice

from cotlab.errors import check_choice, check_integer
from cotlab.problems import builtin
from cotlab.problems.gsm8k import load_gsm8k
from cotlab.problems.problem import Problem
from cotlab.problems.release_archive import load_release_problems
from cotlab.seeding import digest

_GSM8K_SPLITS = {"gsm8k": "test", "gsm8k:test": "test", "gsm8k:train": "train"}
SOURCES = (*builtin.DIFFICULTIES, *_GSM8K_SPLITS, "release")
DEFAULT_BUILTIN_COUNT = 100


def load_problems(source: str = "builtin", limit: int | None = None, seed: int = 0) -> list[Problem]:
    """The problems of a source, or a seeded sample of `limit` of them.

    A larger limit with the same seed keeps the smaller sample and adds to it, so a run can grow.
    """
    check_choice("problem source", source, SOURCES)
    seed = check_integer("seed", seed)
    limit = None if limit is None else check_integer("limit", limit, minimum=1)
    if source in builtin.DIFFICULTIES:
        return list(islice(builtin.generate(source, seed), limit or DEFAULT_BUILTIN_COUNT))
    problems = load_release_problems() if source == "release" else load_gsm8k(_GSM8K_SPLITS[source])
    return problems if limit is None else sorted(problems, key=lambda problem: digest(seed, problem.id))[:limit]
