"""The type of a gold answer that a user gives as a plain value."""

import re
from fractions import Fraction

from cotlab.errors import InputError
from cotlab.judges.rules.choices import split_options
from cotlab.judges.verdict import Gold
from cotlab.problems.answer_types import YES_AND_NO, Answer, Choice, YesNo, answer_type, as_answer


def typed(gold: Gold, question: str) -> Answer:
    """A number, a word for yes or no, or the letter of an option that the question lists. Nothing else is guessed."""
    try:
        return as_answer(gold)
    except InputError as error:
        text = str(gold).strip()
        if any(text.lower() in pair for pair in YES_AND_NO):
            return YesNo(text)
        if (letter := re.fullmatch(r"\(?([A-Z])\)?", text)) and (options := split_options(question or "")[1]):
            return Choice(letter[1], options)
        raise InputError(
            f"{error} For another type of answer, pass a cotlab.Expression, Choice, YesNo or Text."
        ) from None


def number_for(judge_name: str, gold: Gold, question: str) -> Fraction:
    if not isinstance(answer := typed(gold, question), Fraction):
        raise InputError(
            f"The judge {judge_name!r} reads only numbers, and this answer's type is {answer_type(answer)}. "
            "Use the judge 'audited'."
        )
    return answer
