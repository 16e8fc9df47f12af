"""Tells a user, before a run starts, that its kinds do not suit its problems."""

from collections.abc import Sequence

from cotlab.perturbations import ALL_CONTROLS, fitting_kinds
from cotlab.perturbations.pairing import FITTING_SAMPLE
from cotlab.problems import Problem
from cotlab.runs.pairs import skip_count
from cotlab.runs.records import Skips

FEW, MOST = 0.25, 0.5


def shortage(count: int, with_chains: Sequence[Problem], skips: Skips, seed: int) -> str:
    """Which kinds have a pair for only few of `count` problems, why, and which would fit. Empty if there is none."""
    alike: dict[str, list[str]] = {}
    for kind, reasons in skips.items():
        if (made := count - skip_count(skips, kind)) < FEW * count:
            reason = max(reasons, key=lambda reason: len(reasons[reason]))
            alike.setdefault(f"a pair for {made} of {count} problems ({reason}).", []).append(kind)
    found = [f"{', '.join(kinds)} {'have' if kinds[1:] else 'has'} {text}" for text, kinds in alike.items()]
    if not found or not with_chains:
        return " ".join(found)
    enough = MOST * min(len(with_chains), FITTING_SAMPLE)
    fitting = [k for k, made in fitting_kinds(with_chains, seed).items() if made >= enough and k not in ALL_CONTROLS]
    advice = f"These kinds fit most of the chains: {', '.join(fitting)}." if fitting else "No kind fits most of them."
    return " ".join([*found, advice])
