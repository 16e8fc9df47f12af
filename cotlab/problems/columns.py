"""Which field of a record is the question, the solution and the answer."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from cotlab.errors import InputError, check_choice
from cotlab.problems.rows import BadRow

NAMES = {
    "question": ("question", "problem"),
    "solution": ("solution", "steps", "rationale"),
    "answer": ("finalanswer", "answer"),
    "id": ("id",),
    "cluster": ("cluster",),
}


def _simple(name: Any) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


class Columns:
    """Finds the field that has each role: by the user's mapping, or else by its name."""

    def __init__(self, mapping: Mapping[str, str] | None) -> None:
        mapping = mapping or {}
        if not isinstance(mapping, Mapping):
            raise InputError("columns must map a role to a column's name, as in {'question': 'Aufgabe'}.")
        for role in mapping:
            check_choice("role in columns,", role, NAMES)
        self.mapping = dict(mapping)
        taken = set(map(_simple, mapping.values()))
        self.names = {role: tuple(name for name in names if name not in taken) for role, names in NAMES.items()}
        self.names |= {role: (_simple(name),) for role, name in mapping.items()}
        self.roles = lru_cache(maxsize=64)(self._roles)

    def is_header(self, cells: Sequence[Any]) -> bool:
        found = {role for role, names in self.names.items() if set(names) & set(map(_simple, cells))}
        return "question" in found and bool(found & {"answer", "solution"})

    def _roles(self, fields: tuple[Any, ...]) -> dict[str, Any]:
        found = {
            role: [f for name in names for f in fields if _simple(f) == name] for role, names in self.names.items()
        }
        if len(set(map(_simple, found["answer"]))) == 2:  # beside a final answer, "answer" is the worked one
            found["answer"], found["solution"] = found["answer"][:-1], found["solution"] or found["answer"][-1:]
        for role, candidates in found.items():
            if len(candidates) > 1:
                both = " and ".join(repr(str(name).strip()) for name in candidates)
                raise BadRow(f": {both} could each be the {role}. Choose with columns= (--columns {role}=NAME)")
            if not candidates and role in self.mapping:
                raise BadRow(f": it has no field {self.mapping[role]!r}, which columns names as the {role}")
        if not self.is_header(fields):
            lacking = "answer or solution" if found["question"] else "question"
            raise BadRow(
                f": none of its fields {list(fields)[:12]} is the {lacking}. Map them with columns= (--columns)"
            )
        return {role: candidates[0] for role, candidates in found.items() if candidates}
