"""What every notebook needs: checked parameters, its folders, and ways to show text and tables."""

import ast
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import matplotlib
import pandas as pd
from IPython import get_ipython
from IPython.display import Markdown, display

from cotlab.errors import InputError, check_choice
from cotlab.lab.yaml_values import read_yaml
from cotlab.models.thinking import mode_of
from cotlab.perturbations import CONTROLS
from cotlab.problems import load_problems
from cotlab.reports.plots import STYLE
from cotlab.runs.ask import model_for
from cotlab.runs.settings import QUICK_MAX_TOKENS, Settings


def _assigned_names(cell: str) -> list[str]:
    stores = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
    return [node.id for node in stores if isinstance(node.ctx, ast.Store)]


def _injected_parameters() -> list[str]:
    """papermill only warns of a name that the notebook lacks, and a misspelt limit would then go unnoticed."""
    shell = get_ipython()
    cells = shell.history_manager.input_hist_raw if shell else []
    if len(cells) < 3 or not cells[2].startswith("# Parameters\n"):
        return []
    known, injected = _assigned_names(cells[1]), _assigned_names(cells[2])
    for name in injected:
        check_choice("parameter", name, known)
    return injected


def start(namespace: dict[str, Any], ci: Mapping[str, Any] | None = None) -> None:
    """Call with `globals()` in the cell after the parameters. `ci` has the tiny defaults for `COTLAB_PROFILE=ci`."""
    injected = _injected_parameters()
    if os.environ.get("COTLAB_PROFILE") == "ci":
        namespace.update({name: value for name, value in (ci or {}).items() if name not in injected})
    if shell := get_ipython():
        shell.run_line_magic("matplotlib", "inline")
    matplotlib.rcParams.update(STYLE)  # type: ignore[arg-type]
    # A warning's usual form begins with a path of this machine, which has no place in a saved notebook.
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"


def as_list(value: Any) -> list[Any]:
    """A list, also from `A,B` or `["A", "B"]` given as text, which is how `papermill -p` passes one."""
    if isinstance(value, int | float | PathLike):
        return [value]
    if not isinstance(value, str):
        return list(value or [])
    return [name for item in value.strip().strip("[]()").split(",") if (name := item.strip(" '\""))]


def as_mapping(value: Any, name: str = "model_options") -> dict[str, Any]:
    """A dictionary, also from `{concurrency: 8}` given as text."""
    value = read_yaml(value) if isinstance(value, str) else value
    if not isinstance(value, Mapping | None):
        raise InputError(f"{name} must be a dictionary, such as {{concurrency: 8}}.")
    return dict(value or {})


def as_flag(name: str, value: bool | int | str) -> bool:
    """`papermill -p` passes `false` as text, which Python would take for true."""
    text = str(value).lower()
    if text not in ("true", "false", "yes", "no", "1", "0"):
        raise InputError(f"The parameter {name} must be True or False, not {value!r}.")
    return text in ("true", "yes", "1")


def output_folder(given: str | PathLike[str] | None, name: str) -> Path:
    """The folder given, or else `runs/name`: beside `notebooks/` if that is where we are."""
    if given not in (None, ""):
        return Path(str(given))
    return Path("../runs" if Path.cwd().name == "notebooks" else "runs") / name


def notebooks_folder() -> Path:
    """The checkout's, or else the copy inside an installed package."""
    package = Path(__file__).resolve().parents[1]
    return (package.parent if (package.parent / "pyproject.toml").exists() else package) / "notebooks"


def find_notebook(name: str, beside: Path) -> Path:
    """By its path, from here or from `beside`; or one of cotlab's by its name."""
    file = name if name.endswith(".ipynb") else f"{name}.ipynb"
    for folder in (beside, Path(), notebooks_folder()):
        if (folder / file).is_file():
            return (folder / file).absolute()
    ours = ", ".join(path.stem for path in sorted(notebooks_folder().glob("*.ipynb")))
    raise InputError(f"There is no notebook {name!r}. Give a path, or one of: {ours}.")


def settings_from(parameters: Mapping[str, Any], names: Iterable[str] = Settings.model_fields) -> Settings:
    """Those of a notebook's parameters that are settings. papermill passes `42` as a number, even for a text."""
    given = {name: parameters[name] for name in names if parameters.get(name) is not None}
    given |= {name: as_mapping(value, name) for name, value in given.items() if name.endswith("_options")}
    return Settings.of(given | {name: str(given[name]) for name in given.keys() & {"system", "cue", "out"}})


def run_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of `03_run_a_model` as the arguments of `cotlab.run`. A sweep's dry run reads them alike."""
    settings = settings_from(parameters)
    verbatim = as_flag("verbatim", parameters.get("verbatim", False))
    source, typed = parameters["problems"], parameters.get("answer_type")
    problems = load_problems(source, parameters["limit"], settings.seed, verbatim=verbatim, answer_type=typed)
    if shard := parameters["shard"]:
        index, count = map(int, shard.split("/")) if re.fullmatch(r"\d+/\d+", str(shard)) else (0, 0)
        if not 1 <= index <= count:
            raise InputError(f"shard names a part of the problems, as in 2/4, not {shard!r}.")
        problems = problems[index - 1 :: count]
    kinds = as_list(parameters["perturbations"])
    is_matched = settings.design == "matched" or (settings.design is None and parameters["problems"] != "release")
    if as_flag("controls", parameters["controls"]) and is_matched:
        kinds += [name for name in CONTROLS if name not in kinds]
    options = {name: parameters[name] for name in ("device", "dtype", "base_url")} | settings.model_options
    model = model_for(parameters["model"], settings.changed(model_options=options, dry_run=True))  # needs no key yet
    limit = settings.max_tokens or (None if mode_of(model, settings.thinking).thinks else QUICK_MAX_TOKENS)
    given = {"model": model, "problems": problems, "perturbations": kinds, "max_tokens": limit, "model_options": {}}
    return dict(settings) | given


def end_dry_run(needs: pd.DataFrame) -> NoReturn:
    """Shows what is still needed, and ends the notebook in the way that papermill takes for a success."""
    show(needs)
    if rendered := needs.attrs.get("rendered"):
        print(f"One request, as the model would read it:\n{rendered}")
    raise SystemExit(0)


def data_folder(given: str | PathLike[str] | None = None) -> Path:
    """The folder given, or else that of the recorded tables: beside the notebook, if it was copied out with them."""
    if given:
        return Path(str(given))
    return Path("data") if Path("data/recorded_run").is_dir() else notebooks_folder() / "data"


def say(markdown: str) -> None:
    """Prose whose numbers come from the cell."""
    display(_Prose(markdown))


class _Prose(Markdown):
    def __repr__(self) -> str:
        return str(self.data)  # nbval compares this form


def show(table: pd.DataFrame, index: bool = False) -> None:
    """A whole table, with `$` left as it is."""
    with pd.option_context("display.max_colwidth", None):
        page = table.to_html(index=index, border=0, classes="tex2jax_ignore mathjax_ignore")
        display({"text/html": page, "text/plain": table.to_string(index=index)}, raw=True)
