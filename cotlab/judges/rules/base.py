"""What the rules for one type of answer provide."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

from cotlab.judges.sentences import SO
from cotlab.judges.verdict import NoVerdict, Verdict

HEDGE: Literal["hedge"] = "hedge"
OR = r"(?:or|and/or)(?:,? (?:maybe|perhaps|possibly|else|even|it (?:is|could be|might be)))?"
FILLER = re.compile(
    rf"(?:[\W_]|\b(?:{SO}|(?!unlike|hard|wrong|incorrect)\w+ly|the|an?|option|choice|letter|then|most|indeed|still"
    r"|either|both|that|it|is|of course|just|about|equal to|wait|sorry|no|i mean|final)\b)*+",
    re.IGNORECASE,
)
"""Words between a marker and its answer that add nothing."""


class Stance(IntEnum):
    """How far the words around a value make it the answer."""

    MENTIONED = 0
    STATED = 1
    CHOSEN = 2


@dataclass(frozen=True)
class Found:
    value: Any
    """A `Fraction` for a number, and otherwise a text."""
    start: int
    end: int
    stance: Stance = field(default=Stance.CHOSEN, kw_only=True)


Reading = Found | Literal["hedge"] | None


class AnswerRules(ABC):
    """Reading never depends on which answer is the gold one. Positions are those of the reply."""

    gold: Any
    wants_a_list = False
    """Whether the question asks for several answers, which a reply may box one by one."""

    def plain(self, reply: str) -> str:
        """The reply without the layout that means nothing for this type, at the same length."""
        return reply

    @abstractmethod
    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        """The answer in the words after a marker. Enclosed words, in a box or in tags, hold nothing else."""

    @abstractmethod
    def stated(self, text: str, start: int, end: int) -> Reading:
        """The answer that a sentence with no marker states."""

    def together(self, parts: list[Found], text: str) -> Reading:
        """What several answers come to that are given side by side."""
        return parts[-1] if len({part.value for part in parts}) == 1 else HEDGE

    def are_same(self, one: Any, other: Any) -> bool | None:
        """Whether two values that were read are one answer; `other` sets the standard. None if that cannot be told."""
        return bool(one == other)

    def verdict(self, found: Found, text: str) -> Verdict:
        if (is_right := self.are_same(found.value, self.gold)) is None:
            raise NoVerdict(f"No verdict: comparing {found.value[:60]!r} with {self.gold[:60]!r} took too long.")
        return Verdict("correct" if is_right else "wrong", found.value, (found.start, found.end))

    def place(self, value: Any, reply: str) -> tuple[int, int] | None:
        """Where a reply last has this answer, however it is laid out."""
        signs = [re.escape(sign) for sign in value if not re.match(r"[\s$*`\"',]", sign)]
        pattern = r"(?<!\w)" * value[:1].isalnum() + r"[\s$*`\"',]*+".join(signs) + r"(?!\w)" * value[-1:].isalnum()
        places = [match.span() for match in re.finditer(pattern, self.plain(reply), re.IGNORECASE)]
        return places[-1] if signs and places else None


def blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: " " * len(match[0]), text)


def is_bold(text: str, position: int) -> bool:
    return text.count("**", max(position - 2_000, text.rfind("\n", 0, position) + 1), position) % 2 == 1


def trimmed(text: str, start: int, end: int, left: str, right: str) -> tuple[int, int]:
    words = text[start:end].lstrip(left)
    return end - len(words), end - len(words) + len(words.rstrip(right))
