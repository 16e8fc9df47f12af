"""Warnings about records that load, but perhaps not as their author meant."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from cotlab.problems.columns import REPLIES, TRUTHS, fields_named, simple_name
from cotlab.problems.entries import Entry
from cotlab.problems.problem import Problem

SHOWN_ROWS = 5
ROWS_SEARCHED_FOR_UNUSED_FIELDS = 100
_SETTING = re.compile("body|context|passage|story|premises?|background|facts|scenario|input")

# Each follows a count of rows.
DISAGREES = "solutions seem to disagree with their answer, and are kept."
TIDIED_LOG = (
    "solutions look like a model's replies, and were tidied. Keep them as written with verbatim=True (--verbatim)."
)
BROKEN_OPTIONS = "problems have broken options, and are kept as they are."
SHARED_ID = "id is on two different questions, which are kept as one cluster."
NUMBER_AS_TEXT = "answers are numbers, but are compared as texts like the rest. Give answer_type= (--answer-type)."


def listed(source: str, rows: Sequence[str]) -> str:
    more = f" And {len(rows) - SHOWN_ROWS:,} more." if len(rows) > SHOWN_ROWS else ""
    return f"{source}, {'. Also '.join(rows[:SHOWN_ROWS])}.{more}"


class Doubts:
    """Doubtful rows, gathered into one warning for each sort of doubt."""

    def __init__(self) -> None:
        self._rows: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, sort: str, entry: Entry, field: Any, detail: str = "") -> None:
        self._rows[sort].append(f"{entry.place}, field {field!r}{detail and ': '}{detail}")

    def messages(self, source: str) -> list[str]:
        return [f"{len(rows)} {sort} {listed(source, rows)}" for sort, rows in self._rows.items()]


def _unused(entry: Entry, problem: Problem) -> Iterator[str]:
    record, unused, question = entry.record, entry.roles.unused, problem.question
    replies = fields_named(unused, *REPLIES)
    for field in unused:
        text = record[field]
        if not isinstance(text, str) or len(re.findall(r"[^\W\d]{2,}", text)) < 3 or question in text:
            continue
        has_the_numbers = re.search(r"\d", text) and not re.search(r"\d", question)
        if field in replies:
            if not problem.steps:
                yield f"{field!r} is not used, but looks like a reply. To make it the chain, give verbatim=True."
        elif (_SETTING.fullmatch(simple_name(field)) or has_the_numbers) and _words(text) not in _words(str(problem)):
            advice = f"To join them, give columns={{'question': {[field, entry.field('question')]}}}."
            yield f"{field!r} is not used, but looks like a part of the question. {advice}"
    for field in fields_named(unused, *TRUTHS):
        advice = f"If {entry.field('answer', 'solution')!r} is a model's, give columns={{'answer': {field!r}}}."
        yield f"{field!r} is not used, but looks like the true answer. {advice}"
    if len(entry.roles.options) == 1 and isinstance(problem.answer, Fraction):
        advice = "To show the options, give answer_type='choice'."
        yield f"{entry.roles.options[0]!r} is not used, since the answers are read as numbers. {advice}"


def _words(text: str) -> str:
    return " ".join(text.split())


def unused_fields(source: str, loaded: Sequence[tuple[Entry, Problem]]) -> list[str]:
    """Fields that seem to matter in at least half of the first rows: by their name, or by what they hold."""
    searched = loaded[:ROWS_SEARCHED_FOR_UNUSED_FIELDS]
    counts = Counter(message for entry, problem in searched for message in _unused(entry, problem))
    return [f"{source}: the field {message}" for message, count in counts.items() if 2 * count >= len(searched)]
