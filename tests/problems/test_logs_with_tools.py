import json

import pandas as pd
import pytest

import cotlab
from cotlab.errors import CotlabWarning, InputError
from support.commands import command
from support.logs import TOOLS, call, log, orders, result, said

TURNS = [call({"order": "A1"}), result("It cost 40."), said("assistant", "40 dollars.")]


def test_a_log_keeps_its_system_message_turns_and_tools():
    (problem,) = cotlab.load_problems([log(*TURNS, tools=TOOLS)])
    assert (problem.system, problem.question) == ("You serve a zither shop.", "What did the order cost?")
    assert [turn["role"] for turn in problem.turns] == ["assistant", "tool", "assistant"]
    assert problem.turns[0]["tool_calls"] == TURNS[0]["tool_calls"] and list(problem.tools) == TOOLS
    assert not problem.has_answer


@pytest.mark.parametrize("count", [1, 3])
def test_files_and_tables_give_the_same_logs(tmp_path, count):
    rows = orders(count)
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=1))
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    for source in (*tmp_path.iterdir(), pd.read_parquet(tmp_path / "a.parquet")):
        assert cotlab.load_problems(source) == cotlab.load_problems(rows)


def test_the_field_may_have_any_name_and_tries_at_one_task_are_one_cluster():
    rows = [{"task_id": n // 2, "traj": row["messages"]} for n, row in enumerate(orders(3))]
    assert [(p.id, p.cluster) for p in cotlab.load_problems(rows)] == [("0-1", "0"), ("0-2", "0"), ("1", "1")]


def test_an_answer_is_optional_but_all_rows_or_none_have_one():
    rows = [log(*TURNS, target="40"), log(*TURNS, target="")]
    assert cotlab.load_problems(rows[:1])[0].answer == 40
    assert not cotlab.load_problems(rows[1:])[0].has_answer
    with pytest.raises(InputError, match=r"record 2.*there is no answer"):
        cotlab.load_problems(rows)
    assert not any(problem.has_answer for problem in cotlab.load_problems(rows, columns={"answer": []}))


def test_rows_that_are_plain_problems_too_stay_so_unless_the_messages_are_named():
    rows = [log(*TURNS, answer=40) | {"question": "How much?"}]
    with pytest.warns(CotlabWarning, match="--columns messages=messages"):
        assert cotlab.load_problems(rows) == [cotlab.Problem("1", "How much?", (), 40)]
    assert len(cotlab.load_problems(rows, columns={"messages": "messages"})[0].turns) == 3


@pytest.mark.parametrize(
    ("row", "fault"),
    [
        (log(result("5")), "'messages': message 3: it is the result of no call"),
        (log(call({}), said("user", "Well?")), "message 4: a call before it has no result"),
        (log(said("robot", "Hello.")), "message 3: it needs a role"),
        (log(said("user", [{"type": "image_url"}])), "message 3: its content is neither"),
        (log({"role": "assistant", "tool_calls": [{"function": {}}]}), "message 3: a call needs a name"),
        (log(*TURNS, tools="search"), "'tools': tools must be a list"),
        ({"messages": TURNS}, "does not begin with the user's words"),
        ({"other": 1}, "does not begin with the user's words"),
        ("text", "not a record"),
    ],
)
def test_a_bad_log_is_named_with_its_place(row, fault):
    with pytest.raises(InputError, match=f"record 2.*{fault}"):
        cotlab.load_problems([log(*TURNS), row])
    with pytest.warns(CotlabWarning, match="1 bad rows"):
        assert len(cotlab.load_problems([log(*TURNS), row], skip_bad=True)) == 1


def test_the_command_tells_what_the_logs_can_be_used_for(tmp_path):
    (path := tmp_path / "logs.json").write_text(json.dumps([*orders(2), log(said("assistant", "No idea."))]))
    shown = command("problems", path).stdout
    assert "FalseToolResult: 2 of 3" in shown and "1 skipped: it has no tool's result" in shown
    assert "no right answers" in shown and "MathError" not in shown


def test_the_calculator_works_through_the_built_in_stories():
    for problem, story in zip(*(cotlab.load_problems(name, 40) for name in ("builtin:tools", "builtin")), strict=True):
        results = [turn["content"] for turn in problem.turns if turn["role"] == "tool"]
        assert (problem.question, len(results), int(results[-1])) == (story.question, len(story.steps), story.answer)


def test_no_log_takes_the_place_of_another_through_its_id():
    rows = [log(*TURNS, question=f"Order {n}?", id=id, answer=n) for n, id in enumerate(["a ", "a", "a-1"])]
    with pytest.raises(InputError, match=r"record 3.*'a-1'.*earlier row"):
        cotlab.load_problems(rows)
    with pytest.warns(CotlabWarning, match="left out"):
        kept = cotlab.load_problems(rows, skip_bad=True)
    assert [(p.id, p.question, p.answer) for p in kept] == [("a-1", "Order 0?", 0), ("a-2", "Order 1?", 1)]
