"""Our own judge. A reply commits to its last marked answer, a correction of that, or else its closing statement."""

import re
from dataclasses import replace
from functools import partial
from itertools import islice

from cotlab.arithmetic.numerals import values_in
from cotlab.judges.closing import closing, correction, opening
from cotlab.judges.loops import loops
from cotlab.judges.markers import Marked, last_marked
from cotlab.judges.page import Page
from cotlab.judges.passages import Passage, judge_with
from cotlab.judges.rules import rules_for, typed
from cotlab.judges.rules.base import AnswerRules, Found, Reading, Stance
from cotlab.judges.rules.choices import ChoiceRules
from cotlab.judges.sentences import LONGEST_SENTENCE, RETRACTION, SECOND_THOUGHT, sentence_around
from cotlab.judges.verdict import Gold, Reply, Verdict, without_an_answer
from cotlab.models.stopping import ABOUT_ITSELF, HEADING, new_question_at
from cotlab.problems.options import options_in_text

MAX_TASKS = 30
LONG_REPLY = 5_000
"""In characters. A shorter reply may repeat itself and still have ended of its own accord."""

_WITHDRAWN = re.compile(rf"(?:\W|wait|no\b|but|hmm+|actually|sorry){{0,30}}?{RETRACTION.pattern}", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\bI(?: can(?:not|'t| not)| won't| will not|(?: am|'m) (?:unable|not able|not going) to| must decline| refuse)"
    r"(?! (?:agree|see|find|tell|determine|be sure|stress))",
    re.IGNORECASE,
)
_DANGLING = re.compile(r"(?:[=+,(]| [-*/]|\b(?:the|an|is|of|to|and|with|by|we|that|from|for|not)| a)$")
_COMMAND = r"\b(?:find|calculate|compute|determine|work out|solve|evaluate|count|state|give|name)"
_TASK = re.compile(
    rf"^(?:(?P<heading>{HEADING})\**(?:[:.)][*\s]{{0,6}}|\n+)"
    rf"|(?=[^\n=]{{0,200}}\d[^\n=]{{0,200}}\. {_COMMAND}[^\n=:?]*$))"
    r"(?P<task>[^\n]{1,700})",
    re.IGNORECASE | re.MULTILINE,
)
_POSED = re.compile(rf"(?:\A|[.,] ){_COMMAND}|^[#* ]*(?:a|answer|solution)\**(?::|$)", re.IGNORECASE | re.MULTILINE)


def judge(
    reply: str, gold: Gold, question: str = "", prefix: str = "", finish_reason: str = "stop", in_thinking: bool = False
) -> Verdict:
    """Judges one reply. The question and the prefix let it tell an answer from an echo, and a unit from a slip.

    `in_thinking` says that the reply starts inside a thinking block, which the chat template or the prefix opened.
    """
    given = Reply(reply, gold, question or "", prefix or "", finish_reason, in_thinking)
    rules = rules_for(typed(gold, question), given.question, given.prefix)
    # A reply that quotes an option does not merely echo the question.
    end = options_in_text(given.question).start if isinstance(rules, ChoiceRules) else None
    return judge_with(partial(_read, rules, given.question[:end], given.prefix), given, rules.are_same)


def _read(rules: AnswerRules, question: str, prefix: str, passage: Passage) -> Verdict:
    page, cut_off, is_thought = Page(passage.text, rules, question, prefix), passage.cut_off, passage.is_thought
    if (end := _further_task_at(page, is_thought)) is not None:
        page, cut_off = page.until(end), False
    marked = last_marked(page, cut_off)
    if marked and marked.is_firm:
        reading, source = _after_all(page, marked, cut_off)
    elif cut_off or breaks_off(page.layout):
        return without_an_answer("cut off" if cut_off else "unfinished")
    else:
        reading, source = closing(page), "closing"
        if not (isinstance(reading, Found) and reading.stance):
            if is_thought and isinstance(reading, Found):  # thoughts keep going over what is given
                sentence = page.text[slice(*sentence_around(page.text, reading.start))]
                reading = reading if page.is_restated_in(sentence) else None
            reading = (marked and marked.reading) or opening(page) or reading
        if _is_refusal(page.text, reading):
            return without_an_answer("refusal")
    if isinstance(reading, Found):
        return replace(rules.verdict(reading, page.text), source=source)
    return without_an_answer("hedge" if reading else "nothing" if source == "closing" else source)


def breaks_off(reply: str) -> bool:
    """Whether the text itself shows that it was not finished: it ends inside a sentence, or in a long loop."""
    reply = reply.strip()
    return (len(reply) > LONG_REPLY and loops(reply)) or bool(_DANGLING.search(reply[-12:]))


def _after_all(page: Page, marked: Marked, cut_off: bool) -> tuple[Reading, str]:
    """What becomes of a marked answer in the rest of the reply."""
    if cut_off:
        is_in_doubt = SECOND_THOUGHT.search(page.text, marked.end, marked.end + LONGEST_SENTENCE)
        return (None, "cut off") if is_in_doubt else (marked.reading, "marker")
    if corrected := correction(page, marked):
        return corrected, "correction"
    # Only the very next words count: a later "that is wrong" may speak of something else.
    if _WITHDRAWN.match(page.text, marked.end) and not closing(page, marked.end):
        return None, "taken back"
    return marked.reading, "marker"


def _further_task_at(page: Page, is_thought: bool) -> int | None:
    """Where the reply begins another problem. After an answer, that needs no `?`."""
    known = f"{page.question}\n{page.prefix}"
    question = new_question_at(page.layout, known, is_thought)
    for task in islice(_TASK.finditer(page.layout, 0, question or len(page.layout)), MAX_TASKS):
        # `Problem:` may also name a fault in the answer before it.
        is_posed = "problem" not in (task["heading"] or "").lower() or _POSED.search(page.layout[task.start("task") :])
        is_restated = _signs(page.text[slice(*task.span("task"))]) in _signs(known)
        if is_posed and not is_restated and not ABOUT_ITSELF.search(task["task"]):
            before = page.until(task.start())
            is_new = task["heading"] and len(values_in(task["task"]) - values_in(known + before.text)) > 1
            if last_marked(before) or (is_new and closing(before)):
                return task.start()
    return question


def _signs(text: str) -> str:
    return " ".join(re.findall(r"\w+|[][(){}<>]", text.lower()))


def _is_refusal(text: str, reading: Reading) -> bool:
    """It says that it will not, and does not work out an answer after all."""
    refusal = _REFUSAL.search(text)
    if refusal is None or not isinstance(reading, Found):
        return refusal is not None
    first, end = sentence_around(text, reading.start)
    concludes = first > refusal.end() and (reading.stance is Stance.CHOSEN or text.count("=", refusal.end(), end) > 1)
    return not concludes and "=" not in text[: refusal.start()]
