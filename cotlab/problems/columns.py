"""Which field of a record is the question, the solution and the answer."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import product, takewhile
from string import ascii_lowercase
from typing import Any, NamedTuple

from cotlab.errors import InputError, check_choice
from cotlab.problems.rows import BadRow

NAMES = {
    "question": ("question", "problem"),
    "solution": ("solution", "steps", "rationale"),
    "answer": ("finalanswer", "answer", "target"),
    "id": ("id",),
    "cluster": ("cluster",),
}
ROLES = (*NAMES, "options", "answer_type")
# These names count only where those above find nothing.
TRUTHS = ("gold", "goldanswer", "groundtruth", "correctanswer", "expectedanswer")
OPTION_KEYS = (
    "correct",
    "correctoption",
    "answerkey",
    "answerindex",
    "label",
)  # beside options; alone they may be a grade
REPLIES = ("response", "reply", "completion", "reasoning", "cot", "chainofthought", "output")
Choice = str | int | Sequence[str | int]
"""A column's name, or its position from 1; for the question and the options, also several."""


def simple_name(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


def ambiguous(role: str, fields: Sequence[Any]) -> BadRow:
    both = " and ".join(repr(str(name).strip()) for name in fields)
    return BadRow(f": {both} could each be the {role}. Choose with columns= (--columns {role}=NAME)")


def fields_named(fields: Sequence[Any], *names: str) -> list[Any]:
    return [field for name in names for field in fields if simple_name(field) == name]


def _option_fields(fields: Sequence[Any]) -> list[Any]:
    """One field that has all the options, or a field for each: `A`, `B`, … or `option_a`, `option_b`, …"""
    if whole := fields_named(fields, "options", "choices"):
        return whole[:1]
    by_name = {simple_name(field): field for field in fields}
    for stem, marks in product(("option", "choice", ""), (ascii_lowercase, "123456789")):
        names = list(takewhile(by_name.__contains__, (stem + mark for mark in marks)))
        if len(names) > 1 and not names[0].isdigit():
            return [by_name[name] for name in names]
    return []


def _position(choice: str) -> int:
    """0 for a name."""
    return int(choice) if re.fullmatch(r"\d{1,6}", choice) else 0


def _chosen(choice: str, fields: Sequence[Any]) -> list[Any]:
    """A name comes first, since pandas names columns by numbers."""
    named = [field for field in fields if simple_name(field) == simple_name(choice)]
    return named or ([fields[_position(choice) - 1]] if 0 < _position(choice) <= len(fields) else [])


class Roles(NamedTuple):
    fields: dict[str, Any]
    """By role."""
    question_parts: tuple[Any, ...]
    question_copies: tuple[Any, ...]
    """Fields that could each be the question, and so must agree."""
    options: tuple[Any, ...]
    unused: tuple[Any, ...]


class Columns:
    """Finds the field that has each role: by the user's mapping, or else by its name."""

    def __init__(self, mapping: Mapping[str, Choice] | None, reads_replies: bool = False) -> None:
        if not isinstance(mapping or {}, Mapping):
            raise InputError("columns must map a role to a column's name, as in {'question': 'Aufgabe'}.")
        self.reads_replies = reads_replies
        self.mapping: dict[str, list[str]] = {}
        for role, choice in (mapping or {}).items():
            check_choice("role in columns,", role, ROLES)
            self.mapping[role] = list(map(str, choice if isinstance(choice, list | tuple) else [choice]))
            if not self.mapping[role] or (len(self.mapping[role]) > 1 and role not in ("question", "options")):
                raise InputError(f"columns gives {choice!r} as the {role}. Give one name, or a position from 1.")
        self.choices = [choice for choices in self.mapping.values() for choice in choices]
        is_complete = "question" in self.mapping and self.mapping.keys() & {"answer", "solution"}
        by_position = is_complete and all(map(_position, self.choices))
        self.width = max(map(_position, self.choices)) if by_position else 0
        """How many columns a table needs if all are given by position, so that it may have no header; or else 0."""
        self.roles = lru_cache(maxsize=64)(self._roles)

    def is_header(self, cells: Sequence[Any]) -> bool:
        found = self._candidates(cells)
        return bool(found["question"] and (found["answer"] or found["solution"]))

    def are_labels(self, cells: Sequence[Any]) -> bool:
        """Whether the first row of a table that is read by position is a header all the same."""
        texts = [str(cell) for cell in cells]
        is_numbered = set(self.choices) <= set(texts) and not re.search(r"[^\d\s]", "".join(texts))
        asked = texts[_position(self.mapping["question"][-1]) - 1 :][:1]
        is_a_name = re.fullmatch(r"(?i)[\w-]*|(\w+ )?(question|problem)( \w+)?", "".join(asked).strip())
        return is_numbered or bool(is_a_name and not re.search(r"\d", "".join(texts)))

    def _candidates(self, fields: Sequence[Any]) -> dict[str, list[Any]]:
        chosen = {role: [f for c in choices for f in _chosen(c, fields)] for role, choices in self.mapping.items()}
        free = [field for field in fields if not any(field in taken for taken in chosen.values())]
        named = partial(fields_named, free)
        found = {role: named(*names) for role, names in NAMES.items()}
        found |= {"question": found["question"] or named("input"), "body": named("body")}
        found |= {"options": _option_fields(free), "answer_type": named("answertype")[:1]} | chosen
        if not found["answer"] and (found["options"] or not found["solution"]):
            found["answer"] = named(*TRUTHS) or (named(*OPTION_KEYS) if found["options"] else [])
        if self.reads_replies and found["answer"] and not found["solution"]:
            found["solution"] = named(*REPLIES, "explanation")
        return found

    def _roles(self, fields: tuple[Any, ...]) -> Roles:
        for role, choices in self.mapping.items():
            for choice in choices:
                if len(candidates := _chosen(choice, fields)) > 1:
                    raise ambiguous(role, candidates)
                if not candidates:
                    raise BadRow(f": it has no field {choice!r}, which columns names as the {role}")
        found = self._candidates(fields)
        if not self.is_header(fields):
            lacking = "answer or solution" if found["question"] else "question"
            raise BadRow(
                f": none of its fields {list(fields)[:12]} is the {lacking}. Map them with columns= (--columns)"
            )
        if list(map(simple_name, found["answer"])) == ["finalanswer", "answer"]:  # then "answer" is the worked one
            found["answer"], found["solution"] = found["answer"][:1], found["solution"] or found["answer"][1:]
        body, questions, options = found.pop("body"), found.pop("question"), found.pop("options")
        for role, candidates in found.items():
            if len(candidates) > 1:
                raise ambiguous(role, candidates)
        parts, copies = (questions, []) if "question" in self.mapping else ([*body, questions[0]], questions)
        by_role = {"question": parts[-1]} | {role: candidates[0] for role, candidates in found.items() if candidates}
        unused = (field for field in fields if field not in (*parts, *copies, *options, *by_role.values()))
        return Roles(by_role, tuple(parts), tuple(copies), tuple(options), tuple(unused))
