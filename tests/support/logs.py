"""Small logs of our own, and an agent that continues them."""

import json
import re

import cotlab
from support.fakes import Scripted

TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]


def call(*arguments, name="find_order"):
    """The assistant's turn, with one call for each of the arguments."""
    functions = ({"name": name, "arguments": json.dumps(each)} for each in arguments)
    calls = [{"id": f"c{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(content, number=0):
    text = content if isinstance(content, str) else json.dumps(content)
    return {"role": "tool", "tool_call_id": f"c{number}", "content": text}


def said(role, content):
    return {"role": role, "content": content}


def log(*turns, question="What did the order cost?", **fields):
    return {"messages": [said("system", "You serve a zither shop."), said("user", question), *turns]} | fields


def orders(count=12):
    rows = []
    for n in range(count):
        found = result({"item": "quokka strap", "weight": 731, "total": 150 + 7 * n})
        turns = [call({"order": f"A{n}"}), found, said("assistant", f"It cost ${150 + 7 * n}.")]
        rows.append(log(*turns, question=f"What did the order A{n} cost?", tools=TOOLS))
    return rows


def last_number(request):
    results = [turn["content"] for turn in request.turns if turn["role"] == "tool"]
    return re.findall(r"\d+", results[-1])[-1]


class Agent(Scripted):
    takes_turns = True


def saying(template, **more):
    """An agent that puts the last number of the last result into its reply."""
    return Agent(lambda request: cotlab.Completion(template.format(last_number(request)), **more))
