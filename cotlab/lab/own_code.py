"""A user's model or kind on the command line, where it is named `python:module.name`. No file ever names one."""

import importlib
import os
import sys
from typing import Any

from cotlab.errors import InputError, first_line
from cotlab.models.adapter import Adapter

PREFIX = "python:"


def named_object(name: str) -> Any:
    """What `python:module.name` names, also in the current folder. Any other name is returned as it is."""
    if not name.startswith(PREFIX):
        return name
    module, _, attribute = name.removeprefix(PREFIX).rpartition(".")
    if not all(part.isidentifier() for part in (*module.split("."), attribute)):
        raise InputError(f"{name!r} names nothing. For `Pipeline` in the file mine.py, write {PREFIX}mine.Pipeline.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {module} for {name} from {os.getcwd()} ({first_line(error)}).") from error
    if not hasattr(found, attribute):
        raise InputError(f"{name} names nothing: {found.__file__} has no `{attribute}`.")
    return getattr(found, attribute)


def named_model(name: str) -> Any:
    """As `named_object`. A class, or a function that makes the model, is called with no arguments."""
    if not name.startswith(PREFIX):
        return name
    found = named_object(name)
    is_a_maker = isinstance(found, type) or (callable(found) and not hasattr(found, "complete"))
    return Adapter(found() if is_a_maker else found)
