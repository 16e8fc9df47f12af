"""A one-file HTML page of tables and figures, each of which is also saved for a paper."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from cotlab.errors import RunFolderError
from cotlab.judges import JUDGES
from cotlab.reports import glossary
from cotlab.reports.cases import case_html, reply_html
from cotlab.reports.latex import to_latex
from cotlab.reports.plots import save_pdf
from cotlab.reports.run import significant
from cotlab.reports.tables import percent, points, printable, save_table
from cotlab.runs.folder import RunFolder, clear_files_of, files_of
from cotlab.stats.importance import NOTABLE


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    rows: pd.DataFrame
    """As they are shown. The first column names the row."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """What each column is, in a few plain words that stand under its name."""
    data: pd.DataFrame | None = None
    """The unrounded numbers, which the CSV file has in place of the rows."""

    def save(self, folder: Path) -> None:
        save_table(self.rows if self.data is None else self.data, f"table_{self.name}", folder)
        (folder / f"table_{self.name}.tex").write_text(printable(to_latex(self.rows)), "utf-8", newline="\n")


@dataclass(frozen=True)
class Chart:
    name: str
    figure: Figure
    data: pd.DataFrame

    @cached_property
    def png(self) -> bytes:
        image = io.BytesIO()
        self.figure.savefig(image, format="png", dpi=180)
        return image.getvalue()

    @property
    def address(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()

    def save(self, folder: Path) -> None:
        save_table(self.data, f"figure_{self.name}", folder)
        (folder / f"figure_{self.name}.png").write_bytes(self.png)
        save_pdf(self.figure, folder / f"figure_{self.name}.pdf")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
    )
    filters = [percent, points, significant, case_html, reply_html, glossary.listed, glossary.counted]
    templates.filters |= {function.__name__: function for function in filters} | {"number": "{:,}".format}
    templates.globals |= {"say": sentences, "glossary": glossary, "own_judges": JUDGES, "notable": NOTABLE}
    return templates


def render(template: str, **values: Any) -> str:
    return printable(_templates().get_template(f"{template}.html.jinja").render(**values))


def sentences(macro: str, *arguments: Any) -> str:
    """What a macro of `sentences.jinja` says, as plain text on one line."""
    return " ".join(getattr(_templates().get_template("sentences.jinja").module, macro)(*arguments).split())


def write_page(path: str | PathLike[str], template: str, **values: Any) -> None:
    """Writes `NAME.html`, and into `NAME_files/` each table and chart among the values or in a list among them."""
    page = Path(path).expanduser()
    folder = files_of(page)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        RunFolder(page.parent).write(page.name, render(template, **values, files=folder.name))
        clear_files_of(page)  # an earlier page's could be taken for this one's
        for value in values.values():
            for part in value if isinstance(value, list) else [value]:
                if isinstance(part, Chart) or (isinstance(part, Table) and not part.rows.empty):
                    part.save(folder)
    except OSError as error:
        raise RunFolderError(f"Cannot write to {folder} ({error.strerror}). Choose another folder.") from error
