"""The notebooks' cells, and a real kernel to run them in."""

import re
import warnings
from contextlib import chdir
from pathlib import Path
from unittest import mock

import matplotlib
import nbformat

ROOT = Path(__file__).parents[2]
NOTEBOOKS = {path.stem[:2]: path for path in sorted(ROOT.glob("notebooks/[0-9][0-9]_*.ipynb"))}
STUDIES = ["09", "10", "11", "12", "13", "14", "15"]


def code_cells(path):
    return [cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]


def place_of(text, path):
    """The place of the one code cell that holds this text, among all the notebook's cells."""
    cells = nbformat.read(path, as_version=4).cells
    (place,) = (i for i, cell in enumerate(cells) if cell.cell_type == "code" and text in cell.source)
    return place


def with_values(parameters, **values):
    """The parameters cell, edited as its user would edit it."""
    for name, value in values.items():
        assignment = rf"(?m)^{name} = .*(?:\n[ \]].*)*"  # a list may take several lines
        parameters, count = re.subn(assignment, lambda _, new=f"{name} = {value!r}": new, parameters)
        assert count == 1, name
    return parameters


def run_here(number, folder, **values):
    """The notebook's names at its end. It runs in this process, which saves a kernel's start and its imports."""
    parameters, *cells = code_cells(NOTEBOOKS[number])
    names = {}
    exec(parameters, names)
    assert values.keys() <= names.keys()
    names |= values
    # The notebook changes both of these.
    with chdir(folder), matplotlib.rc_context(), mock.patch("warnings.formatwarning", warnings.formatwarning):
        for cell in cells:
            exec(cell, names)
    return names


def text_of(outputs):
    forms = (output.get("data", {"text/plain": output.get("text", "")}) for output in outputs)
    return "\n".join(text for form in forms for kind, text in form.items() if kind.startswith("text/"))


class Kernel:
    def __init__(self, client):
        self.client = client

    def _outputs(self, cell):
        messages = []
        self.client.execute_interactive(cell, output_hook=messages.append, timeout=300)
        return [message["content"] for message in messages]

    def run(self, *cells):
        """All the text that they show. None may fail."""
        outputs = [output for cell in cells for output in self._outputs(cell)]
        assert [output["traceback"] for output in outputs if "traceback" in output] == []
        return text_of(outputs)

    def run_until_exit(self, *cells):
        """The text of the cell that ends the notebook early, as a dry run does."""
        outputs = next(each for each in map(self._outputs, cells) if any("ename" in output for output in each))
        assert [(output["ename"], output["evalue"]) for output in outputs if "ename" in output] == [("SystemExit", "0")]
        return text_of(outputs)

    def run_notebook(self, path, **values):
        """All its cells, with these values in its parameters cell."""
        parameters, *others = code_cells(path)
        return self.run(with_values(parameters, **values), *others)

    def error(self, *cells):
        """The first error, which must be one line."""
        tracebacks = (output["traceback"] for cell in cells for output in self._outputs(cell) if "traceback" in output)
        (line,) = "\n".join(next(tracebacks)).splitlines()
        return line
