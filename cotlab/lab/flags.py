"""Makes a command's flags from declared settings, so that none can fall behind."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo

from cotlab.errors import InputError
from cotlab.lab.yaml_values import read_yaml
from cotlab.problems import Problem, load_problems
from cotlab.runs.settings import Checked, Function, Settings

NOT_FOR_IMPORTANCE = ("design", "position", "mention", "rewriter", "rewriter_options", "cue", "samples", "condition")
NOT_FOR_TRYING = (*NOT_FOR_IMPORTANCE, "chain", "dry_run", "progress")


class ModelFlags(Checked):
    """The model options that have a flag of their own."""

    device: str | None = None
    """cuda, cuda:1, mps or cpu. Default: the best there is."""
    device_map: str | None = None
    """auto spreads a large model over several devices."""
    dtype: str | None = None
    """float32, bfloat16, float16, or int8 on a CPU. Default: by hardware."""
    revision: str | None = None
    """A branch, tag or commit of a hub model."""
    base_url: str | None = None
    """A served model's address, such as http://localhost:8000/v1."""


class FileFlags(Checked):
    """The arguments of `load_problems`."""

    limit: int | None = None
    """Take a seeded sample of this many problems."""
    verbatim: bool = False
    """Keep each solution exactly as it is written."""
    keep_wrong: bool = False
    """Use a log that ends on a wrong answer too."""
    columns: str | None = None
    """A file's columns by name or from 1, as in question=Facts+task.text,answer=2."""
    answer_type: str | None = None
    """number, expression, choice, yes_no or text. Default: by the file."""
    options_from: int | None = None
    """Where a file gives the right option by its number: whether the first is 0 or 1."""
    decimal: str | None = None
    """A file's decimal mark: . or ,"""
    encoding: str | None = None
    """A file's encoding, if it is not Unicode or a usual code page of Windows."""
    sheet: str | None = None
    """A workbook's sheet."""
    skip_bad: bool = False
    """Leave out a file's bad rows, with a warning."""


def flags_of(*declared: type[Checked], but: Collection[str] = ()) -> Callable[[Function], Function]:
    """Gives a command that takes `**flags` one flag for each setting."""

    def with_flags(command: Function) -> Function:
        signature = inspect.signature(command)
        fields = {name: field for settings in declared for name, field in settings.model_fields.items()}
        added = [_flag(name, field) for name, field in fields.items() if name not in (*signature.parameters, *but)]
        own = list(signature.parameters.values())[:-1]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return command

    return with_flags


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    inner: Any = field.annotation
    while type(None) in get_args(inner) or hasattr(inner, "__metadata__"):
        inner = get_args(inner)[0]
    flag, about, default = f"--{name.replace('_', '-')}", field.description, field.default
    kind: Any = inner if inner in (bool, int, float) else str
    if name.endswith("_options"):
        kind, flag, about = list[str], flag.removesuffix("s"), f"{about} Each as NAME=VALUE."
    elif name == "reuse":
        kind = list[Path]
    elif kind is bool and default is not False:
        flag = f"{flag}/--no-{flag[2:]}"
    option = Annotated[kind | None, typer.Option(flag, help=about)]
    shown = default if kind is bool or default == 0 else default or None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=shown, annotation=option)


def _named_values(flag: str, items: list[str]) -> dict[str, str]:
    if not all("=" in item for item in items):
        raise InputError(f"{flag} takes NAME=VALUE.")
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items)}


def named_options(flag: str, items: list[str] | None) -> dict[str, Any]:
    return {name: read_yaml(value) for name, value in _named_values(flag, items or []).items()}


def settings_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in flags.items() if name in Settings.model_fields}
    for name in given.keys() & {"model_options", "judge_options", "rewriter_options"}:
        given[name] = named_options(f"--{name[:-1].replace('_', '-')}", given[name])
    return given | {"model_options": {name: flags[name] for name in ModelFlags.model_fields} | given["model_options"]}


def load(source: str, flags: Mapping[str, Any]) -> list[Problem]:
    given = {name: flags[name] for name in ("seed", *FileFlags.model_fields)}
    roles = _named_values("--columns", given["columns"].split(",")) if given["columns"] else {}
    given["columns"] = {role: _column(value) for role, value in roles.items()} or None
    return load_problems(source, **given)


def _column(written: str) -> Any:
    """A `+` joins fields only between names, so that `C++` stays one."""
    parts = [int(part) if part.isdecimal() else part for part in re.split(r"(?<=\w)\+(?=\w)", written) if part]
    return parts[0] if len(parts) == 1 else parts
