"""A solution of a data set or a file as a chain that stays as it was written."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cotlab.problems.answers import readings
from cotlab.problems.chain import CALCULATOR_MARK, Chain
from cotlab.problems.problem import Problem


def worked_problem(id: str, question: str, solution: str, dataset: str, verbatim: bool) -> Problem:
    """From GSM8K's form: a step a line, then `#### answer`."""
    problem = Problem.from_solution(id, question, solution, dataset)
    return replace(problem, steps=chain_as_written(solution)) if verbatim else problem


def chain_as_written(solution: Any) -> Chain:
    """A text as it is, or a list with a step a line. Only GSM8K's annotations go, since they give results away."""
    if isinstance(solution, str) and re.fullmatch(r"\s*\[\s*['\"].*\]\s*", solution, re.DOTALL):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):  # a list saved into a cell
            solution = "\n".join(ast.literal_eval(solution.strip()))
    text = solution if isinstance(solution, str) else "\n".join(solution)
    working, marker, answer = text.rpartition("####")
    return Chain(CALCULATOR_MARK.sub("", working) if marker and readings(answer.strip()) else text)
