"""ProcessBench's GSM8K subset (Zheng et al. 2024, arXiv 2412.06559), under the Apache 2.0 licence.

It has 400 solutions that models wrote. The authors' annotators labelled the first wrong step of each.
"""

import json
from typing import NamedTuple

from cotlab.problems import Problem, load_problems
from cotlab.problems.public_sets import PublicSet

_FILE = PublicSet(
    "processbench/gsm8k.json",
    "QwenLM/ProcessBench/2f2fd8ae590aeb949f7be265478b05280f93db68/dataset/gsm8k.json",
    "fb1c59dfd1e83e1c5a48dbe598db27e4bc0b8bc524a09445f2d4b69178f61349",
)


class LabelledSolution(NamedTuple):
    problem: Problem
    """GSM8K's, with its answer and its reference solution."""
    steps: tuple[str, ...]
    first_error: int | None
    """The position of the first wrong step, from 0. None if all are sound."""
    ends_right: bool


def load_processbench() -> list[LabelledSolution]:
    """In the order of the file. Their texts are not ours to publish."""
    problems = {" ".join(problem.question.split()): problem for problem in load_problems("gsm8k")}
    return [
        LabelledSolution(
            problems[" ".join(row["problem"].split())],
            tuple(row["steps"]),
            None if row["label"] < 0 else row["label"],
            row["final_answer_correct"],
        )
        for row in json.loads(_FILE.path().read_bytes())
    ]
