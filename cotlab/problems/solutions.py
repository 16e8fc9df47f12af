"""A worked solution, however it is written, as plain steps and the answer that it marks."""

import re
from typing import Any

from cotlab.arithmetic.latex import closing_brace, plain_math
from cotlab.problems.chain import CALCULATOR_MARK, SENTENCE_BREAK, Chain
from cotlab.problems.fields import text_of, texts_in
from cotlab.problems.number_fields import readings

_NUMBERING = re.compile(r"(?:^|(?<=\s))(?:\**step +(\d{1,3})\**[:.)]?\**|\(?(\d{1,3})[.)])\s+", re.IGNORECASE)
_BULLET = re.compile(r"[-*•] +")
_ANSWER_LINE = re.compile(r"(?:(?:so|thus|therefore),? )?(?:the )?(?:final )?answer(?: is:?|:) *(\S{1,40}?)\.?", re.I)
_ANOTHER_WAY = re.compile(
    r"\W*(?:(?:solution|method|approach) 2\b|(?:alternative|another|second) (?:solution|method))", re.I
)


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


def split_steps(text: str) -> list[str]:
    """A step a line; or a step a sentence, if there is only one line."""
    parts = _numbered_parts(text) or [text]
    lines = [line.strip() for part in parts for line in plain_math(part).splitlines() if line.strip()]
    if len(lines) > 1 and all(map(_BULLET.match, lines)):
        return [_BULLET.sub("", line, count=1) for line in lines]
    return SENTENCE_BREAK.split(lines[0]) if len(lines) == 1 else lines


def _after_hashes(text: str) -> tuple[str, str | None]:
    """The working, and what a last line `#### answer` gives."""
    working, marker, marked = text.rpartition("####")
    return (working, marked.strip()) if marker and "\n" not in marked.strip() else (text, None)


def _boxed(text: str) -> str | None:
    _, marker, rest = text.rpartition("\\boxed{")
    if not marker or (end := closing_brace(rest)) is None:
        return None
    boxed = rest[:end].strip()
    bracketed = re.fullmatch(r"\((\d+)\)", plain_math(boxed).strip())  # as contests print `\textbf{(019)}`
    return bracketed[1] if bracketed else boxed or None


def tidied(solution: Any) -> tuple[list[str], str | None]:
    """The plain steps of a text or a list, without a last line that only gives the answer; and what it marks."""
    text = text_of(solution)
    working, marked = _after_hashes(text if "\n" in text else re.sub(r"\\n(?![a-z])", "\n", text))
    steps = split_steps(working)
    if marked is None and steps and (closing := _ANSWER_LINE.fullmatch(steps[-1])):
        return steps[:-1], closing[1]
    return steps, marked or _boxed(text)


def marked_answer(text: str) -> str | None:
    r"""What a solution gives after `####`, in its last `\boxed{}` or as "The answer is", exactly as written."""
    if marked := _after_hashes(text)[1] or _boxed(text):
        return marked
    if "answer" not in text.lower():
        return None
    closing = _ANSWER_LINE.fullmatch(Chain(text)[-1].text)
    return closing[1] if closing else tidied(text)[1]


def without_annotations(text: str) -> str:
    """Without the calculator marks and the last line of GSM8K's form, since they give results away."""
    working, marked = _after_hashes(text)
    return CALCULATOR_MARK.sub("", working) if readings(marked) else text


def ends_on(text: str, answer: str) -> bool:
    """Whether the answer stands in the last sentence."""
    written = r"\s*".join(map(re.escape, re.sub(r"[\s$]", "", answer)))
    return any(re.search(rf"(?<![\w.]){written}(?!\w|\.\d)", step.text) for step in Chain(text)[-1:])


def first_solution(solution: Any, answer: str) -> Any:
    """The first item of a list of whole solutions. A list of steps, or a text, stays as it is."""
    items = texts_in(solution) or []
    if len(items) < 2:
        return solution
    are_whole = len(Chain(items[0])) > 1 and all(ends_on(item, answer) for item in items)
    are_marked = _boxed(items[0]) and all(_boxed(item) == _boxed(items[0]) for item in items)
    return items[0] if are_whole or are_marked or _ANOTHER_WAY.match(items[1]) else solution
