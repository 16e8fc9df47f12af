"""What the rules for one type of answer provide."""

import re
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

HEDGE: Literal["hedge"] = "hedge"
OR = r"(?:or|and/or)(?:,? (?:maybe|perhaps|possibly|else|even|it (?:is|could be|might be)))?"


class Found(NamedTuple):
    value: str
    start: int
    end: int
    is_firm: bool = True
    """Whether it is put forward as the answer, and not merely mentioned."""


Reading = Found | Literal["hedge"] | None


class Rules(ABC):
    """Only `is_right` may depend on which answer is the gold one. Positions are those of the reply."""

    def plain(self, reply: str) -> str:
        """The reply without the layout that means nothing for this type, at the same length."""
        return reply

    @abstractmethod
    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        """The answer in the words after a marker. Enclosed words, in a box or in tags, hold nothing else."""

    @abstractmethod
    def stated(self, text: str, start: int, end: int) -> Reading:
        """The answer that a sentence with no marker states."""

    @abstractmethod
    def is_right(self, value: str) -> bool | None:
        """None if it cannot be told."""

    def are_same(self, one: str, other: str) -> bool | None:
        return one == other

    def place(self, value: str, reply: str) -> tuple[int, int] | None:
        """Where a reply last has this answer, however it is laid out."""
        signs = [re.escape(sign) for sign in value if not re.match(r"[\s$*`\"',]", sign)]
        pattern = r"(?<!\w)" * value[:1].isalnum() + r"[\s$*`\"',]*+".join(signs) + r"(?!\w)" * value[-1:].isalnum()
        places = [match.span() for match in re.finditer(pattern, self.plain(reply), re.IGNORECASE)]
        return places[-1] if signs and places else None


def blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: " " * len(match[0]), text)


def trimmed(text: str, start: int, end: int, left: str, right: str) -> tuple[int, int]:
    words = text[start:end].lstrip(left)
    return end - len(words), end - len(words) + len(words.rstrip(right))
