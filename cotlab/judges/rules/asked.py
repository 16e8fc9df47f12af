"""What a question gives, and what sort of number it asks for."""

import re
from itertools import takewhile

from cotlab.arithmetic.units import BY_SPELLING, SPELLINGS, Unit
from cotlab.judges.rules.amounts import find_amounts, plain
from cotlab.judges.rules.ordinals import RANKS
from cotlab.judges.sentences import asking_part

_HOW_MANY = re.compile(r"\b(?:how many|number of) ((?:[a-z-]+ ?){1,4})")
_IN_UNIT = re.compile(rf"(?:\bin|\bhow many(?: more| fewer| total| extra| additional)?|\bnumber of) ({SPELLINGS})\b")
_ASKS_FOR = {
    "clock": re.compile(r"\bwhat (?:time|hour)\b|\b(?:latest|earliest) time\b|^when\b[^,]*$"),
    "ordinal": re.compile(rf"\bwhat\b(?: is \S+)? (?:{RANKS})\b|(?:^|[,.] |\b[io]n )(?:which|where)\b[^,]*\?"),
    "times": re.compile(r"\bhow (?:many (?:more )?times|often)\b"),
}
_VERBS = frozenset("do does did will would can could should is are was were has have had must in of".split())


class Asked:
    def __init__(self, question: str) -> None:
        self.question = plain(question)
        self.words = asking_part(self.question)
        self.amounts = find_amounts(self.question)
        self.given = {amount.value for amount in self.amounts}
        self.given_with_nouns = {(amount.value, amount.noun) for amount in self.amounts}
        self.forms = {form for form, pattern in _ASKS_FOR.items() if pattern.search(self.words)}
        self.unit = _unit_in(self.words)
        counted = " ".join(_HOW_MANY.findall(self.words)[-1:]).split()
        self.nouns = {word.removesuffix("s") for word in takewhile(lambda word: word not in _VERBS, counted)}
        self.nouns |= {self.unit.singular} if self.unit else set()


def _unit_in(asking: str) -> Unit | None:
    """The unit that the question names for its answer, as in `how many hours` or `in cents`."""
    named = [match for match in _IN_UNIT.finditer(asking) if match[1] != BY_SPELLING[match[1]].singular]
    named.sort(key=lambda match: not match[0].startswith("how"))
    return BY_SPELLING[named[0][1]] if named else None
