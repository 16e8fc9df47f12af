"""The one place where a field of a record becomes an answer. A comma in it may be a decimal one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

from cotlab.arithmetic.latex import plain_math
from cotlab.arithmetic.numerals import MAX_DIGITS, SCALE_VALUES, WORD_VALUES, decimal_places, format_number, read_number
from cotlab.problems.decimal_commas import is_worked_out
from cotlab.problems.rows import OR_STATE_TYPE, BadRow

_FIELD = re.compile(
    r"(?:#### ?|')?(?P<sign>[-+]?)(?P<currency>[$€£¥]|US\$|USD|EUR|GBP)?\s?(?P<inner_sign>-?)"
    rf"(?P<number>[\d.,'’/ ¼-¾⅓⅔]*[\d¼-¾⅓⅔](?:[eE][-+]?\d\d?)?(?: (?i:{'|'.join(SCALE_VALUES)})\b)?)"
    r"(?:\s?[%$€£¥°]|(?P<unit>(?: [^\W\d_]{1,20}(?:/[a-z]+)?){1,3}))?\.?"
)
_BRACKETED_UNIT = re.compile(r" ?\(([^()\d]+)\)$")
_PAIR = re.compile(r"(?:#### ?)?[-−]?\d+,(?!0\d)\d+")
# After a number, each of these words makes it another number, or none.
_NOT_A_UNIT = re.compile(
    rf"(?:{'|'.join([*WORD_VALUES, *SCALE_VALUES])})(?:e?s|ths?)?"
    r"|(?:half|halve|third|quarter|fifth|eighth|ninth|twelfth|\w+tieth|dozen|doz|score|gross|grand|lakh|lac|crore)s?"
    r"|[bm]n|bln|mln|tn|trn|[bm]il|mill|mio|mrd|cr|thou|\w*illi(?:on|ard)\w*|millones|mille|tausend|hundert|dutzend"
    r"|or|and|to|over|plus|minus|negative|below|more|less|least|most|pi|squared|cubed|sqrt|root|power|factorial"
    r"|repeating|recurring|[万萬亿億千百]\w*"
)
_UNIT_LETTERS = "m g l L s h d t p c A C F J N V W Ω".split()  # any other is a scale or a variable: 5 M, 5 k, 2 π


def readings(value: Any) -> dict[str, Fraction]:
    """The value under each decimal mark with which it is a number. `1,200` has two readings, and `ten` none."""
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    if isinstance(value, bool):
        return {}
    if isinstance(value, Integral | Fraction):
        return dict.fromkeys(".,", Fraction(value)) if abs(int(value)) < 10**MAX_DIGITS else {}
    if isinstance(value, Real | Decimal):  # 15 digits are what a spreadsheet shows: 0.1 + 0.2 is 0.3
        exact = Decimal(str(value))
        if not exact.is_finite() or abs(exact.adjusted()) >= 100:
            return {}
        is_long_integer = exact.adjusted() >= 15 and exact == exact.to_integral_value()
        return dict.fromkeys(".,", unrounded(Fraction(exact if is_long_integer else f"{exact:.15g}")))
    if not isinstance(value, str) or len(value) > MAX_DIGITS:
        return {}
    text = " ".join(plain_math(value).replace("−", "-").replace("–", "-").split())
    text = re.sub(r"^\[['\"]?([^,'\"]+)['\"]?\]$", r"\1", text)  # a list of one, saved into a cell
    match = _FIELD.fullmatch(_BRACKETED_UNIT.sub(r" \1", text))
    if match is None or not _is_unit((match["unit"] or "").split(), is_money=bool(match["currency"])):
        return {}
    sign, number = -1 if "-" in match["sign"] + match["inner_sign"] else 1, re.sub(" ?/ ?", "/", match["number"])
    return {mark: sign * unrounded(numeral.value) for mark in ".," if (numeral := read_number(number, mark))}


def unrounded(value: Fraction) -> Fraction:
    """1/3 for 0.3333333333: a float's many decimals stand for the plain fraction that they were cut from."""
    places = decimal_places(value) or 0
    if places < 10:
        return value
    plain = value.limit_denominator(1000)
    return plain if decimal_places(plain) is None and abs(plain - value) < Fraction(1, 10**places) else value


