"""Where a prefill lands: inside a thinking block, or after one. Decided from what a chat template renders."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cotlab.errors import ModelError
from cotlab.models.base import Request
from cotlab.models.thinking import GEMMA, HARMONY, MARKERS, THINK, Markers, Mode, split_thinking
from cotlab.problems.turns import Message

Variables = Mapping[str, Any]
Render = Callable[[list[Message], Variables], str]
"""From a chat and template variables to the generation prompt: the text up to where the model's turn begins."""

_SWITCHES = {"enable_thinking": (True, False), "thinking": (True, False), "thinking_budget": (-1, 0)}
"""The template variables that turn thinking on and off."""
_QUESTION, _SYSTEM = "THE-QUESTION", "THE-SYSTEM-MESSAGE"
_HARMONY_HEADER = "<|start|>assistant"


class Placement(NamedTuple):
    mode: Mode
    variables: Variables
    """To render the chat with."""
    lead: str = ""
    """What goes between the generation prompt and the prefill."""
    ending: str = ""
    """What the template of a thinking model writes after the user's turn in this mode."""
    chat: list[Message] | None = None
    """One request's messages, where they were `fitted` to the template."""

    def messages(self, request: Request) -> list[Message]:
        return self.chat or request.messages()

    def text(self, generation_prompt: str, prefill: str) -> str:
        """All that the model reads. The prefill is appended by hand: a template would trim or rewrite it."""
        if not generation_prompt.endswith(self.ending):
            wanted, other = ("on", False) if self.mode.thinks else ("off", True)
            raise ModelError(
                f"Thinking is {wanted}, but a flag in the messages, such as /think or /no_think, switches it. "
                f"Take the flag out, or pass thinking={other}."
            )
        block = self.mode.open_block
        opens_itself = block is not None and prefill.lstrip().startswith(block.opener)
        return generation_prompt + ("" if opens_itself else self.lead) + prefill

    def starts_inside(self, prefill: str) -> bool:
        """Whether the reply begins in an open block. A prefill may close the block, or open one."""
        return split_thinking(prefill, inside=self.mode.thinks).is_open


def place(render: Render, thinking: bool | None, name: str, source: str = "") -> Placement:
    """`name` is for the error alone. `source` is the template's own text, where the caller has it."""
    chat = Request(_QUESTION).messages()
    default = on = off = render(chat, {})
    turn_on: Variables = {}
    turn_off: Variables = {}
    for switch, (yes, no) in _SWITCHES.items():
        if (both := (render(chat, {switch: yes}), render(chat, {switch: no})))[0] != both[1]:
            (on, off), turn_on, turn_off = both, {switch: yes}, {switch: no}
            break
    markers = _markers(on, off, source)
    if markers is None:
        if thinking:
            raise ModelError(f"{name} has no thinking mode: its chat template shows none. Leave thinking unset.")
        return Placement(Mode(False), {})
    if thinking is None:
        thinking = markers.closer not in _ending(default) and not (turn_off and default == off)

    ending = _ending(on if thinking else off)
    is_open = split_thinking(ending).is_open
    is_closed = markers.closer in ending and not is_open
    if thinking and is_closed:
        raise ModelError(f"{name} cannot think: its chat template always closes the block. Leave thinking unset.")
    if thinking:
        return Placement(Mode(True, markers), turn_on, "" if is_open else _opening(markers), ending)
    if is_open:
        raise ModelError(f"{name} always thinks: its chat template cannot turn that off. Leave thinking unset.")
    if markers == HARMONY:
        return Placement(Mode(False), turn_off, markers.closer.partition(_HARMONY_HEADER)[2], ending)
    empty_block = _opening(markers) + (f"\n{markers.closer}\n\n" if markers == THINK else markers.closer)
    return Placement(Mode(False), turn_off, "" if turn_off or is_closed else empty_block, ending)


def check_system(render: Render, variables: Variables, name: str) -> None:
    """Some templates leave a system message out without a word."""
    if _SYSTEM not in render(Request(_QUESTION, system=_SYSTEM).messages(), variables):
        raise ModelError(f"The chat template of {name} drops the system message. Put its text in the prompt instead.")


def _ending(generation_prompt: str) -> str:
    return generation_prompt.rpartition(_QUESTION)[2]


def _opening(markers: Markers) -> str:
    return markers.opener + ("\n" if markers in (THINK, GEMMA) else "")


def _markers(on: str, off: str, source: str) -> Markers | None:
    """A model that opens the block itself is told so in its default system message, or has a switch."""
    if _ending(on).endswith(_HARMONY_HEADER):
        return HARMONY
    for text in (_ending(on) + _ending(off), on + off):
        if shown := [markers for markers in MARKERS if markers.opener in text or markers.closer in text]:
            return shown[0]
    if "<|think|>" in on:
        return GEMMA
    # `<think>` in the source proves nothing: Qwen3-Instruct inherits it from its thinking siblings.
    written = [markers for markers in MARKERS if "<think" not in markers.opener and markers.opener in source]
    return written[0] if written else THINK if on != off else None
