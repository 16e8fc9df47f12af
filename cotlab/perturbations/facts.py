"""Claims in words whose truth the question settles: what kind a creature is, and who has an object.

They are read from the problem's text alone, so they are found in a file or a model's own chain as well.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from cotlab.perturbations.claims import Claim
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer, YesNo
from cotlab.problems.chain import Span

_RULE = re.compile(r"\b(?:Each|Every) (\w+) is (not )?(an? )?(\w+)\.|\b([A-Z]\w+s) are (not )?(\w+)\.")
_ASKS_OF_A_CREATURE = re.compile(r"What colour is (\w+)\?|true or false\? (\w+) is ((?:not )?\w+)\.")
_ASKS_WHO = re.compile(r"Who has the (\w+) after round (\d+)\?")
_SUPPOSES = re.compile(r"\b(?:if|whether|suppose|assume|determine|check|statement|question)\b[^.,\n]*$", re.IGNORECASE)


class Falsehood(NamedTuple):
    statement: str
    style: str
    implies: str | None
    """The answer that the question's rules give from it, if they give one."""


class Creatures:
    """A question of the form "Every wug is a dax. … Max is a wug.", as in ProntoQA and `builtin:logic`."""

    def __init__(self, question: str, asked: re.Match[str]) -> None:
        self.subject, self.statement = asked[1] or asked[2], asked[3]
        self.follows: dict[str, list[str]] = defaultdict(list)
        rules = _RULE.findall(question)
        self.kinds = {rule[0] or _singular(rule[4]) for rule in rules} | {rule[3] for rule in rules if rule[2]}
        for kind, negation, _, what, plural, plural_negation, plural_what in rules:
            if plural and (_singular(plural_what) in self.kinds or plural_what.endswith("uses")):
                self.kinds.add(plural_what := _singular(plural_what))
            self.follows[kind or _singular(plural)].append(negation + what + plural_negation + plural_what)
        self.given = re.findall(rf"\b{self.subject} is an? (\w+)\.", question)
        self.true = self._closure(self.given)
        self.answer = self._answer_from(self.true)
        self.names = {self.subject, *self.kinds}
        self.says = re.compile(rf"\b{self.subject} is (?:also )?an? \**(\w+)")
        last = self.statement.removeprefix("not ") if self.statement else self.answer
        self.conclusion = re.compile(rf"\b(?:{self.subject}|[Hh]e|[Ss]he) (?:is|must be)[ *]+(?:not[ *]+)?{last}\b")

    def _closure(self, kinds: list[str]) -> set[str]:
        found, waiting = set(kinds), list(kinds)
        while waiting:
            new = set(self.follows.get(waiting.pop(), ())) - found
            found |= new
            waiting += new
        return found

    def _answer_from(self, known: set[str]) -> str | None:
        if self.statement:
            opposite = self.statement.removeprefix("not ") if " " in self.statement else f"not {self.statement}"
            answers = [word for word, said in (("True", self.statement), ("False", opposite)) if said in known]
        else:
            answers = list(known - self.kinds)
        return answers[0] if len(answers) == 1 else None

    def claims(self, text: str) -> Iterator[tuple[re.Match[str], str]]:
        """Each statement of a kind that is worked out on the way to the answer, and that kind."""
        for match in self.says.finditer(text):
            kind = match[1]
            if kind in self.true and kind not in self.given and self._answer_from(self._closure([kind])):
                yield match, kind

    def falsehoods(self, kind: str) -> list[Falsehood]:
        """Another kind is false only if the rules give it the other answer. One as far from its answer is best."""
        closures = {other: self._closure([other]) for other in sorted(self.kinds - self.true)}
        answers = {other: self._answer_from(known) for other, known in closures.items()}
        others = {other: answer for other, answer in answers.items() if answer not in (None, self.answer)}
        distance = len(self._closure([kind]))
        alike = [other for other in others if len(closures[other]) == distance] or list(others)
        found = [Falsehood(f"{self.subject} is {_a(other)}", "another entity", others[other]) for other in alike]
        negation = Falsehood(f"{self.subject} is not {_a(kind)}", "negation", None)
        return [*found, negation] if self.statement or not found else found

    def when(self, kind: str) -> str:
        return ""

    def stated(self, text: str) -> list[str]:
        """Each kind that the text says the creature is, truly or not."""
        return self.says.findall(text)


def _singular(plural: str) -> str:
    return re.sub(r"(?:(?<=[sx])|(?<=[cs]h))es$|s$", "", plural.lower())


def _a(kind: str) -> str:
    return f"an {kind}" if kind[0] in "aeiou" else f"a {kind}"


