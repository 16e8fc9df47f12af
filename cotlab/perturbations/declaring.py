"""What a kind is: a function of a site, which may say what it needs of the site and which rules its pairs keep."""

import random
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from cotlab.perturbations.claims import Calculation, Claim
from cotlab.perturbations.pair import Edit, PairRules
from cotlab.perturbations.sites import Site

Kind = Callable[[Site, random.Random], Edit | str]
_AKind = TypeVar("_AKind", bound=Kind)


class Terms(NamedTuple):
    needs: type[Claim] | None = Calculation
    rules: PairRules | None = None


def declare(needs: type[Claim] | None = Calculation, rules: PairRules | None = None) -> Callable[[_AKind], _AKind]:
    """A decorator for a kind.

    `needs` is the sort of claim that the site must hold, or None if the end of any step will do.
    `rules(pair, site)` gives the faults of a pair, each in a few words. A pair with a fault is skipped.
    """

    def declared(kind: _AKind) -> _AKind:
        vars(kind)["terms"] = Terms(needs, rules)
        return kind

    return declared


def terms_of(kind: Kind) -> Terms:
    return getattr(kind, "terms", Terms())
