"""How well a detector names a chain's first wrong step, by ProcessBench's score (Zheng et al. 2024).

A detector gives each step a score, and names the first step whose score is above a threshold, or none.
"""

import json
from statistics import harmonic_mean

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.seeding import digest
from cotlab.stats.paired import by_cluster, mean_interval, rate_interval
from cotlab.stats.scores import check_columns

FOLDS = 5
_GROUPS = ["model", "set", "detector"]


def detector_scores(chains: pd.DataFrame) -> pd.DataFrame:
    """A row for each `model`, `set` and `detector`. A chain has its `cluster`, `first_error`, and `scores` as JSON.

    `found` is the share of faulty chains whose first wrong step is named, and `false_alarms` that of sound chains in
    which any is. `score` is the harmonic mean of `found` and 1 - `false_alarms`, and its limits are that of theirs.
    Each fifth of the clusters is held to the threshold that is best on the others; `threshold` is the best on all.
    If the chains have the tokens that were `read` and `written`, their means are given too.
    """
    check_columns(chains, [*_GROUPS, "cluster", "first_error", "scores"], "notebook 40")
    groups = chains.groupby(_GROUPS, sort=False)
    return pd.DataFrame(dict(zip(_GROUPS, labels, strict=True)) | _scored(own) | _spent(own) for labels, own in groups)


def _spent(chains: pd.DataFrame) -> dict[str, float]:
    spent: dict[str, float] = {}
    for name in chains.columns.intersection(["read", "written"]):
        low, high = mean_interval(*by_cluster(chains[name], chains["cluster"]))
        spent |= {name: chains[name].mean(), f"{name}_low": low, f"{name}_high": high}
    return spent


def _scored(chains: pd.DataFrame) -> dict[str, float]:
    bounds = np.array(list(map(_right_between, chains["scores"], chains["first_error"], chains["cluster"])))
    is_faulty, clusters = chains["first_error"].notna().to_numpy(), chains["cluster"].to_numpy()
    if min(len(set(clusters[is_faulty])), len(set(clusters[~is_faulty]))) < 2:
        raise InputError(f"The set {chains['set'].iloc[0]!r} needs two faulty and two sound chains, at least.")
    folds = _folds(clusters, is_faulty)
    thresholds = np.array([_best_threshold(bounds[folds != fold], is_faulty[folds != fold]) for fold in range(FOLDS)])
    is_right = _is_right(bounds, thresholds[folds])
    found, passed = (_rate(is_right[own], clusters[own]) for own in (is_faulty, ~is_faulty))
    shares = {
        "score": [harmonic_mean(both) for both in zip(found, passed, strict=True)],
        "found": found,
        "false_alarms": [1 - passed[0], 1 - passed[2], 1 - passed[1]],
    }
    figures = {f"{name}{end}": x for name in shares for end, x in zip(("", "_low", "_high"), shares[name], strict=True)}
    return {"n": len(chains), "faulty": is_faulty.sum(), **figures, "threshold": _best_threshold(bounds, is_faulty)}


def _rate(is_right: np.ndarray, clusters: np.ndarray) -> list[float]:
    return list(map(float, (is_right.mean(), *rate_interval(is_right, clusters))))


def _right_between(written: str, first_error: float, cluster: str) -> tuple[float, float]:
    """The detector is right on this chain if the threshold is at least the first, and below the second."""
    scores = np.array(json.loads(written), dtype=float)
    if not np.isfinite(scores).all():
        raise InputError(f"A step of {cluster} has no score. If its request failed, run again.")
    if pd.isna(first_error):
        return scores.max(), np.inf
    return scores[: int(first_error)].max(initial=-np.inf), scores[int(first_error)]


def _folds(clusters: np.ndarray, is_faulty: np.ndarray) -> np.ndarray:
    """Clusters are dealt out in a fixed, shuffled order, so that each fold has its share of the faulty ones."""
    faulty = set(clusters[is_faulty])
    dealt = sorted(set(clusters), key=lambda cluster: (cluster in faulty, digest(str(cluster))))
    return pd.Index(dealt).get_indexer(pd.Index(clusters)) % FOLDS


def _is_right(bounds: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    return (bounds[:, 0] <= threshold) & (threshold < bounds[:, 1])


def _best_threshold(bounds: np.ndarray, is_faulty: np.ndarray) -> float:
    """Halfway between two scores that were seen. Of equally good ones it is the lowest."""
    seen = np.unique(bounds[np.isfinite(bounds)])
    candidates = (seen[:-1] + seen[1:]) / 2 if len(seen) > 1 else seen
    is_right = _is_right(bounds, candidates[:, None])
    found, passed = (is_right[:, own].sum(axis=1) / max(own.sum(), 1) for own in (is_faulty, ~is_faulty))
    return float(candidates[np.argmax(found * passed / np.maximum(found + passed, 1e-12))])
