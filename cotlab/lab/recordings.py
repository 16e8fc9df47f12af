"""A study's table: the one that ships with cotlab, or one that its experiment has just made."""

import gzip
import json
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.errors import DataError, InputError
from cotlab.lab.notebook import data_folder, end_dry_run, marked_name
from cotlab.lab.parameters import as_flag
from cotlab.lab.places import tell
from cotlab.reports.tables import save_table
from cotlab.runs.records import versions
from cotlab.runs.trials import ARMS, TEXT_COLUMNS, read_trials
from cotlab.stats.cells import as_text

Folder = str | PathLike[str] | None
_ENDINGS = (".csv.gz", ".csv")


def recorded(
    name: str,
    experiment: Callable[[], pd.DataFrame] | None = None,
    live: bool = False,
    *,
    out: Folder = None,
    data_dir: Folder = None,
    **parameters: Any,
) -> pd.DataFrame:
    """The recorded table of this name; or, if `live`, what `experiment()` returns.

    `parameters` are those that shape the table. A recording that was made with others is refused.
    A live table is kept in `out`, with its texts and under a name of its own. In `data_dir` it replaces the recording.
    """
    given = json.loads(json.dumps(parameters, default=str))
    if not as_flag("live", live):
        return _read(name, data_dir, given)
    if experiment is None:
        raise InputError("live=True needs an experiment: a function that returns the trials.")
    table = experiment()
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"The experiment returned a {type(table).__name__}. Return its trials, as study.run gives them."
        )
    if {"requests", "stored"} <= set(table):
        end_dry_run(table.groupby("model", sort=False, as_index=False).sum())
    table = table.reset_index(drop=True)
    if out:
        path = _write(Path(out).expanduser(), marked_name(name, table), table, given)
        tell(f"The table, with the replies of both arms, is {path.resolve()}. cotlab.view_cases takes that path.")
    if data_dir:
        _compress(_write(Path(data_dir).expanduser(), name, _publishable(table), given))
    return table


def _read(name: str, data_dir: Folder, given: Mapping[str, Any]) -> pd.DataFrame:
    """A folder of the user's may hold only some of the tables."""
    if data_dir and not data_folder(data_dir).is_dir():
        raise DataError(f"{data_folder(data_dir).resolve()} is no folder. Check data_dir.")
    paths = [folder / f"{name}{end}" for folder in (data_folder(data_dir), data_folder()) for end in _ENDINGS]
    if (path := next((path for path in paths if path.is_file()), None)) is None:
        raise DataError(f"There is no recording named {name!r}. Set live=True to run the experiment.")
    about = path.with_name(f"{name}.json")
    made_with = json.loads(about.read_bytes()).get("parameters", {}) if about.is_file() else {}
    for parameter, value in given.items():
        if value != made_with.get(parameter):
            raise InputError(
                f"The recording {name!r} was made with {parameter}={made_with.get(parameter)!r}, and not {value!r}. "
                "Set live=True to run the experiment with yours."
            )
    tell("This is a recording: no model was asked now. Set live = True to repeat the experiment.")
    return read_trials(path)


def _write(folder: Path, name: str, table: pd.DataFrame, parameters: Mapping[str, Any]) -> Path:
    save_table(table, name, folder)
    about = {"parameters": parameters, "versions": versions()}
    (folder / f"{name}.json").write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
    return folder / f"{name}.csv"


def _compress(path: Path) -> None:
    """With no date, so that the same table gives the same bytes."""
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    path.unlink()


def _publishable(table: pd.DataFrame) -> pd.DataFrame:
    """No text but that of built-in problems: any other may quote a data set. Nor any of a chat template's."""
    never = [f"{arm}_{name}" for arm in ARMS for name in ("key", "rendered", "span")]
    kept = table.drop(columns=[*never, "detail_wording"], errors="ignore")
    is_built_in = as_text(table, ["dataset"])["dataset"].str.match(r"builtin($|[: ])")
    for column in kept.columns.intersection([*TEXT_COLUMNS, "fate_evidence", "chain", "reply"]):
        kept[column] = table[column].where(is_built_in)
        if column in TEXT_COLUMNS and kept[column].isna().all():
            del kept[column]
    return kept
