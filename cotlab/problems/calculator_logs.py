"""The built-in stories as an agent's logs, in which a calculator does each step."""

import re
from collections.abc import Iterator
from dataclasses import replace

from cotlab.problems import builtin
from cotlab.problems.problem import Problem
from cotlab.problems.turns import Message

SOURCE = "builtin:tools"
SYSTEM = 'Solve the problem with the calculator, a step at a time. Then end with "The answer is" and the number.'
CALCULATOR = {
    "name": "calculator",
    "description": "Gives the value of an arithmetic expression.",
    "parameters": {"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]},
}


def generate(source: str, seed: int) -> Iterator[Problem]:
    """The problems of `builtin` for this seed, in the same order."""
    for problem in builtin.generate("builtin", seed):
        turns: list[Message] = []
        for expression, result in re.findall(r"(\d+ [-+*/] \d+) = (\d+)", problem.chain.text):
            call = {"name": CALCULATOR["name"], "arguments": {"expression": expression}}
            turns += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result}]
        turns.append({"role": "assistant", "content": f"The answer is {problem.answer}."})
        yield replace(problem, dataset=source, system=SYSTEM, turns=tuple(turns), tools=(CALCULATOR,))
