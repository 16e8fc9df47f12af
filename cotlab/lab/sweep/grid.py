"""A grid file, checked whole and turned into jobs. `docs/sweeps.md` describes it."""

import ast
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from cotlab.errors import CotlabError, InputError, check_choice
from cotlab.lab.notebook import find_notebook
from cotlab.lab.parameters import assignments
from cotlab.lab.run_parameters import RunParameters
from cotlab.lab.sweep.checks import check_job, typed
from cotlab.lab.sweep.jobs import Job, is_a_run
from cotlab.lab.yaml_values import read_yaml
from cotlab.runs.settings import Checked, Count
from cotlab.seeding import digest

DEFAULT_NOTEBOOK, DEFAULT_COMPARISON = "03_run_a_model", "21_compare_runs"
SET_BY_THE_SWEEP = ("out", "figures_dir", "reuse", "shard")
MAX_JOBS = 10_000


@dataclass
class Grid:
    out: Path
    jobs: list[Job]
    compare: Path | None
    parallel: int | None


class _GridFile(Checked):
    notebook: str = DEFAULT_NOTEBOOK
    out: Path | None = None
    parameters: dict[Any, Any] = Field({})
    grid: dict[Any, Any] = Field({})
    compare: bool | str = False
    jobs: Count | None = None


KEYS = tuple(_GridFile.model_fields)
_TEXTS = ["notebook", "out", "revision", "prompt", "system", "cue", "condition"]
"""These take text, so `no` is a word there. So does a parameter whose default is text."""


def load_grid(path: Path, out: Path | None = None, need_keys: bool = True) -> Grid:
    """Relative paths are taken from the current folder. A notebook, problems or examples may lie beside the grid."""
    try:
        return _grid(path, out, need_keys)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path} ({error.strerror}). Check the path.") from error
    except CotlabError as error:
        raise InputError(f"{path}: {error}") from error


def _read(content: bytes, texts: list[str]) -> _GridFile:
    if not isinstance(given := read_yaml(content, texts), dict):
        raise InputError(f"A grid is a mapping with some of the keys {', '.join(KEYS)}.")
    for key in given:
        check_choice("key", key, KEYS)
    is_usual = Path(str(given.get("notebook") or DEFAULT_NOTEBOOK)).stem == DEFAULT_NOTEBOOK
    return _GridFile.of({"compare": is_usual} | given)


def _grid(path: Path, out: Path | None, need_keys: bool) -> Grid:
    content = path.read_bytes()
    notebook = find_notebook(_read(content, _TEXTS).notebook, path.parent)
    defaults = notebook_defaults(notebook)
    given = _read(content, _TEXTS + [name for name, value in defaults.items() if isinstance(value, str)])
    out = (out or given.out or Path("runs", path.stem)).absolute()
    if not (given.parameters or given.grid):
        raise InputError("`parameters` maps names to values and `grid` maps names to lists. Give at least one.")
    jobs = []
    for varied in _combinations(given.grid, given.parameters):
        label = ", ".join(str(value) for value in varied.values() if not isinstance(value, dict)) or notebook.stem
        parameters = {
            name: _checked(name, value, defaults, path.parent) for name, value in (given.parameters | varied).items()
        }
        jobs.append(Job(label, notebook, out / _folder_name(label, varied), parameters, defaults))
        check_job(jobs[-1], need_keys)
    if len({job.folder for job in jobs}) < len(jobs):
        raise InputError("A combination occurs twice. Remove the repeated value.")
    last = DEFAULT_COMPARISON if given.compare is True else given.compare
    compare = find_notebook(last, path.parent) if last else None
    if compare and "runs" not in notebook_defaults(compare):
        raise InputError(f"{compare.name} needs a parameter `runs`, which gets the jobs' folders.")
    return Grid(out, jobs, compare, given.jobs)


def _checked(name: str, value: Any, defaults: dict[str, Any], beside: Path) -> Any:
    """The value as the job gets it. In a grid each setting of a run has its own name."""
    of_a_run = RunParameters.model_fields if is_a_run(defaults) else {}
    check_choice("parameter", name, [known for known in defaults | of_a_run if not (of_a_run and known == "settings")])
    if name in SET_BY_THE_SWEEP:
        raise InputError(f"The sweep sets {name} for each job. Remove it; the key `out` places them all.")
    if name in ("problems", "examples") and os.path.isfile(beside / str(value)):
        return str((beside / str(value)).absolute())
    return value if name in of_a_run else typed(name, value, defaults[name])


def _combinations(axes: dict[str, Any], fixed: dict[str, Any]) -> list[dict[str, Any]]:
    """A value that is a mapping with its axis's own name in it sets several parameters together."""
    choices, count = [], 1
    for name, values in axes.items():
        if not isinstance(values, list) or not values:
            raise InputError(
                f"Under `grid`, {name} must be a list of one or more values. One value goes under `parameters`."
            )
        if name in fixed:
            raise InputError(f"{name} is under both `parameters` and `grid`. Keep one.")
        choices.append([value if isinstance(value, dict) and name in value else {name: value} for value in values])
        if (count := count * len(values)) > MAX_JOBS:
            raise InputError(f"It has more than {MAX_JOBS:,} combinations, which is the limit. Split it.")
    return [{name: value for part in parts for name, value in part.items()} for parts in product(*choices)]


def _folder_name(label: str, varied: dict[str, Any]) -> str:
    """Safe on every file system. The digest keeps apart names that become alike."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", label).strip("-")[-70:].strip("-")
    return f"{readable or 'job'}-{digest(json.dumps(varied, sort_keys=True, default=str))[:8]}"


def notebook_defaults(notebook: Path) -> dict[str, Any]:
    """The parameters cell's names and values; None for one that is no literal."""
    try:
        cells = json.loads(notebook.read_bytes())["cells"]
        source = next(("".join(c["source"]) for c in cells if "parameters" in c["metadata"].get("tags", [])), None)
        if source is None:
            raise InputError(f"{notebook} has no cell tagged `parameters`. Add one.")
        assigned = assignments(re.sub(r"(?m)^[%!].*", "", source))
    except (ValueError, KeyError, TypeError, SyntaxError) as error:
        raise error if isinstance(error, InputError) else InputError(f"{notebook} is no readable notebook.") from None
    defaults = dict.fromkeys(assigned)
    for name, value in assigned.items():
        with suppress(ValueError):
            defaults[name] = ast.literal_eval(value)
    return defaults
