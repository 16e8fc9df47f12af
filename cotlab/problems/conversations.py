"""Records that hold an agent's log, as problems. The first user message is the question, and the rest are its turns."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from cotlab.errors import CotlabWarning, InputError
from cotlab.problems.answer_types import NoAnswer
from cotlab.problems.columns import Columns, named
from cotlab.problems.entries import LoadArguments
from cotlab.problems.fields import field_with_calls, label
from cotlab.problems.problem import Problem
from cotlab.problems.records import read_problems
from cotlab.problems.rows import BadRow, Row
from cotlab.problems.turns import checked_tools, checked_turns


def log_field(rows: Sequence[Row], columns: Columns) -> Any:
    """The field that has the messages, or None if the rows are plain problems. Rows that could be either are those."""
    if chosen := columns.mapping.get("messages"):
        return chosen[0]
    calling = [(record, field) for _, record in rows if (field := field_with_calls(record)) is not None]
    for record, field in calling:
        if not columns.is_header(list(columns.flat(record))):
            return field
    if calling and "question" not in columns.mapping:
        remedy = columns.argument(messages=calling[0][1])
        message = f"The rows are read as plain problems, without their tool calls. To read them as logs, give {remedy}."
        warnings.warn(message, CotlabWarning, stacklevel=4)
    return None


def read_conversations(rows: Sequence[Row], field: Any, dataset: str, arguments: LoadArguments) -> list[Problem]:
    """Ids, answers and bad rows are left to the reader of plain problems, which is given only the fields for them."""
    columns = arguments.columns
    if unusable := columns.mapping.keys() - {"messages", "answer", "answer_type", "id", "cluster"}:
        raise InputError(f"its rows are logs, whose messages say it all. Take {min(unusable)!r} out of columns.")
    flat = [columns.flat({k: v for k, v in r.items() if k != field}) if isinstance(r, Mapping) else {} for _, r in rows]
    fields = list(dict.fromkeys(name for record in flat for name in record))
    columns.check_mapping([*fields, field])
    roles = {role: ranks[0] if ranks else [] for role, ranks in columns.roles(fields).items()}
    roles["id"] = roles["id"] or named(fields, "taskid")
    has_answers = any(label(record.get(name)).strip() for record in flat for name in roles["answer"])

    def first(record: Mapping[Any, Any], role: str) -> Any:
        return next((record[name] for name in roles[role] if label(record.get(name))), None)

    ids = [label(first(record, "id")).strip() or str(position) for position, record in enumerate(flat, start=1)]
    totals, seen = Counter(ids), Counter[str]()
    logs, plain_rows = {}, list[Row]()
    for (place, record), others, task in zip(rows, flat, ids, strict=True):
        seen[task] += 1
        id = f"{task}-{seen[task]}" if totals[task] > 1 else task  # several tries at one task are one cluster
        try:
            if id in logs:
                raise BadRow(f"its id, {id!r}, is also that of an earlier row")
            logs[id] = _log(record, field)
        except BadRow as fault:
            plain_rows.append((place, fault))
            continue
        labels = {"id": id, "cluster": first(others, "cluster") or task, "answer_type": first(others, "answer_type")}
        answer = first(others, "answer") if has_answers else 0  # a stand-in, which is taken out below
        plain_rows.append((place, labels | {"question": logs[id]["question"], "answer": answer}))
    problems = read_problems(plain_rows, dataset, arguments._replace(columns=Columns(None)))
    return [replace(p, steps=(), answer=p.answer if has_answers else NoAnswer(), **logs[p.id]) for p in problems]


def _log(record: Any, field: Any) -> dict[str, Any]:
    """The fields of a `Problem` that hold the conversation."""
    if not isinstance(record, Mapping):
        raise record if isinstance(record, BadRow) else BadRow("it is not a record with named fields")
    try:
        tools = checked_tools(record.get("tools"))
    except InputError as error:
        raise BadRow(str(error), "tools") from None
    try:
        messages = checked_turns(record.get(field), must_await_reply=False)
    except InputError as error:
        raise BadRow(str(error), field) from None
    system = [message["content"] for message in takewhile(lambda message: message["role"] == "system", messages)]
    rest = messages[len(system) :]
    if not rest or rest[0]["role"] != "user" or not rest[0]["content"].strip():
        raise BadRow("it does not begin with the user's words, after any system message", field)
    return {"question": rest[0]["content"], "system": "\n\n".join(system) or None, "turns": rest[1:], "tools": tools}
