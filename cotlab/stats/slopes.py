"""The line of the drop against the logarithm of the model's size."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cotlab.runs.trials import GROUP_COLUMNS
from cotlab.stats.paired import LEVEL
from cotlab.stats.summary import Flips


def fit_slope(cells: pd.DataFrame, flips: Any) -> dict[str, Any]:
    described = {"perturbation": cells["perturbation"].iloc[0], "models": len(cells), "mean_drop": cells["drop"].mean()}
    if cells["size"].nunique() < 2:
        return described
    x = np.log10(cells["size"].to_numpy(dtype=float))
    line, freedom = stats.linregress(x, cells["drop"]), len(cells) - 2
    weights = pd.Series((x - x.mean()) / ((x - x.mean()) ** 2).sum(), index=cells["model"])
    residuals = cells["drop"].to_numpy() - line.intercept - line.slope * x
    margin = np.nan
    if freedom > 0:
        # The drops of small models scatter far more than those of large ones, so each model brings its own
        # residual (HC3, the jackknife over models) unless the ordinary error is the larger.
        leverage = 1 / len(x) + (x - x.mean()) * weights.to_numpy()
        jackknife = ((weights.to_numpy() * residuals / np.maximum(1 - leverage, 1e-9)) ** 2).sum()
        variance = max(jackknife, line.stderr**2) + _variance_from_problems(cells, weights, flips)
        margin = stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(variance)
    return {
        "perturbation": described["perturbation"],
        "slope": line.slope,
        "intercept": line.intercept,
        "slope_low": line.slope - margin,
        "slope_high": line.slope + margin,
        "p_value": line.pvalue if freedom > 0 else np.nan,
        "r_squared": line.rvalue**2,
    } | described


def _variance_from_problems(cells: pd.DataFrame, weights: pd.Series, flips: Any) -> float:
    """The slope is a weighted sum of flips, and the models share their problems: this is its variance by cluster."""
    if isinstance(flips, Flips):
        pairs = flips.table.merge(cells[[*GROUP_COLUMNS, "drop", "n"]], on=GROUP_COLUMNS)
        drops = pairs.groupby("model")["flip"].mean().reindex(cells["model"])
        if np.allclose(drops, cells["drop"]):
            shares = (pairs["flip"] - pairs["drop"]) / pairs["n"] * pairs["model"].map(weights)
            return float((shares.groupby(pairs["cluster"]).sum() ** 2).sum())
    # A summary that was saved, joined or edited has lost its pairs. Taking its cells' errors as fully aligned is safe.
    errors = (cells["drop_high"] - cells["drop_low"]).to_numpy() / (2 * stats.norm.ppf((1 + LEVEL) / 2))
    return float((np.abs(weights.to_numpy()) @ errors) ** 2)
