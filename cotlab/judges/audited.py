"""Our own judge. One extractor finds the answer, which the rules for the gold answer's type read and compare."""

from dataclasses import replace
from functools import partial

from cotlab.judges.context import Background
from cotlab.judges.extraction import extract
from cotlab.judges.page import Page
from cotlab.judges.passages import Passage, judge_with
from cotlab.judges.rules import rules_for, typed
from cotlab.judges.rules.base import AnswerRules
from cotlab.judges.rules.choices import ChoiceRules
from cotlab.judges.verdict import Gold, Reply, Verdict, without_an_answer
from cotlab.problems.options import options_in_text


def judge(
    reply: str,
    gold: Gold,
    question: str = "",
    prefix: str = "",
    finish_reason: str = "stop",
    in_thinking: bool = False,
) -> Verdict:
    """Judges one reply. The question and the prefix let it tell an answer from an echo, and a unit from a slip.

    `in_thinking` says that the reply starts inside a thinking block, which the chat template or the prefix opened.
    """
    answer = typed(gold, question)
    given = Reply(reply, answer, question or "", prefix or "", finish_reason, in_thinking)
    rules = rules_for(answer, given.question, given.prefix)
    # A reply that quotes an option does not merely echo the question.
    end = options_in_text(given.question).start if isinstance(rules, ChoiceRules) else None
    context = Background(rules.plain(given.question[:end]), rules.plain(given.prefix))
    return judge_with(partial(_read, rules, context), given, rules.are_same)


def _read(rules: AnswerRules, context: Background, passage: Passage) -> Verdict:
    page = Page.of(passage.text, rules, context)
    found, source = extract(page, passage.cut_off, passage.is_thought)
    return without_an_answer(source) if found is None else replace(rules.verdict(found, page.text), source=source)
