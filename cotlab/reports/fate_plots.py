"""The figures that a report leads with. They are narrow, to fit a phone or one column of a paper."""

import textwrap
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch
from matplotlib.textpath import text_to_path

from cotlab.errors import InputError
from cotlab.reports.glossary import FATE_LOOKS, kind_with_gloss
from cotlab.reports.page import Chart
from cotlab.reports.plots import colour, draw_interval, literal
from cotlab.reports.shares import RIGHT, shares_of
from cotlab.reports.tables import percent, points, printable
from cotlab.runs.trials import ARMS

WIDTH = 4.6
_LINE = 0.19
"""Inches for a line of text, which is one unit of the vertical axis."""
_TITLE = "What became of the replies?"
_TEXT_SIZE = 9.5
_EASILY_CONFUSED = {
    "stopped_early": (
        "A reply that “stopped early” ended by itself, with the start's last result as its answer. "
        "Where a false value was planted, that may be the result that it gave."
    ),
    "truncated": "A reply that was “cut off” was still going at the length limit.",
}


def _wrapped(text: str) -> list[str]:
    """Into lines that fit the figure, however wide their letters are."""
    font, text = FontProperties(size=_TEXT_SIZE), printable(text)
    for letters in range(60, 20, -4):
        lines = textwrap.wrap(text, letters) or [""]
        widths = (text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] for line in lines)
        if max(widths) <= 72 * (WIDTH - 0.3):
            break
    return lines


