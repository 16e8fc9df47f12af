"""Tells a notebook's reader where its files are read and written. Outside a kernel it says nothing."""

import os
import sys
from html import escape
from os import PathLike
from pathlib import Path
from urllib.parse import quote

NOTEBOOK_VARIABLE = "JPY_SESSION_NAME"
"""Jupyter gives a kernel its notebook's path in this environment variable."""
PASSING = "cotlab_passing"
"""In an output's metadata: it links to a report that the readers of a committed notebook do not have."""


def tell(text: str, link: Path | None = None) -> None:
    ipython = sys.modules.get("IPython")
    if not hasattr(ipython and ipython.get_ipython(), "kernel"):
        return
    from IPython.display import display

    page = escape(text) + (f' <a href="{escape(_address(link))}">Open the report</a>' if link else "")
    forms = {"text/plain": text, "text/html": f'<p class="tex2jax_ignore mathjax_ignore">{page}</p>'}
    display(forms, raw=True, metadata={PASSING: True} if link else {})


def _whole(path: str | PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _address(path: Path) -> str:
    """From the notebook's folder, which is the only sort of link to a file that JupyterLab follows."""
    notebook = Path(os.environ.get(NOTEBOOK_VARIABLE, ""))
    folder = _whole(notebook.parent if notebook.is_absolute() else ".")
    return quote(Path(os.path.relpath(path, folder)).as_posix()) if path.drive == folder.drive else path.as_uri()


def show_report(report: str | PathLike[str], replaces: bool = False) -> None:
    earlier = " It replaces the report of an earlier run. To keep both, give each run its own out folder."
    tell(f"The report is {_whole(report)}.{earlier if replaces else ''}", link=_whole(report))
