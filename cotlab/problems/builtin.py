"""A seeded generator of our own word problems. The stories are in `stories.toml`."""

import itertools
import random
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from importlib.resources import files
from typing import Any

from cotlab.problems.chain import Step
from cotlab.problems.problem import Problem
from cotlab.seeding import seeded


@dataclass(frozen=True)
class Difficulty:
    steps: tuple[int, ...]
    largest_number: int


DIFFICULTIES = {
    "builtin": Difficulty(steps=(2, 3), largest_number=9),
    "builtin:medium": Difficulty(steps=(3, 4, 5), largest_number=20),
    "builtin:hard": Difficulty(steps=(5, 6, 7, 8), largest_number=60),
}
LARGEST_FACTOR = 9
NAMES = (
    "Ada Amir Bea Bruno Carla Chen Dara Diego Elif Emil Farah Felix Gita Hugo Ines Ivan Jonas Kemi Lena Luca "
    "Mei Milo Nadia Noor Omar Priya Rafa Rosa Sana Theo Uma Vera Wes Yara Yusuf Zoe"
).split()
_LINKS = ("Then", "Later,", "After that,", "Next,", "Some time later,", "Afterwards,", "Later still,")


@cache
def stories() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("stories.toml").read_text(encoding="utf-8"))


def generate(source: str, seed: int) -> Iterator[Problem]:
    """Distinct problems without end. Every story has its turn before any comes again."""
    seen: set[str] = set()
    for index in itertools.count():
        round_number, turn = divmod(index, len(stories()))
        if turn == 0:
            order = seeded("stories", seed, round_number).sample(sorted(stories()), len(stories()))
        story, rng = order[turn], seeded(source, seed, index)
        told = None
        while told is None or told[0] in seen:
            told = _tell(stories()[story], DIFFICULTIES[source], rng)
        question, steps, answer = told
        seen.add(question)
        yield Problem(f"{story}-{seed}-{index}", question, tuple(map(Step, steps)), Fraction(answer), source, story)


def _tell(story: dict[str, Any], difficulty: Difficulty, rng: random.Random) -> tuple[str, list[str], int] | None:
    """The question, the steps and the answer; or None if the numbers drawn do not make a good problem."""
    name = rng.choice(NAMES)
    closing = [story["closing"]] if "closing" in story else []
    events = itertools.cycle(rng.sample(story["events"], len(story["events"])))
    middle = [
        (operator, f"{link} {sentence}", story["state"])
        for link, (operator, sentence) in zip(
            _LINKS[: rng.choice(difficulty.steps) - 1 - len(closing)], events, strict=False
        )
    ]
    value = rng.randint(2, difficulty.largest_number)
    if story["opening"][0] in "-/":
        value *= rng.randint(2, LARGEST_FACTOR)
    given, results, sentences, steps = [value], [], [], []
    for operator, sentence, step in [story["opening"], *middle, *closing]:
        operand = rng.randint(2, LARGEST_FACTOR if operator in "*/" else difficulty.largest_number)
        result = {"+": value + operand, "-": value - operand, "*": value * operand, "/": value // operand}[operator]
        if result < 2 or (operator == "/" and value % operand):
            return None
        sentences.append(sentence.format(name=name, a=value, b=operand))
        # A step first recalls its fact, which shows a small model how far the solution has come.
        fact = [part for part in re.split(r"(?<=\.) ", sentences[-1]) if not part.endswith("?")][-1]
        steps.append(f"{fact} " + step.format(name=name, eq=f"{value} {operator} {operand} = {result}"))
        given.append(operand)
        results.append(value := result)
    # A result that also stands elsewhere could be copied instead of worked out.
    if len(set(results)) < len(results) or set(results) & set(given):
        return None
    if not closing:
        sentences.append(story["question"].format(name=name))
    return " ".join(sentences), steps, value
