"""What a question gives, and what sort of number it asks for."""

import re
from fractions import Fraction
from functools import cached_property

from cotlab.arithmetic.units import BY_SPELLING, SPELLINGS, Unit
from cotlab.judges.rules.amounts import find_amounts, plain
from cotlab.judges.rules.ordinals import forms_asked_for
from cotlab.judges.sentences import asking_part

_HOW_MANY = re.compile(r"\b(?:how many|number of) ((?:[a-z-]+ ?){1,4})")
_IN_UNIT = re.compile(rf"(?:\bin|\bhow many(?: more| fewer| total| extra| additional)?|\bnumber of) ({SPELLINGS})\b")
_VERBS = frozenset("do does did will would can could should is are was were has have had must in of".split())


class Asked:
    def __init__(self, question: str) -> None:
        self.question = plain(question)
        self.words = asking_part(self.question)

    @cached_property
    def given(self) -> set[Fraction]:
        return {value for value, _ in self.given_with_nouns}

    @cached_property
    def given_with_nouns(self) -> set[tuple[Fraction, str]]:
        return {(amount.value, amount.noun) for amount in find_amounts(self.question)}

    @cached_property
    def nouns(self) -> set[str]:
        nouns = {self.unit.singular} if self.unit else set()
        if found := _HOW_MANY.findall(self.words):
            for word in found[-1].split():
                if word in _VERBS:
                    break
                nouns.add(word.removesuffix("s"))
        return nouns

    @cached_property
    def forms(self) -> set[str]:
        return forms_asked_for(self.words)

    @cached_property
    def unit(self) -> Unit | None:
        """The unit that the question names for its answer, as in `how many hours` or `in cents`."""
        named = [match for match in _IN_UNIT.finditer(self.words) if match[1] != BY_SPELLING[match[1]].singular]
        named.sort(key=lambda match: not match[0].startswith("how"))
        return BY_SPELLING[named[0][1]] if named else None