def _rows_under_headings(
    title: str, headings: Sequence[str], row_height: float, sides: tuple[float, float], legend: float = 0
) -> tuple[Figure, Axes, list[float]]:
    """Also gives where each row begins. A heading stands above its row, so a long one takes no room from the plot."""
    titles, wrapped = textwrap.wrap(title, 48), [_wrapped(heading) for heading in headings or ["No pair was answered."]]
    lines, head = sum(len(own) + row_height + 0.4 for own in wrapped), 0.2 + 0.2 * len(titles)
    foot = 0.55
    height = head + legend + lines * _LINE + foot
    figure = Figure(figsize=(WIDTH, height))
    figure.set_layout_engine("none")  # the notebooks turn one on
    figure.suptitle("\n".join(titles), fontweight="bold", fontsize=10.5, y=1 - 0.1 / height)
    left, right = sides
    axes = figure.add_axes((left / WIDTH, foot / height, 1 - (left + right) / WIDTH, lines * _LINE / height))
    axes.set(ylim=(lines, 0), yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(labelsize=9)
    starts, y = [], 0.0
    for own in wrapped:
        for line in own:
            beside = (0.1 - left) / (WIDTH - left - right)
            _write(axes, beside, y + 0.5, literal(line))
            y += 1
        starts.append(y)
        y += row_height + 0.4
    return figure, axes, starts


def _write(axes: Axes, x: float, y: float, text: str, size: float = _TEXT_SIZE, **style: object) -> None:
    axes.text(x, y, text, transform=axes.get_yaxis_transform(), va="center", fontsize=size, **style)  # type: ignore[arg-type]


def plot_fates(trials: pd.DataFrame) -> Figure:
    """What became of one model's replies under each kind, from the clean and from the perturbed start."""
    shares = shares_of(trials)
    if shares.duplicated(["perturbation", "arm", "fate"]).any():
        raise InputError("This figure shows one model in one setting. Select its trials first.")
    return _plot_shares(shares, shares["perturbation"].map(kind_with_gloss))


def plot_fates_by_condition(trials: pd.DataFrame, title: str = _TITLE) -> Figure:
    """As `plot_fates`, with two bars for each value of `condition`, in the order of the trials."""
    shares = pd.concat(shares_of(own).assign(condition=name) for name, own in trials.groupby("condition", sort=False))
    if shares.duplicated(["condition", "arm", "fate"]).any():
        raise InputError("A condition must be one model in one setting, under one kind. Give each its own label.")
    return _plot_shares(shares, shares["condition"], title)


def _plot_shares(shares: pd.DataFrame, headings: pd.Series, title: str = _TITLE) -> Figure:
    """Two bars for each heading, from rows as `shares_of` gives them."""
    groups = list(shares.groupby(headings.to_numpy(), sort=False))
    seen = [fate for fate in FATE_LOOKS if fate in set(shares.loc[shares["share"] > 0, "fate"])]
    legend = 0.1 + 0.18 * -(-len(seen) // 2)
    names = [str(heading) for heading, _ in groups]
    figure, axes, starts = _rows_under_headings(title, names, 2, (0.8, 0.85), legend)
    for (_, rows), start in zip(groups, starts, strict=False):
        for y, arm in zip((start + 0.5, start + 1.5), ARMS, strict=True):
            own = rows[rows["arm"] == arm].set_index("fate")
            widths = 100 * own["share"].reindex(seen).loc[lambda share: share > 0]
            shades = [FATE_LOOKS[fate].colour for fate in widths.index]
            axes.barh(y, widths, 0.86, widths.cumsum() - widths, color=shades)
            right = own.loc[RIGHT]
            for shade, width in (("white", 2.4), ("black", 1)):  # so that it shows on a dark bar too
                axes.plot([100 * right["low"], 100 * right["high"]], [y, y], color=shade, linewidth=width)
            _write(axes, -0.015, y, arm, 8.5, ha="right", color="#444444")
            _write(axes, 1.015, y, f"{percent(right['share'])} right", 9)
    axes.set_xlim(0, 100)
    axes.set_xlabel("Share of replies, %. Line: 95% interval of the share right", fontsize=9)
    keys = [Patch(color=FATE_LOOKS[fate].colour, label=FATE_LOOKS[fate].label) for fate in seen]
    look = {"fontsize": 9, "frameon": False, "handlelength": 1, "handletextpad": 0.4, "columnspacing": 1}
    under_title = (0.5, 1 - (0.13 + 0.2 * len(figure.get_suptitle().splitlines())) / figure.get_figheight())
    figure.legend(
        handles=keys,
        loc="upper center",
        bbox_to_anchor=under_title,
        ncols=2,
        labelspacing=0.4,
        borderaxespad=0.1,
        **look,
    )
    return figure


def fate_chart(name: str, shares: pd.DataFrame, headings: pd.Series) -> Chart:
    caption = (
        "Each bar is all the replies from one start: above, the clean start; below, the perturbed start of the same "
        "problems. The green part is the right answers. Each other colour is one way of going wrong, explained "
        "further down. Some errors occur from the clean start too: the perturbation's effect is how much wider or "
        "narrower a colour is in the lower bar."
    )
    seen = set(shares.loc[shares["share"] > 0, "fate"])
    caption += "".join(f" {text}" for fate, text in _EASILY_CONFUSED.items() if fate in seen)
    return Chart(name, caption, _plot_shares(shares, headings), shares)


def plot_estimates(
    rows: pd.DataFrame,
    value: str,
    ends: tuple[str, str],
    headings: Sequence[str],
    title: str,
    unit: str,
    subtitle: str = "",
) -> Figure:
    """A point with its interval for each row, in its kind's colour. `value` and `ends` name columns of fractions."""
    lines = _wrapped(subtitle) if subtitle else []
    figure, axes, starts = _rows_under_headings(title, headings, 0.9, (0.25, 1.55), _LINE * len(lines))
    for number, line in enumerate(lines):
        y = 1 - (0.4 + _LINE * number) / figure.get_figheight()
        figure.text(0.5, y, literal(line), ha="center", va="center", fontsize=_TEXT_SIZE, color="#444444")
    for row, start in zip(rows.to_dict("records"), starts, strict=False):
        # Each row has its own strip and its own piece of the zero line, which so runs through no heading.
        axes.axhspan(start, start + 0.9, color="#F0F0F0", linewidth=0)
        axes.plot([0, 0], [start, start + 0.9], color="black", linewidth=0.8, solid_capstyle="butt")
        low, high = (row[end] for end in ends)
        draw_interval(axes, start + 0.45, low, row[value], high, colour(row["perturbation"]))
        _write(axes, 1.02, start + 0.45, f"{points(row[value])} ({points(low)} to {points(high)})", 9)
    axes.set_xlabel(f"{unit}, with its 95% interval", fontsize=9, loc="left")
    return figure
