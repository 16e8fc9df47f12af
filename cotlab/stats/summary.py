"""From trials to one row for each model, setting and kind."""

from typing import Any

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import OUTCOMES
from cotlab.judges.endings import FAILED, UNDECIDED
from cotlab.judges.verdict import CALLED_TOOL
from cotlab.perturbations import KINDS
from cotlab.problems.answer_types import NO_ANSWER_TYPE
from cotlab.runs.trials import ARMS, GROUP_COLUMNS, is_unscored
from cotlab.stats.cells import as_text, cells_of, labels_of, numbered
from cotlab.stats.fates import fate_figures, fate_scores
from cotlab.stats.noticing import noticing_figures, noticing_scores
from cotlab.stats.paired import Inference, bounded_difference, bounded_rate, holm
from cotlab.stats.scores import (
    bounded_accuracies,
    by_pair,
    check_trials,
    count,
    endings,
    has_outcome,
    is_judged,
    is_retraced,
    numbers,
    pair_numbers,
    part_of_problem,
    with_other_units_right,
)
from cotlab.stats.tokens import recovery_cost, token_scores

_PATTERNS = {"both_right": (1, 1), "right_to_wrong": (1, 0), "wrong_to_right": (0, 1), "both_wrong": (0, 0)}


def robustness(trials: pd.DataFrame, accept_other_unit: bool = False) -> pd.DataFrame:
    """Accuracies, the drop with its 95% interval, and its test. `docs/statistics.md` lists the columns."""
    check_trials(trials)
    trials = (with_other_units_right(trials) if accept_other_unit else trials).reset_index(drop=True)
    cell, labels = cells_of(trials)
    scores = pd.concat([_scores(trials), token_scores(trials), fate_scores(trials), noticing_scores(trials)], axis=1)
    scores["judged"] = is_judged(trials)
    scores["part"] = part_of_problem(trials, cell, scores["drop"].fillna(scores.get("uptake", np.nan)))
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


def _scores(trials: pd.DataFrame) -> pd.DataFrame:
    scores = bounded_accuracies(trials)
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
    calls = {f"{arm}_calls": ended[arm] == CALLED_TOOL for arm in ARMS}
    has_calls = any(called.any() for called in calls.values())
    return pd.DataFrame({"replies": 1} | failed | undecided | (calls if has_calls else {}))


def _summarise(pairs: pd.DataFrame, trials: pd.DataFrame) -> dict[str, Any]:
    if is_unscored(trials).any():
        return _without_accuracy(pairs, trials)
    means = pairs.drop(columns=["cell", "cluster"]).mean()
    judged = pairs.dropna(subset="drop")
    n, found, right = len(judged), Inference(), Inference()
    if n:
        right = bounded_rate(pairs, "perturbed_accuracy")
    if n and not is_retraced(trials).any():
        found = bounded_difference(pairs, "drop", repeats=1 / pairs["part"].mean())
    return {
        "n": n,
        **means[["clean_accuracy", "perturbed_accuracy", "drop"]],
        "drop_low": found.low,
        "drop_high": found.high,
        "robustness": pairs["perturbed_accuracy"].sum() / (pairs["clean_accuracy"].sum() or np.nan),
        "p_value": found.p_value,
        "p_adjusted": np.nan,
        **{name: count(pairs[name]) for name in _PATTERNS},
        "clusters": judged["cluster"].nunique(),
        "failed": len(pairs) - n,
        "skipped": _skipped(trials),
        "n_finished": int(pairs["drop_finished"].count()),
        "drop_finished": means["drop_finished"],
        **means.filter(like="_share"),
        "samples": as_text(trials, ["sample"])["sample"].nunique(),
        **_against_guessing(pairs),
        **recovery_cost(pairs),
        **means[["drop_least", "drop_most"]],
        "perturbed_low": right.low,
        "perturbed_high": right.high,
        **fate_figures(pairs),
        **({} if is_retraced(trials).any() else noticing_figures(pairs)),
    }


def _without_accuracy(pairs: pd.DataFrame, trials: pd.DataFrame) -> dict[str, Any]:
    """The main columns of accuracy are there but empty, so that such a row can stand beside others."""
    if not is_unscored(trials).all():
        raise InputError("Only some of these trials have a right answer. Give the two sorts their own `condition`.")
    judged = pairs[pairs["judged"] > 0]
    empty = ["clean_accuracy", "perturbed_accuracy", "drop", "drop_low", "drop_high", "robustness", "p_value"]
    return {
        "n": len(judged),
        **dict.fromkeys([*empty, *_PATTERNS], np.nan),
        "clusters": judged["cluster"].nunique(),
        "failed": len(pairs) - len(judged),
        "skipped": _skipped(trials),
        "samples": as_text(trials, ["sample"])["sample"].nunique(),
        "answer_type": NO_ANSWER_TYPE,
        **noticing_figures(pairs),
    }


def _skipped(trials: pd.DataFrame) -> int:
    """Each trial carries its run's count for the kind, so that the count survives joining and saving tables."""
    runs = {(seed, number) for seed, number in as_text(trials, ["seed", "skipped"]).to_numpy() if number}
    return int(sum(float(number) for _, number in runs))


def _against_guessing(pairs: pd.DataFrame) -> dict[str, float]:
    """Where there are choices: what blind guesses would score, and the lower end of clean accuracy's interval."""
    if not pairs["chance"].any():
        return {}
    return {"chance": pairs["chance"].mean(), "clean_low": bounded_rate(pairs, "clean_accuracy").low}
