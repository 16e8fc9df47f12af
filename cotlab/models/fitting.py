"""Makes a chat template show a whole conversation. Many drop a call, a result or the tools without a word."""

import json
from collections.abc import Callable
from itertools import count, product

from cotlab.errors import ModelError, ServiceError
from cotlab.models.base import Request
from cotlab.models.placement import Placement, Render
from cotlab.problems.turns import Message, Tools, parsed, turn_text

_TOOLS = (
    "You may call these tools:\n{}\n"
    'To call one, write <tool_call>\n{{"name": NAME, "arguments": ARGUMENTS}}\n</tool_call>\n\n'
)


def fitted(placement: Placement, request: Request, render: Render, name: str) -> Placement:
    """With the request's chat in the first form of which the template shows everything.

    The first is the template's own. Then the tools, the calls and last the results are written into the messages' text.
    Each form is tried with marks in place of the texts, since a template may quote or escape those.
    """
    if not (request.turns or request.tools):
        return placement
    marked_chat, marked_tools, marks = _marked(request.messages(), request.tools)
    cause = "drops a part of this conversation"
    rewrites: list[Callable[[list[Message]], list[Message]]] = [list, _with_written_calls, _with_results_from_the_user]
    for rewrite, lists_tools in product(rewrites, (False, True)):
        trial = _in_form(placement, rewrite(marked_chat), marked_tools, lists_tools)
        try:
            shown = render(trial.chat or [], trial.variables)
        except ServiceError:
            raise
        except ModelError as error:
            cause = f"fails on this conversation ({error})"
            continue
        if all(mark in shown for mark in marks) and shown.endswith(placement.ending):
            return _in_form(placement, rewrite(request.messages()), request.tools, lists_tools)
    raise ModelError(f"The chat template of {name} {cause}, even as plain text. Use another model or template.")


def _marked(chat: list[Message], tools: Tools) -> tuple[list[Message], Tools, list[str]]:
    marks, numbers = list[str](), count()

    def mark() -> str:
        marks.append(f"MARK{next(numbers)}END")
        return marks[-1]

    def marked_turn(turn: Message) -> Message:
        marked = turn | {"content": turn["content"] and mark()}
        if "tool_calls" in turn:
            functions = ({"name": mark(), "arguments": json.dumps({"text": mark()})} for _ in turn["tool_calls"])
            marked["tool_calls"] = [c | {"function": f} for c, f in zip(turn["tool_calls"], functions, strict=True)]
        return marked

    marked_tools = tuple(tool | {"function": tool["function"] | {"name": mark()}} for tool in tools)
    return list(map(marked_turn, chat)), marked_tools, marks


def _in_form(placement: Placement, chat: list[Message], tools: Tools, lists_tools: bool) -> Placement:
    if tools and lists_tools:
        listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
        chat = [chat[0] | {"content": _TOOLS.format(listed) + chat[0]["content"]}, *chat[1:]]
    elif tools:
        placement = placement._replace(variables={**placement.variables, "tools": list(tools)})
    return placement._replace(chat=chat)


def _with_written_calls(chat: list[Message]) -> list[Message]:
    return [{"role": turn["role"], "content": turn_text(turn)} if "tool_calls" in turn else turn for turn in chat]


def _with_results_from_the_user(chat: list[Message]) -> list[Message]:
    """Turns of one speaker are joined, since some templates want the two to alternate."""
    turns: list[Message] = []
    for turn in _with_written_calls(chat):
        if turn["role"] == "tool":
            turn = {"role": "user", "content": f"<tool_response>\n{turn['content']}\n</tool_response>"}
        if turns and turns[-1]["role"] == turn["role"]:
            turn = turn | {"content": f"{turns.pop()['content']}\n{turn['content']}"}
        turns.append(turn)
    return turns


def with_parsed_arguments(chat: list[Message]) -> list[Message]:
    """A template takes a call's arguments as an object, where OpenAI's protocol has JSON text."""

    def converted(turn: Message) -> Message:
        return turn | {"tool_calls": [call | {"function": parsed(call)} for call in turn["tool_calls"]]}

    return [converted(turn) if "tool_calls" in turn else turn for turn in chat]
