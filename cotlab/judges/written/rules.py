"""Chooses the rules for the gold answer's type. They extract an answer, and only then compare the two."""

import warnings
from functools import partial

from cotlab.errors import CotlabWarning
from cotlab.judges.numbers.context import Context
from cotlab.judges.passages import Passage, judge_with
from cotlab.judges.verdict import Reply, Verdict, without_an_answer
from cotlab.judges.written.choices import ChoiceRules, split_options
from cotlab.judges.written.expressions import ExpressionRules
from cotlab.judges.written.extraction import extract
from cotlab.judges.written.reading import Rules
from cotlab.judges.written.texts import TextRules
from cotlab.judges.written.yes_no import YesNoRules
from cotlab.problems.answer_types import Choice, Expression, Text, YesNo

Written = Expression | Choice | YesNo | Text
TIMED_OUT = "the comparison timed out"


def rules_for(gold: Written, question: str) -> Rules:
    match gold:
        case Choice():
            return ChoiceRules(gold.text, gold.options or split_options(question)[1])
        case YesNo():
            return YesNoRules(gold, question, split_options(question)[1])
        case Expression():
            return ExpressionRules(gold.text, question)
    return TextRules(gold.text, question)


def judge_written(gold: Written, reply: Reply) -> Verdict:
    rules = rules_for(gold, reply.question)
    # A reply that quotes an option does not merely echo the question.
    question = split_options(reply.question)[0] if isinstance(rules, ChoiceRules) else reply.question
    read = partial(_read, rules, Context(question, reply.prefix))
    verdict = judge_with(read, reply, lambda one, other: rules.are_same(str(one), str(other)))
    if verdict.source == TIMED_OUT:
        message = (
            f"Comparing {str(verdict.value)[:60]!r} with {gold.text[:60]!r} took too long. It counts as no_answer."
        )
        warnings.warn(message, CotlabWarning, stacklevel=3)
    return verdict


def _read(rules: Rules, context: Context, passage: Passage) -> Verdict:
    found, source = extract(passage, rules, context)
    if found is None:
        return without_an_answer(source)
    if (is_right := rules.is_right(found.value)) is None:
        return Verdict("no_answer", found.value, (found.start, found.end), TIMED_OUT)
    return Verdict("correct" if is_right else "wrong", found.value, (found.start, found.end), source)
