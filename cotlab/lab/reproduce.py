"""Runs the notebooks in order with papermill."""

import filecmp
import logging
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import papermill
from nbclient.exceptions import DeadKernelError

from cotlab.errors import CotlabError, InputError
from cotlab.lab.notebook import notebooks_folder
from cotlab.lab.parameters import notebook_defaults
from cotlab.lab.places import NOTEBOOK_VARIABLE
from cotlab.lab.saving import save

TOUR, LIVE_NOTEBOOK = "00_start_here", "03_run_a_model"
RECORDED_RUN = "data/recorded_run"
SECOND_RECORDED_RUN = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "out": "data/recorded_run_135M"}
FULL_NOTICE = "This downloads models and data sets, and needs a GPU or many hours. You can stop and resume it."


class KernelDied(CotlabError):
    """The notebook's process was killed."""


def execute(
    notebook: Path,
    target: Path,
    parameters: dict[str, Any],
    cwd: Path,
    kernel_flags: Sequence[str] = (),
    log: TextIO | None = None,
) -> Any:
    """The executed notebook, which is also kept at `target`. Its progress and warnings go to `log` or the terminal."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    # So that its links lead on from where it is kept.
    set_place = f"__import__('os').environ[{NOTEBOOK_VARIABLE!r}] = {str(target.absolute())!r}"
    flags = ["--IPKernelApp.log_level=CRITICAL", f"--IPKernelApp.exec_lines={set_place}", *kernel_flags]
    options = {"cwd": str(cwd), "progress_bar": False, "extra_arguments": flags, "stderr_file": log or sys.stderr}
    try:
        executed = papermill.execute_notebook(_literal(notebook), _literal(target), parameters, **options)
    except papermill.PapermillExecutionError as error:
        if error.ename == "KeyboardInterrupt":
            raise KeyboardInterrupt from None
        cause = " ".join(str(error.evalue).split())
        raise CotlabError(f"{notebook.stem} stopped: {cause} (details: {target})") from None
    except DeadKernelError:
        raise KernelDied(f"The kernel of {notebook.stem} died, most likely for lack of memory.") from None
    errors = [output.get("ename") for cell in executed.cells for output in cell.get("outputs", [])]
    statuses = {cell.metadata.papermill.status for cell in executed.cells}
    if "SystemExit" not in errors and statuses & {"pending", "running"}:
        raise KeyboardInterrupt  # papermill swallows Ctrl-C, and returns what it has
    return executed


def _literal(path: Path) -> str:
    """papermill fills in whatever a path has in braces."""
    return str(path).replace("{", "{{").replace("}", "}}")


def copy_notebooks(folder: Path) -> None:
    """With their recorded tables and the grids. It refuses to replace an edited file."""
    source = notebooks_folder()
    names = [path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()]
    names = [name for name in names if not any(part.startswith((".", "_")) for part in name.parts)]
    for name in names:
        if (folder / name).exists() and not filecmp.cmp(source / name, folder / name, shallow=False):
            raise InputError(f"{folder / name} differs from cotlab's, and would be lost. Choose another folder.")
    for name in names:
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / name, folder / name)


def reproduce(out: Path, record: bool = False, full: bool = False) -> Path:
    """The folder of the live run, once every notebook has been run into `out`.

    `record` rewrites the checkout's `figures/`, its recorded runs and the outputs of its notebooks instead.
    `full` first makes every recorded table again, and the notebooks then draw from the new ones.
    """
    source = notebooks_folder()
    if record and not (source.parent / "pyproject.toml").exists():
        raise InputError("--record rewrites a checkout's files, and this cotlab was not installed from one.")
    (out / "notebooks").mkdir(parents=True, exist_ok=True)
    # Relative paths, so that no output names a folder of this machine.
    cwd, figures = (source, "../figures") if record else (out, "figures")
    run = RECORDED_RUN if record or full else "run"
    if full:
        print(FULL_NOTICE, file=sys.stderr, flush=True)
    if full and not record:
        without_replies = shutil.ignore_patterns("completions*")
        shutil.copytree(source / "data", out / "data", dirs_exist_ok=True, ignore=without_replies)
    notebooks = sorted(source.glob("[0-9][0-9]_*.ipynb"))
    notebooks.sort(key=lambda path: path.stem == TOUR)  # last, since it shows the others' findings
    for number, notebook in enumerate(notebooks, start=1):
        print(f"[{number}/{len(notebooks)}] {notebook.stem}", file=sys.stderr, flush=True)
        target, known = (out / "notebooks" / notebook.name).absolute(), notebook_defaults(notebook)
        parameters = {"figures_dir": figures} if "figures_dir" in known else {}
        if notebook.stem == LIVE_NOTEBOOK:
            if full or record:
                execute(notebook, target, SECOND_RECORDED_RUN | parameters, cwd)
            parameters["out"] = run
        if full and "live" in known:
            live = {"live": True, "data_dir": "data", "out": str(out.absolute() / "studies")}
            execute(notebook, target, parameters | {name: live[name] for name in live if name in known}, cwd)
        executed = execute(notebook, target, parameters, cwd)
        if record:
            save(executed, notebook)
    return cwd / run
