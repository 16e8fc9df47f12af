"""A run's tables and its one-file report, derived from its folder alone."""

import base64
import io
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from cotlab.judges import Judge
from cotlab.perturbations import CONTROLS
from cotlab.plots import plot_drops, plot_outcomes
from cotlab.runfolder import RunFolder, load_run
from cotlab.stats import cautions, robustness
from cotlab.tables import percent, points, result_table, to_csv


def finding(summary: pd.DataFrame) -> str:
    """One model's result in a sentence or two."""
    tested = summary[~summary["perturbation"].isin(CONTROLS)].dropna(subset="drop")
    if tested.empty:
        return "No perturbation has a judged pair, so there is no finding."
    worst = tested.loc[tested["drop"].idxmax()]
    clear = tested.loc[(tested["p_adjusted"] < 0.05) & (tested["drop"] > 0), "perturbation"]
    largest = (
        f"The largest drop is under {worst['perturbation']}: {points(worst['drop'])} points, from "
        f"{percent(worst['clean_accuracy'])} to {percent(worst['perturbed_accuracy'])} "
        f"(95% interval {points(worst['drop_low'])} to {points(worst['drop_high'])})."
    )
    if clear.empty:
        return f"{largest} No drop is significant after Holm's adjustment, which does not show that there is none."
    return f"{largest} Significant after Holm's adjustment: {', '.join(clear)}."


def run_cautions(summary: pd.DataFrame, settings: dict[str, Any]) -> list[str]:
    absent = [kind for kind in settings["perturbations"] if kind not in set(summary["perturbation"])]
    return cautions(summary) + [f"{kind} has no pair: every problem was skipped." for kind in absent]


def skip_table(settings: dict[str, Any]) -> pd.DataFrame:
    rows = [(kind, reason, len(ids)) for kind, reasons in settings["skips"].items() for reason, ids in reasons.items()]
    return pd.DataFrame(rows, columns=["perturbation", "reason", "problems"])


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def other_readings(trials: pd.DataFrame) -> pd.DataFrame:
    """How much the drops owe to two choices that a reader might make otherwise."""
    summary = robustness(trials)
    return pd.DataFrame(
        {
            "perturbation": summary["perturbation"],
            "drop": summary["drop"].map(points),
            "if another unit is right": robustness(trials, accept_other_unit=True)["drop"].map(points),
            "without cut-off pairs": summary["drop_finished"].map(points),
            "cut-off pairs": summary["n"] - summary["n_finished"],
        }
    )


def write_outputs(run: RunFolder, trials: pd.DataFrame) -> None:
    summary, settings = robustness(trials), run.settings()
    run.write("trials.csv", to_csv(trials))
    run.write("summary.csv", to_csv(summary))
    template = files("cotlab").joinpath("report.html.jinja").read_text(encoding="utf-8")
    shown = {name: value for name, value in settings.items() if name not in ("skips", "failures")}
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        model=settings["model"]["name"],
        finding=finding(summary),
        cautions=run_cautions(summary, settings),
        drops=_embedded(plot_drops(summary)),
        outcomes=_embedded(plot_outcomes(summary)),
        results=result_table(summary),
        readings=other_readings(trials),
        skips=skip_table(settings),
        failures=sorted(set(settings.get("failures", {}).values()))[:10],
        settings=pd.json_normalize(shown | {"judge": trials["judge"].iloc[0]}).iloc[0].to_dict(),
    )
    run.write("report.html", page)


def write_report(folder: str | PathLike[str], judge: str | Judge | None = None) -> pd.DataFrame:
    """Judges a folder's stored replies again, rewrites its tables and its report, and returns the trials."""
    trials = load_run(folder, judge)
    write_outputs(RunFolder(folder), trials)
    return trials


def report_text(folder: str | PathLike[str], trials: pd.DataFrame) -> str:
    """What a command prints at the end of a run."""
    summary, first = robustness(trials), trials.iloc[0]
    lines = [
        f"{first['model']} on {first['dataset']} ({first['design']} design, {first['delivery']}); drops in points",
        result_table(summary).to_string(index=False),
        "",
        finding(summary),
        *(f"Warning: {caution}" for caution in run_cautions(summary, RunFolder(folder).settings())),
        f"Report: {Path(folder) / 'report.html'}",
    ]
    return "\n".join(lines)
