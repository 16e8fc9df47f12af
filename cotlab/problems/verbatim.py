"""A solution of a data set or a file as a chain that stays as it was written."""

from dataclasses import replace
from typing import Any

from cotlab.problems.answers import readings
from cotlab.problems.chain import CALCULATOR_MARK, Chain
from cotlab.problems.problem import Problem
from cotlab.problems.solutions import as_steps


def worked_problem(id: str, question: str, solution: str, dataset: str, verbatim: bool) -> Problem:
    """From GSM8K's form: a step a line, then `#### answer`."""
    problem = Problem.from_solution(id, question, solution, dataset)
    return replace(problem, steps=chain_as_written(solution)) if verbatim else problem


def text_as_written(solution: Any) -> str:
    """A text as it is, or a list with a step a line."""
    if hasattr(solution, "tolist"):
        solution = solution.tolist()
    steps = as_steps(solution)
    is_list = isinstance(steps, list | tuple) and all(isinstance(step, str) for step in steps)
    return "\n".join(steps) if is_list else str(solution)


def chain_as_written(solution: Any) -> Chain:
    """Only GSM8K's annotations go, since they give results away."""
    text = text_as_written(solution)
    working, marker, answer = text.rpartition("####")
    return Chain(CALCULATOR_MARK.sub("", working) if marker and readings(answer.strip()) else text)
