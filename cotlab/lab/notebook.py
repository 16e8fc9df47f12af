"""What every notebook needs: checked parameters, its folders, and ways to show text and tables."""

import os
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import matplotlib
import pandas as pd
from IPython import get_ipython
from IPython.display import Markdown, display

from cotlab.errors import DataError, InputError
from cotlab.lab.cells import assigned_names
from cotlab.lab.kernel import follow
from cotlab.lab.parameters import (  # noqa: F401  notebooks take these from here
    NEEDED_BY_A_RUN,
    RUN,
    STUDY,
    as_flag,
    as_list,
    as_mapping,
    check_names,
    require,
    settings_from,
)
from cotlab.lab.places import show_report, tell_inputs, tell_output  # noqa: F401
from cotlab.models.thinking import mode_of
from cotlab.perturbations import CONTROLS
from cotlab.problems import load_problems
from cotlab.problems.sources import is_path
from cotlab.reports.plots import STYLE
from cotlab.runs.ask import model_for
from cotlab.runs.settings import QUICK_MAX_TOKENS


def start(namespace: dict[str, Any], ci: Mapping[str, Any] | None = None, known: Collection[str] | None = None) -> None:
    """Call with `globals()` in the setup cell, which follows the parameters.

    `known` has the parameters' names, so that a misspelt one is refused. `ci` has the tiny defaults for
    `COTLAB_PROFILE=ci`.
    """
    tiny = dict(ci or {})
    if shell := get_ipython():
        watch = follow(shell, known)
        check_names(watch, known)
        first = {name: watch.first_values.setdefault(name, namespace.get(name)) for name in tiny}
        chosen = assigned_names(watch.injected) + [name for name in tiny if namespace.get(name) != first[name]]
        tiny = {name: value for name, value in tiny.items() if name not in chosen}
        shell.run_line_magic("matplotlib", "inline")
    if os.environ.get("COTLAB_PROFILE") == "ci":
        namespace.update(tiny)
    tell_inputs(_input_paths(namespace))
    matplotlib.rcParams.update(STYLE)  # type: ignore[arg-type]
    # A warning's usual form begins with a path of this machine, which has no place in a saved notebook.
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"


def _input_paths(parameters: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    names_a_path: dict[str, Callable[[str], bool]] = {
        "model": lambda text: text.startswith((".", "~")) or os.path.isdir(text),
        "problems": is_path,
        "examples": lambda text: not text.lstrip().startswith("["),
    } | dict.fromkeys(["runs", "reuse", "data_dir"], bool)
    for name, is_one in names_a_path.items():
        given = parameters.get(name)
        is_many = name in ("runs", "reuse") and isinstance(given, str | list | tuple)
        for value in as_list(given) if is_many else [given]:
            if isinstance(value, PathLike) or (isinstance(value, str) and is_one(value)):
                yield name, str(value)


def folder_for(given: str | PathLike[str] | None, name: str) -> Path:
    """The folder given, or else `runs/name`: beside `notebooks/` if that is where we are."""
    if given not in (None, ""):
        return Path(str(given)).expanduser()
    return Path("../runs" if Path.cwd().name == "notebooks" else "runs") / name


def output_folder(given: str | PathLike[str] | None, name: str) -> Path:
    """As `folder_for`, and tells the reader where that is."""
    folder = folder_for(given, name)
    what = "Figures" if name == "figures" else "Results"
    if blocking := [path for path in (folder, *folder.parents) if os.path.isfile(path)]:
        raise InputError(f"{what} cannot be written to {folder}: {blocking[0].resolve()} is a file. Give a folder.")
    tell_output(what, folder)
    return folder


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


def run_arguments(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters of `03_run_a_model` as the arguments of `cotlab.run`. A sweep's dry run reads them alike."""
    require(parameters, NEEDED_BY_A_RUN, RUN)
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
        return Path(str(given)).expanduser()
    return Path("data") if Path("data/recorded_run").is_dir() else notebooks_folder() / "data"


def recorded_file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise DataError(
            f"{folder.resolve() / name} is missing. Check data_dir, or run this notebook with rebuild=True."
        )
    return folder / name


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
