"""The line of the drop against the logarithm of the model's size."""

from typing import Any

import numpy as np
import pandas as pd
import scipy  # which imports `stats` on first use; that takes half a second

from cotlab.errors import InputError
from cotlab.runs.trials import SETTING_COLUMNS
from cotlab.stats.cells import labels_of
from cotlab.stats.limits import LEVEL
from cotlab.stats.scores import is_retraced, numbers


def refuse_mixture(summary: pd.DataFrame) -> None:
    """A line takes one row a model and kind, all in one setting. The paper's trials record none, so they fit any."""
    labels = labels_of(summary).drop(columns=["model", "model_version", "perturbation"], errors="ignore")
    is_recorded = (labels.filter(SETTING_COLUMNS) != "").any(axis=1)
    for name, values in labels.items():
        if len(found := (values[is_recorded] if name in SETTING_COLUMNS else values).unique()) > 1:
            mixed = ", ".join(repr(value[:60]) for value in found)
            raise InputError(f"The summary mixes unlike trials ({name}: {mixed}). Select one of them first.")
    if is_retraced(summary).any():
        raise InputError("A drop on greedy own chains measures no harm, so no line is fitted. Run them with sampling.")
    if summary.duplicated(["model", "perturbation"]).any():
        raise InputError("The summary has a model and kind twice. Summarise once, with one version of each model.")


def fit_slope(cells: pd.DataFrame, pairs: pd.DataFrame | None) -> dict[str, Any]:
    """The line of one kind, from its rows of a summary with their `size`, and the `pair_accuracies` if known."""
    described = {"perturbation": cells["perturbation"].iloc[0], "models": len(cells), "mean_drop": cells["drop"].mean()}
    if cells["size"].nunique() < 2:
        return described
    x = np.log10(cells["size"].to_numpy(dtype=float))
    line, freedom = scipy.stats.linregress(x, cells["drop"]), len(cells) - 2
    weights = pd.Series((x - x.mean()) / ((x - x.mean()) ** 2).sum(), index=cells["model"])
    residuals = cells["drop"].to_numpy() - line.intercept - line.slope * x
    least, most = _extreme_slopes(cells, weights)
    margin = p_value = np.nan
    if freedom > 0:
        # The drops of small models scatter far more than those of large ones, so each model brings its own
        # residual (HC3, the jackknife over models) unless the ordinary error is the larger.
        leverage = 1 / len(x) + (x - x.mean()) * weights.to_numpy()
        jackknife = ((weights.to_numpy() * residuals / np.maximum(1 - leverage, 1e-9)) ** 2).sum()
        variance = max(jackknife, line.stderr**2) + _variance_from_problems(cells, weights, pairs)
        margin = scipy.stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(variance)
        p_value = 2 * scipy.stats.t.sf(max(least, -most, 0) / max(np.sqrt(variance), 1e-12), freedom)
    return {
        "perturbation": described["perturbation"],
        "slope": line.slope,
        "intercept": line.intercept,
        "slope_low": least - margin,
        "slope_high": most + margin,
        "p_value": p_value,
        "p_ordinary": line.pvalue if freedom > 0 else np.nan,
        "r_squared": line.rvalue**2,
    } | described


def _extreme_slopes(cells: pd.DataFrame, weights: pd.Series) -> tuple[float, float]:
    """The least and the most that the slope can be, however the undecided replies would have ended."""
    drops = [cells["drop"], *(numbers(cells, name).fillna(cells["drop"]) for name in ("drop_least", "drop_most"))]
    parts = weights.to_numpy() * np.array(drops, dtype=float)
    return float(parts.min(axis=0).sum()), float(parts.max(axis=0).sum())


def _variance_from_problems(cells: pd.DataFrame, weights: pd.Series, pairs: pd.DataFrame | None) -> float:
    """The slope is a weighted sum of flips, and the models share their problems: this is its variance by cluster."""
    if pairs is None:  # taking the cells' errors as fully aligned is safe
        errors = (cells["drop_high"] - cells["drop_low"]).to_numpy() / (2 * scipy.stats.norm.ppf((1 + LEVEL) / 2))
        return float((np.abs(weights.to_numpy()) @ errors) ** 2)
    pairs = pairs.merge(cells[["model", "perturbation"]]).dropna()
    by_model = pairs.groupby("model")["drop"]
    shares = pairs["model"].map(weights) * (pairs["drop"] - by_model.transform("mean")) / by_model.transform("size")
    return float((shares.groupby(pairs["cluster"]).sum() ** 2).sum())
