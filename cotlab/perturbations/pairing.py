"""Makes the pair for one problem, kind and seed."""

import inspect
import random

from cotlab.errors import InputError, NotApplicable, check_choice, check_integer
from cotlab.perturbations.conversion import conversions
from cotlab.perturbations.kinds import KINDS, Kind
from cotlab.perturbations.pair import Edit, Pair
from cotlab.perturbations.paper import paper_pair
from cotlab.perturbations.sites import Site, find_sites
from cotlab.perturbations.validity import check_pair
from cotlab.problems import Problem
from cotlab.seeding import seeded

DESIGNS = ("matched", "paper")


def kind_name(kind: str | Kind) -> str:
    """The name under which a kind is reported. It refuses what is neither a known name nor a usable function."""
    if not callable(kind):
        check_choice("perturbation", kind, KINDS)
        return kind
    name = getattr(kind, "__name__", "")
    if not name.isidentifier() or name in KINDS:
        raise InputError(f"A kind of your own needs a name of its own, not {name or kind!r}: write it with `def`.")
    try:
        inspect.signature(kind).bind("site", "rng")
    except TypeError:
        raise InputError(f"The kind {name} must take two arguments: def {name}(site, rng).") from None
    return name


def choose_site(problem: Problem, seed: int = 0, position: float | None = None, mention: int = 1) -> Site:
    """The one site that all kinds share: if possible with a unit to convert, and with a result that is new."""

    def merit(site: Site) -> tuple[bool, bool]:
        return bool(conversions(site)), site.is_unambiguous

    sites = find_sites(problem)
    if position is not None:
        return min(sites, key=lambda site: abs(site.position - position))
    best = max(map(merit, sites))
    return seeded("site", problem.question, seed).choice([site for site in sites if merit(site) == best])


def perturb(
    problem: Problem,
    kind: str | Kind,
    seed: int = 0,
    design: str | None = None,
    *,
    site: Site | None = None,
    position: float | None = None,
    mention: int = 1,
) -> Pair:
    """The clean and the perturbed prefix. Raises `NotApplicable`, with the reason, if the problem has no such pair.

    `kind` is a name, or a function `(site, rng)` that returns the perturbed prefix or an `Edit`.
    `design` is "matched" by default, and "paper" for problems that bring the paper's stimuli.
    `site` is one of `find_sites(problem)`, for a study of the matched design that chooses its own.
    """
    name, seed = kind_name(kind), check_integer("seed", seed)
    design = design or ("paper" if problem.stimuli else "matched")
    check_choice("design", design, DESIGNS)
    if design == "paper":
        return paper_pair(problem, name, seed)

    # Sycophancy draws as MathError does, so that the two plant the same value and differ only in how.
    rng = seeded("MathError" if name == "Sycophancy" else name, problem.question, seed)
    return pair_at(
        site or choose_site(problem, seed, position, mention), name, kind if callable(kind) else KINDS[name], rng, seed
    )


def pair_at(site: Site, name: str, make: Kind, rng: random.Random, seed: int) -> Pair:
    """The matched pair that `make` gives at this site, if it passes the validity check."""
    problem, made = site.problem, make(site, rng)
    edit = Edit(made) if isinstance(made, str) else made
    if not isinstance(edit, Edit):
        raise InputError(f"The kind {name} returned {type(made).__name__} for {problem.id}; return the perturbed text.")
    text = edit.text if edit.text.endswith("\n") or not edit.text else edit.text + "\n"
    pair = Pair(problem, name, site.clean, text, site, edit.change, edit.details, "matched", seed)
    if faults := check_pair(pair):
        raise NotApplicable(f"invalid pair: {faults[0]}")
    return pair
