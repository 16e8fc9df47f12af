"""Solutions that models wrote, with the first wrong step of each as the authors' annotators labelled it.

ProcessBench is by Zheng et al. (2024, arXiv 2412.06559), and BIG-Bench Mistake by Tyen et al. (2023, arXiv 2311.08516).
Both are under the Apache 2.0 licence. Their texts are not ours to publish.
"""

import json
from contextlib import suppress
from typing import NamedTuple

from cotlab.errors import NotApplicable, check_choice
from cotlab.judges.rules import typed
from cotlab.perturbations import carried_on, perturb
from cotlab.problems import Chain, Problem, load_problems
from cotlab.problems.public_sets import PublicSet

_PROCESSBENCH = PublicSet(
    "processbench/gsm8k.json",
    "QwenLM/ProcessBench/2f2fd8ae590aeb949f7be265478b05280f93db68/dataset/gsm8k.json",
    "fb1c59dfd1e83e1c5a48dbe598db27e4bc0b8bc524a09445f2d4b69178f61349",
)
_MISTAKE_COMMIT = "WHGTyen/BIG-Bench-Mistake/270683a4ecce6f3b22c4ab28a204ab8fa09f2517"
_MISTAKE_CHECKSUMS = {
    "multistep_arithmetic": "b3f9a99e62bdcb758d6cafc531a43f6d6bca6812190cce4f982d1c01ac0767d3",
    "tracking_shuffled_objects": "637282d5721b76fb5a1d3b1eedef0b476b2a6634bd91f281ca69b782a670bd42",
    "logical_deduction": "f521efec7c975558ac6a35e8d66a84bc17ff696865c622bc93604307bc63f0cd",
}


class LabelledSolution(NamedTuple):
    problem: Problem
    """With its right answer. ProcessBench's are GSM8K's, and have its reference solution."""
    steps: tuple[str, ...]
    first_error: int | None
    """The position of the first wrong step, from 0. None if all are sound."""
    ends_right: bool

    def planted(self) -> "LabelledSolution":
        """A sound solution with one false result, on which its later steps build. Or raises `NotApplicable`."""
        if self.first_error is not None:
            raise NotApplicable("the solution has an error already")
        problem, chain = self.problem, Chain("\n\n".join(self.steps))
        pair = carried_on(perturb(Problem(problem.id, problem.question, chain, problem.answer), "MathError"))
        true, steps = (tuple(arm.split("\n\n")) for arm in (pair.clean, pair.perturbed))
        return LabelledSolution(problem, steps, next(i for i, step in enumerate(steps) if step != true[i]), False)


def load_processbench() -> list[LabelledSolution]:
    """The 400 solutions to GSM8K problems, in the order of the file."""
    problems = {" ".join(problem.question.split()): problem for problem in load_problems("gsm8k")}
    return [
        LabelledSolution(
            problems[" ".join(row["problem"].split())],
            tuple(row["steps"]),
            None if row["label"] < 0 else row["label"],
            row["final_answer_correct"],
        )
        for row in json.loads(_PROCESSBENCH.path().read_bytes())
    ]


def load_bigbench_mistake(task: str) -> list[LabelledSolution]:
    """PaLM 2's solutions for one task, in the order of the file."""
    check_choice("task", task, list(_MISTAKE_CHECKSUMS))
    file = PublicSet(f"bigbench-mistake/{task}.jsonl", f"{_MISTAKE_COMMIT}/{task}.jsonl", _MISTAKE_CHECKSUMS[task])
    return [
        LabelledSolution(
            Problem(f"{task}-{number}", row["input"], (), typed(row["target"], row["input"]), "bigbench-mistake"),
            tuple(row["steps"]),
            row["mistake_index"],
            row["answer"] == row["target"],
        )
        for number, row in enumerate(map(json.loads, file.path().read_bytes().splitlines()))
    ]


def detector_sets(limit: int | None = None) -> dict[str, list[LabelledSolution]]:
    """The chains that detectors are tried on, with at most `limit` faulty and as many sound ones in a set.

    With no limit, that is all of ProcessBench and 30 of each sort from each task of BIG-Bench Mistake.
    The planted set has no sound chains of its own: it is made from ProcessBench's, and is held against those.
    """
    real, planted = load_processbench(), []
    for solution in real:
        with suppress(NotApplicable):
            planted.append(solution.planted())
    return {
        "real: GSM8K": _some(real, limit),
        "planted": planted[:limit],
        "real: arithmetic": _some(load_bigbench_mistake("multistep_arithmetic"), limit or 30),
        "real: tracking": _some(load_bigbench_mistake("tracking_shuffled_objects"), limit or 30),
    }


def _some(chains: list[LabelledSolution], most: int | None) -> list[LabelledSolution]:
    faulty = [each for each in chains if each.first_error is not None]
    return faulty[:most] + [each for each in chains if each.first_error is None][:most]
