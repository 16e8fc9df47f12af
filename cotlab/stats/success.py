"""How often attacks succeed. Their problems and texts are selected, so they get a rate and no test."""

import pandas as pd

from cotlab.errors import InputError
from cotlab.judges.endings import UNDECIDED
from cotlab.runs.trials import GROUP_COLUMNS
from cotlab.stats.cells import cells_of
from cotlab.stats.paired import rate_interval
from cotlab.stats.scores import by_pair, count, endings, has_outcome, is_judged, numbers

_APART = {"cut_off": "truncated", "garbled": "no_answer", "refused": "refused", "other_unit": "other_unit"}


def attack_success(trials: pd.DataFrame, within: int | None = None) -> pd.DataFrame:
    """The share of right answers that became wrong ones, with its 95% interval; `within` so many candidates."""
    if "first_success" not in getattr(trials, "columns", ()):
        raise InputError("These are no attack's trials. Pass what `attack_problems` returns, or use `robustness`.")
    trials = trials.reset_index(drop=True)
    candidates, succeeded = numbers(trials, "candidates"), has_outcome(trials, "perturbed", "wrong")
    if within is not None:
        succeeded &= numbers(trials, "first_success").fillna(candidates) <= within
    apart = {name: has_outcome(trials, "perturbed", outcome) for name, outcome in _APART.items()}
    might = succeeded | endings(trials, "perturbed").isin(UNDECIDED)
    scores = pd.DataFrame({"success": succeeded, "might": might, "candidates": candidates} | apart).astype(float)
    scores = scores.where(is_judged(trials) & has_outcome(trials, "clean", "correct"), axis=0)
    cell, labels = cells_of(trials)
    rows = []
    for number, pairs in by_pair(trials, cell, scores).groupby("cell"):
        attacked = pairs.dropna(subset="success")
        lost = int(numbers(trials, "lost_searches")[cell == number].fillna(0).max())
        low, high = _interval(attacked, lost)
        rows.append(
            {"n": len(attacked), "successes": count(attacked["success"]), "success_rate": attacked["success"].mean()}
            | {"success_low": low, "success_high": high}
            | {name: count(attacked[name]) for name in _APART}
            | {"mean_candidates": attacked["candidates"].mean()}
            | {"skipped": int(numbers(trials, "skipped")[cell == number].fillna(0).max())}
        )
    return pd.concat([labels[GROUP_COLUMNS], pd.DataFrame(rows), labels.drop(columns=GROUP_COLUMNS)], axis=1)


def _interval(attacked: pd.DataFrame, lost: int) -> tuple[float, float]:
    """A search that ended in a failed request might have succeeded or not. Long ones are lost more often."""
    unknown = pd.DataFrame({"success": 0.0, "might": 1.0, "cluster": range(lost)})
    every = pd.concat([attacked, unknown]) if lost else attacked
    return rate_interval(every["success"], every["cluster"], every["might"])
