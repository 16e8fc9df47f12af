"""Which fields of a file may hold the question, the solution and the answer."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import takewhile
from string import ascii_lowercase, digits
from typing import Any

from cotlab.errors import InputError, check_choice
from cotlab.problems.fields import path_of, plain, simple_name, turns_by_speaker, unpacked
from cotlab.problems.rows import argument

MAX_DEPTH = 5
ROLES = ("question", "context", "solution", "answer", "options", "answer_type", "id", "cluster", "messages")
REPLIES = "response|reply|completion|reasoning|cot|chainofthought|output|assistant"
_TRUTHS = "gold|goldanswer|groundtruth|correctanswer|expectedanswer|referenceanswer|trueanswer"
_OPTION_KEYS = "correct|correctoption|answerkey|answerindex|answeridx|label"  # alone, these may be a grade
_ALL_OPTIONS = "(answer|multiple)?(options|choices)|multiplechoicetargets|endings"
_SCORED_OPTIONS = "(target|option|choice)scores"
_WRONG_OPTIONS = r"((incorrect|wrong)(answer|option|choice)|distractor)s?[\da-e]?"
_ORIGINS = "(seed|original|base|parent|template)(question|problem|id)"

ColumnChoice = str | int | Sequence[str | int]
"""A column's name, or its position from 1; for the question, its context and the options, also several."""
Roles = dict[str, list[list[Any]]]
"""Each role's fields in ranks. A row uses the first rank in which it has a value."""


@lru_cache(maxsize=4096)
def is_named(field: Any, names: str) -> bool:
    """Whether the field's simple name is one of these, which `|` separates."""
    return bool(re.fullmatch(names, path_of(field)[-1]))


def named(fields: Iterable[Any], names: str) -> list[Any]:
    return [field for field in fields if is_named(field, names)]


def series(fields: Iterable[Any], stems: str) -> list[Any]:
    """Fields whose names count up after a stem, as `A`, `B`, … or `option_1`, `option_2`, …"""
    by_name = {path_of(field)[-1]: field for field in fields}
    for first in sorted(filter(re.compile(f"({stems})[a0-9]").fullmatch, by_name), key=lambda name: (-len(name), name)):
        marks = ascii_lowercase if first[-1] == "a" else digits[int(first[-1]) :]
        names = list(takewhile(by_name.__contains__, (first[:-1] + mark for mark in marks)))
        if len(names) > 1 and not first.isdigit():
            return [by_name[name] for name in names]
    return []


def _position(choice: str) -> int:
    """0 for a name."""
    return int(choice) if re.fullmatch(r"\d{1,6}", choice) else 0


def _chosen(choice: str, fields: Sequence[Any]) -> list[Any]:
    """A name comes first, since pandas names columns by numbers."""
    alike = [field for field in fields if simple_name(field) == simple_name(choice)]
    by_name = [field for field in alike if str(field) == choice] or alike
    return by_name[:1] or ([fields[_position(choice) - 1]] if 0 < _position(choice) <= len(fields) else [])


