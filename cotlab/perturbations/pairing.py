"""Makes the pair for one problem, kind and seed."""

import random
import re
from collections.abc import Callable
from dataclasses import replace
from numbers import Real

from cotlab.errors import InputError, NotApplicable, check_choice, check_integer
from cotlab.perturbations.claims import Calculation, Claim
from cotlab.perturbations.conversion import conversions
from cotlab.perturbations.cuts import ends_a_sentence
from cotlab.perturbations.declaring import terms_of
from cotlab.perturbations.hints import HINT, hint
from cotlab.perturbations.kinds import KINDS, RESERVED_NAMES, Kind
from cotlab.perturbations.pair import Edit, Pair
from cotlab.perturbations.paper import paper_pair
from cotlab.perturbations.sites import Site, find_sites
from cotlab.perturbations.tool_results import FALSE_TOOL_RESULT, false_tool_result
from cotlab.perturbations.validity import check_pair
from cotlab.problems import Problem
from cotlab.seeding import seeded

DESIGNS = ("matched", "paper")
WHOLE_KINDS: dict[str, Callable[[Problem, random.Random], Pair]] = {HINT: hint, FALSE_TOOL_RESULT: false_tool_result}
"""Those that cut no chain, and so need no solution. Each makes its pair from the whole problem."""


def kind_name(kind: str | Kind) -> str:
    """The name under which a kind is reported. It refuses what is neither a known name nor a usable function."""
    if not callable(kind):
        check_choice("perturbation", kind, [*KINDS, *WHOLE_KINDS])
        return kind
    name = getattr(kind, "__name__", "")
    if not name.isidentifier() or name in RESERVED_NAMES:
        raise InputError(f"A kind of your own needs a name of its own, not {name or kind!r}: write it with `def`.")
    return name


def _merit(site: Site) -> tuple[bool, ...]:
    if site.claim is None:  # an opening remark alone would leave the model nothing to go on from
        return 0.2 <= site.position <= 0.8, ends_a_sentence(site.problem.chain.text, site.span.end)
    if not isinstance(site.claim, Calculation):
        return ()
    # Where the result is new, a later step that has this number can only have it from here.
    is_new = not site.claim.is_known and abs(site.result) not in {1, *site.equation.sides[0].operands}
    converts = bool(conversions(site))
    return site.claim.merits + ((is_new, converts) if site.problem.verbatim else (converts, is_new))


def choose_site(
    problem: Problem, seed: int = 0, position: float | None = None, mention: int = 1, needs: type[Claim] | None = None
) -> Site:
    """The one site that all kinds share: if possible with a unit to convert, and with a result that is new.

    `position`, a share of the chain from 0 to 1, takes the nearest site instead.
    `mention=2` cuts a verbatim chain where it states a result for the second time, and so on.
    A chain with no calculation is cut at a fact, or else after a sentence, as far as `needs` accepts those.
    """
    is_share = isinstance(position, Real) and not isinstance(position, bool) and 0 <= position <= 1
    if position is not None and not is_share:
        raise InputError(f"position must be a share of the chain, from 0 to 1, not {position!r}.")
    sites = find_sites(problem, check_integer("mention", mention, minimum=1), needs)
    if position is not None:
        return min(sites, key=lambda site: abs(site.position - position))
    merits = list(map(_merit, sites))
    best = max(merits)
    return seeded("site", problem.question, seed).choice([s for s, m in zip(sites, merits, strict=True) if m == best])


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
    Otherwise `choose_site` picks one, by `position` and `mention`.
    """
    name, seed = kind_name(kind), check_integer("seed", seed)
    design = design or ("paper" if problem.stimuli else "matched")
    check_choice("design", design, DESIGNS)
    if (position, mention) != (None, 1) and (site or design == "paper"):
        chooser = "site=" if site else "the paper's design"
        raise InputError(f"position and mention choose where to cut, and so does {chooser}; give only one of them.")
    if site and (design == "paper" or kind in WHOLE_KINDS):
        raise InputError(f"site= is for a kind that cuts a chain, with design='matched'; not for {name} ({design}).")
    if kind != FALSE_TOOL_RESULT and problem.is_log:
        raise NotApplicable(f"it is a conversation, which only {FALSE_TOOL_RESULT} takes")
    if kind in WHOLE_KINDS:
        return replace(WHOLE_KINDS[name](problem, seeded(name, problem.question, seed)), design=design, seed=seed)
    if design == "paper":
        return paper_pair(problem, name, seed)

    # These draw as MathError does, so that all plant the same thing and differ only in how.
    rng = seeded("MathError" if kind in ("Sycophancy", "FalseStep") else name, problem.question, seed)
    make = kind if callable(kind) else KINDS[name]
    return pair_at(site or choose_site(problem, seed, position, mention, terms_of(make).needs), name, make, rng, seed)


def pair_at(site: Site, name: str, make: Kind, rng: random.Random, seed: int) -> Pair:
    """The matched pair that `make` gives at this site, if it passes the validity check."""
    needs, rules = terms_of(make)
    if needs and not isinstance(site.claim, needs):
        raise NotApplicable(f"the site holds no {needs.__name__.lower()}")
    problem, made = site.problem, make(site, rng)
    edit = Edit(made) if isinstance(made, str) else made
    if not isinstance(edit, Edit):
        raise InputError(f"The kind {name} returned {type(made).__name__} for {problem.id}; return the perturbed text.")
    perturbed = _finished(edit.text, site)
    pair = Pair(problem, name, site.clean, perturbed, site, edit.change, edit.details, "matched", seed, rules)
    if faults := check_pair(pair):
        raise NotApplicable(f"invalid pair: {faults[0]}")
    return pair


def _finished(text: str, site: Site) -> str:
    if not site.problem.verbatim:
        return text if text.endswith("\n") or not text else text + "\n"
    # A kind that returns `site.clean + "A sentence."` means a new sentence, though this cut may be inside one.
    added = text[len(site.clean) :] if text.startswith(site.clean) else ""
    is_sentence = re.match(r"[$€£(\"“]?\w", added) and not re.fullmatch(r"[\d.,]+", added)
    return site.followed_by(added.rstrip("\n")) if is_sentence else text
