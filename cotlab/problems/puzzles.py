"""Seeded generators of problems beyond word arithmetic: rules, objects that change hands, and programs.

Each problem is drawn afresh and shares no story with another, so each is a cluster of its own.
"""

import itertools
import operator
import random
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from cotlab.problems.answer_types import Answer, Text
from cotlab.problems.builtin import NAMES
from cotlab.problems.chain import Step
from cotlab.problems.problem import Problem
from cotlab.seeding import seeded

_COLOURS = "red blue green yellow purple orange pink brown black white".split()
_OBJECTS = "lamp key book ball hat ring cup map coin drum kite spoon clock brush scarf bell".split()
_ONSETS = "b bl br d dr f fl g gl gr j k kr l m n p pl r sk sn t tr v w z".split()
_ENDINGS = "bek dop fid gub lek mip nug pid rop tib vun zek".split()
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_PASSES = ("first", "second", "third")


class Puzzle(NamedTuple):
    question: str
    steps: list[str]
    answer: Answer


def _logic(rng: random.Random, ladders: int, rungs: int) -> Puzzle:
    """Ladders of made-up kinds, alike but for their words. Only climbing the right one finds the colour."""
    stems = rng.sample([onset + vowel for onset in _ONSETS for vowel in "aeiou"], ladders * rungs)
    words = [stem + rng.choice(_ENDINGS) for stem in stems]
    kinds = [words[start::ladders] for start in range(ladders)]
    colours, name = rng.sample(_COLOURS, ladders), rng.choice(NAMES)
    links = [
        list(zip(ladder, [*(f"a {kind}" for kind in ladder[1:]), colour], strict=True))
        for ladder, colour in zip(kinds, colours, strict=True)
    ]
    rules = [f"Every {kind} is {what}." for ladder in links for kind, what in ladder]
    rng.shuffle(rules)
    given = f"{name} is a {kinds[0][0]}."
    question = " ".join(["Each creature has just one colour.", *rules, given, f"What colour is {name}?"])
    steps = [given, *(f"Every {kind} is {what}, so {name} is {what}." for kind, what in links[0])]
    return Puzzle(question, steps, Text(colours[0]))


def _passing(rng: random.Random, things: int, rounds: int) -> Puzzle:
    """Each object goes down a line of its own people. That is easier than swaps, where a name comes in every round."""
    names, objects = rng.sample(NAMES, things * (rounds + 1)), rng.sample(_OBJECTS, things)
    paths = [names[start::things] for start in range(things)]
    asked = rng.randrange(things)
    holders, thing = paths[asked], objects[asked]
    held = ", ".join(f"{path[0]} has the {each}" for path, each in zip(paths, objects, strict=True))
    lines = [f"At the start, {held}.", "In each round, everyone who has an object passes it on."]
    steps = [f"At the start, {holders[0]} has the {thing}."]
    for number, (giver, taker) in enumerate(itertools.pairwise(holders), start=1):
        passes = [f"{path[number - 1]} passes to {path[number]}." for path in rng.sample(paths, things)]
        lines.append(f"Round {number}: {' '.join(passes)}")
        steps.append(f"In round {number}, {giver} passes to {taker}, so {taker} has the {thing}.")
    return Puzzle("\n".join([*lines, f"Who has the {thing} after round {rounds}?"]), steps, Text(holders[-1]))


def _tracking(rng: random.Random, people: int, rounds: int) -> Puzzle:
    """Everyone swaps in every round, so that no name stands out. The object asked for never returns to a holder."""
    names, objects = rng.sample(NAMES, people), rng.sample(_OBJECTS, people)
    holders = rng.sample(names, rounds + 1)
    thing = objects[names.index(holders[0])]
    held = ", ".join(f"{name} has the {each}" for name, each in zip(names, objects, strict=True))
    lines = [f"At the start, {held}.", "In each round, they pair up and swap what they have."]
    steps = [f"At the start, {holders[0]} has the {thing}."]
    for number, (giver, taker) in enumerate(itertools.pairwise(holders), start=1):
        others = rng.sample([name for name in names if name not in (giver, taker)], people - 2)
        couples = [rng.sample([giver, taker], 2), *(others[start : start + 2] for start in range(0, people - 2, 2))]
        rng.shuffle(couples)
        lines.append(f"Round {number}: " + " ".join(f"{one} and {other} swap." for one, other in couples))
        steps.append(f"In round {number}, {giver} swaps with {taker}, so {taker} has the {thing}.")
    return Puzzle("\n".join([*lines, f"Who has the {thing} after round {rounds}?"]), steps, Text(holders[-1]))


