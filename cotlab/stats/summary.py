"""From trials to one row for each model, setting and kind."""

from typing import Any

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import OUTCOMES
from cotlab.judges.endings import FAILED, UNDECIDED
from cotlab.perturbations import KINDS
from cotlab.runs.trials import ARMS, GROUP_COLUMNS
from cotlab.stats.cells import as_text, cells_of, labels_of, numbered
from cotlab.stats.fates import fate_figures, fate_scores
from cotlab.stats.paired import Inference, drop_inference, holm, rate_interval
from cotlab.stats.scores import (
    accuracies,
    by_cluster,
    by_pair,
    check_trials,
    count,
    endings,
    extremes,
    has_outcome,
    is_retraced,
    numbers,
    pair_numbers,
    part_of_problem,
    skipped,
)
from cotlab.stats.tokens import recovery_cost, token_scores

_PATTERNS = {"both_right": (1, 1), "right_to_wrong": (1, 0), "wrong_to_right": (0, 1), "both_wrong": (0, 0)}


def robustness(trials: pd.DataFrame, accept_other_unit: bool = False) -> pd.DataFrame:
    """Accuracies, the drop with its 95% interval, and its test. `docs/statistics.md` lists the columns."""
    check_trials(trials)
    if trials.empty:
        raise InputError("There are no trials to summarise. Check the filter that selected them.")
    trials = trials.reset_index(drop=True)
    cell, labels = cells_of(trials)
    scores = _scores(trials, accept_other_unit).join(token_scores(trials, accept_other_unit))
    scores = scores.join(extremes(trials, accept_other_unit))
    scores = scores.assign(part=part_of_problem(trials, cell, scores["drop"]))
    scores = scores.join(fate_scores(trials, accept_other_unit))
    pairs = [pairs for _, pairs in by_pair(trials, cell, scores).groupby("cell")]
    is_copy = as_text(trials, ["sample"]).assign(pair=pair_numbers(trials, cell)).duplicated().to_numpy()
    counts = _reply_counts(trials)[~is_copy].groupby(cell[~is_copy]).sum()
    figures = pd.DataFrame(map(_summarise, pairs, (group for _, group in trials.groupby(cell)))).join(counts)
    figures["failed_unevenly"] = counts["clean_failed"] != counts["perturbed_failed"]
    summary = pd.concat([labels[GROUP_COLUMNS], figures, labels.drop(columns=GROUP_COLUMNS)], axis=1)
    setting = numbered(labels_of(labels).drop(columns="perturbation"))
    summary["p_adjusted"] = summary.groupby(setting)["p_value"].transform(holm)
    return summary.iloc[np.lexsort([usual_place(summary["perturbation"]), setting])].reset_index(drop=True)


def usual_place(kinds: pd.Series) -> pd.Series:
    """To sort by. Otherwise a kind that the first problem cannot take would come last."""
    usual = {kind: position for position, kind in enumerate(KINDS)}
    return kinds.astype(object).map(usual).fillna(len(usual))


def _scores(trials: pd.DataFrame, accept_other_unit: bool) -> pd.DataFrame:
    scores = accuracies(trials, accept_other_unit)
    clean, perturbed = scores["clean_accuracy"], scores["perturbed_accuracy"]
    is_cut_off = has_outcome(trials, "clean", "truncated") | has_outcome(trials, "perturbed", "truncated")
    more = {name: (clean == first) & (perturbed == second) for name, (first, second) in _PATTERNS.items()}
    more |= {f"{arm}_{outcome}_share": has_outcome(trials, arm, outcome) for arm in ARMS for outcome in OUTCOMES}
    more |= {"chance": numbers(trials, "chance").fillna(0)}
    more["drop_finished"] = scores["drop"].mask(is_cut_off)
    return scores.join(pd.DataFrame(more).astype(float).where(clean.notna(), axis=0))


def _reply_counts(trials: pd.DataFrame) -> pd.DataFrame:
    ended = {arm: endings(trials, arm) for arm in ARMS}
    failed = {f"{arm}_failed": ended[arm] == FAILED for arm in ARMS}
    undecided = {f"{arm}_undecided": ended[arm].isin(UNDECIDED) for arm in ARMS}
    return pd.DataFrame({"replies": 1} | failed | undecided)


def _summarise(pairs: pd.DataFrame, trials: pd.DataFrame) -> dict[str, Any]:
    means = pairs.drop(columns=["cell", "cluster"]).mean()
    net, sizes = by_cluster(pairs["drop"], pairs["cluster"])
    n = int(sizes.sum())
    found = _inference(pairs, means["drop"]) if n and not is_retraced(trials).any() else Inference()
    right_low, right_high = accuracy_interval(pairs, "perturbed") if n else (np.nan, np.nan)
    return {
        "n": n,
        **means[["clean_accuracy", "perturbed_accuracy", "drop"]],
        "drop_low": found.low,
        "drop_high": found.high,
        "robustness": pairs["perturbed_accuracy"].sum() / (pairs["clean_accuracy"].sum() or np.nan),
        "p_value": found.p_value,
        "p_adjusted": np.nan,
        **{name: count(pairs[name]) for name in _PATTERNS},
        "clusters": len(net),
        "failed": len(pairs) - n,
        "skipped": skipped(trials),
        "n_finished": int(pairs["drop_finished"].count()),
        "drop_finished": means["drop_finished"],
        **means.filter(like="_share"),
        "samples": as_text(trials, ["sample"])["sample"].nunique(),
        **_against_guessing(pairs),
        **recovery_cost(pairs),
        **means[["drop_least", "drop_most"]],
        "perturbed_low": right_low,
        "perturbed_high": right_high,
        **fate_figures(pairs),
    }


def _inference(pairs: pd.DataFrame, drop: float) -> Inference:
    (least, sizes), (most, _) = (by_cluster(pairs[name], pairs["cluster"]) for name in ("drop_least", "drop_most"))
    return drop_inference(least, most, sizes, repeats=1 / pairs["part"].mean()).around(drop)


def accuracy_interval(pairs: pd.DataFrame, arm: str) -> tuple[float, float]:
    """From rows with `cluster`, the `accuracies` and their `extremes`."""
    name = f"{arm}_accuracy"
    found = Inference(*rate_interval(pairs[f"{name}_least"], pairs["cluster"], pairs[f"{name}_most"]))
    return found.around(pairs[name].mean())[:2]


def _against_guessing(pairs: pd.DataFrame) -> dict[str, float]:
    """Where there are choices: what blind guesses would score, and the lower end of clean accuracy's interval."""
    if not pairs["chance"].any():
        return {}
    return {"chance": pairs["chance"].mean(), "clean_low": accuracy_interval(pairs, "clean")[0]}
