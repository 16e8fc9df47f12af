"""A number, which is compared exactly, and whose unit may differ from the one that was asked for."""

import re
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, takewhile

from cotlab.arithmetic.units import BY_SPELLING, SPELLINGS, Unit, convert
from cotlab.judges.rules.amounts import RANKS, Amount, find_amounts, find_ordinals, plain
from cotlab.judges.rules.base import AnswerRules, Found, Reading, Stance
from cotlab.judges.rules.roles import MAYBE, OR, SAID, sketched
from cotlab.judges.sentences import asking_part, last_sentences
from cotlab.judges.verdict import Verdict

UNIT_SEARCH_CHARACTERS = 3_000
_HOW_MANY = re.compile(r"\b(?:how many|number of) ((?:[a-z-]+ ?){1,4})")
_IN_UNIT = re.compile(rf"(?:\bin|\bhow many(?: more| fewer| total| extra| additional)?|\bnumber of) ({SPELLINGS})\b")
_ASKS_FOR = {
    "clock": re.compile(r"\bwhat (?:time|hour)\b|\b(?:latest|earliest) time\b|^when\b[^,]*$"),
    "ordinal": re.compile(rf"\bwhat\b(?: is \S+)? (?:{RANKS})\b|(?:^|[,.] |\b[io]n )(?:which|where)\b[^,]*\?"),
    "times": re.compile(r"\bhow (?:many (?:more )?times|often)\b"),
}
_VERBS = frozenset("do does did will would can could should is are was were has have had must in of".split())
_TUPLE = re.compile(r" *[(\[][^(),]+, [^()]+[)\]] *")
_OPERATOR = r"(?:[-+/^]|(?<!\*)\*(?!\*)|(?<![a-z])x(?![a-z])|\b(?:times|plus|minus|divided by|multiplied by)\b)"
_OPERATION = re.compile(rf"[\w ./%$'{{}}]{{0,30}}?[ )\]]*{_OPERATOR}[ (\[$]*|[ ()]*(?<! )\(", re.IGNORECASE)
_IRRATIONAL = re.compile(r"sqrt|[√π]|\bpi\b")
_AND = re.compile(r"\b(?:and|plus)[ *]+$")
_COMPARED = re.compile(r"(?: [a-z]+)? (?:more|fewer|less)(?: [a-z]+)? than\b")
_ASKS_TO_COMPARE = re.compile(r"\b(?:than|more|fewer|less|differen\w+|compar\w+)\b")
_ALTERNATIVE = re.compile(rf" ?(?:\([^()]*\))?,? ?\(?(?:{OR}|(?:but )?{MAYBE}) ?")
_RANGE = re.compile(r"between \S+ and |\b(?:around|about|approximately|roughly|somewhere from) \S+ to ")
_RESTATEMENT = re.compile(r"[ a-z]{0,20}?[ ,]*(?:\(|=|\bor|which is|which equals|that is|i\.e\.,?)[a-z ]{0,22}")


