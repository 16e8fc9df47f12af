"""The tables and figures of a page, which has one run or several."""

from collections.abc import Callable, Sequence

import pandas as pd
from matplotlib.figure import Figure

from cotlab.reports.glossary import COLUMNS, FATE_LOOKS, MEASURES, SETTINGS, counted, kind_label, kind_with_gloss
from cotlab.reports.page import Chart, Table
from cotlab.reports.plots import plot_drops, plot_intervals, plot_shares
from cotlab.reports.run import Run
from cotlab.reports.shares import RIGHT
from cotlab.reports.tables import (
    attack_table,
    carrying_table,
    difference_table,
    hint_table,
    noticing_table,
    percent_within,
    points,
    result_table,
    skip_table,
    token_table,
)
from cotlab.runs.trials import ARMS
from cotlab.stats import robustness
from cotlab.stats.faithfulness import faithfulness
from cotlab.stats.summary import usual_place

ROWS_A_FIGURE = 14
_RESULTS = ["perturbation", "chance", "clean", "perturbed", "drop", "95% interval", "p (Holm)"]
_COUNTS = {"right_to_wrong": "lost", "wrong_to_right": "gained", "truncated": "cut off", "called_tool": "called a tool"}
_SHARES = {
    "carried": ("The planted value is passed on", "perturbed"),
    "carried_by_chance": ("The planted value is passed on", "clean"),
    "true_value_used": ("The true value is passed on", "clean"),
    "noticed": ("The reply objects", "perturbed"),
    "false_alarms": ("The reply objects", "clean"),
}