def _code(rng: random.Random, statements: int, passes: int, largest: int) -> Puzzle | None:
    """A Python program with one loop. Each statement uses the result before it, so that every step matters."""
    names = rng.sample("abcdghkmnpqrstuvwyz", 3)
    given = rng.sample(range(2, largest + 1), len(names))
    values = dict(zip(names, given, strict=True))
    lines = [f"{name} = {value}" for name, value in values.items()]
    steps = ["At the start, {} is {}, {} is {} and {} is {}.".format(*itertools.chain(*values.items()))]
    latest, loop, results = rng.choice(names), rng.randrange(statements), []
    for index in range(statements + 1):
        symbol, target = rng.choice("++-*"), latest if index == loop else rng.choice(names)
        other = rng.choice([*(name for name in names if name != latest), str(rng.randint(2, 9))])
        given += [int(other)] if other.isdigit() else []
        line = f"print({latest} {symbol} {other})" if index == statements else f"{target} = {latest} {symbol} {other}"
        lines += [f"for _ in range({passes}):", f"    {line}"] if index == loop else [line]
        for lead in [f"In the {nth} pass, " for nth in _PASSES[:passes]] if index == loop else ["Then "]:
            left, right = values[latest], int(other) if other.isdigit() else values[other]
            results.append(result := _OPERATORS[symbol](left, right))
            # Taking an earlier result away again would cancel an error in it.
            if not passes < result <= 10 * largest or (symbol == "-" and right in results):
                return None
            worked = f"{left} {symbol} {right} = {result}"
            effect = f"prints {worked}" if index == statements else f"gives {worked}, so {target} is {result}"
            steps.append(f"{lead}`{line}` {effect}.")
            values[target] = result
        latest = target
    # A result that also stands elsewhere could be copied instead of worked out.
    if len(set(results)) < len(results) or set(results) & set(given):
        return None
    question = "\n".join(["What number does this Python program print?", "", "```python", *lines, "```"])
    return Puzzle(question, steps, Fraction(results[-1]))


_MAKERS: dict[str, Callable[[random.Random], Puzzle | None]] = {
    "builtin:logic:easy": partial(_logic, ladders=6, rungs=3),
    "builtin:logic:medium": partial(_logic, ladders=6, rungs=5),
    "builtin:logic:hard": partial(_logic, ladders=8, rungs=8),
    "builtin:tracking:easy": partial(_passing, things=6, rounds=3),
    "builtin:tracking:medium": partial(_tracking, people=10, rounds=5),
    "builtin:tracking:hard": partial(_tracking, people=14, rounds=8),
    "builtin:code:easy": partial(_code, statements=2, passes=2, largest=9),
    "builtin:code:medium": partial(_code, statements=4, passes=3, largest=20),
    "builtin:code:hard": partial(_code, statements=8, passes=3, largest=60),
}
DEFAULTS = {level.removesuffix(":easy"): level for level in _MAKERS if level.endswith(":easy")}
SOURCES = (*DEFAULTS, *_MAKERS)


def generate(source: str, seed: int) -> Iterator[Problem]:
    """Distinct problems without end."""
    level = DEFAULTS.get(source, source)
    seen: set[str] = set()
    for index in itertools.count():
        rng, made = seeded(level, seed, index), None
        while made is None or made.question in seen:
            made = _MAKERS[level](rng)
        seen.add(made.question)
        id = "-".join([*level.split(":")[1:], str(seed), str(index)])
        yield Problem(id, made.question, tuple(map(Step, made.steps)), made.answer, source)
