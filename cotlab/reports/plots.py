"""One plot of intervals and one of shares, narrow enough for a phone or a paper; and the one way to save a figure."""

import textwrap
from collections.abc import Sequence
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import blended_transform_factory

from cotlab.errors import InputError
from cotlab.judges import OUTCOMES
from cotlab.reports.glossary import FATE_LOOKS, counted, kind_with_gloss
from cotlab.reports.shares import RIGHT, shares_of
from cotlab.reports.tables import percent, points, printable, save_table
from cotlab.stats.cells import described, differences, names_in
from cotlab.stats.scores import is_retraced, refuse_unscored

# Okabe and Ito's colours and Tol's, which colour-blind readers can tell apart. The controls are grey.
COLOURS = {
    "MathError": "#D55E00",
    "CarriedError": "#D55E00",
    "FalseToolResult": "#D55E00",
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

WIDTH, _LINE = 4.6, 0.15
"""In inches. A line of small text is one unit of the vertical axis."""
_SMALL = 8.5


def colour(perturbation: str) -> str:
    return COLOURS.get(perturbation, "#000000")


def literal(text: str, width: int = 100) -> str:
    """Keeps matplotlib from reading a name with `$` as mathematics, and a long one from crowding out the plot."""
    text = printable(" ".join(str(text).split()))
    return (text if len(text) <= width else f"{text[: width // 3]}…{text[-2 * width // 3 :]}").replace("$", r"\$")


def _wrapped(text: str, letters: int) -> tuple[str, int]:
    """The text with at most so many letters a line, and its number of lines."""
    lines = [literal(line) for part in text.splitlines() for line in textwrap.wrap(part, letters)]
    return "\n".join(lines), max(len(lines), 1)


def _layout(
    rows: pd.DataFrame, title: str, subtitle: str, unit: str, keys: Sequence[Patch] = ()
) -> tuple[Figure, Axes, list[float]]:
    """A figure with its texts and its legend of `keys`; its axes; and the middle of each row.

    A row has its `label` to the left and its `note` to the right, and stands under its `heading`.
    """
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    (title, title_lines), (subtitle, subtitle_lines) = _wrapped(title, 44), _wrapped(subtitle, 62)
    figure.suptitle(title, fontweight="bold", fontsize=10.5)
    figure.supxlabel(unit, fontsize=_SMALL)
    page = blended_transform_factory(figure.transFigure, axes.transData)
    axes.text(0.5, 0, subtitle, transform=page, in_layout=False, size=_SMALL, ha="center", va="top")
    y, middles, last_heading = float(subtitle_lines), [], None
    if keys:
        columns = 2 if len(keys) > 2 else 1  # the two widest come first, and do not fit side by side
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, y), "bbox_transform": page}
        figure.legend(handles=keys, ncols=columns, fontsize=_SMALL, frameon=False, handlelength=1, **place)
        y += 0.8 + 1.2 * ceil(len(keys) / columns)
    beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "size": _SMALL, "va": "center"}
    for heading, label, note in zip(rows["heading"], rows["label"], rows["note"], strict=True):
        if heading != last_heading:
            text, lines = _wrapped(heading, 54)
            axes.text(0.01, y + 0.6, text, transform=page, in_layout=False, size=9.5, va="top")
            y, last_heading = y + 0.6 + 1.1 * lines, heading
        text, lines = _wrapped(label, 24)
        middles.append(y + (lines + 0.2) / 2)
        axes.text(-0.02, middles[-1], text, ha="right", color="#444444", **beside)
        axes.text(1.03, middles[-1], note, **beside)
        y += lines + 0.2
    figure.set_size_inches(WIDTH, _LINE * (y + 1.3 * title_lines + 4.5))
    axes.set(ylim=(y + 0.4, 0), yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(labelsize=_SMALL)
    return figure, axes, middles


def _scope(rows: pd.DataFrame) -> str:
    """The model, if the rows have but one, and how many pairs they rest on."""
    if rows.empty:
        return "No trial was answered."
    models, sizes = rows["model"].unique(), rows["n"]
    least = f"{sizes.min():,} to " if sizes.nunique() > 1 else ""
    scope = f"{least}{counted(sizes.max(), 'pair')} a row"
    return f"{models[0]}; {scope}" if len(models) == 1 else scope


def draw_interval(axes: Axes, y: float, low: float, value: float, high: float, shade: str) -> None:
    """A point with its interval, given as fractions and drawn in percentage points."""
    axes.plot([100 * low, 100 * high], [y, y], color=shade, linewidth=2, solid_capstyle="butt")
    axes.plot(100 * value, y, "o", color=shade)


def plot_intervals(rows: pd.DataFrame, columns: Sequence[str], title: str, unit: str, subtitle: str = "") -> Figure:
    """A point for each row, under its `heading` and beside its `label`. `columns` name its value and its two ends."""
    estimates = rows[list(columns)].to_numpy(dtype=float)
    notes = [
        "no test" if pd.isna(low) else f"{points(x)} ({points(low)} to {points(high)})" for x, low, high in estimates
    ]
    figure, axes, middles = _layout(
        rows.assign(note=notes), title, subtitle or _scope(rows), f"{unit}, with its 95% interval"
    )
    for (value, low, high), kind, y in zip(estimates, rows["perturbation"], middles, strict=True):
        # Each row has its own strip and its own piece of the zero line, which so runs through no heading.
        axes.axhspan(y - 0.55, y + 0.55, color="#F0F0F0", linewidth=0)
        axes.plot([0, 0], [y - 0.55, y + 0.55], color="black", linewidth=0.8, solid_capstyle="butt")
        if pd.notna(low):
            draw_interval(axes, y, low, value, high, colour(kind))
    return figure


def plot_drops(summary: pd.DataFrame, title: str = "How much accuracy does each kind cost?", by: str = "") -> Figure:
    """Each drop with its interval. Under a kind, the rows are named by the column `by`, or by what tells them apart.

    If no row has a test, it draws the accuracy from the perturbed start.
    """
    refuse_unscored(summary)
    names = names_in(summary, by) if by else described(differences(summary))
    rows = summary.assign(heading=summary["perturbation"].map(kind_with_gloss), label=names)
    rows = rows.iloc[pd.factorize(rows["heading"])[0].argsort(kind="stable")]
    rows = rows[rows["n"] > 0]
    if len(rows) and is_retraced(rows).all():
        columns = ["perturbed_accuracy", "perturbed_low", "perturbed_high"]
        return plot_intervals(rows, columns, "How often is the model right after each change?", "Accuracy in percent")
    clean = rows["clean_accuracy"].map(percent).mask(is_retraced(rows), "…")
    labels = zip(rows["label"], clean, rows["perturbed_accuracy"].map(percent), strict=True)
    rows = rows.assign(label=[f"{label}\n{before} → {after}" for label, before, after in labels])
    subtitle = f"{_scope(rows)}\nAt the left: accuracy from the clean → the perturbed start"
    return plot_intervals(rows, ["drop", "drop_low", "drop_high"], title, "Drop in percentage points", subtitle)


def plot_shares(shares: pd.DataFrame, title: str = "What became of the replies?") -> Figure:
    """A bar for each `heading` and arm, from rows as `shares_of` gives them."""
    if shares.duplicated(["heading", "arm", "fate"]).any():
        raise InputError("A bar must be one model in one setting, under one kind. Give each its own label.")
    seen = [fate for fate in FATE_LOOKS if fate in set(shares.loc[shares["share"] > 0, "fate"])]
    keys = [Patch(color=FATE_LOOKS[fate].colour, label=FATE_LOOKS[fate].label) for fate in seen]
    rights = shares[shares["fate"] == RIGHT]
    rows = rights.assign(label=rights["arm"], note=[f"{percent(share)} right" for share in rights["share"]])
    unit = "Share of replies, %. Line: 95% interval of the share that ended right"
    figure, axes, middles = _layout(rows, title, _scope(rows), unit, keys)
    by_bar = shares.set_index("fate").groupby(["heading", "arm"])["share"]
    for row, y in zip(rows.to_dict("records"), middles, strict=True):
        widths = 100 * by_bar.get_group((row["heading"], row["arm"])).reindex(seen).loc[lambda share: share > 0]
        axes.barh(y, widths, 1.04, widths.cumsum() - widths, color=[FATE_LOOKS[fate].colour for fate in widths.index])
        for shade, width in (("white", 2.4), ("black", 1)):  # so that it shows on a dark bar too
            axes.plot([100 * row["low"], 100 * row["high"]], [y, y], color=shade, linewidth=width)
    axes.set_xlim(0, 100)
    return figure


def plot_fates(
    trials: pd.DataFrame, title: str = "What became of the replies?", by: str = "perturbation", arm: str = ""
) -> Figure:
    """What became of the replies, for each value of the column `by`: in both arms, or in the one that is named."""
    if by == "perturbation":
        shares = shares_of(trials)
        shares = shares.assign(heading=shares[by].map(kind_with_gloss))
    else:
        keys = list(dict.fromkeys(["model", by] if trials.groupby(by)["model"].nunique().max() > 1 else [by]))
        parts = trials.groupby(keys, sort=False)
        shares = pd.concat(shares_of(own).assign(heading=": ".join(map(str, names))) for names, own in parts)
    return plot_shares(shares[shares["arm"] == arm] if arm else shares, title)


def save_figure(figure: Figure, data: pd.DataFrame, name: str, folder: str | PathLike[str]) -> Figure:
    """Writes `name.png` and `name.pdf` beside `name.csv`, the data that they were drawn from."""
    save_table(data, name, folder)
    figure.savefig(Path(folder) / f"{name}.png", dpi=130, bbox_inches="tight")  # it takes in any legend
    save_pdf(figure, Path(folder) / f"{name}.pdf", bbox_inches="tight")
    return figure


def save_pdf(figure: Figure, path: Path, **options: Any) -> None:
    """With TrueType fonts, since publishers refuse Type 3; and with no date, so that reruns give the same bytes."""
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path, metadata={"CreationDate": None}, **options)
