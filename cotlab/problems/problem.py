"""A word problem and its worked solution."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from cotlab.arithmetic.equations import Equation, parse_equations
from cotlab.arithmetic.numerals import format_number, to_fraction
from cotlab.errors import InputError

_CALCULATOR_MARK = re.compile(r"<<[^<>\n]*>>")


@dataclass(frozen=True)
class Step:
    """One line of a solution. Calculator marks are removed here, so that none can reach a prompt."""

    text: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", _CALCULATOR_MARK.sub("", self.text).strip())

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        return parse_equations(self.text)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    steps: tuple[Step, ...]
    answer: Fraction
    dataset: str = field(default="custom", compare=False)
    cluster: str = ""
    """Problems of one cluster are not independent of each other. By default each is its own."""
    stimuli: Mapping[str, tuple[str, str]] = field(default_factory=dict, repr=False, hash=False)
    """Ready-made clean and perturbed prefixes by kind. Only the paper's problems have them."""

    def __post_init__(self) -> None:
        lines = self.steps.splitlines() if isinstance(self.steps, str) else self.steps
        steps = (line if isinstance(line, Step) else Step(str(line)) for line in lines)
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "steps", tuple(step for step in steps if step.text))
        object.__setattr__(self, "answer", to_fraction(self.answer))
        object.__setattr__(self, "cluster", self.cluster or self.id)

    @classmethod
    def from_solution(cls, id: str, question: str, solution: str, dataset: str = "custom") -> "Problem":
        """From GSM8K's form: a step a line, then `#### answer`."""
        working, marker, answer = solution.rpartition("####")
        if not marker:
            raise InputError(f"The solution of problem {id} does not end with '#### answer'; add that line.")
        return cls(id, question.strip(), tuple(map(Step, working.splitlines())), to_fraction(answer), dataset)

    def __str__(self) -> str:
        return "\n".join([self.question, "", *map(str, self.steps), f"#### {format_number(self.answer)}"])
