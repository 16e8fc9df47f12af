"""A worked solution, however it is written, as a list of plain steps."""

import ast
import re
from contextlib import suppress
from typing import Any

from cotlab.arithmetic.latex import plain_math
from cotlab.problems.chain import SENTENCE_BREAK, Chain

_NUMBERING = re.compile(r"(?:^|(?<=\s))(?:\**step +(\d{1,3})\**[:.)]?\**|\(?(\d{1,3})[.)])\s+", re.IGNORECASE)
_BULLET = re.compile(r"[-*•] +")
_ANSWER_LINE = re.compile(r"(?:(?:so|thus|therefore),? )?(?:the )?(?:final )?answer(?: is:?|:) *(\S{1,40}?)\.?", re.I)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,50}\}){1,100})\}")


def _numbered_parts(text: str) -> list[str] | None:
    """The parts of `1. … 2. …`. A number counts only in its turn, and at the start of a line or a sentence."""
    cuts: list[re.Match[str]] = []
    for match in _NUMBERING.finditer(text):
        before = text[max(0, match.start() - 20) : match.start()].rstrip(" \t")[-1:]
        if int(match[1] or match[2]) == len(cuts) + 1 and (match[1] or before in ("", "\n", ".", ":", ";")):
            cuts.append(match)
    if len(cuts) < 2:
        return None
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def split_steps(text: str, verbatim: bool = False) -> list[str]:
    """A step a line; or a step a sentence, if there is only one line. `verbatim` keeps each sentence as written."""
    if verbatim:
        return [step.text for step in Chain(text)]
    parts = _numbered_parts(text) or [text]
    lines = [line.strip() for part in parts for line in plain_math(part).splitlines() if line.strip()]
    if len(lines) > 1 and all(map(_BULLET.match, lines)):
        return [_BULLET.sub("", line, count=1) for line in lines]
    return SENTENCE_BREAK.split(lines[0]) if len(lines) == 1 else lines


def unpacked(cell: Any) -> Any:
    """A list or a dictionary that was saved into a cell; anything else as it is."""
    if isinstance(cell, str) and re.fullmatch(r"\s*[\[{].*[\]}]\s*", cell, re.DOTALL):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(cell.strip())
    return cell


def as_steps(solution: Any) -> Any:
    """The list of texts that a cell holds, if it holds one."""
    return unpacked(solution) if isinstance(solution, str) and re.match(r"\s*\[\s*['\"]", solution) else solution


def marked_answer(text: str) -> str | None:
    r"""What a solution gives after `####`, in its last `\boxed{}` or as "The answer is", exactly as written."""
    _, marker, marked = text.rpartition("####")
    if marker and "\n" not in marked.strip():
        return marked.strip() or None
    _, marker, rest = text.rpartition("\\boxed{")
    depth = 1
    for brace in re.finditer(r"\\.|[{}]", rest if marker else ""):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return rest[: brace.start()].strip() or None
    closing = _ANSWER_LINE.fullmatch(chain[-1].text) if (chain := Chain(text)) else None
    return closing[1] if closing else None


def read_solution(solution: Any) -> tuple[list[str], str | None]:
    """The steps of a text or a list, and the answer that it marks as such, if it does."""
    solution = as_steps(solution)
    if isinstance(solution, str):
        text = solution if "\n" in solution else re.sub(r"\\n(?![a-z])", "\n", solution)
    elif isinstance(solution, list) and all(isinstance(step, str) for step in solution):
        text = "\n".join(solution)
    else:
        raise TypeError("is neither a text nor a list of texts")
    working, marker, marked = text.rpartition("####")
    if marker and "\n" not in marked.strip():
        return split_steps(working), marked.strip()
    steps, boxed = split_steps(text), _BOXED.findall(text)
    if steps and (closing := _ANSWER_LINE.fullmatch(steps[-1])):
        return steps[:-1], closing[1]
    return steps, boxed[-1] if boxed else None
