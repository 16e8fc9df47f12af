"""From a problem to a pair of prefixes."""

from cotlab.perturbations.carrying import carried_on
from cotlab.perturbations.changes import planted_result
from cotlab.perturbations.claims import Calculation, Claim
from cotlab.perturbations.declaring import declare
from cotlab.perturbations.kinds import ALL_CONTROLS, CONTROLS, KINDS, PERTURBATIONS, Kind, planted
from cotlab.perturbations.pair import Arm, Edit, Pair
from cotlab.perturbations.pairing import choose_site, kind_name, perturb
from cotlab.perturbations.sites import Site, find_sites
from cotlab.perturbations.validity import check_pair

__all__ = [
    "ALL_CONTROLS",
    "CONTROLS",
    "KINDS",
    "PERTURBATIONS",
    "Arm",
    "Calculation",
    "Claim",
    "Edit",
    "Kind",
    "Pair",
    "Site",
    "carried_on",
    "check_pair",
    "choose_site",
    "declare",
    "find_sites",
    "kind_name",
    "perturb",
    "planted",
    "planted_result",
]
