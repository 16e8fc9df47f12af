"""What a run folder holds besides its replies, and what a command prints of it."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.judges import Judge
from cotlab.reports.comparing import Runs
from cotlab.reports.contents import run_tables
from cotlab.reports.page import sentences
from cotlab.reports.tables import printable, to_csv
from cotlab.runs.folder import RunFolder
from cotlab.runs.stored import load_run
from cotlab.runs.trials import without_texts


def write_outputs(folder: RunFolder, trials: pd.DataFrame) -> None:
    """The trials must have their texts."""
    runs = Runs.named([folder.path], [trials])
    folder.write("trials.csv", to_csv(without_texts(trials)))
    folder.write("summary.csv", to_csv(runs.each[0].summary))
    runs.write(folder.path / "report.html")


def write_report(
    folder: str | PathLike[str],
    judge: str | Judge | None = None,
    judge_options: dict[str, Any] | None = None,
    texts: bool = False,
) -> pd.DataFrame:
    """Judges a folder's stored replies again, rewrites its tables and its report, and returns the trials."""
    trials = load_run(folder, judge, texts=True, judge_options=judge_options)
    write_outputs(RunFolder(folder), trials)
    return trials if texts else without_texts(trials)


def report_text(folder: str | PathLike[str], trials: pd.DataFrame) -> str:
    """What a command prints at the end of a run: the page's main tables, its finding and its cautions."""
    runs = Runs.named([Path(folder)], [trials])
    (run,), tables = runs.each, run_tables(runs.each)
    lines = ["{model} on {dataset} ({design} design, {delivery})".format_map(trials.iloc[0])]
    of_thinking = ["tokens"] if run.record and run.record.thinking else []
    for name in ("results", "flips", "skipped", "fates", "carrying", "noticing", "hints", *of_thinking):
        if name in tables and not tables[name].rows.empty:
            lines += [tables[name].caption, tables[name].rows.to_string(index=False), ""]
    lines += filter(None, [runs.finding, sentences("noticing", run)])
    lines += [f"Warning: {caution}" for caution in runs.cautions]
    lines += filter(None, [sentences("usage", run)])
    lines += [
        f"Tables and figures for a paper: {Path(folder) / 'report_files'}",
        f"Report: {Path(folder) / 'report.html'}",
    ]
    return printable("\n".join(lines))
