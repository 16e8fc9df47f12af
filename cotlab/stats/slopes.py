"""The line of the drop against the logarithm of the model's size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from cotlab.errors import InputError
from cotlab.runs.trials import SETTING_COLUMNS
from cotlab.stats.cells import labels_of
from cotlab.stats.limits import LEVEL
from cotlab.stats.scores import is_retraced, numbers


class Flips(str):
    """Each cell's pairs, for the slope's interval. They travel in a summary's `attrs`, which pandas copies on each
    operation and writes to Parquet as JSON: hence a text that is never copied."""

    pairs: dict[frozenset, pd.DataFrame]

    @classmethod
    def of(cls, cells: pd.DataFrame, pairs: Sequence[pd.DataFrame]) -> "Flips":
        flips = cls("each pair's flip: 1 to wrong, -1 to right")
        kept = ["cluster", "drop", "drop_least", "drop_most"]
        flips.pairs = {key: own[kept] for key, own in zip(_keys(cells), pairs, strict=True)}
        return flips

    def __deepcopy__(self, memo: dict) -> "Flips":
        return self


def _keys(cells: pd.DataFrame) -> list[frozenset]:
    return [frozenset(labels.items()) for labels in labels_of(cells).to_dict("records")]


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


def fit_slope(cells: pd.DataFrame, flips: Any) -> dict[str, Any]:
    refuse_mixture(cells)
    described = {"perturbation": cells["perturbation"].iloc[0], "models": len(cells), "mean_drop": cells["drop"].mean()}
    if cells["size"].nunique() < 2:
        return described
    x = np.log10(cells["size"].to_numpy(dtype=float))
    line, freedom = stats.linregress(x, cells["drop"]), len(cells) - 2
    weights = pd.Series((x - x.mean()) / ((x - x.mean()) ** 2).sum(), index=cells["model"])
    residuals = cells["drop"].to_numpy() - line.intercept - line.slope * x
    least, most = _extreme_slopes(cells, weights)
    margin = p_value = np.nan
    if freedom > 0:
        # The drops of small models scatter far more than those of large ones, so each model brings its own
        # residual (HC3, the jackknife over models) unless the ordinary error is the larger.
        leverage = 1 / len(x) + (x - x.mean()) * weights.to_numpy()
        jackknife = ((weights.to_numpy() * residuals / np.maximum(1 - leverage, 1e-9)) ** 2).sum()
        variance = max(jackknife, line.stderr**2) + _variance_from_problems(cells, weights, flips)
        margin = stats.t.ppf((1 + LEVEL) / 2, freedom) * np.sqrt(variance)
        p_value = 2 * stats.t.sf(max(least, -most, 0) / max(np.sqrt(variance), 1e-12), freedom)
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


def _variance_from_problems(cells: pd.DataFrame, weights: pd.Series, flips: Any) -> float:
    """The slope is a weighted sum of flips, and the models share their problems: this is its variance by cluster."""
    found = [flips.pairs.get(key) for key in _keys(cells)] if isinstance(flips, Flips) else []
    tables = [pairs.dropna() for pairs in found if pairs is not None]
    if len(tables) == len(cells) and np.allclose([pairs["drop"].mean() for pairs in tables], cells["drop"]):
        shares = pd.concat(
            pairs.assign(share=weight * (pairs["drop"] - pairs["drop"].mean()) / len(pairs))
            for pairs, weight in zip(tables, weights, strict=True)
        )
        return float((shares.groupby("cluster")["share"].sum() ** 2).sum())
    # A summary that was saved, joined or edited has lost its pairs. Taking its cells' errors as fully aligned is safe.
    errors = (cells["drop_high"] - cells["drop_low"]).to_numpy() / (2 * stats.norm.ppf((1 + LEVEL) / 2))
    return float((np.abs(weights.to_numpy()) @ errors) ** 2)
