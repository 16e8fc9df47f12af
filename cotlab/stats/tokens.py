"""What recovery costs in tokens, and how the thinking ended."""

import pandas as pd

from cotlab.runs.trials import ARMS
from cotlab.stats.paired import by_cluster, mean_interval
from cotlab.stats.scores import flags, is_judged, is_right, numbers

COUNTS = ("tokens", "thinking_tokens")
"""Of the whole reply, and of its thinking."""
THINKING_FLAGS = ("forced", "thought_differs")


def token_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """Of each trial, as far as the table has them. Only a right reply's length counts."""
    scores: dict[str, pd.Series] = {}
    for arm in ARMS:
        right = is_right(trials, arm)
        scores |= {f"{arm}_{name}": numbers(trials, f"{arm}_{name}").where(right) for name in COUNTS}
        scores |= {f"{arm}_{name}_share": flags(trials, f"{arm}_{name}") for name in THINKING_FLAGS}
    recorded = [name for name in scores if _is_recorded(trials, name.removesuffix("_share"))]
    return pd.DataFrame(scores)[recorded].where(is_judged(trials), axis=0)


def _is_recorded(trials: pd.DataFrame, column: str) -> bool:
    return column in trials and bool((trials[column].notna() & ~trials[column].isin([""])).any())


def recovery_cost(pairs: pd.DataFrame) -> dict[str, float]:
    """How much longer a right perturbed reply is than a right clean one, over the pairs that have both."""
    cost: dict[str, float] = {}
    for name in COUNTS:
        if f"clean_{name}" in pairs and f"perturbed_{name}" in pairs:
            extra = pairs[f"perturbed_{name}"] - pairs[f"clean_{name}"]
            low, high = mean_interval(*by_cluster(extra, pairs["cluster"]))
            cost |= {f"extra_{name}": extra.mean(), f"extra_{name}_low": low, f"extra_{name}_high": high}
            cost[f"extra_{name}_n"] = extra.count()
    return cost
