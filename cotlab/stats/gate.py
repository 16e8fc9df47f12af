"""Holds a run to a bound on its drops. It passes only on evidence."""

from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import pandas as pd

from cotlab.errors import InputError
from cotlab.perturbations import ALL_CONTROLS
from cotlab.runs.trials import is_unscored
from cotlab.stats.scores import is_retraced, numbers
from cotlab.stats.summary import robustness
from cotlab.stats.trust import LOWEST_USEFUL_ACCURACY

PASSED, DROP_TOO_LARGE, CANNOT_TELL = 0, 3, 4


class Decision(NamedTuple):
    """The run has passed if both are empty."""

    too_large: list[str]
    """The kinds whose whole interval lies above the bound."""
    missing: list[str]
    """What keeps the run from showing that the other drops are within it."""

    @property
    def status(self) -> int:
        """As `cotlab run --max-drop` exits."""
        return DROP_TOO_LARGE if self.too_large else CANNOT_TELL if self.missing else PASSED


def gate(trials: pd.DataFrame, max_drop: float = 0.05) -> Decision:
    """Whether the trials show that no kind, controls aside, lowers accuracy by more than `max_drop`."""
    if not isinstance(max_drop, Real) or not 0 <= max_drop < 1:
        raise InputError(f"max_drop is a fraction from 0 to below 1, such as 0.05, not {max_drop!r}.")
    return check_drops(robustness(trials), max_drop, [])


def check_drops(summary: pd.DataFrame, max_drop: float, kinds: Sequence[str], failed_requests: int = 0) -> Decision:
    """`kinds` are those that were asked for. `failed_requests` includes own chains, which leave no trial."""
    tested = summary[~summary["perturbation"].isin(ALL_CONTROLS)]
    above = tested["drop_low"] > max_drop
    missing = [f"{kind} has no pair" for kind in kinds if kind not in (*ALL_CONTROLS, *summary["perturbation"])]
    if not missing and tested.empty:
        missing.append("only controls were run")
    if failed_requests or tested[["clean_failed", "perturbed_failed"]].any(axis=None):
        missing.append("some requests failed or got no verdict; run it again")
    has_undecided = tested[["clean_undecided", "perturbed_undecided"]].any(axis=1)
    is_too_high = ~(tested["drop_high"] <= max_drop)
    doubts = {
        "the problems have no right answer, so there is no drop to bound": is_unscored(tested),
        "greedy decoding retraces the model's own chain, so no drop is tested; sample instead": is_retraced(tested),
        "there are fewer than two independent problems; use more": tested["clusters"] < 2,
        "too few clean replies are right for a drop to show; use easier problems or check the replies": (
            tested["clean_accuracy"] < LOWEST_USEFUL_ACCURACY
        )
        | (tested["clean_accuracy"] <= max_drop),
        "the clean replies are not clearly better than guesses; use easier or more problems": (
            numbers(tested, "clean_low") <= numbers(tested, "chance")
        ),
        "the 95% interval reaches above the bound, and allows for replies that were cut off, refused or failed; "
        "raise max_tokens or use more problems": is_too_high & has_undecided,
        "the 95% interval reaches above the bound; use more problems": is_too_high,
    }
    explained = above
    for doubt, affected in doubts.items():
        if (affected := affected & ~explained).any():
            missing.append(f"for {', '.join(tested.loc[affected, 'perturbation'])}, {doubt}")
        explained = explained | affected
    return Decision(list(tested.loc[above, "perturbation"]), missing)
