"""The type of a gold answer, and the rules by which that type is read in a passage and compared."""

import re
from fractions import Fraction

from cotlab.errors import InputError
from cotlab.judges.rules.base import AnswerRules
from cotlab.judges.rules.choices import ChoiceRules
from cotlab.judges.rules.expressions import ExpressionRules
from cotlab.judges.rules.numbers import NumberRules
from cotlab.judges.rules.texts import TextRules
from cotlab.judges.rules.yes_no import YesNoRules
from cotlab.judges.verdict import Gold
from cotlab.problems.answer_types import Answer, Choice, Expression, Text, YesNo, as_answer, is_yes_or_no
from cotlab.problems.options import options_in_text

_IN_WORDS = re.compile(r"\\(?:text\w*|mbox) ?\{ *(?:\(?(?P<letter>[A-Z])\)?|(?P<words>[A-Za-z .'-]{2,}?))[ .]*\}")
_BARE_WORDS = re.compile(r"(?=.+[aeiou]|[ou])[A-Za-z][a-z]{2,}(?: [A-Za-z]{2,})*")
"""A product of letters, such as `abc`, seldom has a vowel inside."""


def typed(gold: Gold, question: str) -> Answer:
    """A number, a word for yes or no, or the letter of an option that the question lists. Nothing else is guessed."""
    try:
        return as_answer(gold)
    except InputError as error:
        text = str(gold).strip()
        if is_yes_or_no(text):
            return YesNo(text)
        if (letter := re.fullmatch(r"\(?([A-Z])\)?", text)) and (options := options_in_text(question or "").texts):
            return Choice(letter[1], options)
        raise InputError(
            f"{error} For another type of answer, pass a cotlab.Expression, Choice, YesNo or Text."
        ) from None


def rules_for(gold: Answer, question: str, prefix: str = "") -> AnswerRules:
    match _unwrapped(gold) if isinstance(gold, Expression) else gold:
        case Fraction() as number:
            return NumberRules(number, question, prefix)
        case Choice(letter, options):
            return ChoiceRules(letter, options or options_in_text(question).texts)
        case YesNo() as word:
            return YesNoRules(word, question, options_in_text(question).texts)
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
    if is_yes_or_no(words):
        return YesNo(words)
    return Text(words) if wrapped or _BARE_WORDS.fullmatch(words) else gold
