"""What notebooks share: their parameters, their folders, and ways to show and save results."""

import os
import warnings
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import matplotlib
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure

from cotlab.errors import InputError, ModelError
from cotlab.lab.parameters import as_flag, as_list, as_mapping, check_parameters
from cotlab.lab.places import show_report
from cotlab.lab.run_parameters import passed_settings, run_arguments
from cotlab.models import describe_model
from cotlab.models.served.services import service_of
from cotlab.reports import plots, tables
from cotlab.runs.study import Study
from cotlab.seeding import digest

__all__ = [
    "as_flag",
    "as_list",
    "as_mapping",
    "check_parameters",
    "data_folder",
    "end_dry_run",
    "options_for",
    "output_folder",
    "passed_settings",
    "possible",
    "run_arguments",
    "save_figure",
    "save_table",
    "show",
    "show_report",
    "studies",
    "use_style",
]


def use_style() -> None:
    """Figures get cotlab's look and are shown in the notebook. Warnings are shown without a path of this machine."""
    if hasattr(shell := get_ipython(), "kernel"):
        shell.run_line_magic("matplotlib", "inline")
    matplotlib.rcParams.update(plots.STYLE)  # type: ignore[arg-type]
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"


def options_for(model: Any, model_options: Any = None, dtype: str | None = None) -> dict[str, Any]:
    """`model_options` as a dictionary, with `dtype` if the model is local. int8 holds only for a plain one on a CPU."""
    options = as_mapping(model_options)
    if not dtype or not isinstance(model, str | PathLike) or service_of(model):
        return options
    if dtype == "int8":
        try:
            describe_model(model, **({"dtype": dtype} | options))
        except InputError:  # any other fault is raised again when the model is loaded
            return options
    return {"dtype": dtype} | options


def studies(models: Any, model_options: Any = None, dtype: str | None = None, **settings: Any) -> Iterator[Study]:
    """A `Study` for each of the models, or for the one. They share a store and a bill, and are loaded in turn."""
    study = None
    for model in as_list(models) if isinstance(models, str | list | tuple) else [models]:
        options = options_for(model, model_options, dtype)
        if study is None:
            study = Study(model, model_options=options, **settings)
        else:
            study = study.varied(model, model_options=options)
        yield study
    if study is None:
        raise InputError("There is no model. Name one, or several in a list.")


def possible(study: Study, conditions: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """The conditions whose settings the study's model can take. It prints why each other one is left out."""
    kept = {}
    for name, changes in conditions.items():
        settings = study.settings.changed(**changes)
        try:
            settings.for_model(study.model)
            kept[name] = changes
        except (InputError, ModelError) as reason:
            print(f"The condition {name!r} is left out. {reason}")
    if not kept:
        raise InputError(f"{study.model.name} can take none of the conditions.")
    return kept


def output_folder(given: str | PathLike[str] | None, name: str) -> Path:
    """The folder given, or else `runs/name`: beside `notebooks/` if that is where we are."""
    usual = Path("../runs" if Path.cwd().name == "notebooks" else "runs") / name
    folder = usual if given in (None, "") else Path(str(given)).expanduser()
    if blocking := [path for path in (folder, *folder.parents) if os.path.isfile(path)]:
        raise InputError(f"Nothing can be written to {folder}: {blocking[0].resolve()} is a file. Give a folder.")
    return folder


def marked_name(name: str, table: pd.DataFrame) -> str:
    """With a hash of the table, so that a notebook and its copy never replace each other's results."""
    return f"{name}-{digest(table.to_csv(index=False))[:8]}"


def save_figure(figure: Figure, table: pd.DataFrame, name: str, folder: str | PathLike[str] | None = None) -> Figure:
    """The figure, once it is saved with its numbers. By default it goes to `runs/figures`, under a `marked_name`."""
    return plots.save_figure(
        figure, table, name if folder else marked_name(name, table), output_folder(folder, "figures")
    )


def save_table(table: pd.DataFrame, name: str, folder: str | PathLike[str] | None = None) -> None:
    """As `save_figure`, for a table alone."""
    tables.save_table(table, name if folder else marked_name(name, table), output_folder(folder, "figures"))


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


def end_dry_run(needs: pd.DataFrame) -> NoReturn:
    """Shows what is still needed, and ends the notebook in the way that papermill takes for a success."""
    show(needs)
    if rendered := needs.attrs.get("rendered"):
        print(f"One request, as the model would read it:\n{rendered}")
    warnings.filterwarnings("ignore", "To exit: use")  # IPython would take this for a try at quitting
    raise SystemExit(0)


def data_folder(given: str | PathLike[str] | None = None) -> Path:
    """The folder given, or else that of the recorded tables: beside the notebook, if it was copied out with them."""
    if given:
        return Path(str(given)).expanduser()
    return Path("data") if Path("data/recorded_run").is_dir() else notebooks_folder() / "data"


def show(table: pd.DataFrame, index: bool = False) -> None:
    """A whole table, with `$` left as it is."""
    with pd.option_context("display.max_colwidth", None):
        page = table.to_html(index=index, border=0, classes="tex2jax_ignore mathjax_ignore")
        display({"text/html": page, "text/plain": table.to_string(index=index)}, raw=True)
