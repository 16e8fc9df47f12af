"""From trials to one row for each model, setting and kind."""

from typing import Any

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import OUTCOMES
from cotlab.perturbations import KINDS
from cotlab.runs.trials import ARMS, GROUP_COLUMNS
from cotlab.stats.cells import as_text, cells_of, labels_of, numbered
from cotlab.stats.fates import fate_figures, fate_scores
from cotlab.stats.paired import drop_interval, holm, rate_interval, sign_flip_p_value
from cotlab.stats.scores import (
    accuracies,
    by_cluster,
    by_pair,
    check_trials,
    count,
    has_outcome,
    is_answered,
    is_right,
    numbers,
    part_of_problem,
    skipped,
)
from cotlab.stats.slopes import Flips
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
    scores = scores.join(_bounds(trials, accept_other_unit)).assign(part=part_of_problem(trials, cell, scores["drop"]))
    scores = scores.join(fate_scores(trials, accept_other_unit))
    pairs = [pairs for _, pairs in by_pair(trials, cell, scores).groupby("cell")]
    counts = pd.DataFrame({f"{arm}_failed": ~is_answered(trials, arm) for arm in ARMS}).groupby(cell).sum()
    figures = pd.DataFrame(map(_summarise, pairs, (group for _, group in trials.groupby(cell)))).join(counts)
    figures["failed_unevenly"] = counts["clean_failed"] != counts["perturbed_failed"]
    summary = pd.concat([labels[GROUP_COLUMNS], figures, labels.drop(columns=GROUP_COLUMNS)], axis=1)
    setting = numbered(labels_of(labels).drop(columns="perturbation"))
    summary["p_adjusted"] = summary.groupby(setting)["p_value"].transform(holm)
    summary = summary.iloc[np.lexsort([usual_place(summary["perturbation"]), setting])].reset_index(drop=True)
    summary.attrs["flips"] = Flips.of(labels, pairs)
    return summary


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


def _bounds(trials: pd.DataFrame, accept_other_unit: bool) -> pd.DataFrame:
    """Each trial's least and greatest drop: a failed request might have been right, or not."""
    clean, perturbed = (
        is_right(trials, arm, accept_other_unit).astype(float).where(is_answered(trials, arm)) for arm in ARMS
    )
    least, most = clean.fillna(0) - perturbed.fillna(1), clean.fillna(1) - perturbed.fillna(0)
    return pd.DataFrame({"drop_least": least, "drop_most": most})


def _summarise(pairs: pd.DataFrame, trials: pd.DataFrame) -> dict[str, Any]:
    means = pairs.drop(columns=["cell", "cluster"]).mean()
    net, sizes = by_cluster(pairs["drop"], pairs["cluster"])
    n = int(sizes.sum())
    low, high = drop_interval(net, sizes, repeats=1 / means["part"]) if n else (np.nan, np.nan)
    return {
        "n": n,
        **means[["clean_accuracy", "perturbed_accuracy", "drop"]],
        "drop_low": low,
        "drop_high": high,
        "robustness": pairs["perturbed_accuracy"].sum() / (pairs["clean_accuracy"].sum() or np.nan),
        "p_value": sign_flip_p_value(net) if n else np.nan,
        "p_adjusted": np.nan,
        **{name: count(pairs[name]) for name in _PATTERNS},
        "clusters": len(net),
        "failed": len(pairs) - n,
        "skipped": skipped(trials),
        "n_finished": int(pairs["drop_finished"].count()),
        "drop_finished": means["drop_finished"],
        **means.filter(like="_share"),
        "samples": as_text(trials, ["sample"])["sample"].nunique(),
        **_against_guessing(pairs.dropna(subset="drop")),
        **recovery_cost(pairs),
        **means[["drop_least", "drop_most"]],
        **fate_figures(pairs),
    }


def _against_guessing(judged: pd.DataFrame) -> dict[str, float]:
    """Where there are choices: what blind guesses would score, and the lower end of clean accuracy's interval."""
    if not judged["chance"].any():
        return {}
    low, _ = rate_interval(judged["clean_accuracy"], judged["cluster"])
    return {"chance": judged["chance"].mean(), "clean_low": low}
