"""A grid file, checked whole and turned into jobs. `docs/sweeps.md` describes it."""

import json
import math
import os
import re
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from cotlab.errors import CotlabError, InputError, check_choice
from cotlab.judges.llm import PREFIXES
from cotlab.lab.notebook import find_notebook
from cotlab.lab.parameters import as_mapping, notebook_defaults
from cotlab.lab.run_parameters import RunParameters
from cotlab.lab.sweep.jobs import Job, is_a_run
from cotlab.lab.yaml_values import read_yaml
from cotlab.models import checked_options, describe_model
from cotlab.models.served.services import read_key, service_of
from cotlab.runs.settings import Checked, Count
from cotlab.seeding import digest

DEFAULT_NOTEBOOK, DEFAULT_COMPARISON = "03_run_a_model", "21_compare_runs"
SET_BY_THE_SWEEP = ("out", "figures_dir", "reuse", "shard")
MAX_JOBS = 10_000
_TEXTS = ["notebook", "out", "revision", "prompt", "system", "cue", "condition"]
"""These take text, so `no` is a word there. So does a parameter whose default is text."""


class Grid(NamedTuple):
    out: Path
    jobs: list[Job]
    compare: Path | None
    parallel: int | None


class _GridFile(Checked):
    notebook: str = DEFAULT_NOTEBOOK
    out: Path | None = None
    parameters: dict[Any, Any] = Field({})
    grid: dict[Any, Any] = Field({})
    compare: bool | str | None = None
    jobs: Count | None = None


def load_grid(path: Path, out: Path | None = None, need_keys: bool = True) -> Grid:
    """Relative paths are taken from the current folder. A notebook, problems or examples may lie beside the grid."""
    try:
        notebook = find_notebook(_read(path, _TEXTS).notebook, path.parent)
        defaults = notebook_defaults(notebook)
        given = _read(path, _TEXTS + [name for name, value in defaults.items() if isinstance(value, str)])
        out = (out or given.out or Path("runs", path.stem)).absolute()
        jobs = []
        for varied in _combinations(given.grid, given.parameters):
            label = ", ".join(str(value) for value in varied.values() if not isinstance(value, dict)) or notebook.stem
            values = given.parameters | varied
            parameters = {name: _checked(name, value, defaults, path.parent) for name, value in values.items()}
            jobs.append(Job(label, notebook, out / _folder_name(label, varied), parameters, defaults))
        _check_jobs(jobs, need_keys)
        compare = notebook.stem == DEFAULT_NOTEBOOK if given.compare is None else given.compare
        return Grid(out, jobs, _comparison(compare, path.parent), given.jobs)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path} ({error.strerror}). Check the path.") from error
    except CotlabError as error:
        raise InputError(f"{path}: {error}") from error


def _read(path: Path, texts: list[str]) -> _GridFile:
    given = read_yaml(path.read_bytes(), texts)
    if not isinstance(given, dict):
        raise InputError(f"A grid is a mapping with some of the keys {', '.join(_GridFile.model_fields)}.")
    return _GridFile(**{str(key): value for key, value in given.items()})


def _combinations(axes: dict[str, Any], fixed: dict[str, Any]) -> list[dict[str, Any]]:
    """A value that is a mapping with its axis's own name in it sets several parameters together."""
    choices = []
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"Under `grid`, {name} must be a list of values. One value goes under `parameters`.")
        if name in fixed:
            raise InputError(f"{name} is under both `parameters` and `grid`. Keep one.")
        choices.append([value if isinstance(value, dict) and name in value else {name: value} for value in values])
    if math.prod(map(len, choices)) > MAX_JOBS:
        raise InputError(f"It has more than {MAX_JOBS:,} combinations, which is the limit. Split it.")
    return [{name: value for part in parts for name, value in part.items()} for parts in product(*choices)]


def _folder_name(label: str, varied: dict[str, Any]) -> str:
    """Safe on every file system. The digest keeps apart names that become alike."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", label).strip("-")[-70:].strip("-")
    return f"{readable or 'job'}-{digest(json.dumps(varied, sort_keys=True, default=str))[:8]}"


def _checked(name: str, value: Any, defaults: dict[str, Any], beside: Path) -> Any:
    """The value as the job gets it. Each setting of a run has its own name; any other has the type of its default."""
    if name in SET_BY_THE_SWEEP:
        raise InputError(f"The sweep sets {name} for each job. Remove it; the key `out` places them all.")
    of_a_run = RunParameters.model_fields if is_a_run(defaults) else {}
    check_choice("parameter", name, [known for known in defaults | of_a_run if not (of_a_run and known == "settings")])
    if name in ("problems", "examples") and os.path.isfile(beside / str(value)):
        return str((beside / str(value)).absolute())
    if name in of_a_run or value is None or not isinstance(defaults[name], int | float | str):
        return value
    kind = type(defaults[name])
    if kind is int and isinstance(value, float) and value.is_integer():  # as `1e3` is
        return int(value)
    try:
        TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError:
        raise InputError(f"The parameter {name} must be of type {kind.__name__}, not {value!r}.") from None
    return value


def _check_jobs(jobs: list[Job], need_keys: bool) -> None:
    if len({job.folder for job in jobs}) < len(jobs):
        raise InputError("A combination occurs twice. Remove the repeated value.")
    runs = [RunParameters(**job.run_parameters) for job in jobs if is_a_run(job.defaults)]
    for run in runs:
        if run.dry_run:
            raise InputError("A grid cannot set dry_run. Remove it, and run the sweep with --dry-run.")
        checked_options(run.model, run.all_model_options)
        if service_of(run.model) and run.delivery == "prefill":
            describe_model(run.model, **run.all_model_options).check_can_prefill()
    for run in {(str(run.problems), run.verbatim, run.answer_type): run for run in runs}.values():
        run.load(limit=1)
    for job in jobs:
        _check_models(job, need_keys)


def _check_models(job: Job, need_keys: bool) -> None:
    names = {role: job.values.get(role) for role in ("model", "rewriter")}
    if str(job.values.get("judge")).startswith(tuple(PREFIXES.values())):
        names["judge"] = job.values["judge"].partition(":")[2]
    for role, name in names.items():
        if isinstance(name, str) and is_a_run(job.defaults):
            checked_options(name, as_mapping(job.values.get(f"{role}_options")))
        if need_keys and (service := service_of(name)):
            read_key(service)


def _comparison(given: bool | str, beside: Path) -> Path | None:
    if not given:
        return None
    notebook = find_notebook(DEFAULT_COMPARISON if given is True else given, beside)
    if "runs" not in notebook_defaults(notebook):
        raise InputError(f"{notebook.name} needs a parameter `runs`, which gets the jobs' folders.")
    return notebook