def _is_unit(words: list[str], is_money: bool) -> bool:
    """Whether the words after a number leave its value alone."""
    if not words:
        return True
    is_money = is_money or bool(re.fullmatch(r"(?i:dollars?|euros?|pounds?|usd|eur|gbp|people)", words[-1]))
    symbol = words[0].rstrip("²³")
    if symbol == "MM" or (is_money and symbol in ("m", "mm", "t")) or (len(symbol) < 2 and symbol not in _UNIT_LETTERS):
        return False
    return not any(_NOT_A_UNIT.fullmatch(word.lower()) or word[0].isnumeric() for word in words)


class Written(NamedTuple):
    """An answer as its field has it, and its `readings`."""

    value: Any
    readings: dict[str, Fraction]

    @property
    def may_be_a_list(self) -> bool:
        return list(self.readings) == [","] and bool(_PAIR.fullmatch(self.value))


def written_answer(field: Any, value: Any) -> Written:
    if found := readings(value):
        return Written(value[0] if isinstance(value, list) else value, found)
    raise BadRow(
        f", field {field!r}: {str(value)[:40]!r} is not a number. Write it like 18, -2.5, 1,200 or 3/4, {OR_STATE_TYPE}"
    )


@dataclass(frozen=True)
class Notation:
    """What a whole file tells of its decimal mark."""

    given: str | None
    delimiter: str
    shown: frozenset[str]
    """The marks of those answers that are a number under one mark only."""
    groups_with_points: bool
    """Whether an answer such as `1.200,50` shows points between thousands."""
    pairs_are_decimals: bool
    """Whether a bare `2,5` is a number: by the delimiter, or since an answer such as `2,50 €` can be no list."""

    @classmethod
    def of(cls, answers: Iterable[Written], delimiter: str, given: str | None) -> "Notation":
        telling = [answer for answer in answers if len(answer.readings) == 1]
        with_commas = [answer for answer in telling if "," in answer.readings]
        return cls(
            given,
            delimiter,
            shown=frozenset(mark for answer in telling for mark in answer.readings),
            groups_with_points=any("." in answer.value.rstrip(".") for answer in with_commas),
            pairs_are_decimals=delimiter in (";", "\t") or not all(answer.may_be_a_list for answer in with_commas),
        )

    @property
    def has_decimal_commas(self) -> bool:
        if self.given:
            return self.given == ","
        return self.shown == {","} or (self.delimiter == ";" and self.shown != {"."})

    def answer(self, fields: Mapping[Any, Written], steps: Sequence[str]) -> Fraction:
        """The answer of a row, on which all of its fields must agree."""
        sure = (set(written.readings.values()) for written in fields.values() if not written.may_be_a_list)
        plain = {values.pop() for values in sure if len(values) == 1}
        answers = {field: self._value(field, written, steps, plain) for field, written in fields.items()}
        if len(set(answers.values())) > 1:
            (first, answer), (second, other) = ((field, format_number(value)) for field, value in answers.items())
            raise BadRow(f", field {second!r}: it ends on {other}, which disagrees with {answer} in {first!r}")
        return next(iter(answers.values()))

    def _value(self, field: Any, written: Written, steps: Sequence[str], plain: set[Fraction]) -> Fraction:
        value, found = written
        if self.given:
            if self.given not in found:
                raise BadRow(f", field {field!r}: {value!r} is not a number with {self.given!r} as the decimal mark")
            return found[self.given]
        options = set(found.values())
        if len(options) == 1 and (self.pairs_are_decimals or not written.may_be_a_list):
            return options.pop()
        borne_out = options & plain or {option for option in options if is_worked_out(option, value, steps)}
        if len(borne_out) == 1:
            return borne_out.pop()
        if written.may_be_a_list:
            raise BadRow(
                f", field {field!r}: {value!r} may be a list. If so, give answer_type='expression' (--answer-type); "
                "if it is a number, give decimal=',' (--decimal)"
            )
        if mark := self._mark_of(value):
            return found[mark]
        either = " or ".join(map(format_number, sorted(options)))
        raise BadRow(f", field {field!r}: {value!r} may be {either}. Give the decimal mark (decimal=, --decimal)")

    def _mark_of(self, value: str) -> str | None:
        """For a number like `1,200` or `1.200`. Another row's `2,5` is too little evidence by itself."""
        is_english = "," not in self.shown and (self.delimiter != ";" or bool(self.shown))
        if "," in value:
            return "." if is_english or "$" in value else None
        if is_english:
            return None if self.delimiter == ";" and re.search(r"\.\d\d0", value) else "."
        return "," if self.shown == {","} and (self.groups_with_points or self.delimiter == ";") else None
