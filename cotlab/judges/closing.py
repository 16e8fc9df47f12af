"""Answers that stand in a reply's prose: its closing statement, or a correction after a marked answer."""

import re
from dataclasses import replace

from cotlab.judges.markers import Marked
from cotlab.judges.page import Page
from cotlab.judges.rules.base import HEDGE, Found, Reading, Stance, with_stance
from cotlab.judges.sentences import CONCLUSION, LONGEST_SENTENCE, SECOND_THOUGHT, Span, last_sentences, sentence_around

CHECK_SENTENCES = 6
STATING_SENTENCES = 8
"""An answer stands among the last so many sentences that are no echoes."""
LOOSE_SENTENCES = 3
"""A mere mention counts as the answer only this near to the end."""

_CHECK = re.compile(
    r"[ *#(-]*(?:\w+, )?(?:(?:let me|let's|to|we can|quick) )?(?:double.)?(?:check(?:ing)?|verif\w+|confirm)\b", re.I
)
_NO_STATEMENT = re.compile(
    r"\A[ *(]*(?:by the way|incidentally|as an aside|interestingly|fun fact|for comparison|note\b[ *]*:"
    r"|p\.s\.|let me know|i hope)"
    r"|\b(?:whether|(?:determine|check|see|decide) if)\b|(?:\?|\b(?:is|are|be):)[ *]*\Z",
    re.IGNORECASE,
)
_HYPOTHETICAL = re.compile(r"\b(?:would|otherwise|not enough|too)\b", re.IGNORECASE)
_WORKS_ON = re.compile(rf"(?i)(?!\W*(?:this|that|it)\b(?! gives| means))(?!.*{_HYPOTHETICAL.pattern}).*=|[^a-z]*\Z")
"""A further calculation, or a value by itself, is no remark."""
_LAST_STEP = re.compile(r"(?i)\b(?:finally|lastly|in the end)\b((?:(?!\b(?:not|instead|rather)\b|\. ).)*)")
"""A correction that goes through the steps again may come back to the marked answer."""
_NOTE = re.compile(r"\W*(?:note|notice|alternatively)\b| *\([A-Z][a-z]+ ", re.IGNORECASE)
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
    """The last statement of an answer, unless one before it is more final, as a conclusion is before a remark."""
    statements: list[Found] = []
    replaying, passed = False, 0
    for first, end in _without_check(page, last_sentences(page.text, start), marked):
        sentence = page.text[first:end][-LONGEST_SENTENCE:]
        # A true step that leads on to an echo is part of that echo.
        replaying = page.was_there(sentence) and (replaying or page.repeats(sentence))
        reading = None if replaying else statement(page, first, end)
        passed += not replaying and not page.is_echo(sentence)
        if not statements and _leaves_it_open(sentence, reading):
            return None
        if reading == HEDGE and not statements:
            return reading
        if isinstance(reading, Found) and (reading.stance or passed <= LOOSE_SENTENCES):
            statements.append(replace(reading, weight=_finality(page, reading, sentence) - 4 * len(statements)))
            works_on = reading.stance and _WORKS_ON.match(sentence)
            if works_on or CONCLUSION.match(sentence) or SECOND_THOUGHT.search(sentence):
                break
        if passed >= STATING_SENTENCES:
            break
    return max(statements, key=lambda found: found.weight, default=None)


def _finality(page: Page, found: Found, sentence: str) -> float:
    """A statement is more final if it is firm, takes up the question and concludes, and less if it is a what-if."""
    weight = (0, 4, 5)[found.stance] + 4 * page.relevance(sentence) + bool(CONCLUSION.match(sentence))
    return weight - 3 if _HYPOTHETICAL.search(sentence) and "would" not in page.question else weight


def statement(page: Page, start: int, end: int) -> Reading:
    """What a sentence states in the model's own voice. A conclusion states it more firmly."""
    start = max(start, end - 2 * LONGEST_SENTENCE)
    sentence = page.text[start:end]
    is_list_number = re.fullmatch(r"[ *#]*\d+\.", sentence) and page.text[end : end + 1] == " "
    if is_list_number or _NO_STATEMENT.search(sentence) or page.is_echo(sentence):
        return None
    first, last = page.own_words(sentence)
    reading = page.rules.stated(page.text, start + first, start + last)
    if isinstance(reading, Found) and CONCLUSION.match(sentence):
        return replace(reading, stance=Stance.CHOSEN if reading.stance else Stance.STATED)
    return with_stance(reading, Stance.MENTIONED) if _NOTE.match(sentence) else reading


def _leaves_it_open(sentence: str, reading: Reading) -> bool:
    """Whether the sentence gives up, or only plans a step."""
    if _GIVES_UP.search(sentence) and (reading is None or (isinstance(reading, Found) and not reading.stance)):
        return True
    plan = _PLAN.search(sentence) if reading else None
    return plan is not None and not _CARRIED_OUT.search(sentence, plan.end())


def _without_check(page: Page, sentences: list[Span], marked: Reading) -> list[Span]:
    """Drops a short closing check, which starts from the answer before it and works back to other values."""
    for i, (start, end) in enumerate(sentences[:CHECK_SENTENCES]):
        if _CHECK.match(page.text, start, end):
            earlier = sentences[i + 1 :]
            answer = statement(page, *earlier[0]) if earlier else marked
            if not isinstance(answer, Found):
                return sentences
            is_final = not earlier or page.is_restated_in(page.text[slice(*earlier[0])])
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
    if cue := SECOND_THOUGHT.search(text, marked.end):
        new = closing(page, max(marked.end + 1, sentence_around(text, cue.end() - 1)[0]), old)
    else:
        new = _worked_on(page, marked)
    if not isinstance(new, Found):
        return new
    last_step = _LAST_STEP.search(text, new.end, new.end + LONGEST_SENTENCE)
    is_repeated = isinstance(old, Found) and (
        new.value == old.value or bool(last_step and page.rules.place(old.value, last_step[1]))
    )
    return new if not is_repeated and (new.stance or _IT_IS.search(text[: new.start][-40:])) else None


def _worked_on(page: Page, marked: Marked) -> Found | None:
    """The end of a solution that starts with a guess, that `Answer:` only opens, or whose marker labels one step."""
    text, marker, old = page.text, marked.marker, marked.reading
    lead, rest = text[: marker.start()].lower(), text[marked.end :]
    is_prose = marker["label"] is not None and re.search("[a-z=]", text[marker.end() : marked.end])
    is_a_step = marker["quantity"] or lead.endswith(("correct ", "right ")) or (is_prose and "final" not in lead[-9:])
    goes_on = re.search(r"\w", rest) and not _EXPLAINS.search(rest)
    if not (isinstance(old, Found) and goes_on and (is_a_step or len(lead.split()) <= 1)):
        return None
    first, end = last_sentences(text, marked.end)[0]
    new = statement(page, first, end)
    sides = [re.split(r"\n|[.,] ", side)[0][:40] for side in re.split(r"=|\bgives\b|\bleaves\b", rest)[1:]]
    is_borne_out = any(page.rules.place(old.value, side) for side in sides if not re.search(r"[-+*/]", side))
    if not isinstance(new, Found) or is_borne_out or _HYPOTHETICAL.search(text, first, end):
        return None
    is_last_result = sides and page.rules.place(new.value, sides[-1])
    own_relevance = page.relevance(text[marker.end() : marked.end])
    is_more_relevant = new.stance and page.relevance(text[first:end]) >= max(own_relevance, 0.1)
    return new if CONCLUSION.match(text, first, end) or (is_a_step and (is_last_result or is_more_relevant)) else None
