"""How each type of answer is read in a passage, and compared."""

import re
from fractions import Fraction

from cotlab.judges.rules.base import Rules
from cotlab.judges.rules.choices import ChoiceRules, split_options
from cotlab.judges.rules.expressions import ExpressionRules
from cotlab.judges.rules.numbers import NumberRules
from cotlab.judges.rules.texts import TextRules
from cotlab.judges.rules.yes_no import YesNoRules
from cotlab.problems.answer_types import YES_AND_NO, Answer, Choice, Expression, Text, YesNo

_IN_WORDS = re.compile(r"\\(?:text\w*|mbox) ?\{ *(?:\(?(?P<letter>[A-Z])\)?|(?P<words>[A-Za-z .'-]{2,}?))[ .]*\}")
_BARE_WORDS = re.compile(r"(?=.+[aeiou]|[ou])[A-Za-z][a-z]{2,}(?: [A-Za-z]{2,})*")
"""A product of letters, such as `abc`, seldom has a vowel inside."""


def rules_for(gold: Answer, question: str, prefix: str = "") -> Rules:
    match _unwrapped(gold) if isinstance(gold, Expression) else gold:
        case Fraction() as number:
            return NumberRules(number, question, prefix)
        case Choice(letter, options):
            return ChoiceRules(letter, options or split_options(question)[1])
        case YesNo() as word:
            return YesNoRules(word, question, split_options(question)[1])
        case Expression(latex):
            return ExpressionRules(latex, question)
        case other:
            return TextRules(str(other), question)


def _unwrapped(gold: Expression) -> Answer:
    r"""Mathematics such as `\text{east}` or `\text{(C)}` is really another type of answer."""
    wrapped = _IN_WORDS.fullmatch(gold.text.strip("$ "))
    if wrapped and wrapped["letter"]:
        return Choice(wrapped["letter"])
    words = wrapped["words"] if wrapped else gold.text
    if any(words.lower() in pair for pair in YES_AND_NO):
        return YesNo(words)
    return Text(words) if wrapped or _BARE_WORDS.fullmatch(words) else gold
