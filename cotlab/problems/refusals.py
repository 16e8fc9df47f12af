"""Fields that the loader does not use, but that change what a file means. It names them, and never guesses."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from cotlab.errors import InputError
from cotlab.problems.columns import REPLIES, Columns, Roles, is_named, named, series
from cotlab.problems.entries import Entry
from cotlab.problems.fields import label, path_of, text_of, texts_in
from cotlab.problems.number_fields import readings
from cotlab.problems.options import letter_in, options_in_cells
from cotlab.problems.rows import BadRow
from cotlab.problems.solutions import ends_on

ROWS_SEARCHED = 100
_SETTINGS = "body|context|passage|paragraph|article|story|premises?|background|facts|rules|scenario|table|input"
_ASIDES = (
    rf".*({REPLIES}|question|problem|solution|answer|alias|expla|rational|analysis|hint|note|comment|source|system).*"
    "|.*(id|ids|idx|index|title|topic|subject|category|type|level|tags|url|split|canary)"
)
_LIKELY_ANSWERS = "(?!model|pred|gen|student).*(answers?|truth|label|result|target)|output|reference"
_PROSE = re.compile(r"(\s\S+){3}|\s.*[.!=]|\?")
_FAILED, _PASSED = ("false", "0", "0.0", "no", "wrong", "incorrect"), ("true", "1", "1.0", "yes", "correct")
_GRADES = "(?!.*incorrect).*(correct|correctness|passed|reward|score|accuracy|verdict)|(is)?(right|valid|success)|acc"


def missing_columns(record: Mapping[Any, Any], roles: Roles, columns: Columns) -> InputError:
    """The refusal of a file with no question or no answer, with the fields that are most likely meant."""
    taken = {field for ranks in roles.values() for rank in ranks for field in rank}
    texts = {field: text_of(value) for field, value in record.items() if field not in taken and value is not None}
    guess: dict[str, Any] = {}
    if not (roles["answer"] or roles["solution"]):
        from_the_last = [field for field in reversed(texts) if not is_named(field, ".*(id|idx|index)")]
        values = [field for field in from_the_last if readings(texts[field]) or letter_in(texts[field])]
        guess["answer"] = [*named(texts, _LIKELY_ANSWERS), *values, *from_the_last, None][0]
    if not roles["question"]:
        prose = [
            f for f in texts if _PROSE.search(texts[f][:500]) and f != guess.get("answer") and not is_named(f, REPLIES)
        ]
        asking = [prose[: place + 1] for place, field in enumerate(prose) if "?" in texts[field]]
        parts = asking[0] if asking else prose[:1] + [field for field in prose[1:] if "=" not in texts[field]]
        guess = {"question": parts if len(parts) > 1 else [*parts, None][0]} | guess
    cause = f"none of its fields {list(record)[:20]} is known as the {' or the '.join(guess)}"
    if None in guess.values():
        return InputError(f"{cause}. Name it with columns= (--columns).")
    return InputError(f"{cause}. If this guess is right, give {columns.argument(**guess)}.")


def check_unused_fields(entries: Sequence[Entry], columns: Columns) -> None:
    """Refuses a file that seems to have options, or a part of its questions, in a field of an unknown name."""
    having: defaultdict[Any, list[Entry]] = defaultdict(list)
    for entry in entries:
        used = {field for fields in entry.fields.values() for field in fields}
        for field, value in entry.record.items():
            if field not in used and value and isinstance(value, str | list) and len(having[field]) < ROWS_SEARCHED:
                having[field].append(entry)
    unknown = {field: rows for field, rows in having.items() if not is_named(field, _ASIDES)}
    for group in filter(None, [series(having, ".+"), *([field] for field in unknown)]):
        if "options" not in columns.mapping and all(_are_options(row, group) for row in having[group[0]]):
            if_so, if_not = columns.argument(options=group), columns.argument(options=[])
            raise InputError(f"{group!r} looks like the options. If so, give {if_so}; if not, {if_not}.")
    for field, rows in unknown.items():
        varies = len(rows) == 1 or len({text_of(row.record[field]) for row in rows}) > 1
        parts = sum(_is_part(row, field, varies, is_mapped="question" in columns.mapping) for row in rows)
        if "context" not in columns.mapping and 2 * parts > len(rows):
            asked = columns.mapping.get("question", rows[0].fields["question"])
            whole = [*asked, field] if is_named(field, "input") else [field, *asked]
            if_so, if_not = columns.argument(question=whole), columns.argument(context=[])
            raise InputError(f"{field!r} looks like a part of the question. If so, give {if_so}; if not, {if_not}.")


def _are_options(entry: Entry, fields: Sequence[Any]) -> bool:
    cells = [entry.record.get(field) for field in fields]
    if entry.options.texts or not (texts_in(cells) or texts_in(cells[0])):
        return False
    options = options_in_cells(cells)
    are_several_texts = len(options.texts) + len(fields) > 3 and not all(map(readings, cells))
    may_count = are_several_texts and entry.text in map(str, range(len(options.texts) + 1))
    is_one_of_them = len(fields) == 1 and options.by_text(entry.text) is not None
    return may_count or is_one_of_them or options.by_label(entry.text) is not None


def _is_part(entry: Entry, field: Any, varies: bool, is_mapped: bool) -> bool:
    """By its name; or if it is prose that stands before the question, or has the numbers that the question lacks."""
    written, order = text_of(entry.record[field]), list(entry.record)
    text, question = " ".join(written.split()), " ".join(entry.question.split())
    comes_first = order.index(field) < order.index(entry.field("question"))
    is_a_proof = texts_in(entry.record[field]) and not comes_first and not is_named(field, "premises|rules")
    if text in question or question in text or is_a_proof:
        return False
    lacks_numbers = not re.search(r"\d", question)
    if is_named(field, "code|program") and "(" in text:
        return comes_first or lacks_numbers
    if len(text.split()) < 3:
        return False
    if re.fullmatch(_SETTINGS, path_of(field)[0]) or (varies and is_named(field, _SETTINGS)):
        return True
    is_prose = varies and (text[-1] in ".?!:" or "\n" in written) and not ends_on(text, entry.text)
    has_numbers = bool(lacks_numbers and entry.readings and re.search(r"\d", text))
    return is_prose and (has_numbers or (comes_first and not is_mapped))


def check_grades(entry: Entry, columns: Columns) -> None:
    """Refuses an answer that was taken from a solution which a model wrote, unless the row says that it is right."""
    said = {field: label(value).strip().lower() for field, value in entry.record.items()}
    grades, solution = named(said, _GRADES), entry.field("solution")
    failed = [field for field in (*grades, *named(said, "label")) if said[field] in _FAILED]
    for field in named(said, ".*(wrong|incorrect|mistake|error)(|s|index|step|idx)"):
        is_a_place = said[field] == "0" and is_named(field, ".*(index|step|idx)")
        failed += [field] if is_a_place or said[field] not in ("", "[]", "false", "0", "no", "none", "-1") else []
    if failed:
        raise BadRow(f"it says that {solution!r} is wrong, and no field has the true answer", failed[0])
    authors = [field for field in named(said, "generator|model|modelname") if said[field]]
    if authors and "answer" not in entry.fields and not any(said[field] in _PASSED for field in grades):
        cause = f"a model wrote {solution!r}, so its answer may be wrong, and no field has the true one"
        raise BadRow(cause, authors[0], columns.argument(answer=solution))
