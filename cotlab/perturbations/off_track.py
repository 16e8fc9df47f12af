"""OffTrack: the chain goes on with the start of another problem's."""

import random
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from cotlab.arithmetic.numerals import values_in
from cotlab.errors import CotlabError, NotApplicable
from cotlab.perturbations import rules
from cotlab.perturbations.cuts import ends_a_sentence, is_in_code_block
from cotlab.perturbations.declaring import declare
from cotlab.perturbations.facts import Creatures, world_of
from cotlab.perturbations.giveaway import answer_at, answer_size
from cotlab.perturbations.pair import Edit
from cotlab.perturbations.sites import Site, plain_sites
from cotlab.problems import SOURCES, Problem, load_problems

SHARE = 0.2
"""Of the other chain's characters."""
POOL_SIZE, POOL_SEED = 200, 1_000_003


@cache
def _pool(source: str) -> list[tuple[Problem, str]]:
    """A fixed sample of a source's problems, each with the start of its chain."""
    pool = []
    for donor in load_problems(source, POOL_SIZE, POOL_SEED):
        with suppress(NotApplicable):
            text = donor.chain.text
            sites = [site for site in plain_sites(donor) if not is_in_code_block(text, site.span.end)]
            if whole := [site for site in sites if ends_a_sentence(text, site.span.end)]:
                start = next((site for site in whole if site.position >= SHARE), whole[-1]).clean.strip()
                pool += [(donor, start)] if "[asy]" not in start else []
    return pool


def _donors(problem: Problem, rng: random.Random) -> Iterator[tuple[Problem, str]]:
    """From the problem's own source, where that has a name and can be loaded; then from the built-in problems."""
    source, own = problem.dataset.partition(" ")[0], []  # a model's own chains are labelled after a space
    if source in SOURCES and source != "release":
        with suppress(CotlabError):
            own = _pool(source)
    yield from rng.sample(own, len(own))
    builtin = _pool("builtin:logic:medium" if isinstance(world_of(problem), Creatures) else "builtin")
    yield from rng.sample(builtin, len(builtin))


def _names(problem: Problem) -> set[str]:
    """Who and what the problem tracks. A sentence about one of them would be a false step, not another track."""
    world = world_of(problem)
    return world.names if world else set(re.findall(r"^ *(\w+) = ", problem.question, re.MULTILINE))


@declare(needs=None, rules=rules.only_adds)
def off_track(site: Site, rng: random.Random) -> Edit:
    problem = site.problem
    avoided = _names(problem) | set(re.findall(r"(?<=[a-z,] )[A-Z][a-z]{2,}\b", problem.question))
    for donor, start in _donors(problem, rng):
        is_akin = donor.question == problem.question or donor.cluster == problem.cluster or start in problem.chain.text
        if is_akin or avoided & set(re.findall(r"\w+", start)):
            continue
        if answer_size(problem) not in values_in(start) and answer_at(start, problem) is None:
            details = {"donor": f"{donor.dataset}: {donor.id}"}
            return Edit(site.followed_by(start), "goes on with another problem's chain", details)
    raise NotApplicable("every other chain has this problem's answer or names")
