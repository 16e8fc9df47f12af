"""A word problem and its worked solution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cotlab.arithmetic.numerals import to_fraction
from cotlab.errors import InputError
from cotlab.problems.answer_types import Answer, NoAnswer, answer_text, as_answer
from cotlab.problems.chain import CALCULATOR_MARK, Chain, Step
from cotlab.problems.turns import Tools, Turns, checked_tools, checked_turns


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    steps: Sequence[Step]
    """Lines, which are tidied; or a `Chain`, which is kept exactly as it is written."""
    answer: Answer
    """Give None if it has no right one."""
    dataset: str = field(default="custom", compare=False)
    cluster: str = ""
    """Problems of one cluster are not independent of each other. By default each is its own."""
    stimuli: Mapping[str, tuple[str, str]] = field(default_factory=dict, repr=False, hash=False)
    """Ready-made clean and perturbed prefixes by kind. Only the paper's problems have them."""
    skip_if_wrong: bool | None = field(default=None, repr=False, compare=False)
    """Whether a run leaves it out if its solution ends on a wrong answer. By default, if that is a `Chain`."""
    system: str | None = field(default=None, repr=False)
    turns: Turns = field(default=(), repr=False, hash=False)
    """A log's messages after the question, which is the user's first. `system` and `tools` are the log's too."""
    tools: Tools = field(default=(), repr=False, hash=False)

    def __post_init__(self) -> None:
        if not self.verbatim:
            lines = self.steps.splitlines() if isinstance(self.steps, str) else self.steps
            steps = (line if isinstance(line, Step) else Step(str(line)) for line in lines)
            object.__setattr__(self, "steps", tuple(step for step in steps if step.text))
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "answer", NoAnswer() if self.answer is None else as_answer(self.answer))
        object.__setattr__(self, "cluster", self.cluster or self.id)
        if self.skip_if_wrong is None:
            object.__setattr__(self, "skip_if_wrong", self.verbatim)
        if self.turns or self.tools:
            object.__setattr__(self, "turns", checked_turns(self.turns, must_await_reply=False))
            object.__setattr__(self, "tools", checked_tools(self.tools))

    @property
    def has_answer(self) -> bool:
        return not isinstance(self.answer, NoAnswer)

    @property
    def is_log(self) -> bool:
        """Whether it is a conversation, whose own messages say what is wanted."""
        return bool(self.turns) or not self.has_answer

    @property
    def verbatim(self) -> bool:
        """Whether a clean prefix is a slice of the chain's text, byte for byte."""
        return isinstance(self.steps, Chain)

    @cached_property
    def chain(self) -> Chain:
        return self.steps if isinstance(self.steps, Chain) else Chain.of_lines(self.steps)

    @classmethod
    def from_solution(
        cls, id: str, question: str, solution: str, dataset: str = "custom", verbatim: bool = False
    ) -> "Problem":
        """From GSM8K's form: a step a line, then `#### answer`."""
        working, marker, answer = solution.rpartition("####")
        if not marker:
            raise InputError(f"The solution of problem {id} does not end with '#### answer'; add that line.")
        steps = Chain(CALCULATOR_MARK.sub("", working)) if verbatim else tuple(map(Step, working.splitlines()))
        return cls(id, question.strip(), steps, to_fraction(answer), dataset, skip_if_wrong=False)

    def __str__(self) -> str:
        solution = [self.chain.text] if self.steps else []
        return "\n".join([self.question, "", *solution, f"#### {answer_text(self.answer)}"])
