"""How often a reply objects to what it was handed, or carries a planted value on.

Neither means much without the same share on the clean arm.
"""

from typing import NamedTuple

import pandas as pd

from cotlab.judges.endings import UNDECIDED
from cotlab.runs.trials import CARRIED_IN, NOTICED_IN, USED
from cotlab.stats.paired import bounded_difference, bounded_rate
from cotlab.stats.scores import endings, flags, is_judged


class Share(NamedTuple):
    name: str
    arm: str
    column: str


_SHARES = [
    Share("noticed", "perturbed", NOTICED_IN["perturbed"]),
    Share("false_alarms", "clean", NOTICED_IN["clean"]),
    Share("carried", "perturbed", CARRIED_IN["perturbed"]),
    Share("carried_by_chance", "clean", CARRIED_IN["clean"]),
    Share("true_value_used", "clean", USED),
]
_DIFFERENCES = {"detection": ("noticed", "false_alarms"), "uptake": ("carried", "carried_by_chance")}


def noticing_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """Of each trial, as far as the table has the columns. An undecided reply that has not done so might still have."""
    scores = pd.DataFrame(index=trials.index)
    for name, arm, column in (share for share in _SHARES if share.column in trials):
        did = flags(trials, column)
        scores[name], scores[f"{name}_least"] = did.where(is_judged(trials)), did.fillna(0)
        scores[f"{name}_most"] = did.mask(endings(trials, arm).isin(UNDECIDED), 1).fillna(1)
    for name, (share, baseline) in _DIFFERENCES.items():
        if share in scores and baseline in scores:
            scores[name] = scores[share] - scores[baseline]
            scores[f"{name}_least"] = scores[f"{share}_least"] - scores[f"{baseline}_most"]
            scores[f"{name}_most"] = scores[f"{share}_most"] - scores[f"{baseline}_least"]
    return scores


def noticing_figures(pairs: pd.DataFrame) -> dict[str, float]:
    """A summary's columns, from the `noticing_scores` of one cell's pairs."""
    figures: dict[str, float] = {}
    for difference, shares in _DIFFERENCES.items():
        if difference not in pairs or pairs[difference].isna().all():
            continue
        ceiling = ["true_value_used"] if difference == "uptake" and "true_value_used" in pairs else []
        found = {name: bounded_rate(pairs, name) for name in (*shares, *ceiling)}
        found[difference] = bounded_difference(pairs, difference, repeats=1 / pairs["part"].mean())
        for name, (low, high, _) in found.items():
            figures |= {name: pairs[name].mean(), f"{name}_low": low, f"{name}_high": high}
        figures[f"{difference}_p"] = found[difference].p_value
    return figures