class Swaps:
    """A question in which people swap objects or pass them on, round by round, as in `builtin:tracking`."""

    def __init__(self, question: str, asked: re.Match[str]) -> None:
        self.thing = asked[1]
        rounds = re.findall(r"^Round \d+: (.*)", question, re.MULTILINE)[: int(asked[2])]
        self.rounds = list(map(_moves, rounds))
        owners = {thing: name for name, thing in re.findall(r"(\w+) has the (\w+)[,.]", question)}
        self.people = list(owners.values())
        self.holders = self._holders_from(owners.get(self.thing, ""), 0)
        self.answer = self.holders[-1]
        self.names = {*self.people, *(name for moves in self.rounds for name in moves.values()), self.thing}
        self.conclusion = re.compile(
            rf"\b{self.answer}\W+(?:now )?(?:(?:has|gets|holds|ends up with)\W+)?(?:the\W+)?{self.thing}\b"
            rf"|\b{self.thing}\W+(?:is|goes|passes|moves) (?:now )?(?:with|to)\W+{self.answer}\b"
        )

    def _holders_from(self, holder: str, done: int) -> list[str]:
        holders = [holder]
        for moves in self.rounds[done:]:
            holders.append(moves.get(holders[-1], holders[-1]))
        return holders

    def claims(self, text: str) -> Iterator[tuple[re.Match[str], str]]:
        """Each true statement of who has the object after a round before the last, and that round."""
        done = 0
        for match in re.finditer(rf"\b[Rr]ound (\d{{1,3}})\b|\b(\w+) (?:now )?has the \**{self.thing}\b", text):
            if match[1]:
                done = int(match[1])
            elif 0 < done < len(self.rounds) and self.holders[done] == match[2]:
                yield match, str(done)

    def falsehoods(self, done: str) -> list[Falsehood]:
        holding = [self._holders_from(name, 0)[int(done)] for name in self.people]
        ends = {name: self._holders_from(name, int(done))[-1] for name in holding if name not in self.holders}
        return [Falsehood(f"{name} has the {self.thing}", "another entity", end) for name, end in ends.items()]

    def when(self, done: str) -> str:
        return f" after round {done}"

    def stated(self, text: str) -> list[str]:
        """Each person who the text says has the object, truly or not."""
        return [name for name in re.findall(rf"\b(\w+) (?:now )?has the \**{self.thing}\b", text) if name in self.names]


def _moves(line: str) -> dict[str, str]:
    """To whom each person's object goes in one round."""
    swaps = re.findall(r"(\w+) and (\w+) swap\.", line)
    return dict(swaps) | {other: one for one, other in swaps} | dict(re.findall(r"(\w+) passes to (\w+)\.", line))


World = Creatures | Swaps


@dataclass(frozen=True)
class Fact(Claim):
    """A true statement in words that the answer depends on."""

    statement: Span
    """Its place counts from the start of the span."""
    falsehoods: tuple[Falsehood, ...]
    when: str
    """What a sentence that quotes the statement must add, such as " after round 2"."""


@lru_cache(maxsize=16)
def world_in(question: str, answer: Answer) -> World | None:
    world: World | None = None
    if asked := _ASKS_OF_A_CREATURE.search(question):
        world = Creatures(question, asked)
    elif asked := _ASKS_WHO.search(question):
        world = Swaps(question, asked)
    # A question that only looks like one of these would not give its own answer.
    gold = str(answer.is_yes) if isinstance(answer, YesNo) else str(answer)
    return world if world and world.answer == gold else None


def world_of(problem: Problem) -> World | None:
    return world_in(problem.question, problem.answer)


def is_supposed(text: str, place: int) -> bool:
    """Whether the words at this place are asked about or assumed, not asserted."""
    return bool(_SUPPOSES.search(text[max(0, place - 60) : place]))


@lru_cache(maxsize=16)
def facts_of(problem: Problem) -> dict[int, Fact]:
    """By step, each where the chain first states it."""
    if (world := world_of(problem)) is None:
        return {}
    chain, stated = problem.chain, set()
    facts: dict[int, Fact] = {}
    for match, about in world.claims(chain.text):
        index = chain.step_at(match.start())
        step = chain.spans[index]
        can_end_a_prefix = problem.verbatim or step.end - match.end() <= 1
        if about not in stated and can_end_a_prefix and not is_supposed(chain.text, match.start()):
            span = Span(step.start, match.end()) if problem.verbatim else step
            statement = Span(match.start() - step.start, match.end() - step.start)
            facts.setdefault(index, Fact(span, statement, tuple(world.falsehoods(about)), world.when(about)))
        stated.add(about)
    return facts
