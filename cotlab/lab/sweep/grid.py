"""A grid file, checked whole and turned into jobs. `docs/sweeps.md` describes it."""

import ast
import json
import re
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from cotlab.errors import CotlabError, InputError, check_choice, check_integer, first_line
from cotlab.lab.notebook import find_notebook
from cotlab.lab.sweep.checks import check_parameters
from cotlab.lab.sweep.jobs import Job
from cotlab.seeding import digest

KEYS = ("notebook", "out", "parameters", "grid", "compare", "jobs")
DEFAULT_NOTEBOOK, DEFAULT_COMPARISON = "03_run_a_model", "21_compare_runs"
SET_BY_THE_SWEEP = ("out", "figures_dir", "reuse", "shard")
MAX_JOBS = 10_000


@dataclass
class Grid:
    out: Path
    jobs: list[Job]
    compare: Path | None
    parallel: int | None


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """YAML would keep the last of two equal keys, and half a grid would vanish."""
        names = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in names[:position]:
                raise InputError(f"line {key.start_mark.line + 1} repeats the key {key.value!r}. Keep one.")
        return super().construct_mapping(node, deep)


def load_grid(path: Path, out: Path | None = None, need_keys: bool = True) -> Grid:
    """Relative paths are taken from the current folder; a notebook or a problem file may also lie beside the grid."""
    try:
        return _grid(yaml.load(path.read_bytes(), _Loader), path, out, need_keys)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path} ({error.strerror}). Check the path.") from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or first_line(error)
        raise InputError(f"{path}{f', line {mark.line + 1},' if mark else ''} is not valid YAML: {cause}.") from None
    except CotlabError as error:
        raise InputError(f"{path}: {error}") from error


def _grid(given: Any, path: Path, out: Path | None, need_keys: bool) -> Grid:
    if not isinstance(given, dict):
        raise InputError(f"A grid is a mapping with some of the keys {', '.join(KEYS)}.")
    for key in given:
        check_choice("key", key, KEYS)
    notebook = find_notebook(str(given.get("notebook") or DEFAULT_NOTEBOOK), path.parent)
    fixed, axes = given.get("parameters") or {}, given.get("grid") or {}
    if not isinstance(fixed, dict) or not isinstance(axes, dict) or not (fixed or axes):
        raise InputError("`parameters` maps names to values and `grid` maps names to lists. Give at least one.")
    defaults, out = notebook_defaults(notebook), (out or Path(str(given.get("out") or f"runs/{path.stem}"))).absolute()

    jobs = []
    for varied in _combinations(axes, fixed, defaults):
        parameters = fixed | varied
        for name in parameters:
            check_choice(f"parameter of {notebook.stem},", name, defaults)
            if name in SET_BY_THE_SWEEP:
                raise InputError(f"The sweep sets {name} for each job. Remove it; the key `out` places them all.")
        if (beside := path.parent / str(parameters.get("problems"))).is_file():
            parameters["problems"] = str(beside.absolute())
        check_parameters(parameters, defaults, need_keys)
        label = ", ".join(str(value) for value in varied.values() if not isinstance(value, dict)) or notebook.stem
        jobs.append(Job(label, notebook, out / _folder_name(label, varied), parameters, defaults))
    if len({job.folder for job in jobs}) < len(jobs):
        raise InputError("A combination occurs twice. Remove the repeated value.")
    compare = given.get("compare", notebook.stem == DEFAULT_NOTEBOOK)
    compare = find_notebook(DEFAULT_COMPARISON if compare is True else str(compare), path.parent) if compare else None
    if compare and "runs" not in notebook_defaults(compare):
        raise InputError(f"{compare.name} needs a parameter `runs`, which gets the jobs' folders.")
    return Grid(out, jobs, compare, check_integer("jobs", given["jobs"], minimum=1) if "jobs" in given else None)


def _combinations(axes: dict[str, Any], fixed: dict[str, Any], defaults: dict[str, Any]) -> list[dict[str, Any]]:
    """A value that is a mapping with its axis's own name in it sets several parameters together."""
    choices, count = [], 1
    for name, values in axes.items():
        check_choice("parameter", name, defaults)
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
        statements = ast.parse(re.sub(r"(?m)^[%!].*", "", source)).body
    except (ValueError, KeyError, TypeError, SyntaxError) as error:
        raise error if isinstance(error, InputError) else InputError(f"{notebook} is no readable notebook.") from None
    defaults = {}
    for statement in (s for s in statements if isinstance(s, ast.Assign | ast.AnnAssign)):
        target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
        try:
            defaults[ast.unparse(target)] = ast.literal_eval(statement.value or "None")
        except ValueError:
            defaults[ast.unparse(target)] = None
    return defaults