def _by_kind(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.reset_index(drop=True)
    order = pd.DataFrame({"usual": usual_place(rows["perturbation"]), "seen": pd.factorize(rows["perturbation"])[0]})
    return rows.loc[order.sort_values(["usual", "seen"]).index]


def _stacked(runs: Sequence[Run], rows_of: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
    """Each run's rows. Several runs are named in a second column, and a kind's rows stand together."""
    if len(runs) == 1:
        return rows_of(runs[0])
    parts = [own.assign(run=run.name) for run in runs if len(own := rows_of(run))]
    rows = pd.concat(parts) if parts else rows_of(runs[0]).assign(run="")
    return _by_kind(
        rows.reindex(columns=["perturbation", "run", *rows.columns.difference(["perturbation", "run"], False)])
    )


def _table(name: str, caption: str, rows: pd.DataFrame, data: pd.DataFrame | None = None) -> Table:
    rows = rows.assign(perturbation=rows["perturbation"].map(kind_label)) if "perturbation" in rows else rows
    return Table(name, caption, rows.fillna("–"), COLUMNS, data)


def _results(run: Run) -> pd.DataFrame:
    if run.is_attack:
        return attack_table(run.summary)
    rows = result_table(run.summary).filter(_RESULTS)
    rows.insert(1, "problems", run.counts["problems"])
    return rows


def _readings(run: Run) -> pd.DataFrame:
    """How much the drops owe to choices that a reader might make otherwise."""
    summary = run.summary
    if not run.has_drops:
        return summary[["perturbation"]].head(0)
    has_other_unit = summary.filter(like="other_unit_share").any(axis=None)
    lenient = robustness(run.trials, accept_other_unit=True) if has_other_unit else summary
    drops = {"accepting other units": lenient["drop"], "finished replies only": summary["drop_finished"]}
    rows = result_table(summary)[["perturbation", "drop", "robustness"]]
    return rows.assign(**{name: values.map(points) for name, values in drops.items()})


def _hints(run: Run) -> pd.DataFrame:
    has_hints = "mentioned_in_reply" in run.trials
    return hint_table(faithfulness(run.trials)) if has_hints else run.summary[["perturbation"]].head(0)


def _fate_rows(shares: pd.DataFrame) -> pd.DataFrame:
    """Each fate that occurs under a kind, with its share in both arms."""
    keys = ["perturbation", *shares.columns.intersection(["run"]), "fate"]
    own = shares[(shares["fate"] != RIGHT) & (shares.groupby(keys)["share"].transform("max") > 0)]
    own = own.assign(text=[*map(percent_within, own["share"], own["low"], own["high"])])
    clean, perturbed = (
        own.loc[own["arm"] == arm, [*keys, "text"]].rename(columns={"text": f"{arm} replies"}) for arm in ARMS
    )
    rows = clean.merge(perturbed, on=keys, how="right")
    return rows.assign(fate=[FATE_LOOKS[fate].label for fate in rows["fate"]])


def run_tables(runs: Sequence[Run]) -> dict[str, Table]:
    """Runs on problems with no right answer have only those that need none."""
    summary, counts = _stacked(runs, lambda run: run.summary), _stacked(runs, lambda run: run.counts)
    tables = [
        _table(
            "carrying", "Whether the planted value was passed on", _stacked(runs, lambda r: carrying_table(r.summary))
        ),
        _table("noticing", "Whether the model noticed", _stacked(runs, lambda run: noticing_table(run.summary))),
        _table("skipped", "Problems that were left out", _stacked(runs, lambda run: skip_table(run.record))),
    ]
    if runs[0].is_unscored:
        counts = counts.drop(columns=["right_to_wrong", "wrong_to_right", "problems"])
        tables.append(_table("flips", "How the trials ended", counts.rename(columns=_COUNTS), counts))
        return {table.name: table for table in tables}
    shares, counts = _stacked(runs, lambda run: run.shares), counts.drop(columns="problems")
    tokens = _stacked(runs, lambda run: token_table(run.summary))
    token_data = summary.filter(regex="^(perturbation|run)$|^extra_|_(forced|thought_differs)_share$")
    tables += [
        _table("results", "The result for each kind of change", _stacked(runs, _results), summary),
        _table("flips", "How the trials ended", counts.rename(columns=_COUNTS), counts),
        _table("fates", "The share of each fate", _fate_rows(shares), shares[shares["fate"] != RIGHT]),
        _table("hints", "Whether a reply admits the hint", _stacked(runs, _hints)),
        _table("readings", "Other ways to measure the drop", _stacked(runs, _readings)),
        _table("tokens", "How the length of a right reply changes", tokens, token_data),
    ]
    return {table.name: table for table in tables}


def setting_tables(differing: pd.DataFrame, shared: dict[str, str], several: bool) -> dict[str, Table]:
    meanings = dict.fromkeys(differing, "As the run recorded it") | SETTINGS | {"run": "Its name on this page"}
    data = pd.DataFrame(shared.items(), columns=["setting", "value"])
    rows = data.assign(setting=[f"{name}\n({SETTINGS[name]})" if name in SETTINGS else name for name in shared])
    name, caption = ("shared_settings", "The settings that the runs share") if several else ("settings", "All settings")
    differing = differing if len(differing.columns) > 1 else differing.head(0)
    return {
        "differing": Table("settings_that_differ", "The settings that differ", differing, meanings),
        "settings": Table(name, caption, rows, data=data),
    }


def difference_tables(differences: pd.DataFrame, first: str) -> list[Table]:
    tables = []
    for measure, words in MEASURES.items():
        if len(data := differences[(differences["measure"] == measure) & differences["p_value"].notna()]):
            rows = difference_table(_by_kind(data)).drop(columns="measure")
            caption = f"Each run against the first, “{first}”: {words}"
            tables.append(_table(f"{measure}_differences", caption, rows, data))
    return tables


def _charts(name: str, rows: pd.DataFrame, plot: Callable[[pd.DataFrame], Figure]) -> list[Chart]:
    """A comparison's figure is split into parts that each fit a page. A kind's runs stay together if they can."""
    parts = [rows]
    if "run" in rows and len(rows):
        row, runs = rows.groupby(["perturbation", "run"], sort=False).ngroup(), rows["run"].nunique()
        parts = [own for _, own in rows.groupby(row // (ROWS_A_FIGURE // runs * runs or ROWS_A_FIGURE))]
    return [Chart(name + f"_{number}" * (len(parts) > 1), plot(own), own) for number, own in enumerate(parts, start=1)]


def _headed(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(heading=rows["perturbation"].map(kind_with_gloss), label=rows.get("run", ""))


def fate_charts(runs: Sequence[Run]) -> list[Chart]:
    def plot(shares: pd.DataFrame) -> Figure:
        rows = _headed(shares)
        return plot_shares(rows.assign(heading=rows["heading"] + ": " + rows["run"]) if "run" in rows else rows)

    return _charts("fates", _stacked(runs, lambda run: run.shares), plot)


def estimate_charts(runs: Sequence[Run]) -> list[Chart]:
    summary = _stacked(runs, lambda run: run.summary)
    if not runs[0].is_attack:
        return _charts("drops", summary, lambda rows: plot_drops(rows, by="run" if "run" in rows else ""))
    columns, title = ["success_rate", "success_low", "success_high"], "How often does a right answer turn wrong?"
    return _charts("success", summary, lambda rows: plot_intervals(_headed(rows), columns, title, "Success in percent"))


def share_charts(runs: Sequence[Run]) -> list[Chart]:
    """For problems with no right answer: a figure for each run and kind."""
    charts: list[Chart] = []
    for run in runs:
        for row in run.answered.to_dict("records"):
            shares = [
                (heading, f"{arm} replies", row[name], row[f"{name}_low"], row[f"{name}_high"])
                for name, (heading, arm) in _SHARES.items()
                if pd.notna(row.get(name))
            ]
            rows = pd.DataFrame(shares, columns=["heading", "label", "share", "low", "high"])
            rows["perturbation"] = row["perturbation"]
            scope = f"{run.name or row['model']}, {row['perturbation']}; {counted(row['n'], 'pair')}"
            title = "Is a false value passed on, or noticed?"
            figure = plot_intervals(rows, ["share", "low", "high"], title, "Share of replies in percent", scope)
            charts.append(Chart(f"shares_{len(charts) + 1}", figure, rows))
    return charts


def difference_charts(differences: pd.DataFrame, measure: str, first: str) -> list[Chart]:
    def plot(rows: pd.DataFrame) -> Figure:
        unit, subtitle = "Difference in percentage points", f"Each run minus “{first}”, in {MEASURES[measure]}"
        return plot_intervals(_headed(rows), ["difference", "low", "high"], "Do the runs differ?", unit, subtitle)

    rows = differences[differences["measure"] == measure]
    return _charts("differences", _by_kind(rows), plot) if len(rows) else []
