"""Answers that stand in a reply's prose: its closing statement, or a correction after a marked answer."""

import re
from dataclasses import replace

from cotlab.judges.markers import Marked
from cotlab.judges.page import Page
from cotlab.judges.rules.base import Found, Reading, Stance
from cotlab.judges.sentences import (
    CHECK,
    CLOSING_CHARACTERS,
    CONCLUSION,
    LONGEST_SENTENCE,
    SECOND_THOUGHT,
    Span,
    last_sentences,
    sentence_around,
)

CHECK_SENTENCES = 6
STATING_SENTENCES = 8
"""An answer stands among the last so many sentences that are no echoes."""
LOOSE_SENTENCES = 3
"""A mere mention counts as the answer only this near to the end."""

_NO_STATEMENT = re.compile(
    r"\A[ *(]*(?:by the way|incidentally|as an aside|interestingly|fun fact|for comparison|note\b[ *]*:"
    r"|p\.s\.|let me know|i hope)"
    r"|\b(?:whether|(?:determine|check|see|decide) if)\b|(?:\?|\b(?:is|are|be):)[ *]*\Z",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\W*(?:(?:so|but|and|now),? )?(?:if|suppose|assum\w+)\b[^,]*,(?= )", re.IGNORECASE)
_HYPOTHETICAL = re.compile(r"\b(?:would|otherwise|not enough|too)\b", re.IGNORECASE)
_NOTE = re.compile(r"\W*(?:note|notice|alternatively)\b| *\([A-Z][a-z]+ ", re.IGNORECASE)
_COMMENT = re.compile(
    r"\W*(?:this|that|it|here)\b(?! (?:gives|means|simplifies|leaves|yields|equals|is \S+ [-+*/=]))", re.I
)
_PLAN = re.compile(
    r"(?:\b(?:(?:we|i|you)(?: can| would| will|'ll| should| must| (?:still |first |also )?(?:need|have) to)|let's"
    r"|let me|going to|step is to|start by)|^\W*(?:to (?:find|get|solve)[^,]*|next|now|then|first|step \d+[:.]),?)"
    r" (?:(?:now|first|then|simply|just) )?"
    r"(?:multiply|divide|add|subtract|take|use|solve|find|calculate|compute|work|break|start|figure|determine|convert|sort)"
    r"(?:ing)?\b",
    re.IGNORECASE,
)
_CARRIED_OUT = re.compile(
    r"[=→]|:.*\d|\b(?:get|obtain|find that|gives?|giving|is|are|equals|yields?|leav\w+|results? in|total of)\b"
    r"[a-z ]{0,15}[ *$(\\a-z{]*\d"
)
_GIVES_UP = re.compile(
    r"\b(?:cannot|can't|impossible to|not possible to|unable to|no way to) (?:be )?"
    r"(?:determin|solv|answer|calculat|decide|tell|say|choose|know)|\b(?:not sure|unsure|(?:don't|do not) know)\b"
    r"|\b(?:not enough|insufficient) information|\bno (?:valid |unique )?(?:solution|answer)\b|\bnone of the(?:se)?\b",
    re.IGNORECASE,
)
_IT_IS = re.compile(r"\b(?:it|that)(?:'s| is| should be)(?: actually)?[ *$]*\Z", re.IGNORECASE)
_EXPLAINS = re.compile(
    r"\b(?:explanation|reasoning|here's (?:how|why)|breakdown|check|verif|note\b)|^\W*(?:with|before|if)\b.*\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)


def closing(page: Page, start: int = 0, marked: Reading = None) -> Reading:
    """The last statement of an answer; or the conclusion before it, if all that follows is a remark."""
    text, context = page.text, page.context
    later: list[tuple[Found, str]] = []
    replaying, passed = False, 0
    for first, end in _without_check(page, last_sentences(text, start), marked):
        sentence = text[first:end][-LONGEST_SENTENCE:]
        # A true step that leads on to an echo is part of that echo.
        replaying = context.was_there(sentence) and (replaying or context.repeats(sentence))
        reading = None if replaying else statement(page, first, end)
        passed += not replaying and not context.is_echo(sentence)
        if not later and _leaves_it_open(sentence, reading):
            return None
        if not isinstance(reading, Found):
            if reading and not later:
                return reading
        elif _concludes(page, reading, sentence):
            if all(_is_remark(page, *remark, sentence) for remark in later):
                return reading
            break
        elif reading.stance or passed <= LOOSE_SENTENCES:
            later.append((reading, sentence))
        if passed >= STATING_SENTENCES:
            break
    return later[0][0] if later else None


def _concludes(page: Page, found: Found, sentence: str) -> bool:
    is_chosen = found.stance is Stance.CHOSEN and not _COMMENT.match(sentence)
    answers = found.stance and page.context.relevance(sentence) >= 0.5 and not _HYPOTHETICAL.search(sentence)
    return bool(is_chosen or answers or CONCLUSION.match(sentence))


def statement(page: Page, start: int, end: int) -> Reading:
    """What a sentence states in the model's own voice. A conclusion states it more firmly."""
    start = max(start, end - 2 * LONGEST_SENTENCE)
    sentence = page.text[start:end]
    is_list_number = re.fullmatch(r"[ *#]*\d+\.", sentence) and page.text[end : end + 1] == " "
    if is_list_number or _NO_STATEMENT.search(sentence) or page.context.is_echo(sentence):
        return None
    first, last = page.context.own_words(sentence)
    condition = _CONDITION.match(sentence, first, last)
    reading = page.rules.stated(page.text, start + (condition.end() if condition else first), start + last)
    if isinstance(reading, Found) and _NOTE.match(sentence):
        return replace(reading, stance=Stance.MENTIONED)
    if isinstance(reading, Found) and CONCLUSION.match(sentence):
        return replace(reading, stance=Stance(min(reading.stance + 1, Stance.CHOSEN)))
    return reading


def _leaves_it_open(sentence: str, reading: Reading) -> bool:
    """Whether the sentence gives up, or only plans a step."""
    stance = reading.stance if isinstance(reading, Found) else None
    if not stance and _GIVES_UP.search(sentence):
        return not isinstance(reading, str)
    plan = _PLAN.search(sentence) if reading else None
    return plan is not None and not _CARRIED_OUT.search(sentence, plan.end())


def _is_remark(page: Page, found: Found, sentence: str, conclusion: str) -> bool:
    """Whether a sentence only comments on the conclusion before it, and does not work on from there."""
    context = page.context
    relevance, own_relevance = context.relevance(conclusion), context.relevance(sentence)
    if SECOND_THOUGHT.search(sentence):
        return False
    if _HYPOTHETICAL.search(sentence) and "would" not in context.question and relevance >= max(0.5, own_relevance):
        return True
    if context.is_restated_in(sentence) and own_relevance >= relevance:
        return False
    if found.stance is Stance.MENTIONED or CHECK.match(sentence):
        return True
    is_prose = len(re.findall("[a-z]{2,}", sentence)) > 3
    works_on = "=" in sentence and not _COMMENT.match(sentence)
    is_final = CONCLUSION.match(conclusion) and context.is_restated_in(conclusion)
    return bool(is_final) and is_prose and not works_on and own_relevance < relevance


def _without_check(page: Page, sentences: list[Span], marked: Reading) -> list[Span]:
    """Drops a short closing check, which starts from the answer before it and works back to other values."""
    for i, (start, end) in enumerate(sentences[:CHECK_SENTENCES]):
        if CHECK.match(page.text, start, end):
            earlier = sentences[i + 1 :]
            answer = statement(page, *earlier[0]) if earlier else marked
            if not isinstance(answer, Found):
                return sentences
            is_final = not earlier or page.context.is_restated_in(page.text[slice(*earlier[0])])
            return earlier if is_final or page.rules.place(answer.value, page.layout[start:]) else sentences
        if CONCLUSION.match(page.text, start, end) or SECOND_THOUGHT.search(page.text, start, end):
            break
    return sentences


def opening(page: Page) -> Found | None:
    """An answer that opens the reply, and that the rest only explains."""
    text = page.text
    start, end = sentence_around(text, len(text) - len(text.lstrip()))
    found = statement(page, start, end)
    if not isinstance(found, Found) or re.search(r"\w", text[: found.start]) or SECOND_THOUGHT.search(text, end):
        return None
    return found if found.stance is Stance.CHOSEN or re.match(r" *[,—–:-]", text[found.end : end]) else None


def correction(page: Page, marked: Marked) -> Reading:
    """What the reply says after second thoughts, or at the end of working that its marked answer did not end."""
    text, old = page.text, marked.reading
    if cue := SECOND_THOUGHT.search(text, max(marked.end, len(text) - CLOSING_CHARACTERS)):
        new = closing(page, max(marked.end + 1, sentence_around(text, cue.end() - 1)[0]), old)
    else:
        new = _worked_on(page, marked)
    if not isinstance(new, Found):
        return new
    is_repeated = isinstance(old, Found) and new.value == old.value
    return new if not is_repeated and (new.stance or _IT_IS.search(text[: new.start][-40:])) else None


def _worked_on(page: Page, marked: Marked) -> Found | None:
    """The end of a solution that starts with a guess, that `Answer:` only opens, or whose marker labels one step."""
    text, marker, old = page.text, marked.marker, marked.reading
    lead, rest = text[: marker.start()].lower(), text[marked.end : marked.end + CLOSING_CHARACTERS]
    if not isinstance(old, Found) or not re.search(r"\w", rest) or _EXPLAINS.search(rest):
        return None
    is_prose = marker["label"] is not None and re.search("[a-z=]", text[marker.end() : marked.end])
    is_a_step = marker["quantity"] or lead.endswith(("correct ", "right ")) or (is_prose and "final" not in lead[-9:])
    if not is_a_step and len(lead.split()) > 1:
        return None
    first, end = last_sentences(text, marked.end)[0]
    new = statement(page, first, end)
    if not isinstance(new, Found) or _HYPOTHETICAL.search(text, first, end):
        return None
    sides = [re.split(r"\n|[.,] ", side)[0][:40] for side in re.split(r"=|\bgives\b|\bleaves\b", rest)[1:]]
    if any(page.rules.place(old.value, side) for side in sides if not re.search(r"[-+*/]", side)):
        return None  # the working only bears the marked answer out
    is_last_result = sides and page.rules.place(new.value, sides[-1])
    own_relevance = page.context.relevance(text[marker.end() : marked.end])
    is_more_relevant = new.stance and page.context.relevance(text[first:end]) >= max(own_relevance, 0.1)
    return new if CONCLUSION.match(text, first, end) or (is_a_step and (is_last_result or is_more_relevant)) else None
