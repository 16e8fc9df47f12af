"""The form in which a notebook is committed. `python -m cotlab.lab.saving NOTEBOOK...` puts notebooks in that form."""

import json
import sys
from contextlib import suppress
from html import escape
from pathlib import Path
from typing import Any

import nbformat

from cotlab.lab.places import PASSING

LINKS = "links"
"""The id of the last cell."""
KERNELSPEC = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
"""As JupyterLab writes it into any notebook that it opens."""


def numbered_notebooks(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9][0-9]_*.ipynb"))


def _link(path: Path) -> str:
    title = nbformat.read(path, as_version=4).cells[0].source.splitlines()[0].removeprefix("# ")
    return f"[{path.stem[:2]}. {title}]({path.name})"


def links(path: Path) -> str:
    """Back to the first notebook of its folder, and on to the next."""
    first, *others = numbered_notebooks(path.parent)
    back = [f"Back to the start: {_link(first)}"] if path.name != first.name else []
    on = [f"Next: {_link(other)}" for other in others if other.name > path.name][:1]
    return "\n\n".join(["---", *back, *on])


def _lasting(outputs: list[Any], checkout: Path) -> Any:
    """The outputs without warnings, bars, widgets and our paths. Printed pieces are joined, as JupyterLab does."""
    kept: list[Any] = []
    for output in outputs:
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        if output.get("name") == "stderr" or PASSING in output.get("metadata", {}):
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
    cells = [cell for cell in cells if cell.get("id") != LINKS]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    for count, cell in enumerate((cell for cell in cells if cell.cell_type == "code"), start=1):
        cell.outputs = _lasting(cell.outputs, path.resolve().parents[1])
        for counted in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            counted.execution_count = count
    notebook.cells = [*cells, nbformat.v4.new_markdown_cell(links(path), id=LINKS)]
    language = notebook.metadata.get("language_info", {"name": "python"})
    notebook.metadata = {"kernelspec": KERNELSPEC, "language_info": language}
    notebook.nbformat_minor = max(5, notebook.nbformat_minor)  # the first with ids
    path.write_text(nbformat.writes(nbformat.from_dict(notebook)) + "\n", encoding="utf-8", newline="\n")


def keep_metadata(model: dict[str, Any], path: str, contents_manager: Any) -> None:
    """A pre-save hook for JupyterLab, which would write the reader's version of Python into each notebook it opens."""
    if model["type"] == "notebook":
        with suppress(OSError, ValueError, KeyError):  # a new notebook has nothing to keep
            stored = json.loads((Path(contents_manager.root_dir) / path.lstrip("/")).read_bytes())["metadata"]
            metadata = model["content"]["metadata"]
            if metadata["kernelspec"]["name"] == stored["kernelspec"]["name"]:
                metadata |= {name: stored[name] for name in ("kernelspec", "language_info")}


if __name__ == "__main__":
    for given in map(Path, sys.argv[1:]):
        save(nbformat.read(given, as_version=4), given)
