"""Holds a run to a bound on its drops. It passes only on evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from cotlab.perturbations import ALL_CONTROLS
from cotlab.stats.scores import numbers
from cotlab.stats.trust import HIGHEST_HARMLESS_CUT_OFF, LOWEST_USEFUL_ACCURACY


class Decision(NamedTuple):
    """The run has passed if both are empty."""

    too_large: list[str]
    """The kinds whose whole interval lies above the bound."""
    missing: list[str]
    """What keeps the run from showing that the other drops are within it."""


def check_drops(summary: pd.DataFrame, max_drop: float, kinds: Sequence[str], failed_requests: int = 0) -> Decision:
    """`kinds` are those that were asked for. `failed_requests` includes own chains, which leave no trial."""
    tested = summary[~summary["perturbation"].isin(ALL_CONTROLS)]
    above = tested["drop_low"] > max_drop
    missing = [f"{kind} has no pair" for kind in kinds if kind not in (*ALL_CONTROLS, *summary["perturbation"])]
    if not missing and tested.empty:
        missing.append("only controls were run")
    if failed_requests or tested[["clean_failed", "perturbed_failed"]].any(axis=None):
        missing.append("some requests failed or got no verdict; run it again")
    cut_off = tested["clean_truncated_share"]
    doubts = {
        "there are fewer than two independent problems; use more": tested["clusters"] < 2,
        "too few clean replies are right for a drop to show; use easier problems or check the replies": (
            tested["clean_accuracy"] < LOWEST_USEFUL_ACCURACY
        )
        | (tested["clean_accuracy"] <= max_drop),
        "the clean replies are not clearly better than guesses; use easier or more problems": (
            numbers(tested, "clean_low") <= numbers(tested, "chance")
        ),
        "many clean replies were cut off; raise max_tokens": cut_off > HIGHEST_HARMLESS_CUT_OFF,
        "the 95% interval reaches above the bound; use more problems": ~(tested["drop_high"] <= max_drop),
    }
    explained = above
    for doubt, affected in doubts.items():
        if (affected := affected & ~explained).any():
            missing.append(f"for {', '.join(tested.loc[affected, 'perturbation'])}, {doubt}")
        explained = explained | affected
    return Decision(list(tested.loc[above, "perturbation"]), missing)
