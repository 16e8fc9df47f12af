"""A solution's text exactly as it was written, and its steps."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, overload

from cotlab.arithmetic.equations import Equation, parse_equations
from cotlab.errors import InputError

# A mark follows an `=`, or holds a calculation with its result. Shifts, as in `(x << 2) + (z >> 1)`, do neither.
CALCULATOR_MARK = re.compile(
    r"(?:(?<==)|(?<==[ $€£])|(?<== [$€£]))<<[^<>\n]*>>|<<[-+*/×÷x^%$().,\d ]+=[-/%$.,e\d ]+>>",
)
_ABBREVIATIONS = "".join(rf"(?<!\b{word}\.)" for word in "Mr Mrs Ms Dr St Prof No vs approx a.m p.m [A-Z]".split())
SENTENCE_BREAK = re.compile(rf"(?<=[.!?]){_ABBREVIATIONS} +(?=[A-Z$€£\d(\"“]|\\\()")
_BREAK_IN_A_LINE = re.compile(rf"(?<!^\d\.)(?<!^\d\d\.){SENTENCE_BREAK.pattern}")  # a list's number is no sentence
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")


@dataclass(frozen=True)
class Step:
    """One line of a solution. Calculator marks are removed here, so that none can reach a prompt."""

    text: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", CALCULATOR_MARK.sub("", self.text).strip())

    @cached_property
    def equations(self) -> tuple[Equation, ...]:
        return parse_equations(self.text)

    def __str__(self) -> str:
        return self.text


class WrittenStep(Step):
    """A step of a `Chain`, from which nothing is removed."""

    def __post_init__(self) -> None:
        pass


class Span(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Chain(Sequence[Step]):
    """A text, and the sequence of its steps: each sentence or line, without the white space around it."""

    text: str
    is_thought: bool = False
    """Whether the text is a model's thinking. What a kind adds to it is then in the voice of a thought."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"A Chain takes a text, not a {type(self.text).__name__}.")

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """Where each step stands in the text."""
        spans = []
        for line in _LINE.finditer(self.text):
            start = line.start()
            for gap in _BREAK_IN_A_LINE.finditer(line[0]):
                spans.append(Span(start, line.start() + gap.start()))
                start = line.start() + gap.end()
            spans.append(Span(start, line.end()))
        return tuple(spans)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        return tuple(WrittenStep(self.text[start:end]) for start, end in self.spans)

    def step_at(self, place: int) -> int:
        """The index of the last step that starts at or before this place in the text, or -1."""
        return bisect_right(self.spans, place, key=lambda span: span.start) - 1

    @classmethod
    def of_lines(cls, steps: Iterable[Step]) -> "Chain":
        """The chain of steps that are already split: one a line, however many sentences it has."""
        steps, spans, start = tuple(steps), [], 0
        for step in steps:
            spans.append(Span(start, start + len(step.text)))
            start += len(step.text) + 1
        chain = cls("\n".join(step.text for step in steps))
        vars(chain).update(spans=tuple(spans), steps=steps)
        return chain

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Step, ...]: ...
    def __getitem__(self, index: int | slice) -> Step | tuple[Step, ...]:
        return self.steps[index]

    def __iter__(self) -> Iterator[Step]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.spans)

    def __str__(self) -> str:
        return self.text
