"""The recorded tables from which the notebooks on the paper draw, and a user's runs beside them."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from cotlab.arithmetic.numerals import to_fraction
from cotlab.errors import DataError, InputError, check_choice
from cotlab.papers.release import RELEASE_LABELS, load_release
from cotlab.papers.sizes import SIZES
from cotlab.papers.sizes import model_label as model_label
from cotlab.reports.tables import save_table
from cotlab.runs.stored import load_run
from cotlab.runs.trials import ARMS, read_trials

RECORDED_JUDGES = ("paper", "audited")
YOURS = " (yours)"
_NUMBERS = ["gold", *(f"{arm}_value" for arm in ARMS)]


def record_release(folder: Path) -> None:
    """Scores the release with each judge, and keeps only ids, numbers and verdicts."""
    kept = [
        "model",
        "perturbation",
        "problem_id",
        *_NUMBERS,
        *(f"{a}_{n}" for n in ("outcome", "unit_inferred") for a in ARMS),
        "fate",
        "clean_fate",
    ]
    for judge in RECORDED_JUDGES:
        trials = load_release(judge)[kept]
        save_table(trials.astype({f"{arm}_unit_inferred": int for arm in ARMS}), f"release_{judge}", folder)


def release_trials(folder: Path, judge: str, runs: Sequence[str | PathLike[str]] = ()) -> pd.DataFrame:
    """The recorded trials, followed by those of the user's run folders under the same judge."""
    check_choice("judge", judge, RECORDED_JUDGES)
    path = folder / f"release_{judge}.csv"
    if not path.is_file():
        raise DataError(f"{path} is missing. Run 05_paper_results with rebuild=True to make it.")
    table = read_trials(path).astype({f"{arm}_unit_inferred": bool for arm in ARMS})
    tables = [table.assign(**RELEASE_LABELS, judge=judge, cluster=table["problem_id"])]
    for run in runs:
        own = _own_trials(run, judge)
        if any(own["model"].iloc[0] == other["model"].iloc[0] for other in tables):
            raise InputError(
                f"{run} is a second run of {own['model'].iloc[0]}; the two would be pooled. Give only one."
            )
        tables.append(own)
    return pd.concat(tables, ignore_index=True)


def _own_trials(run: str | PathLike[str], judge: str) -> pd.DataFrame:
    trials = load_run(run, judge)
    for column in ("dataset", "design", "delivery", "condition"):
        if (found := trials[column].iloc[0]) != RELEASE_LABELS[column]:
            raise InputError(
                f"{run} has {column} {found!r}, so it cannot stand beside the paper's models. "
                "Make it with `cotlab run MODEL --problems release`."
            )
    return trials.assign(model=trials["model"] + YOURS)


def own_sizes(models: Sequence[str], sizes: Sequence[float | str]) -> dict[str, float]:
    """The size of each of the user's models: as given, in their order, or else as cotlab knows it."""
    known = [SIZES.get(model.removesuffix(YOURS)) for model in models]
    found = sizes or [size.total for size in known if size]
    if len(found) != len(models):
        raise InputError(f"sizes needs one number, in billions of parameters, for each of the {len(models)} runs.")
    return {model: float(to_fraction(size)) for model, size in zip(models, found, strict=True)}
