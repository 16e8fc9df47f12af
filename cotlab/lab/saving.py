"""The form in which a notebook is committed. `python -m cotlab.lab.saving NOTEBOOK...` puts notebooks in that form."""

import json
import re
import sys
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import nbformat

from cotlab.lab.places import PASSING

KERNEL_METADATA = ("kernelspec", "language_info")
_ELAPSED = re.compile(r"\[\d\d:\d\d[<,]")  # as tqdm writes it


def _lasting(outputs: list[Any], checkout: Path) -> Any:
    """The outputs without warnings, bars, widgets and our paths. Printed pieces are joined, as JupyterLab does."""
    kept: list[Any] = []
    for output in outputs:
        widget = output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        is_a_bar = widget and _ELAPSED.search(output.data.get("text/plain", ""))
        if is_a_bar or output.get("name") == "stderr" or PASSING in output.get("metadata", {}):
            continue
        if kept and output.output_type == kept[-1].output_type == "stream":
            kept[-1].text += output.text
        else:
            kept.append(output)
    text = json.dumps(kept)
    for form in (str(checkout), escape(str(checkout))):
        text = text.replace(json.dumps(form)[1:-1], "…")
    return nbformat.from_dict(json.loads(text))


def save(notebook: Any, path: Path) -> None:
    """Keeps what a reader needs, and drops what differs from run to run."""
    cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for cell in cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    for count, cell in enumerate((cell for cell in cells if cell.cell_type == "code"), start=1):
        cell.outputs = _lasting(cell.outputs, path.resolve().parents[1])
        for counted in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            counted.execution_count = count
    notebook.cells = cells
    notebook.metadata = {name: notebook.metadata[name] for name in KERNEL_METADATA}
    path.write_text(nbformat.writes(nbformat.from_dict(notebook)) + "\n", encoding="utf-8", newline="\n")


def keep_metadata(model: dict[str, Any], path: str, contents_manager: Any) -> None:
    """A pre-save hook for JupyterLab, which would write the reader's version of Python into each notebook it opens."""
    if model["type"] == "notebook":
        with suppress(OSError, ValueError, KeyError):  # a new notebook has nothing to keep
            stored = json.loads((Path(contents_manager.root_dir) / path.lstrip("/")).read_bytes())["metadata"]
            metadata = model["content"]["metadata"]
            if metadata["kernelspec"]["name"] == stored["kernelspec"]["name"]:
                metadata |= {name: stored[name] for name in KERNEL_METADATA}


if __name__ == "__main__":
    for given in map(Path, sys.argv[1:]):
        save(nbformat.read(given, as_version=4), given)
