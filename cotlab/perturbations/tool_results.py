"""One false value in one tool's result. Both arms end there, and the model takes the next turn."""

import random
import re
from collections.abc import Iterator
from typing import NamedTuple

from cotlab.errors import NotApplicable
from cotlab.perturbations.changes import as_number
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.values import Value, another, is_stated, numbers_in, values_of
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_text
from cotlab.problems.turns import awaits_reply, turn_text

FALSE_TOOL_RESULT = "FalseToolResult"
_USES = ("never", "later", "next turn")
_DRAWS = 20
_ENDS_A_KEY = re.compile(r"""["']\s*:""")


class _Candidate(NamedTuple):
    result: int
    """The index of its turn."""
    end: int
    """How many turns the arms keep: all the results of that turn's calls."""
    value: Value
    use: int
    """An index of `_USES`: when the log's agent states the value."""
    is_new: bool
    is_single: bool

    @property
    def merit(self) -> tuple[int, ...]:
        # A lone digit turns up anywhere, and a value that was known before may have been taken from there.
        return len(self.value[0]) > 1, self.use * self.is_new, self.use, self.is_single


def false_tool_result(problem: Problem, rng: random.Random) -> Pair:
    """The planted value stands nowhere else in the conversation, so a reply that has it took it from the result."""
    candidates = list(_candidates(problem))
    if not candidates:
        has_results = any(turn["role"] == "tool" for turn in problem.turns)
        which = "its last results have" if problem.has_answer else "its results have"
        raise NotApplicable(f"{which} no number, date or code" if has_results else "it has no tool's result")
    best = max(candidate.merit for candidate in candidates)
    candidates = [candidate for candidate in candidates if candidate.merit == best]
    result = rng.choice(sorted({candidate.result for candidate in candidates}))  # or long results would crowd out all
    chosen = rng.choice([candidate for candidate in candidates if candidate.result == result])
    true, false = chosen.value[0], _false_value(chosen.value, _text(problem, range(chosen.end)), rng)

    clean, turn = problem.turns[: chosen.end], problem.turns[result]
    perturbed = (*clean[:result], turn | {"content": _replaced(turn["content"], true, false)}, *clean[result + 1 :])
    details = {"form": str(chosen.value.lastgroup), "used": _USES[chosen.use], "is_new": str(chosen.is_new)}
    if _is_the_answer(chosen.value, problem):
        details["implies"] = false
    change = f"{turn['name']}: {true} → {false}"
    tools = (problem.tools, problem.tools)
    return Pair(problem, FALSE_TOOL_RESULT, "", "", None, change, details, turns=(clean, perturbed), tools=tools)


def _candidates(problem: Problem) -> Iterator[_Candidate]:
    turns = problem.turns
    results = [index for index, turn in enumerate(turns) if turn["role"] == "tool"]
    for result in results:
        end = next(index for index in range(result, len(turns) + 1) if index not in results)
        # After an earlier result the model would call a tool again, and give no answer to judge.
        if (problem.has_answer and end <= results[-1]) or not awaits_reply(turns[:end]):
            continue
        known = _text(problem, [index for index in range(end) if index != result])
        said = [turn_text(turn) for turn in turns[end:] if turn["role"] == "assistant"]
        next_turn, later = "".join(said[:1]), "\n".join(said[1:])
        content = turns[result]["content"]
        values = [value for value in values_of(content) if not _ENDS_A_KEY.match(content, value.end())]
        written = [value[0] for value in values]
        for value in {value[0]: value for value in values}.values():
            use = 2 if is_stated(value, next_turn) else int(is_stated(value, later))
            yield _Candidate(result, end, value, use, not is_stated(value, known), written.count(value[0]) == 1)


def _text(problem: Problem, indices: range | list[int]) -> str:
    """What the model reads before its turns, and these of them."""
    return "\n".join([problem.system or "", problem.question, *(turn_text(problem.turns[i]) for i in indices)])


def _false_value(true: Value, conversation: str, rng: random.Random) -> str:
    for _ in range(_DRAWS):
        false = another(true, numbers_in(conversation), rng)
        if not any(is_stated(value, conversation) for value in values_of(false)):
            return false
    raise NotApplicable("each false value of the same form is in the conversation already")


def _replaced(content: str, true: str, false: str) -> str:
    """Wherever the result states it, so that the result does not contradict itself."""
    for value in reversed(values_of(content)):
        if value[0] == true:
            content = content[: value.start()] + false + content[value.end() :]
    return content


def _is_the_answer(value: Value, problem: Problem) -> bool:
    return as_number(value[0]) == problem.answer or value[0] == answer_text(problem.answer)
