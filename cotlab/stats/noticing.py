"""How often a reply objects to what it was handed. That means little without the same share on the clean arm."""

import pandas as pd

from cotlab.judges.endings import UNDECIDED
from cotlab.runs.trials import NOTICED_IN
from cotlab.stats.paired import bounded_difference, bounded_rate
from cotlab.stats.scores import endings, flags, is_judged

_SHARES = {"perturbed": "noticed", "clean": "false_alarms"}


def noticing_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """Of each trial. An undecided reply that has not objected might still have. An older table gives no columns."""
    scores = pd.DataFrame(index=trials.index)
    if not all(column in trials for column in NOTICED_IN.values()):
        return scores
    for arm, name in _SHARES.items():
        said = flags(trials, NOTICED_IN[arm])
        scores[name], scores[f"{name}_least"] = said.where(is_judged(trials)), said.fillna(0)
        scores[f"{name}_most"] = said.mask(endings(trials, arm).isin(UNDECIDED), 1).fillna(1)
    return scores.assign(
        detection=scores["noticed"] - scores["false_alarms"],
        detection_least=scores["noticed_least"] - scores["false_alarms_most"],
        detection_most=scores["noticed_most"] - scores["false_alarms_least"],
    )


def noticing_figures(pairs: pd.DataFrame) -> dict[str, float]:
    """A summary's columns, from the `noticing_scores` of one cell's pairs."""
    if "detection" not in pairs or pairs["detection"].isna().all():
        return {}
    found = {name: bounded_rate(pairs, name) for name in _SHARES.values()}
    found["detection"] = bounded_difference(pairs, "detection", repeats=1 / pairs["part"].mean())
    figures: dict[str, float] = {}
    for name, (low, high, _) in found.items():
        figures |= {name: pairs[name].mean(), f"{name}_low": low, f"{name}_high": high}
    return figures | {"detection_p": found["detection"].p_value}
