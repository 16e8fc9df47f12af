"""Where a solution can be cut and corrupted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from cotlab.arithmetic.equations import Equation, parse_equations
from cotlab.arithmetic.numerals import DIGITS, Mention, mentions, values_in
from cotlab.errors import NotApplicable
from cotlab.problems import Problem, Step

_RESULT = re.compile(rf"[-$€£ ]*{DIGITS}(?: ?%| percent)?")
_AFTER_EQUALS = re.compile(r"(?:=|\bequals)[ $€£-]*$")
_AFTER_OPERATOR = re.compile(r"[\d)%] ?[-+*/x×] ?\$?$")
_BEFORE_OPERATOR = re.compile(r"%? ?[-+*/x×] ?[$(]?\.?\d")
SENTENCE_END = re.compile(r"[.!?][\"”'’)]*$")


@dataclass(frozen=True)
class Site:
    """The last equation of one step. A kind of perturbation receives this and returns the perturbed prefix."""

    problem: Problem
    index: int
    """The step's position in the solution, from 0."""

    @property
    def step(self) -> Step:
        return self.problem.steps[self.index]

    @property
    def equation(self) -> Equation:
        return self.step.equations[-1]

    @property
    def expression(self) -> str:
        return self.equation.expression

    @property
    def expression_with_unit(self) -> str:
        """The expression with the words after its last number: `3 bags * 4 pears`, not `3 bags * 4`."""
        first, second = self.equation.sides[:2]
        return re.split(r"=|\bequals\b", self.step.text[first.start : second.start])[0].rstrip()

    @property
    def result(self) -> Fraction:
        return self.equation.result

    @property
    def sentence(self) -> str:
        """The step's text, with a full stop if it had none."""
        return self.step.text if SENTENCE_END.search(self.step.text) else self.step.text + "."

    @property
    def clean(self) -> str:
        """The clean arm: the solution up to the end of this step."""
        return self.with_step(self.sentence)

    @property
    def position(self) -> float:
        return self.problem.chain.spans[self.index].end / len(self.problem.chain.text)

    def with_step(self, sentence: str) -> str:
        """The clean arm with this step rewritten."""
        return "".join(f"{line}\n" for line in [*self.problem.steps[: self.index], sentence])

    @cached_property
    def result_mentions(self) -> list[Mention]:
        """Each place where the step states the result; an operand that happens to equal it is not one."""
        return [m for m in _stated(self.step.text, self.step.equations) if m.value == abs(self.result)]

    @cached_property
    def is_unambiguous(self) -> bool:
        """Whether the result is new, so that a later step which has this number can only have it from here."""
        earlier = " ".join([self.problem.question, *map(str, self.problem.steps[: self.index])])
        return abs(self.result) not in {1, *values_in(earlier), *self.equation.sides[0].operands}

    def __repr__(self) -> str:
        return f"Site(step {self.index + 1} of {len(self.problem.steps)}: {self.equation!r})"


def _stated(text: str, equations: tuple[Equation, ...]) -> Iterator[Mention]:
    """The numbers of a text, without those that an equation only calculates with."""
    inputs = [s for e in equations for s in e.sides if s is e.sides[0] or not s.is_number]
    return (m for m in mentions(text) if not any(side.start <= m.start < side.end for side in inputs))


def states_answer(prefix: str, problem: Problem) -> bool:
    """Whether the final answer stands in the prefix after `=`, or in prose without being a number of the question."""
    answer = abs(problem.answer)
    given = answer in values_in(problem.question)
    for line in prefix.splitlines():
        for start, end, value in _stated(line, parse_equations(line)):
            if value != answer:
                continue
            before = line[max(0, start - 12) : start]
            is_operand = _AFTER_OPERATOR.search(before) or _BEFORE_OPERATOR.match(line, end)
            if _AFTER_EQUALS.search(before) or not (given or is_operand or line[start].isalpha()):
                return True
    return False


def _is_used_later(site: Site) -> bool:
    later = site.problem.steps[site.index + 1 :]
    for step in later:
        operands = {n for equation in step.equations for side in equation.sides[:-1] for n in side.operands}
        # Where the parser finds no equation, as in algebra, a number before the step's `=` is taken as used.
        if abs(site.result) in (operands or values_in(step.text.rpartition("=")[0])):
            return True
    return False


def _can_be_rewritten(site: Site) -> bool:
    """A result that is also written in words, or that cannot be told from a given number, cannot be replaced."""
    text, places = site.step.text, site.result_mentions
    reused = abs(site.result) in values_in(site.problem.question) and len(places) > 1
    in_words = any(text[m.start].isalpha() for m in places)
    return bool(places) and not reused and not in_words and not text.endswith((",", ":", ";", "..."))


def _checks_out(site: Site) -> bool:
    equations = site.step.equations
    return bool(equations) and all(e.holds for e in equations) and bool(_RESULT.fullmatch(equations[-1].sides[-1].text))


_RULES = (
    (_checks_out, "no step before the last has an equation that checks out"),
    (_is_used_later, "no result is used by a later step"),
    (lambda site: not states_answer(site.clean, site.problem), "the prefix would state the final answer"),
    (_can_be_rewritten, "no result can be replaced cleanly"),
)


def find_sites(problem: Problem) -> list[Site]:
    """Every site that the matched design allows. Raises `NotApplicable`, with the reason, if there is none."""
    if not problem.steps:
        raise NotApplicable("it has no worked solution")
    sites = [Site(problem, index) for index in range(len(problem.steps) - 1)]
    for rule, reason in _RULES:
        sites = [site for site in sites if rule(site)]
        if not sites:
            raise NotApplicable(reason)
    return sites
