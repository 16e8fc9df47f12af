"""Rates side by side, with a row of panels for each model."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cotlab.reports.glossary import counted
from cotlab.reports.plots import literal

_LOOKS = [("#004488", "o"), ("#DDAA33", "s"), ("#BB5566", "D"), ("#777777", "^")]
"""Tol's high-contrast colours, and a grey."""


def plot_rates(rows: pd.DataFrame, title: str, unit: str = "Problems, %", noun: str = "pair") -> Figure:
    """A point for each row: its `rate` from `low` to `high`, of `n` pairs, or whatever `noun` names.

    The columns `model` and `panel` say in which panel it stands, `place` where along the axis, and `series` its colour.
    """
    models, panels = rows["model"].unique(), rows["panel"].unique()
    figure = Figure(figsize=(1.2 + 3.5 * len(panels), 1.6 + 1.7 * len(models)), layout="constrained")
    grid = figure.subplots(len(models), len(panels), sharex="col", sharey=True, squeeze=False)
    looks, keys = dict(zip(rows["series"].unique(), cycle(_LOOKS))), {}
    for column, panel in enumerate(panels):
        shown = rows[rows["panel"] == panel]
        places, series = list(shown["place"].unique()), list(shown["series"].unique())
        for (model, name), own in shown.groupby(["model", "series"], sort=False):
            across = own["place"].map(places.index) + 0.16 * (series.index(name) - (len(series) - 1) / 2)
            rate, low, high = 100 * own[["rate", "low", "high"]].to_numpy(float).T
            (shade, marker), axes = looks[name], grid[list(models).index(model), column]
            keys[name] = axes.errorbar(across, rate, np.abs([rate - low, high - rate]), fmt=marker, color=shade)
        grid[0, column].set_title(literal(panel), fontsize=10)
        grid[-1, column].set_xticks(range(len(places)), list(map(literal, places)))
        grid[-1, column].set_xlim(-0.5, len(places) - 0.5)
    for axes in grid.flat:
        axes.set(ylim=(-6, 106), yticks=[0, 50, 100], axisbelow=True)
        axes.grid(axis="y", color="#E5E5E5")
    for axes, model in zip(grid[:, 0], models, strict=True):
        axes.set_ylabel(literal(model.rpartition("/")[2], 24), fontsize=8.5)
    least = f"{rows['n'].min():,} to " if rows["n"].nunique() > 1 else ""
    figure.supylabel(f"{unit}, with 95% intervals; {least}{counted(rows['n'].max(), noun)} a point", fontsize=9)
    figure.legend(keys.values(), map(literal, keys), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(title, fontweight="bold")
    return figure
