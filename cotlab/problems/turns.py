"""The turns of a conversation and its tools, in OpenAI's form: checked once, and written out as text."""

import json
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from cotlab.errors import InputError
from cotlab.problems.fields import plain

Message = dict[str, Any]
Turns = tuple[Message, ...]
Tools = tuple[dict[str, Any], ...]
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}


def checked_turns(given: Any, must_await_reply: bool = True) -> Turns:
    """A copy with only the fields that a model reads. Each content is a text, and each result names its call."""
    turns: list[Message] = []
    unanswered: list[Message] = []
    for number, message in enumerate(_listed(given, "the messages"), start=1):
        try:
            turn = _turn(message, number)
            if turn["role"] == "tool":
                call = _take_call(unanswered, message.get("tool_call_id"))
                turn |= {"tool_call_id": call["id"], "name": call["function"]["name"]}
            elif unanswered:
                raise InputError("a call before it has no result")
        except InputError as error:
            raise InputError(f"message {number}: {error}") from None
        unanswered += turn.get("tool_calls", [])
        turns.append(turn)
    if must_await_reply and turns and not awaits_reply(turns):
        raise InputError(
            "The turns must end with the user's message, or with a result for each call. "
            "The start of the model's own turn is the prefix."
        )
    return tuple(turns)


def awaits_reply(turns: Sequence[Message]) -> bool:
    calls = sum(len(turn.get("tool_calls", ())) for turn in turns)
    return turns[-1]["role"] != "assistant" and calls == sum(turn["role"] == "tool" for turn in turns)


def _turn(message: Any, number: int) -> Message:
    if not isinstance(message, Mapping) or str(message.get("role")) not in _ROLES:
        raise InputError(f"it needs a role, one of {', '.join(_ROLES)}")
    if message.get("function_call"):
        raise InputError("it has the older field function_call; write that as tool_calls")
    turn: Message = {"role": _ROLES[message["role"]], "content": _content(plain(message.get("content")))}
    if calls := checked_calls(message.get("tool_calls"), f"call_{number}"):
        if turn["role"] != "assistant":
            raise InputError("only the assistant can have tool_calls")
        turn["tool_calls"] = list(calls)
    return turn


def _content(given: Any) -> str:
    if isinstance(given, str | None):
        return given or ""
    if isinstance(given, list) and all(isinstance(p, Mapping) and isinstance(p.get("text"), str) for p in given):
        return "\n".join(part["text"] for part in given)
    raise InputError("its content is neither a text nor a list of text parts")


def _take_call(unanswered: list[Message], call_id: Any) -> Message:
    """A result with no id is that of the first call that has none yet."""
    for place, call in enumerate(unanswered):
        if not call_id or call["id"] == str(call_id):
            return unanswered.pop(place)
    raise InputError("it is the result of no call before it")


def checked_calls(given: Any, id_stem: str = "call") -> Turns:
    """Each call with an id, and with its arguments as JSON text."""
    calls = []
    for number, call in enumerate(_listed(given, "tool_calls"), start=1):
        function = _function(call, "call")
        arguments = function.get("arguments") or {}
        written = arguments if isinstance(arguments, str) else _json(arguments)
        call_id = str(call.get("id") or f"{id_stem}_{number}")
        calls.append({"id": call_id, "type": "function", "function": {"name": function["name"], "arguments": written}})
    return tuple(calls)


def checked_tools(given: Any) -> Tools:
    functions = (_function(tool, "tool") for tool in _listed(given, "tools"))
    return tuple({"type": "function", "function": json.loads(_json(function))} for function in functions)


def _listed(given: Any, what: str) -> list[Any]:
    if not isinstance(items := plain(given), list | None):
        raise InputError(f"{what} must be a list, not a {type(given).__name__}")
    return items or []


def _function(item: Any, what: str) -> Mapping[str, Any]:
    function = item.get("function", item) if isinstance(item, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise InputError(f'a {what} needs a name, as in {{"function": {{"name": "search"}}}}')
    return function


def _json(value: Any) -> str:
    """Our reader of JSON gives Decimals, and pandas gives arrays."""
    try:
        return json.dumps(value, ensure_ascii=False, default=lambda v: float(v) if type(v) is Decimal else v.tolist())
    except (AttributeError, TypeError, ValueError):
        raise InputError("a tool or a call holds a value that JSON cannot") from None


def parsed(call: Message) -> Message:
    """The call's `name` and `arguments`. Those are an object, unless the model that wrote them broke their JSON."""
    try:
        return call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
    except ValueError:
        return call["function"]


def with_calls(content: str, calls: Iterable[Message]) -> str:
    """The content, followed by the calls in the tags that most open models know."""
    written = [f"<tool_call>\n{_json(parsed(call))}\n</tool_call>" for call in calls]
    return "\n".join(filter(None, [content, *written]))


def turn_text(turn: Message) -> str:
    return with_calls(turn["content"], turn.get("tool_calls", ()))


def transcript(turns: Iterable[Message]) -> str:
    """For people to read."""
    return "".join(f"[{turn['role']}] {turn_text(turn)}\n" for turn in turns)


def as_working(turns: Iterable[Message]) -> str:
    """For the rules that read a prefix. A result follows its call's arguments, so a calculator's is `3 * 4 = 12`."""
    lines, asked = [], {}
    for turn in turns:
        for call in turn.get("tool_calls", ()):
            arguments = parsed(call)["arguments"]
            asked[call["id"]] = ", ".join(map(str, arguments.values())) if isinstance(arguments, dict) else arguments
        lead = f"{asked[turn['tool_call_id']]} = " if turn["role"] == "tool" else ""
        if turn["content"]:
            lines.append(f"{lead}{turn['content']}\n")
    return "".join(lines)
