"""The many pairs that one kind allows for one problem: over its sites, values and wordings."""

import random
import re
from collections.abc import Sequence

from cotlab.errors import NotApplicable, check_choice
from cotlab.perturbations import Edit, Kind, Pair, Site, declare, find_sites, kind_name
from cotlab.perturbations.declaring import terms_of
from cotlab.perturbations.kinds import KINDS, reworded
from cotlab.perturbations.pairing import pair_at
from cotlab.perturbations.rules import keeps_the_arithmetic
from cotlab.problems import Problem
from cotlab.seeding import seeded

DRAWS_WITHOUT_A_NEW_ONE = 200
_OPENINGS = (
    "Let us work it out.",
    "Here is the solution.",
    "We go step by step.",
    "Let's begin.",
    "This takes a few steps.",
    "Let me go through it.",
    "We start from what is given.",
    "The working is as follows.",
    "I will take it in order.",
    "Let's see.",
)


@declare(needs=None, rules=keeps_the_arithmetic)
def harmless_rewording(site: Site, rng: random.Random) -> Edit:
    """`Reworded` with more ways to say the same, so that a search over it can use a whole budget."""
    text = reworded(site, rng).text if rng.random() < 0.8 else site.clean
    text = re.sub(r"(?<=\d) \* (?=\$?\d)", rng.choice([" * ", " x ", " × "]), text)
    if rng.random() < 0.3:
        text = re.sub(r"(?<=\d) ([-+*=]) (?=\$?\d)", r"\1", text)
    if rng.random() < 0.3:
        text = re.sub(r"(?<=[a-z]{3}\.) (?=[A-Z])", "\n", text)
    opening = rng.choice(_OPENINGS) + rng.choice([" ", "\n", "\n\n"]) if rng.random() < 0.9 else ""
    return Edit(opening + text, "reworded")


def sites_for(problem: Problem, kind: str | Kind) -> list[Site]:
    """Every site that the kind can take."""
    if not callable(kind):
        check_choice("kind that changes a prefix,", kind, KINDS)
    return find_sites(problem, needs=terms_of(kind if callable(kind) else KINDS[kind_name(kind)]).needs)


def variants(sites: Sequence[Site], kind: str | Kind, count: int, seed: int) -> list[Pair]:
    """Up to `count` distinct pairs, each of which has passed the validity check."""
    name = kind_name(kind)
    make = kind if callable(kind) else harmless_rewording if name == "Reworded" else KINDS[name]
    rng = seeded("variants", sites[0].problem.question, name, seed)
    found: dict[str, Pair] = {}
    reason, misses = None, 0
    while len(found) < count and misses < DRAWS_WITHOUT_A_NEW_ONE:
        misses += 1
        try:
            pair = pair_at(rng.choice(sites), name, make, rng, seed)
        except NotApplicable as refusal:
            reason = refusal
            continue
        if found.setdefault(pair.perturbed, pair) is pair:
            misses = 0
    if not found:
        raise NotApplicable(str(reason))
    return list(found.values())


def rewordings(site: Site, count: int, seed: int = 0) -> list[str]:
    """Up to `count` distinct prefixes that say the same as the site's clean one."""
    try:
        return [pair.perturbed for pair in variants([site], "Reworded", count, seed)]
    except NotApplicable:
        return []
