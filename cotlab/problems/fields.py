"""A record's fields: their names and their values in plain forms."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from cotlab.problems.rows import MAX_FIELD_CHARACTERS, BadRow

_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


def simple_name(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


@lru_cache(maxsize=1024)
def path_of(field: Any) -> tuple[str, ...]:
    """The simple names in a dotted one. `question.text` is the question itself."""
    path = tuple(map(simple_name, str(field).strip(". ").split(".")))
    return path[:-1] if path[1:] and path[-1] in ("text", "stem", "value", "content") else path


def plain(value: Any) -> Any:
    """Python's own type for one of NumPy's, and None for what is missing."""
    value = value.tolist() if hasattr(value, "tolist") and not hasattr(value, "is_integer") else value
    if type(value).__name__ in ("NAType", "NaTType") or (not isinstance(value, list | Mapping) and value != value):
        return None
    return list(value) if isinstance(value, tuple) else value


def turns_by_speaker(messages: list[Any]) -> dict[Any, Any]:
    """What each speaker says, if this is a chat in which none speaks twice."""
    said = {}
    for message in messages:
        speaker = message.get("role", message.get("from")) if isinstance(message, Mapping) else None
        if not isinstance(speaker, str):
            return {}
        content = plain(message.get("content", message.get("value")))
        if isinstance(content, list) and all(isinstance(part, Mapping) and "text" in part for part in content):
            content = [part["text"] for part in content]
        said[_SPEAKERS.get(speaker, speaker)] = content
    return said if len(said) == len(messages) else {}


def field_with_calls(record: Any) -> Any:
    """The first field that is a chat in which a tool is called, or None."""
    for field, value in record.items() if isinstance(record, Mapping) else ():
        messages = None if isinstance(value, str) else plain(value)
        for message in messages if isinstance(messages, list) else ():
            is_message = isinstance(message, Mapping) and "role" in message
            if is_message and (message["role"] in ("tool", "function") or plain(message.get("tool_calls"))):
                return field
    return None


def cell(record: Mapping[Any, Any], field: Any) -> Any:
    """A value without stray white space. None for every kind of empty cell."""
    value = record.get(field)
    if not isinstance(value, str | list):
        return value
    parts = [value] if isinstance(value, str) else value
    if (length := sum(len(part) for part in parts if isinstance(part, str))) > MAX_FIELD_CHARACTERS:
        raise BadRow(f"it has {length:,} characters, and the limit is {MAX_FIELD_CHARACTERS:,}", field)
    if isinstance(value, list):
        return [cell({field: item}, field) or "" if isinstance(item, str) else item for item in value] or None
    text = value.replace("\r\n", "\n").replace("_x000D_", "").replace("\xa0", " ").replace("\u202f", " ")
    return text.strip().strip("\u200b\ufeff") or None


def label(value: Any) -> str:
    is_whole = isinstance(value, float | Decimal) and -(10**15) < value < 10**15 and value == int(value)
    return "" if value is None else str(int(value) if is_whole else value)


def unpacked(value: Any) -> Any:
    """A list or a dictionary that was saved into a cell; anything else as it is."""
    if isinstance(value, str) and re.fullmatch(r"\s*[\[{].*[\]}]\s*", value, re.DOTALL):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(value.strip())
    return value


def texts_in(value: Any) -> list[str] | None:
    """The items of a list of texts, also of one that was saved into a cell."""
    items = unpacked(value) if isinstance(value, str) and re.match(r"\s*\[\s*['\"]", value) else value
    return items if isinstance(items, list) and all(isinstance(item, str) for item in items) else None


def text_of(value: Any) -> str:
    """A text as it is, or a list of texts with one a line."""
    return "\n".join(texts_in(value) or [label(value)])