class Columns:
    """Finds the fields of each role: by the user's mapping, or else by their names."""

    def __init__(self, given: Mapping[str, ColumnChoice] | None, reads_replies: bool = False) -> None:
        if not isinstance(given or {}, Mapping):
            raise InputError("columns must map a role to a column's name, as in {'question': 'Task'}.")
        self.given, self.reads_replies = dict(given or {}), reads_replies
        self.mapping: dict[str, list[str]] = {}
        for role, choice in self.given.items():
            check_choice("role in columns,", role, ROLES)
            names = self.mapping[role] = list(map(str, choice if isinstance(choice, list | tuple) else [choice]))
            may_be_several = role in ("question", "context", "options")
            if (len(names) > 1 and not may_be_several) or (role == "question" and not names):
                raise InputError(f"columns gives {choice!r} as the {role}. Give one name, or a position from 1.")
        self.choices = [choice for choices in self.mapping.values() for choice in choices]
        is_complete = "question" in self.mapping and self.mapping.keys() & {"answer", "solution"}
        self.are_positions = bool(is_complete) and all(map(_position, self.choices))
        """Whether a table needs no header."""

    def argument(self, **roles: Any) -> str:
        """The `columns=` that a refusal suggests: what was given, and these."""
        return argument("columns", self.given | roles)

    def flat(self, record: Mapping[Any, Any], above: str = "") -> dict[Any, Any]:
        """The record with its nested fields under dotted names."""
        fields: dict[Any, Any] = {}
        for key, value in record.items():
            name, value = f"{above}{key}" if above else key, plain(value)
            inner = self._opened(str(name), value) if above.count(".") < MAX_DEPTH else None
            fields |= self.flat(inner, f"{name}.") if isinstance(inner, Mapping) else {name: value}
        return fields

    def _opened(self, name: str, value: Any) -> Any:
        """A mapping if the value has fields: as a dictionary or a chat has, or anything that `columns` reaches into."""
        if name in self.choices:
            return None
        if any(choice.startswith(f"{name}.") for choice in self.choices):
            value = unpacked(value)
            return turns_by_speaker(value) | dict(enumerate(value)) if isinstance(value, list) else value
        if is_named(name, f"{_ALL_OPTIONS}|{_SCORED_OPTIONS}"):
            return None
        return turns_by_speaker(value) or None if isinstance(value, list) else value

    def is_header(self, cells: Sequence[Any]) -> bool:
        roles = self.roles(cells)
        return bool(roles["question"] and (roles["answer"] or roles["solution"] or roles["scores"]))

    def are_labels(self, cells: Sequence[str]) -> bool:
        """Whether a table's first row is a header, though its names tell nothing."""
        if not re.search(r"[^\d\s]", "".join(cells)):
            return set(self.choices) <= set(cells)
        if not self.are_positions:
            return not any(re.search(r"^[\d.,-]+$|\?|( \S+){3}", cell) for cell in cells)
        asked = "".join(cells[_position(self.mapping["question"][-1]) - 1 :][:1])
        is_a_name = re.fullmatch(r"(?i)[\w-]*|(\w+ )?(question|problem)( \w+)?", asked)
        return bool(is_a_name) and not re.search(r"\d", "".join(cells))

    def check_mapping(self, fields: Sequence[Any]) -> None:
        for role, choices in self.mapping.items():
            if lacking := [choice for choice in choices if not _chosen(choice, fields)]:
                raise InputError(f"columns names {lacking[0]!r} as the {role}, but the fields are {fields[:20]}.")

    def roles(self, fields: Sequence[Any]) -> Roles:
        chosen = {role: [f for c in choices for f in _chosen(c, fields)] for role, choices in self.mapping.items()}
        free = [field for field in fields if not any(field in taken for taken in chosen.values())]
        top = [field for field in free if len(path_of(field)) == 1]
        asking = ("question|problem", "input", "prompt|query|instruction|user")
        questions = [named(among, names) for among in (top, free) for names in asking]
        # A nested field counts if it stands beside the question.
        beside = {path_of(field)[0] for field in chosen.get("question") or next(filter(None, questions), [])}
        near = [field for field in free if len(path_of(field)) == 1 or path_of(field)[0] in beside]
        options = chosen.get("options", named(near, _ALL_OPTIONS)[:1] or series(near, "option|choice|ending|"))
        truths = named(free, _TRUTHS) + named(near, "target") + named(near, "finalanswer") + named(near, "answer")
        answers = [truths, named(near, _OPTION_KEYS) if options else []]
        replies = named(near, f"{REPLIES}|explanation") if self.reads_replies else []
        found = {
            "question": questions,
            "context": [named(set(near) - set(top), "system") + named(near, "context|passage") + named(near, "body")],
            "answer": answers,
            "solution": [named(near, "solution|steps|rationale"), replies],
            "explanation": [named(near, "explanation")],
            "options": [options],
            "scores": [] if options or "answer" in chosen else [named(near, _SCORED_OPTIONS)],
            "wrong": [] if options or "options" in chosen else [named(near, _WRONG_OPTIONS)],
            "answer_type": [named(top, "answertype")],
            "id": [named(top, "id")],
            "cluster": [named(top, "cluster"), *([field] for field in named(top, _ORIGINS))],
        } | {role: [taken] for role, taken in chosen.items()}
        return {role: list(filter(None, ranks)) for role, ranks in found.items()}
