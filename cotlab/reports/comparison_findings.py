"""What a comparison of runs found, in plain sentences."""

from collections.abc import Mapping

import pandas as pd

from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.findings import (
    NO_FINDING,
    SIGNIFICANT,
    Line,
    controls_text,
    finding,
    lost_to_tested_kinds,
    significant,
    tested_rows,
    worst_kind,
)
from cotlab.reports.glossary import FATE_LOOKS, kind_with_gloss, listed
from cotlab.reports.tables import percent, points
from cotlab.stats.ranking import tied_for_largest

MOST_RUNS_IN_A_FINDING = 3
Tables = Mapping[str, pd.DataFrame]
"""By the runs' names. The first run is the one that the others are set against."""


def comparison_finding(summaries: Tables, differences: pd.DataFrame) -> str:
    tested = {run: rows for run, own in summaries.items() if len(rows := tested_rows(own))}
    if not tested:
        return NO_FINDING
    sentences, first = [], next(iter(summaries))
    if len(differences):
        drops = differences[differences["measure"] == "drop"]
        sentences += [_against_first(str(run), own, first) for run, own in drops.groupby("run", sort=False)]
        if len(sentences) > MOST_RUNS_IN_A_FINDING:
            apart = drops.loc[drops["p_adjusted"] < SIGNIFICANT, "run"].nunique()
            sentences = [f"{apart} of the {len(sentences)} runs differ significantly from “{first}” in some drop."]
        clean = differences[differences["measure"] == "clean_accuracy"]
        if (clean["p_adjusted"] < SIGNIFICANT).any():
            sentences.append(
                "Accuracy from a clean start differs too. A run that starts lower has less to lose, so a smaller drop "
                "need not mean a more robust model."
            )
    return " ".join([*sentences, *_largest(tested)])


def _largest(tested: Tables) -> list[str]:
    """The largest drop of all, if one stands out. Otherwise the kinds are ranked within each run."""
    rows = pd.concat([own.assign(run=run) for run, own in tested.items()], ignore_index=True)
    rows.attrs = {}  # runs may have the same labels, and need not share their problems
    if significant(rows).empty:
        return ["No run has a statistically significant drop, which does not show that there is none."]
    if worst_kind(rows):
        top = tied_for_largest(rows).iloc[0]
        interval = f"95% interval {points(top['drop_low'])} to {points(top['drop_high'])}"
        where = f"for {top['run']} under {top['perturbation']}"
        return [f"The largest drop is {points(top['drop'])} points, {where} ({interval})."]
    runs_by_worst: dict[str | None, list[str]] = {}
    for run, own in tested.items():
        if len(own) > 1 and len(significant(own)):
            runs_by_worst.setdefault(worst_kind(own), []).append(f"“{run}”")
    return [
        f"Within {listed(runs) if len(runs) <= MOST_RUNS_IN_A_FINDING else f'each of {len(runs)} runs'}, "
        + (f"the worst kind is {worst}." if worst else "the data do not tell which kind is worst.")
        for worst, runs in runs_by_worst.items()
    ]


def _kinds(rows: pd.DataFrame, among: pd.DataFrame) -> str:
    """Controls are named as such, since the ranges of accuracy leave them out."""
    is_control = rows["perturbation"].isin(ALL_CONTROLS)
    tested = list(rows.loc[~is_control, "perturbation"])
    if len(tested) == (~among["perturbation"].isin(ALL_CONTROLS)).sum() > 2:
        tested = [f"all {len(tested)} kinds of perturbation"]
    return listed([*tested, *rows.loc[is_control, "perturbation"].map(kind_with_gloss)])


def _directions(rows: pd.DataFrame, more: str, less: str, with_shares: bool = False) -> str:
    told = []
    for word, sign in ((more, 1), (less, -1)):
        if len(own := significant(rows, "difference", sign)):
            shares = f", at {percent(own['second'].iloc[0])} against {percent(own['first'].iloc[0])}"
            told.append(f"significantly {word} under {_kinds(own, rows)}{shares * (with_shares and len(own) == 1)}")
    return ", and ".join(told)


def _against_first(run: str, drops: pd.DataFrame, first: str) -> str:
    if directions := _directions(drops, "larger", "smaller"):
        return f"Compared with “{first}”, the drop of “{run}” is {directions}."
    return f"No drop of “{run}” differs significantly from that of “{first}”, which does not show that they are equal."


def why_wrong(trials: Tables) -> list[str]:
    """Each run's commonest ways of losing a right answer. Of many runs, `run_findings` alone tells them."""
    told: list[str] = []
    for run, own in trials.items() if len(trials) <= MOST_RUNS_IN_A_FINDING else ():
        is_explained = any(FATE_LOOKS["stopped_early"].label in text for text in told)
        if text := lost_to_tested_kinds(own, most=2, explain=not is_explained):
            told.append(f"“{run}”: {text}")
    return told


def run_findings(summaries: Tables, trials: Tables, differences: pd.DataFrame) -> list[Line]:
    """Each run alone, and then against the first."""
    lines, first = [], next(iter(summaries))
    for run, rows in summaries.items():
        sentences = [finding(rows), controls_text(rows), lost_to_tested_kinds(trials[run], len(FATE_LOOKS))]
        if len(own := differences[differences["run"] == run]):
            sentences.append(_against_first(run, own[own["measure"] == "drop"], first))
            directions = _directions(own[own["measure"] == "perturbed_accuracy"], "higher", "lower", with_shares=True)
            directions = directions or "not significantly different"
            sentences.append(f"Compared with “{first}”, its accuracy from a perturbed start is {directions}.")
        lines.append(Line(run, " ".join(filter(None, sentences))))
    return lines
