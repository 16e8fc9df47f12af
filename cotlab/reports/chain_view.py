"""A chain as its own text, each step shaded by its effect, beside the curve of accuracy along it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import isnan
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cotlab.errors import check_integer
from cotlab.reports.cases import reply_html
from cotlab.reports.page import Chart, Table, render, write_page
from cotlab.reports.plots import literal
from cotlab.reports.tables import percent, points, points_within, save_table
from cotlab.stats.importance import CUT_OFF, NOTABLE, UNJUDGED, ChainImportance, Continuation, Cut, StepEffect

# Each can be seen on a light and on a dark page.
HELPS, HURTS, CURVE, GREY = "#2B8CCB", "#D55E00", "#009E73", "#888888"
MEANINGS = {
    "resample": "A step's effect is the chance of a right answer when the model goes on from after it, minus that from "
    "before it.",
    "forced": "A step's effect is the probability of the right answer when it is demanded at once after the step, "
    "minus that before it. This is what the model would answer now, not what it would reach by going on.",
    "corrupt": "A step's effect is the drop in the chance of a right answer when an error is planted in it.",
}


def finding(chain: ChainImportance) -> str:
    def size(step: StepEffect) -> str:
        is_exact = chain.method == "forced"
        return f"{points(step.effect)} points" if is_exact else points_within(step.effect, step.low, step.high)

    found = [f"step {number}, {size(step)}" for number, step in enumerate(chain.steps, start=1) if step.significant]
    if chain.method == "forced":
        text = f"Steps that move the probability by {100 * NOTABLE:.0f} points or more: {'; '.join(found) or 'none'}."
    elif found:
        text = f"Significant, with 95% intervals: {'; '.join(found)}."
    else:
        text = "No step is significant, which does not show that none matters."
    if chain.method == "corrupt":
        return text
    return f"{text} Before the first step: {_tally(chain.cuts[0])}. After the last: {_tally(chain.cuts[-1])}."


def cautions(chain: ChainImportance) -> list[str]:
    found = []
    if cut_off := chain.count(CUT_OFF):
        found.append(
            f"{cut_off} of {chain.requests} replies were cut off at the token limit (truncated). They are left out, so "
            "accuracy is that of the replies that finished, which may be the easier ones. Raise max_tokens."
        )
    failed = [c.text for cut in (*chain.cuts, *chain.corrupted) for c in cut.continuations if c.outcome == UNJUDGED]
    if failed:
        found.append(
            f"{len(failed)} of {chain.requests} requests failed or got no verdict, and are left out. "
            f"The first: {' '.join(failed[0].split())[:200]}"
        )
    return found


def plot_chain(chain: ChainImportance, title: str = "How does accuracy change along the chain?") -> Figure:
    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for arm, cuts in chain.curve().groupby("arm"):
        shade = CURVE if arm == "clean" else HURTS
        axes.fill_between(cuts["steps_kept"], 100 * cuts["low"], 100 * cuts["high"], color=shade, alpha=0.2, lw=0)
        axes.plot(cuts["steps_kept"], 100 * cuts["accuracy"], ".-", color=shade, linewidth=1, label=str(arm))
    for number, step in enumerate(chain.steps, start=1):
        if step.significant and not chain.corrupted:
            axes.axvspan(number - 1, number, color=HELPS if step.effect > 0 else HURTS, alpha=0.3, lw=0)
    if chain.corrupted:
        axes.legend(frameon=False)
    axes.set(xlim=(0, len(chain.steps)), ylim=(-3, 103), xlabel="Steps kept", ylabel="Right answers, %")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title(literal(f"{chain.problem_id}, {chain.method}", 50), fontsize=9)
    figure.suptitle(title, fontweight="bold", fontsize=11)
    return figure


def _strip(chain: ChainImportance, kept: int) -> str:
    """The piece of the curve beside one step, as an image: the cut before it is at the top, and the next below."""
    shapes = [f'<path d="M0 0V1M50 0V1M100 0V1" stroke="{GREY}" opacity=".3"/>']
    for cuts, shade in ((chain.cuts, CURVE), (chain.corrupted, HURTS)):
        known = [number for number, cut in enumerate(cuts) if not isnan(cut.accuracy)]
        if known and known[0] < kept <= known[-1]:
            low, middle, high = (
                100 * np.interp([kept - 1, kept], known, [getattr(cuts[number], name) for number in known])
                for name in ("low", "accuracy", "high")
            )
            is_measured = {kept - 1, kept} <= set(known)
            band = f"M{low[0]:.1f} 0H{high[0]:.1f}L{high[1]:.1f} 1H{low[1]:.1f}Z"
            shapes.append(f'<path d="{band}" fill="{shade}" opacity="{0.28 if is_measured else 0.12}"/>')
            dashes = "" if is_measured else ' stroke-dasharray="2 3"'
            line = f"M{middle[0]:.1f} 0L{middle[1]:.1f} 1"
            shapes.append(f'<path d="{line}" stroke="{shade}" stroke-width="2"{dashes}/>')
    svg = (
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-4 0 108 1" preserveAspectRatio="none">'
        f"<style>path{{vector-effect:non-scaling-stroke}}</style>{''.join(shapes)}</svg>"
    )
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _shade(step: StepEffect) -> str:
    """Only a significant step has a colour. Any other has at most a faint grey."""
    size = 0 if isnan(step.effect) else abs(step.effect)
    colour, opacity = (HELPS if step.effect > 0 else HURTS, 0.25 + 0.4 * size) if step.significant else (GREY, size / 4)
    return f"rgba({','.join(str(part) for part in bytes.fromhex(colour[1:]))},{opacity:.2f})"


def _some(continuations: Sequence[Continuation], most: int | None) -> list[Continuation]:
    """The outcomes take turns, so that a few replies show each."""
    outcomes = dict.fromkeys(continuation.outcome for continuation in continuations)
    turns = zip_longest(*([c for c in continuations if c.outcome == outcome] for outcome in outcomes))
    return [continuation for turn in turns for continuation in turn if continuation][:most]


def _tally(cut: Cut) -> str:
    if not cut.continuations:
        return "not sampled" if isnan(cut.accuracy) else f"{100 * cut.accuracy:.1f}% for the right answer"
    left_out = [f", {n} {what}" for o, what in ((CUT_OFF, "cut off"), (UNJUDGED, "failed")) if (n := cut.count(o))]
    return (
        f"{cut.count('correct')} of {cut.samples} right ({percent(cut.low)} to {percent(cut.high)}){''.join(left_out)}"
    )


@dataclass(frozen=True, repr=False)
class ChainView:
    """A notebook shows it. It needs no script and no style sheet."""

    chain: ChainImportance
    replies: int | None = None
    """The most that are shown for each cut."""

    def __post_init__(self) -> None:
        if self.replies is not None:
            check_integer("replies", self.replies)

    def __repr__(self) -> str:
        return f"{MEANINGS[self.chain.method]} {finding(self.chain)}"

    def _repr_html_(self) -> str:
        return render(
            "chain_view",
            chain=self.chain,
            meaning=MEANINGS[self.chain.method],
            finding=finding(self.chain),
            cautions=cautions(self.chain),
            colours={"helps": HELPS, "hurts": HURTS, "curve": CURVE},
            strip=lambda kept: _strip(self.chain, kept),
            some=lambda cut: _some(cut.continuations, self.replies),
            shade=_shade,
            tally=_tally,
            reply_html=reply_html,
            isnan=isnan,
        )


def write_chain_page(path: Path, chain: ChainImportance) -> None:
    steps = chain.table()
    shown = steps.loc[steps["significant"], ["step", "text", "effect", "low", "high"]]
    shown = shown.assign(**{name: shown[name].map(points) for name in ("effect", "low", "high")})
    band = "" if chain.method == "forced" else " The band holds for all of them at once, with 95% confidence."
    settings = pd.DataFrame({"setting": list(chain.settings), "value": map(str, chain.settings.values())})
    write_page(
        path,
        "chain",
        chain=chain,
        view=ChainView(chain)._repr_html_(),
        curve=Chart("curve", f"The points are the cuts that were measured.{band}", plot_chain(chain), chain.curve()),
        significant=Table("significant", "The significant steps, in percentage points.", shown),
        settings=Table("settings", "What shaped the replies.", settings),
    )
    save_table(steps, path.stem, path.parent)
