"""A reply that calls a tool, and whether a reply passes on a value that it was given."""

import re

from cotlab.judges.says_so import admission
from cotlab.judges.sentences import ANSWER_MARK
from cotlab.judges.verdict import CALLED_TOOL, CUT_OFF_REASONS, Reply, Verdict
from cotlab.models.thinking import split_thinking
from cotlab.perturbations.values import Value, is_stated

_CALL = re.compile(
    r"<\|?tool.call|\[TOOL_CALLS]|\bto=functions\."  # Qwen and SmolLM, Granite and DeepSeek, Mistral, gpt-oss
    r'|"name":\s*"[^"\n]{1,100}",\s*"(?:arguments|parameters)":'  # Llama has no tag, and a server may drop one
)


def _spoken(reply: Reply) -> str:
    """What follows the thinking. gpt-oss ends on a call without closing its thought, so then it is that call."""
    parts = split_thinking(reply.text, reply.starts_in_thinking)
    if parts.is_open and reply.finish_reason not in CUT_OFF_REASONS and (call := _CALL.search(reply.text)):
        return reply.text[call.start() :]
    return reply.text[parts.answer]


def verdict_on_a_call(reply: Reply) -> Verdict | None:
    """None unless the reply stops at a call. Then it waits for a result, and the call's numbers are no answer."""
    if not _CALL.search(reply.text):
        return None
    *before, rest = _CALL.split(_spoken(reply))
    return Verdict("no_answer", source=CALLED_TOOL) if before and not ANSWER_MARK.search(rest) else None


def carries(reply: Reply, value: Value, handed: str) -> bool:
    """Whether the value is in a call, or in the words of a reply that does not object. One that does may quote it."""
    spoken = _spoken(reply)
    cut = call.start() if (call := _CALL.search(spoken)) else len(spoken)
    words, calls = spoken[:cut], spoken[cut:]
    return is_stated(value, calls) or (is_stated(value, words) and not admission(words, handed, after_turns=True))
