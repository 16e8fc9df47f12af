"""What the page of a comparison shows."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from cotlab.reports import examples, explained
from cotlab.reports.comparison_findings import MOST_RUNS_IN_A_FINDING, run_findings, why_wrong
from cotlab.reports.fate_plots import fate_chart, plot_estimates
from cotlab.reports.findings import accuracy_text, tested_rows
from cotlab.reports.glossary import SETTINGS, dataset_words, kind_label, kind_with_gloss, listed
from cotlab.reports.method import changes_text
from cotlab.reports.page import Chart, Table
from cotlab.reports.shares import shares_of
from cotlab.reports.tables import interval_text, p_text, percent, points
from cotlab.stats.cells import names_in
from cotlab.stats.summary import usual_place

if TYPE_CHECKING:
    from cotlab.reports.comparing import Runs

ROWS_A_FIGURE = 14
_MEASURES = {
    "drop": "the drop",
    "perturbed_accuracy": "accuracy from the perturbed start",
    "clean_accuracy": "accuracy from the clean start",
}


def contents(runs: "Runs") -> dict[str, Any]:
    first, differing = next(iter(runs.trials)), runs.settings_table()
    shared = runs.settings.drop(columns=differing.columns, errors="ignore").iloc[0]
    shares = _by_kind(pd.concat([shares_of(own).assign(run=name) for name, own in runs.trials.items()]))
    order = _by_kind(runs.summary).index
    results = runs.result_table().filter(["perturbation", "run", *explained.RESULT_COLUMNS[1:]]).loc[order]
    results = results.drop(columns="chance", errors="ignore")
    readings = pd.concat(
        map(explained.other_readings, runs.trials.values(), runs.summaries.values()), ignore_index=True
    )
    readings.insert(1, "run", results["run"])
    pooled = pd.concat(runs.trials.values(), ignore_index=True)
    kinds = list(_by_kind(runs.summary)["perturbation"].unique())
    tested = {name: rows for name, own in runs.summaries.items() if len(rows := tested_rows(own))}
    sizes = [own["problem_id"].nunique() for own in runs.trials.values()]
    return {
        "first": first,
        "count": len(runs.trials),
        "problems": " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)})),
        "models": listed(pooled["model"].astype(str).unique()),
        "datasets": listed(map(dataset_words, pooled["dataset"].astype(str).unique())),
        "tried": changes_text(kinds),
        "accuracies": [
            f"“{name}” had an accuracy of {accuracy_text(rows)}."
            for name, rows in tested.items()
            if len(tested) <= MOST_RUNS_IN_A_FINDING + 1
        ],
        "finding": runs.finding,
        "lost": why_wrong(runs.trials),
        "cautions": runs.cautions,
        "lines": run_findings(runs.summaries, runs.trials, runs.differences),
        "differing": Table("settings_that_differ", "The settings that differ", differing, _meanings(differing)),
        "shared": explained.settings_list("shared_settings", "The settings that the runs share", dict(shared)),
        "fates": [
            fate_chart(f"fates{suffix}", own, own["perturbation"].map(kind_with_gloss) + ": " + own["run"])
            for suffix, own in _in_figures(shares)
        ],
        "shares": explained.fates(shares),
        "results": explained.table("results", "Each run's accuracy under each kind", results, runs.summary),
        "readings": explained.readings(readings.loc[order]),
        "difference_charts": _difference_charts(runs.differences, first),
        "differences": [_differences(runs.differences, name, first) for name in _MEASURES if len(runs.differences)],
        "kind_examples": examples.kind_examples(runs.cases, runs.trials, kinds),
        "fate_examples": examples.fate_examples(runs.cases, runs.trials),
    }


def _meanings(differing: pd.DataFrame) -> dict[str, str]:
    recorded = dict.fromkeys(differing, "As the run recorded it")
    return recorded | SETTINGS | {"run": "Its name on this page"}


def _by_kind(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    rows = rows.assign(run=names_in(rows, "run")) if "model" in rows else rows
    first_seen = pd.factorize(rows["perturbation"])[0]
    order = pd.DataFrame({"usual": usual_place(rows["perturbation"]), "seen": first_seen})
    return rows.loc[order.sort_values(["usual", "seen"]).index]


def _in_figures(rows: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    """Parts that each fit a page, with what ends their files' names. A kind's runs stay together if they can."""
    row = rows.groupby(["perturbation", "run"], sort=False).ngroup()
    runs = max(1, rows["run"].nunique())
    parts = [own for _, own in rows.groupby(row // (ROWS_A_FIGURE // runs * runs or ROWS_A_FIGURE))]
    return [(f"_{number}" * (len(parts) > 1), own) for number, own in enumerate(parts, start=1)]


def _only_other(differences: pd.DataFrame) -> str:
    """Where one run is set against the first, its name is given once, and not in each row."""
    return f"“{differences['run'].iloc[0]}”" if differences["run"].nunique() == 1 else ""


def _difference_charts(differences: pd.DataFrame, first: str) -> list[Chart]:
    if differences.empty:
        return []
    caption = (
        f"A dot is a run's drop minus that of “{first}”, and its line the 95% interval of that difference. "
        "Right of 0, the run lost more accuracy than the first; left of 0, less."
    )
    charts, other = [], _only_other(differences)
    title, subtitle = "Do the runs' drops differ?", f"The drop of {other or 'each run'} minus that of “{first}”"
    for suffix, own in _in_figures(_by_kind(differences[differences["measure"] == "drop"])):
        names = list(own["perturbation"].map(kind_label) + ("" if other else ": " + own["run"]))
        unit = "Difference in percentage points"
        figure = plot_estimates(own, "difference", ("low", "high"), names, title, unit, subtitle)
        charts.append(Chart(f"differences{suffix}", caption, figure, own))
    return charts


def _differences(differences: pd.DataFrame, measure: str, first: str) -> Table:
    data, written = differences[differences["measure"] == measure], points if measure == "drop" else percent
    texts = {
        "pairs": data["n"],
        "first run": data["first"].map(written),
        "this run": data["second"].map(written),
        "difference": data["difference"].map(points),
        "95% interval": interval_text(data["low"], data["high"]),
        "p (Holm)": data["p_adjusted"].map(p_text),
    }
    what = _MEASURES[measure].capitalize() + ", in percentage points" * (measure == "drop")
    meanings = {"pairs": "Those that both runs answered", "first run": what, "this run": "The same, on the same pairs"}
    meanings["difference"] = "This run minus the first, in percentage points"
    other = _only_other(differences)
    caption = f"{other or 'Each run'} against the first run, “{first}”: {_MEASURES[measure]}"
    rows = _by_kind(data[["perturbation", "run"]].assign(**texts)).drop(columns=["run"] if other else [])
    if measure == "clean_accuracy":  # kinds that share their clean replies would repeat one row
        alike = rows["perturbation"].map(kind_label).groupby([rows[name] for name in rows.columns[1:]], sort=False)
        rows = alike.agg(", ".join).reset_index()[rows.columns]
    return explained.table(f"{measure}_differences", caption, rows, data, **meanings)
