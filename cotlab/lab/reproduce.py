"""Runs the notebooks in order with papermill."""

import filecmp
import logging
import os
import re
import shutil
import sys
import time
from pathlib import Path
from typing import Any

import papermill
import yaml

from cotlab.errors import CotlabError, InputError, RunFolderError
from cotlab.lab.notebook import notebooks_folder
from cotlab.lab.places import NOTEBOOK_VARIABLE
from cotlab.lab.saving import numbered_notebooks, save

MAP_NOTEBOOK, LIVE_NOTEBOOK = "00_start_here", "03_run_a_model"
RECORDED_RUN = "data/recorded_run"
SECOND_RECORDED_RUN = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "out": "data/recorded_run_135M"}
FULL_NOTICE = (
    "This makes every recorded table again, which takes many hours and 12 GB on two cores, and less on a GPU. "
    "It downloads four models (10.6 GB) and the data sets. Stop it at any time: the same command goes on."
)


class KernelDied(CotlabError):
    """The notebook's process was killed."""


def execute(notebook: Path, target: Path, parameters: dict[str, Any], cwd: Path) -> Any:
    """Runs one notebook and keeps it at `target`. Its progress bar and its warnings reach the terminal."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    outer = os.environ.get(NOTEBOOK_VARIABLE, "")
    os.environ[NOTEBOOK_VARIABLE] = str(target.absolute())  # so that its links lead on from where it is kept
    try:
        executed = papermill.execute_notebook(
            _literal(notebook),
            _literal(target),
            parameters,
            cwd=str(cwd),
            progress_bar=False,
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
            stderr_file=sys.stderr,
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "KeyboardInterrupt":
            raise KeyboardInterrupt from None
        raise CotlabError(
            f"{notebook.stem} stopped: {' '.join(str(error.evalue).split())} (details: {target})"
        ) from None
    except RuntimeError as error:
        if type(error).__name__ != "DeadKernelError":
            raise
        raise KernelDied(
            f"The kernel of {notebook.stem} died, most likely for lack of memory. Free some and run this again."
        ) from None
    finally:
        os.environ[NOTEBOOK_VARIABLE] = outer
    ended_itself = any(
        output.get("ename") == "SystemExit" for cell in executed.cells for output in cell.get("outputs", [])
    )
    if not ended_itself and any(
        cell.metadata.get("papermill", {}).get("status") in ("pending", "running") for cell in executed.cells
    ):
        raise KeyboardInterrupt  # papermill swallows Ctrl-C, and returns what it has
    return executed


def _literal(path: Path) -> str:
    """papermill fills in whatever a path has in braces."""
    return str(path).replace("{", "{{").replace("}", "}}")


def copy_notebooks(folder: Path) -> None:
    source = notebooks_folder()
    files = [
        p
        for p in sorted(source.rglob("*"))
        if p.is_file() and not re.search(r"(^|/)[._]", p.relative_to(source).as_posix())
    ]
    targets = {path: folder / path.relative_to(source) for path in files}
    if edited := [new for old, new in targets.items() if new.exists() and not filecmp.cmp(old, new, shallow=False)]:
        raise InputError(f"{edited[0]} differs from cotlab's, and would be lost. Choose another folder.")
    try:
        for old, new in targets.items():
            if not new.exists():
                new.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(old, new)
    except OSError as error:
        raise InputError(f"Cannot write to {folder} ({error.strerror}). Choose another folder.") from error


def recordings_of(notebook: Path) -> list[dict[str, Any]]:
    """The parameters of each run that makes some of its tables. Those that are not its defaults are in files."""
    files = sorted((notebook.parent / "recordings").glob(f"{notebook.name[:2]}_*.yaml"))
    found = [yaml.safe_load(file.read_bytes()) for file in files]
    return found if any("part" not in each for each in found) else [{}, *found]


def reproduce(out: Path, record: bool = False, full: bool = False) -> Path:
    """Runs every notebook into `out`, and returns the folder of the live run.

    `record` rewrites the checkout's `figures/`, its recorded run and the outputs of its notebooks instead.
    `full` first makes every recorded table again, and the notebooks then draw from the new ones.
    """
    source = notebooks_folder()
    if record and not (source.parent / "pyproject.toml").exists():
        raise InputError("--record rewrites a checkout's files, and this cotlab was not installed from one.")
    try:
        (out / "notebooks").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunFolderError(f"Cannot write to the output folder {out} ({error.strerror}). Choose another.") from error
    # Relative paths, so that no output names a folder of this machine.
    cwd, run, figures = (source, RECORDED_RUN, "../figures") if record else (out, "run", "figures")
    notebooks = numbered_notebooks(source)
    if full:
        print(FULL_NOTICE, file=sys.stderr, flush=True)
    if full and not record:
        run = RECORDED_RUN
        shutil.copytree(
            source / "data", out / "data", dirs_exist_ok=True, ignore=shutil.ignore_patterns("completions*")
        )
    if full or record:
        notebooks.sort(key=lambda notebook: notebook.stem == MAP_NOTEBOOK)  # it shows what the others have found
    for number, notebook in enumerate(notebooks, start=1):
        print(f"[{number}/{len(notebooks)}] {notebook.stem}", file=sys.stderr, flush=True)
        began = time.monotonic()
        target = (out / "notebooks" / notebook.name).absolute()
        known, is_live = papermill.inspect_notebook(_literal(notebook)), notebook.stem == LIVE_NOTEBOOK
        aside = {"figures_dir": str(out.absolute() / "figures")}
        if is_live and (full or record):
            execute(notebook, target, SECOND_RECORDED_RUN | aside, cwd)
        if full and "rebuild" in known:
            replies = {"live": True, "out": str(out.absolute() / "studies")} if "live" in known else {}
            for recording in recordings_of(notebook):
                execute(notebook, target, recording | {"rebuild": True, "data_dir": "data"} | aside | replies, cwd)
        parameters = ({"figures_dir": figures} if "figures_dir" in known else {}) | ({"out": run} if is_live else {})
        executed = execute(notebook, target, parameters, cwd)
        if record:
            save(executed, notebook)
        print(f"      done in {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
    return cwd / run
