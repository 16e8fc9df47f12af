"""The options of a multiple-choice problem, in the forms in which files have them."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from string import ascii_uppercase
from typing import Any, NamedTuple

from cotlab.problems.fields import label, unpacked

_LABEL = r"(?:[(\[]([A-Za-z])[)\]][.:]?|([A-Za-z]) ?\)|([A-Za-z])[.:](?=\s))"
_AT_THE_START = re.compile(_LABEL)
_ON_A_LINE = re.compile(rf"^[ \t]*(?:[-*] )?{_LABEL}", re.MULTILINE)
_IN_A_LINE = re.compile(rf"(?<![^\s,;]){_LABEL}")
_LETTER = re.compile(r"(?i:option )?[(\[]?([A-Za-z]) ?[)\].]?")


class OptionList(NamedTuple):
    texts: tuple[str, ...] = ()
    keys: tuple[str, ...] = ()
    """What the file itself calls each, where it has them in a dictionary."""
    are_shuffled: bool = False
    """Whether the order is ours, so that an answer can name one only by its text."""
    start: int | None = None
    """Where the first label stands, if they were found in a text."""

    def listed(self) -> str:
        return "\n".join(["Options:", *(f"({ascii_uppercase[i]}) {text}" for i, text in enumerate(self.texts))])

    def by_label(self, answer: str) -> int | None:
        """The place, from 0, of the option that `B`, `(B)`, `B) its text` or a key stands for."""
        if answer in self.keys:
            return self.keys.index(answer)
        letter = letter_in(answer)
        start = None if letter else _AT_THE_START.match(answer)
        marks = [letter_in(key) for key in self.keys]  # they may skip a letter
        for place, (mark, text) in enumerate(
            zip(marks if marks and all(marks) else ascii_uppercase, self.texts, strict=False)
        ):
            if mark == letter or (start and mark == _letter(start) and answer[start.end() :].strip() == text):
                return place
        return None

    def by_text(self, answer: str) -> int | None:
        same = [i for i, text in enumerate(self.texts) if text == answer]
        same = same or [i for i, text in enumerate(self.texts) if text.casefold() == answer.casefold()]
        return same[0] if same else None


def letter_in(answer: str) -> str | None:
    return match[1].upper() if (match := _LETTER.fullmatch(answer)) else None


def _letter(match: re.Match[str]) -> str:
    return (match[1] or match[2] or match[3]).upper()


def _style(match: re.Match[str]) -> str:
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", match[0].strip()))


def options_in_text(text: str) -> OptionList:
    """The last run of at least two labels from A on: each on its line, or else within lines."""
    for pattern in (_ON_A_LINE, _IN_A_LINE):
        runs: list[list[re.Match[str]]] = [[]]
        for match in pattern.finditer(text):
            run = runs[-1]
            if _letter(match) == "A":
                runs.append([match])
            elif run and ord(_letter(match)) == ord("A") + len(run) and _style(match) == _style(run[0]):
                run.append(match)
        if run := next((run for run in reversed(runs) if len(run) > 1), []):
            texts = [text[this.end() : after.start()] for this, after in pairwise(run)]
            texts.append(text[run[-1].end() :].strip().partition("\n")[0])
            texts = [t.strip() if pattern is _ON_A_LINE else t.strip().rstrip(" ,;") for t in texts]
            return OptionList(tuple(texts), start=run[0].start())
    return OptionList()


def options_in_cells(cells: Sequence[Any]) -> OptionList:
    """From a cell for each option, or from one with a list, a dictionary or a text."""
    given = unpacked(cells[0]) if len(cells) == 1 else list(cells)
    while isinstance(given, list) and given and given[-1] is None:  # this row has fewer than the table has columns
        given = given[:-1]
    if isinstance(given, str):
        return options_in_text(given)
    keys: Any = ()
    if isinstance(given, Mapping) and hasattr(given.get("text"), "__iter__"):
        keys, given = given.get("label", ()), list(given["text"])
    elif isinstance(given, Mapping):
        keys = sorted((key for key in given if given[key] is not None), key=lambda key: (len(str(key)), str(key)))
        given = [given[key] for key in keys]
    elif isinstance(given, list) and all(isinstance(item, Mapping) and "text" in item for item in given):
        keys, given = [item.get("label") for item in given], [item["text"] for item in given]
    if not isinstance(given, list | tuple) or not 2 <= len(given) <= len(ascii_uppercase):
        return OptionList()
    if any(item is None or isinstance(item, Mapping | list) for item in given):
        return OptionList()
    texts = [label(item).strip() for item in given]
    while all((m := _AT_THE_START.match(t)) and _letter(m) == ascii_uppercase[i] for i, t in enumerate(texts)):
        texts = [_AT_THE_START.sub("", text, count=1).strip() for text in texts]
    has_keys = hasattr(keys, "__len__") and len(keys) == len(texts)
    return OptionList(tuple(texts), tuple(map(label, keys)) if has_keys else ())