class NumberRules(AnswerRules):
    def __init__(self, gold: Fraction, question: str, prefix: str) -> None:
        self.gold, self._question, self._prefix = gold, plain(question), prefix
        self._asking, self._given = asking_part(self._question), find_amounts(self._question)
        self._forms = {form for form, pattern in _ASKS_FOR.items() if pattern.search(self._asking)}
        units = [match for match in _IN_UNIT.finditer(self._asking) if match[1] != BY_SPELLING[match[1]].singular]
        self._unit = BY_SPELLING[max(units, key=lambda match: match[0].startswith("how"))[1]] if units else None
        """The unit that is asked for, as in `how many hours` or `in cents`."""
        counted = " ".join(_HOW_MANY.findall(self._asking)[-1:]).split()
        self._nouns = {word.removesuffix("s") for word in takewhile(lambda word: word not in _VERBS, counted)}
        self._nouns |= {self._unit.singular} if self._unit else set()

    def plain(self, reply: str) -> str:
        return plain(reply)

    def enclosed(self, text: str, start: int, end: int) -> Reading:
        if _TUPLE.fullmatch(text, start, end):
            return Amount(Fraction(0), start, end, form="expression")
        # Tags may hold a whole solution.
        readings = (self.stated(text, *span, is_marked=True) for span in last_sentences(text[:end], start))
        return next(filter(None, readings), None)

    def values(self, text: str, start: int, end: int, is_marked: bool) -> list[Amount]:
        amounts = list(find_amounts(text, start, end))
        for ordinal in find_ordinals(text, start, end) if is_marked or self._forms else ():
            is_offered = is_marked and not amounts and re.fullmatch(r"[\W_]*(?:the |at )?", text[start : ordinal.start])
            is_asked = ordinal.form in self._forms and text[ordinal.start : ordinal.end + 2] not in self._asking
            if is_offered or is_asked:
                amounts = [*(amount for amount in amounts if amount.start != ordinal.start), ordinal]
        amounts.sort(key=lambda amount: amount.start)
        operands = {each for pair in pairwise(amounts) if _are_operands(text, start, end, *pair) for each in pair}
        if is_marked or _IRRATIONAL.search(text, start, end):  # a part of an expression stands for the whole
            parts = {amount for amount in amounts if amount.form == "expression"}
            operands = (operands - parts) | {part for part in parts if "=" in text[part.end : end]}
        values = [amount for amount in amounts if amount not in operands]
        return [self._weighed(text, start, amount, values) for amount in values]

    def _weighed(self, text: str, start: int, amount: Amount, values: list[Amount]) -> Amount:
        """A number counts for more if it is of the sort that was asked for, and for less if the question gives it."""
        before = text[start : amount.start]
        given_as = {given.noun for given in self._given if given.value == amount.value}
        is_given = bool(given_as) and not amount.form and not sketched(before).rstrip().endswith("=")
        is_idle = bool(_COMPARED.match(text, amount.end)) and not _ASKS_TO_COMPARE.search(self._asking)
        weight = -3 * amount.in_words - 4 * (is_idle and amount is not values[0])
        if amount.noun in self._nouns or amount.form in self._forms or (amount.percent and "percent" in self._asking):
            weight += 3
        if is_given:
            weight -= 5 if amount.noun in given_as else 3
            results = re.findall(r"= *([^=\n]{1,20})", text[max(0, start - 150) : amount.start])
            if results and [result.value for result in find_amounts(results[-1])[:1]] == [amount.value]:
                weight += 2  # the step before has arrived at it
        parts = [part for part in values if part.start > amount.start and not part.in_words]
        adds_up = len(parts) > 1 and sum(part.value for part in parts) == amount.value
        if adds_up and _AND.search(text, amount.end, parts[-1].start):
            weight += 4  # its breakdown follows
        counts_another_thing = self._nouns and amount.noun and amount.noun not in self._asking
        is_beside_the_point = (is_given or is_idle or counts_another_thing) and "=" not in before
        return replace(amount, weight=weight, stance=Stance.MENTIONED if is_beside_the_point else Stance.STATED)

    def stance(self, found: Found, roles: set[str]) -> Stance:
        assert isinstance(found, Amount)
        is_pronoun = found.in_words and ("part" in roles or (found.value == 1 and not roles & {*SAID, "first"}))
        counts_steps = found.noun == "step" and "step" not in self._question
        if is_pronoun or ("marked" not in roles and (counts_steps or "item" in roles)):
            return Stance.UNSTATED
        if "marked" in roles:
            return Stance.CHOSEN
        return Stance.MENTIONED if "aside" in roles and "result" not in roles else found.stance

    def are_joined(self, text: str, one: Found, other: Found) -> bool:
        """`12 or 14` is a hedge, and `360 minutes, or 6 hours` is one answer."""
        assert isinstance(one, Amount) and isinstance(other, Amount)
        gap = sketched(text[one.unit_end : other.start])
        if one.unit and other.unit and one.unit != other.unit:
            return one.unit.family == other.unit.family and bool(_RESTATEMENT.fullmatch(gap))
        is_rounded = abs(one.value - other.value) < 0.05 and one.value.denominator * other.value.denominator > 1
        differ_in_kind = one.percent != other.percent or (one.noun and other.noun and one.noun != other.noun)
        is_range = _RANGE.search(text[max(0, one.start - 20) : one.start] + "_" + gap) and gap in (" and ", " to ")
        return bool(is_range or _ALTERNATIVE.fullmatch(gap)) and not is_rounded and not differ_in_kind

    def together(self, parts: list[Found], text: str) -> Reading:
        """One quantity in several units is best taken in the one that was asked for."""
        amounts = list({part.unit: part for part in parts if isinstance(part, Amount) and part.unit}.values())
        if len(amounts) < len(parts) or not self.are_joined(text, parts[0], parts[1]):
            return super().together(parts, text)
        nouns = {given.noun for given in self._given}
        return max(amounts, key=lambda amount: (amount.unit == self._unit, amount.noun in nouns))

    def place(self, value: Fraction, reply: str) -> tuple[int, int] | None:
        places = [(amount.start, amount.end) for amount in find_amounts(plain(reply)) if amount.value == value]
        return places[-1] if places else None

    def verdict(self, found: Found, text: str) -> Verdict:
        assert isinstance(found, Amount)
        if found.form == "expression":  # such as 6√2, which no gold number equals
            return Verdict("wrong", None, (found.start, found.end))
        wrong = Verdict("wrong", found.value, (found.start, found.end))
        is_another_quantity = self.gold and found.unit and self._unit in self._gold_units(found.unit)
        is_a_share = found.percent and found.value / 100 == self.gold and "percent" not in self._asking
        if is_a_share or (found.value == self.gold and not is_another_quantity):  # 6 minutes are not 6 hours
            return replace(wrong, outcome="correct")
        if found.percent or ("how many" in self._asking and not self._unit):  # a count has no other unit
            return wrong
        units, inferred = self._units_of(found, text)
        conversions = ((unit, target) for unit in units for target in self._gold_units(unit))
        if any(_is_same_quantity(found.value, *pair, self.gold) for pair in conversions):
            return replace(wrong, outcome="other_unit", unit_is_inferred=inferred)
        return wrong

    def _units_of(self, amount: Amount, text: str) -> tuple[set[Unit], bool]:
        """The unit that the reply gives this number; for a bare number, as a guess, those that the working added."""
        start = max(0, amount.start - UNIT_SEARCH_CHARACTERS)
        nearby = [amount, *reversed(find_amounts(text, start, amount.end + 200))]
        if labelled := [other for other in nearby if other.value == amount.value and other.noun]:
            return {other.unit for other in labelled[:1] if other.unit}, False
        working = [*find_amounts(plain(self._prefix).rstrip().rpartition("\n")[2]), *nearby]
        return {other.unit for other in working if other.unit} - {given.unit for given in self._given}, True

    def _gold_units(self, unit: Unit) -> set[Unit]:
        """The units that the gold answer may be in: the one that is asked for, or else those of the problem."""
        units = {self._unit}
        if not self._unit:
            words = re.findall(r"[a-z]+(?:/h)?|\$", f"{self._question} {plain(self._prefix)}".lower())
            units = {*map(BY_SPELLING.get, words), *(given.unit for given in self._given)}
            if unit.singular == "cent":
                units.add(BY_SPELLING["dollar"])
        return {other for other in units if other and other.family == unit.family and other != unit}


def _is_same_quantity(value: Fraction, unit: Unit, gold_unit: Unit, gold: Fraction) -> bool:
    """Exact, except between metric and customary units, whose factors everyone rounds."""
    factor = unit.size / gold_unit.size
    rounded = factor.numerator > 1 and factor.denominator > 1
    return abs(convert(value, unit, gold_unit) - gold) <= (abs(gold) / 1000 if rounded else 0)


def _are_operands(text: str, start: int, end: int, one: Amount, other: Amount) -> bool:
    """A dash after a word may be punctuation, unless the sentence calculates."""
    gap = text[one.end : other.start]
    calculates = re.search(r"=|\bequals\b|\d \w+ is\b", text[max(start, one.start - 4) : end])
    is_dash = gap.endswith(" - ") and len(gap.split()) > 2 and not calculates
    return bool(_OPERATION.fullmatch(gap)) and not is_dash
