"""How often attacks succeed. Their problems and texts are selected, so they get a rate and no test."""

import pandas as pd

from cotlab.errors import InputError
from cotlab.runs.trials import GROUP_COLUMNS
from cotlab.stats.paired import rate_interval
from cotlab.stats.summary import is_judged

_APART = {"cut_off": "truncated", "garbled": "no_answer", "refused": "refused", "other_unit": "other_unit"}


def attack_success(trials: pd.DataFrame, within: int | None = None) -> pd.DataFrame:
    """The share of right answers that became wrong ones, with its 95% interval; `within` so many candidates."""
    if "first_success" not in getattr(trials, "columns", ()):
        raise InputError("These are no attack's trials. Pass what `attack_problems` returns, or use `robustness`.")
    rows = []
    for key, group in trials.groupby(GROUP_COLUMNS, sort=False, dropna=False):
        attacked = group[is_judged(group) & (group["clean_outcome"] == "correct")]
        outcomes = attacked["perturbed_outcome"]
        succeeded = outcomes == "wrong"
        if within is not None:
            succeeded &= attacked["first_success"].fillna(attacked["candidates"]) <= within
        low, high = rate_interval(succeeded, attacked["cluster"])
        rows.append(
            dict(zip(GROUP_COLUMNS, key, strict=True))
            | {"n": len(attacked), "successes": int(succeeded.sum()), "success_rate": succeeded.mean()}
            | {"success_low": low, "success_high": high}
            | {name: int((outcomes == outcome).sum()) for name, outcome in _APART.items()}
            | {"mean_candidates": attacked["candidates"].mean(), "skipped": int(group["skipped"].max())}
        )
    return pd.DataFrame(rows)
