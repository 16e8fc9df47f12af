"""Which value a sentence states. A type of answer says what its values look like, and when two are equal."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from enum import IntEnum
from typing import Any, Literal

from cotlab.judges.rules.roles import OR, WEIGHTS, roles_in, sketched
from cotlab.judges.verdict import NoVerdict, Verdict

HEDGE: Literal["hedge"] = "hedge"
BOLD_WEIGHT = 4
NEIGHBOURS = 12  # on each side of a value; bounds the work on a reply that loops
_JOINT = re.compile(rf"[ ,(]*(?:{OR}|and|nor|[/&,])[ ,]*")


class Stance(IntEnum):
    """How far the words around a value make it the answer."""

    UNSTATED = -1
    MENTIONED = 0
    STATED = 1
    CHOSEN = 2


@dataclass(frozen=True)
class Found:
    """A value in a reply."""

    value: Any
    """A `Fraction` for a number, and otherwise a text."""
    start: int
    end: int
    _: KW_ONLY
    stance: Stance = Stance.CHOSEN
    weight: float = 0
    """How much speaks for it as the answer."""
    form: str = ""
    """How it is written, where its type has several ways."""


Reading = Found | Literal["hedge"] | None


class AnswerRules(ABC):
    """Reading never depends on which answer is the gold one. Positions are those of the reply."""

    gold: Any
    denials = frozenset({"denied", "supposed", "heading"})
    """The roles in which a value is no answer."""
    has_few_values = False
    """If so, a sentence that merely mentions several only goes through them, unless just one has a label."""
    wants_a_list = False
    """Whether the question asks for several answers, which a reply may box one by one."""

    @abstractmethod
    def plain(self, reply: str) -> str:
        """The reply without the layout that means nothing for this type, at the same length."""

    @abstractmethod
    def values(self, text: str, start: int, end: int, is_marked: bool) -> Sequence[Found]:
        """The values that a sentence might state, in order, each with the weight that it has by itself."""

    @abstractmethod
    def stance(self, found: Found, roles: set[str]) -> Stance:
        """How firmly a value with these roles is stated."""

    def enclosed(self, text: str, start: int, end: int) -> Reading:
        """The answer in a box or in tags, which hold nothing else."""
        return with_stance(self.stated(text, start, end, is_marked=True), Stance.CHOSEN)

    def stated(self, text: str, start: int, end: int, is_marked: bool = False) -> Reading:
        """The answer in a sentence, or in the words after a marker: its weightiest value, and of equals the last."""
        upheld = list(self._upheld(text, start, end, is_marked))
        if not (stated := [found for found in upheld if found.stance is not Stance.UNSTATED]):
            return None
        best = max(reversed(stated), key=lambda found: found.weight)
        first = last = upheld.index(best)
        while first and self.are_joined(text, upheld[first - 1], upheld[first]):
            first -= 1
        while last + 1 < len(upheld) and self.are_joined(text, upheld[last], upheld[last + 1]):
            last += 1
        has_rivals = any(each.value != best.value for each in stated if each.form == "label" or best.form != "label")
        if has_rivals and self.has_few_values and not best.stance and (is_marked or first == last):
            return None
        if first < last:
            return with_stance(self.together(upheld[first : last + 1], text), best.stance)
        return HEDGE if best.value == HEDGE else best

    def _upheld(self, text: str, start: int, end: int, is_marked: bool) -> Iterator[Found]:
        """The values that the sentence does not deny, with the weight and the stance that it gives them."""
        values, leads = self.values(text, start, end, is_marked), []
        for found in values:
            leads.append(sketched(text[start : found.start]) + "x = " * ("=" in str(found.value)))
            start = found.end
        parts = [lead + ("G" if found.weight < 0 else "V") for lead, found in zip(leads, values, strict=True)]
        parts.append(sketched(text[start:end]))
        for i, found in enumerate(values):
            before, after = "".join(parts[:i][-NEIGHBOURS:]), "".join(parts[i + 1 :][:NEIGHBOURS])
            roles = roles_in(f"{'ANSWER ' * is_marked}{before}{leads[i]}X{after}".strip(" .!"))
            if not roles & self.denials:
                weight = sum(WEIGHTS.get(role, 0) for role in roles) + BOLD_WEIGHT * _is_bold(text, found.start)
                yield replace(found, weight=found.weight + weight, stance=self.stance(found, roles))

    def are_joined(self, text: str, one: Found, other: Found) -> bool:
        """Whether two values in a row are offered together."""
        return bool(_JOINT.fullmatch(sketched(text[one.end : other.start])))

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


def with_stance(reading: Reading, stance: Stance) -> Reading:
    return replace(reading, stance=stance) if isinstance(reading, Found) else reading


def blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: " " * len(match[0]), text)


def _is_bold(text: str, position: int) -> bool:
    return text.count("**", max(position - 2_000, text.rfind("\n", 0, position) + 1), position) % 2 == 1


def trimmed(text: str, start: int, end: int, left: str, right: str) -> tuple[int, int]:
    words = text[start:end].lstrip(left)
    return end - len(words), end - len(words) + len(words.rstrip(right))
