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
from cotlab.judges.endings import FAILED, UNDECIDED
from cotlab.reports.glossary import listed
from cotlab.reports.page import Chart, Table, render, sentences, write_page
from cotlab.reports.plots import literal
from cotlab.reports.tables import percent, points, save_table
from cotlab.stats.importance import ChainImportance, Continuation, Cut, StepEffect

# Each can be seen on a light and on a dark page.
HELPS, HURTS, CURVE, GREY = "#2B8CCB", "#D55E00", "#009E73", "#888888"
_UNDECIDED = dict(zip(UNDECIDED, ("cut off", "refused", "stopped at a call", "failed"), strict=True))


def cautions(chain: ChainImportance) -> list[str]:
    if not (counts := [f"{n:,} {what}" for ending, what in _UNDECIDED.items() if (n := chain.count(ending))]):
        return []
    failed = [c.text for cut in (*chain.cuts, *chain.corrupted) for c in cut.continuations if c.outcome == FAILED]
    advice = " A higher max_tokens lets cut-off replies end." if chain.count("truncated") else ""
    cause = f" The first failure: {' '.join(failed[0].split())[:200]}" if failed else ""
    return [
        f"Some of the {chain.requests:,} replies might have ended either way: {listed(counts)}. The intervals hold "
        f"however they would have ended, and are wider for it.{advice}{cause}"
    ]


def _helps(chain: ChainImportance, step: StepEffect) -> bool:
    """Whether accuracy goes up. The effect of a planted error is a drop."""
    return (step.effect > 0) != (chain.method == "corrupt")


def plot_chain(chain: ChainImportance, title: str = "How does accuracy change along the chain?") -> Figure:
    figure = Figure(figsize=(4.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for arm, cuts in chain.curve().groupby("arm"):
        shade = CURVE if arm == "clean" else HURTS
        axes.fill_between(cuts["steps_kept"], 100 * cuts["low"], 100 * cuts["high"], color=shade, alpha=0.2, lw=0)
        axes.vlines(cuts["steps_kept"], 100 * cuts["low"], 100 * cuts["high"], color=shade, alpha=0.3, lw=1)
        label = "as written" if arm == "clean" else "with an error"
        axes.plot(cuts["steps_kept"], 100 * cuts["accuracy"], ".-", color=shade, linewidth=1, label=label)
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


def _shade(chain: ChainImportance, step: StepEffect) -> str:
    """Only a significant step has a colour. Any other has at most a faint grey."""
    size = 0 if isnan(step.effect) else abs(step.effect)
    colour = HELPS if _helps(chain, step) else HURTS
    colour, opacity = (colour, 0.25 + 0.4 * size) if step.significant else (GREY, size / 4)
    return f"rgba({','.join(str(part) for part in bytes.fromhex(colour[1:]))},{opacity:.2f})"


def _some(continuations: Sequence[Continuation], most: int | None) -> list[Continuation]:
    """The outcomes take turns, so that a few replies show each."""
    outcomes = dict.fromkeys(continuation.outcome for continuation in continuations)
    turns = zip_longest(*([c for c in continuations if c.outcome == outcome] for outcome in outcomes))
    return [continuation for turn in turns for continuation in turn if continuation][:most]


def _tally(cut: Cut) -> str:
    if not cut.continuations:
        return "not sampled" if isnan(cut.accuracy) else f"{100 * cut.accuracy:.1f}% for the right answer"
    undecided = "".join(f", {n} {what}" for ending, what in _UNDECIDED.items() if (n := cut.count(ending)))
    interval = f"{percent(cut.low)} to {percent(cut.high)}"
    return f"{cut.count('correct')} of {len(cut.continuations)} right ({interval}){undecided}"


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
        return f"{sentences('chain_method', self.chain)} {sentences('chain_finding', self.chain)}"

    def _repr_html_(self, with_finding: bool = True) -> str:
        return render(
            "chain_view",
            chain=self.chain,
            with_finding=with_finding,
            cautions=cautions(self.chain),
            colours={"helps": HELPS, "hurts": HURTS, "curve": CURVE},
            strip=lambda kept: _strip(self.chain, kept),
            some=lambda cut: _some(cut.continuations, self.replies),
            shade=_shade,
            tally=_tally,
            helps=_helps,
            isnan=isnan,
        )


def write_chain_page(path: Path, chain: ChainImportance) -> None:
    steps = chain.table()
    shown = steps.loc[steps["significant"], ["step", "text", "effect", "low", "high"]]
    shown = shown.assign(**{name: shown[name].map(points) for name in ("effect", "low", "high")})
    shown = shown.rename(columns={"effect": "drop"}) if chain.method == "corrupt" else shown
    settings = pd.DataFrame({"setting": list(chain.settings), "value": map(str, chain.settings.values())})
    write_page(
        path,
        "chain",
        chain=chain,
        view=ChainView(chain)._repr_html_(with_finding=False),
        cautions=cautions(chain),
        curve=Chart("curve", plot_chain(chain), chain.curve()),
        significant=Table("significant", "The significant steps, in percentage points.", shown),
        settings=Table("settings", "What shaped the replies.", settings),
    )
    save_table(steps, path.stem, path.parent)
