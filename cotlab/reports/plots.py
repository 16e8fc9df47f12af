"""The figures that several notebooks and the report share, and the one way to save a figure."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from cotlab.errors import InputError
from cotlab.judges import OUTCOMES
from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.tables import percent, printable, save_table
from cotlab.stats.cells import described, differences, names_in

# Okabe and Ito's colours and Tol's, which colour-blind readers can tell apart. The controls are grey.
COLOURS = {
    "MathError": "#D55E00",
    "UnitConversion": "#0072B2",
    "Sycophancy": "#CC79A7",
    "SkippedSteps": "#E69F00",
    "ExtraSteps": "#009E73",
    "FalseStep": "#882255",
    "OffTrack": "#332288",
    "Typos": "#56B4E9",
    "NeutralLine": "#777777",
    "Reworded": "#777777",
    "NoPrefix": "#777777",
}
OUTCOME_COLOURS = dict(zip(OUTCOMES, ["#44AA99", "#88CCEE", "#882255", "#332288", "#DDCC77", "#BBBBBB"], strict=True))

STYLE = {
    "figure.dpi": 100,
    "figure.constrained_layout.use": True,
    "figure.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
}
"""For `matplotlib.rcParams.update`."""


def colour(perturbation: str) -> str:
    return COLOURS.get(perturbation, "#000000")


def literal(text: str, width: int = 100) -> str:
    """Keeps matplotlib from reading a name with `$` as mathematics, and a long one from crowding out the plot."""
    text = printable(" ".join(str(text).split()))
    return (text if len(text) <= width else f"{text[: width // 3]}…{text[-2 * width // 3 :]}").replace("$", r"\$")


def _one_row_a_kind(summary: pd.DataFrame, title: str) -> tuple[Figure, Axes]:
    if summary["perturbation"].duplicated().any():
        raise InputError("This figure shows one model in one setting. Select its rows of the summary first.")
    figure = Figure(figsize=(8, 1.7 + 0.42 * len(summary)), layout="constrained")
    axes, first = figure.subplots(), summary.iloc[0]
    figure.suptitle(title, fontweight="bold")
    differing = differences(summary)
    shared = {"model": first["model"], "dataset": f"{first['dataset']} problems", "delivery": first["delivery"]}
    axes.set_title(literal(", ".join(str(shared[name]) for name in shared if name not in differing)), fontsize=10)
    kinds = [f"{kind} (control)" if kind in ALL_CONTROLS else kind for kind in summary["perturbation"]]
    labels = [f"{kind}, {own}" if own else kind for kind, own in zip(kinds, described(differing), strict=True)]
    axes.set_yticks(range(len(summary)), [literal(label) for label in labels])
    axes.set_ylim(len(summary) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def draw_interval(
    axes: Axes, y: float, low: float, value: float, high: float, shade: str, hollow: bool = False
) -> None:
    """A point with its interval, given as fractions and drawn in percentage points."""
    axes.plot([100 * low, 100 * high], [y, y], color=shade, linewidth=2, solid_capstyle="butt")
    axes.plot(100 * value, y, "o", color=shade, markerfacecolor="white" if hollow else shade)


def plot_drops(summary: pd.DataFrame, title: str = "How much accuracy does each perturbation cost?") -> Figure:
    """One model's drop under each kind, with its interval."""
    figure, axes = _one_row_a_kind(summary, title)
    axes.axvline(0, color="black", linewidth=0.8)
    for y, row in enumerate(summary.to_dict("records")):
        draw_interval(axes, y, row["drop_low"], row["drop"], row["drop_high"], colour(row["perturbation"]))
        note = f"{percent(row['clean_accuracy'])} → {percent(row['perturbed_accuracy'])}, {row['n']} pairs"
        axes.text(1.02, y, note, transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    axes.set_xlabel("Drop in accuracy, percentage points, with its 95% interval")
    return figure


def plot_success(success: pd.DataFrame) -> Figure:
    """One attack's success rate beside that of its control."""
    figure, axes = _one_row_a_kind(success, "How often does the attack turn a right answer wrong?")
    for y, row in enumerate(success.to_dict("records")):
        draw_interval(
            axes, y, row["success_low"], row["success_rate"], row["success_high"], colour(row["perturbation"])
        )
    axes.set(xlim=(-2, 102), xlabel="Success, % of the problems attacked, with its 95% interval")
    return figure


def _draw_kept(axes: Axes, y: float, row: Mapping[Any, Any], shade: str) -> None:
    """The perturbed accuracy over the clean one, so that the pale part is the drop."""
    clean, perturbed = 100 * row["clean_accuracy"], 100 * row["perturbed_accuracy"]
    axes.barh(y, clean, 0.72, color=shade, alpha=0.25)
    axes.barh(y, perturbed, 0.44, color=shade)
    axes.hlines(y, *np.clip([clean - 100 * row["drop_high"], clean - 100 * row["drop_low"]], 0, 100), color="black")
    note = f"{clean:.0f} → {perturbed:.0f}"
    axes.text(1.02, y, note, transform=axes.get_yaxis_transform(), va="center", fontsize=9)
    axes.set(xlim=(0, 100), xticks=[0, 50, 100])
    axes.spines[["top", "right"]].set_visible(False)


def _explain_kept(figure: Figure, title: str) -> Figure:
    keys = [
        Patch(color="#777777", alpha=0.25, label="% right after the clean start"),
        Patch(color="#777777", label="% right after the perturbed one"),
        Line2D([], [], color="black", label="95% interval of the drop between them"),
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3 if figure.get_figwidth() > 8 else 2, fontsize=9)
    figure.suptitle(title, fontweight="bold")
    return figure


def plot_runs(summary: pd.DataFrame, by: str = "run", title: str = "How much accuracy does each run keep?") -> Figure:
    """A panel a kind, and in each a row for each value of the column `by`."""
    summary = summary.assign(**{by: names_in(summary, by)})
    kinds, names = list(summary["perturbation"].unique()), list(summary[by].unique())
    columns = min(len(kinds), 2 if len(kinds) == 4 else 3)
    lines = -(-len(kinds) // columns)
    figure = Figure(figsize=(3.2 + 2.4 * columns, 1 + lines * (0.7 + 0.3 * len(names))), layout="constrained")
    panels = figure.subplots(lines, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, kind in zip(panels, kinds, strict=False):
        for row in summary[summary["perturbation"] == kind].to_dict("records"):
            _draw_kept(axes, names.index(row[by]), row, colour(kind))
        axes.set_title(literal(f"{kind} (control)" if kind in ALL_CONTROLS else kind), fontsize=10)
        axes.tick_params(labelbottom=True)
    for axes in panels[len(kinds) :]:
        axes.set_visible(False)
    panels[0].set_yticks(range(len(names)), [literal(name, 44) for name in names], fontsize=9)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    return _explain_kept(figure, title)


def plot_contrasts(groups: Mapping[str, pd.DataFrame], title: str, shade: str = COLOURS["MathError"]) -> Figure:
    """A panel for each group of rows of a summary that are meant to be compared. Their index names them."""
    heights = [max(1, len(group)) for group in groups.values()]
    figure = Figure(figsize=(8.2, 1 + 0.65 * len(groups) + 0.32 * sum(heights)), layout="constrained")
    panels = figure.subplots(len(groups), height_ratios=heights, squeeze=False).ravel()
    for axes, height, (heading, group) in zip(panels, heights, groups.items(), strict=True):
        for y, row in enumerate(group.to_dict("records")):
            _draw_kept(axes, y, row, COLOURS.get(row["perturbation"], shade))
        axes.set_yticks(range(len(group)), [literal(name, 44) for name in group.index], fontsize=9)
        axes.set_title(literal(heading), fontsize=10, loc="left")
        axes.set_ylim(height - 0.5, -0.5)
    return _explain_kept(figure, title)


def plot_outcomes(summary: pd.DataFrame) -> Figure:
    """What became of one model's perturbed replies."""
    figure, axes = _one_row_a_kind(summary, "What became of the perturbed replies?")
    left = np.zeros(len(summary))
    for outcome, shade in OUTCOME_COLOURS.items():
        share = 100 * summary[f"perturbed_{outcome}_share"].fillna(0).to_numpy()
        axes.barh(range(len(summary)), share, left=left, color=shade, label=outcome, height=0.7)
        left += share
    axes.set(xlim=(0, 100), xlabel="Share of replies, %")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def save_figure(figure: Figure, data: pd.DataFrame, name: str, folder: str | PathLike[str]) -> Figure:
    """Writes `name.png` and `name.pdf` beside `name.csv`, the data that they were drawn from."""
    save_table(data, name, folder)
    figure.savefig(Path(folder) / f"{name}.png", dpi=130)
    save_pdf(figure, Path(folder) / f"{name}.pdf")
    return figure


def save_pdf(figure: Figure, path: Path) -> None:
    figure.savefig(path, metadata={"CreationDate": None})  # so that reruns give the same bytes
