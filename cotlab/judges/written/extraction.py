"""Finds the answer that a reply commits to: its last marked answer, a correction of that, or its closing sentence."""

import re
from itertools import islice

from cotlab.judges.numbers.closing import ASIDE, CHECK, CONCLUSION, GIVES_UP, RETRACTION, last_sentences, only_plans
from cotlab.judges.numbers.context import LONGEST_SENTENCE, SENTENCE_BREAK, Context
from cotlab.judges.numbers.extraction import REFUSAL, breaks_off
from cotlab.judges.passages import Passage
from cotlab.judges.written.markers import MARKER, OWN_VIEW, REPORTED, Marked, is_own, last_marked
from cotlab.judges.written.reading import HEDGE, Found, Reading, Rules
from cotlab.models.stopping import new_question_at, new_task_at

MAX_HEADINGS = 10
CLOSING_SENTENCES = 12
LOOSE_SENTENCES = 2
"""A mere mention counts as the answer only this near to the end."""

_PLAIN_SIGNS = str.maketrans("’\r\u00a0\u202f\u2009（）", "'    ()")
_DISPLAY = re.compile(r"\$\$[^$]{1,1500}\$\$|\\\[(?:(?!\\[][]).){1,1500}\\\]", re.DOTALL)
_SECOND_THOUGHT = re.compile(
    r"(?:^|(?<=[.!?…,;—]))[ *(]*(?:(?:but|oh|hmm+|no),? )?(?:wait\b|actually|on second thought|correction|oops|sorry"
    r"|hold on|scratch that|i mean|i made an? |my mistake|i was wrong|no, (?:it\b|that\b|\()"
    r"|that(?:'s| is| was) (?:wrong|incorrect|not right)"
    r"|let me (?:re-?\w+|correct|fix))",
    re.IGNORECASE | re.MULTILINE,
)
_UNDECIDED = re.compile(
    r"\bnone of (?:the|these)\b|\b(?:can(?:not|'t)|unable to) (?:decide|tell|say|choose)\b|\b(?:not sure|unsure)\b"
    r"|\b(?:don't|do not) know\b",
    re.IGNORECASE,
)
_SUPPOSES = re.compile(
    r"\W*(?:(?:so|but|and|now),? )?(?:if|suppose|assum\w+|maybe|perhaps|otherwise|let me|let's|(?:we|i) need to)\b"
    r"|.*\b(?:whether|(?:determine|check|see|decide) if)\b",
    re.IGNORECASE,
)
_NEW_TASK = re.compile(
    r"^[#*> ]{0,8}(?:(?:new|next|another|practice) )?(?:(?P<problem>problem)|question|exercise|q|user|human)"
    r"(?: ?#?\d{1,3})?\**(?::|(?=\n))[*\s]*(?P<task>[^\n]{1,700})",
    re.IGNORECASE | re.MULTILINE,
)
_SOLVED = re.compile(r"^[#* ]*(?:a|answer|solution)\**:", re.IGNORECASE | re.MULTILINE)
_ABOUT_ITSELF = re.compile(r"\b(?:wait|actually|hmm+|did i|am i|is (?:this|that|my)|(?:my|the|this) answer)\b", re.I)


def extract(passage: Passage, rules: Rules, context: Context) -> tuple[Found | None, str]:
    """The answer, and where it stood (marker, correction, closing) or why there is none."""
    reply, cut_off, is_thought = passage
    if (invented := _invented_at(reply, rules, context, is_thought)) is not None:
        reply, cut_off = reply[:invented], False
    layout, text = _laid_out(reply, rules)
    marked = last_marked(text, layout, rules, context, cut_off)
    is_firm = marked is not None and (not isinstance(marked.reading, Found) or marked.reading.is_firm)
    if cut_off and (marked is None or not is_firm or _is_doubted(text, marked)):
        return None, "cut off"
    reading: Reading
    if marked and is_firm:
        reading, source = marked.reading, "marker"
        if not cut_off and (corrected := _correction(text, marked, rules, context)):
            reading, source = corrected, "correction"
        elif _is_withdrawn(text, marked):
            return None, "taken back"
    elif breaks_off(layout):
        return None, "unfinished"
    else:
        reading, source = _closing(text, 0, rules, context), "closing"
        if not (isinstance(reading, Found) and reading.is_firm):
            reading = (marked and marked.reading) or _opening(text, rules, context) or reading
        refusal = REFUSAL.search(text)
        if refusal and not (isinstance(reading, Found) and reading.is_firm and reading.start > refusal.end()):
            return None, "refusal"
    return (reading, source) if isinstance(reading, Found) else (None, "hedge" if reading else "nothing")


def _laid_out(reply: str, rules: Rules) -> tuple[str, str]:
    """The reply with each displayed formula on one line, and the same as the rules want it."""
    layout = _DISPLAY.sub(lambda shown: shown[0].replace("\n", " "), reply.translate(_PLAIN_SIGNS))
    return layout, rules.plain(layout)


def _invented_at(reply: str, rules: Rules, context: Context, is_thought: bool) -> int | None:
    """Where a further task begins. After an answer, one with a heading needs neither a number nor a `?`."""
    known = f"{context.question}\n{context.prefix}"
    starts = [new_question_at(reply, known, is_thought), new_task_at(reply, known)]
    words = " ".join(re.findall(r"\w+|[][(){}<>]", known.lower()))
    answer = MARKER.search(reply)
    for task in islice(_NEW_TASK.finditer(reply, answer.end()), MAX_HEADINGS) if answer else ():
        is_restated = " ".join(re.findall(r"\w+|[][(){}<>]", task["task"].lower())) in words
        is_posed = not task["problem"] or _SOLVED.search(reply, task.end())
        if is_posed and not is_restated and not _ABOUT_ITSELF.search(task["task"]):
            layout, text = _laid_out(reply[: task.start()], rules)
            if last_marked(text, layout, rules, context, False):
                starts.append(task.start())
                break
    return min((start for start in starts if start is not None), default=None)


def _is_doubted(text: str, marked: Marked) -> bool:
    return bool(RETRACTION.search(text, marked.end, marked.end + LONGEST_SENTENCE))


def _is_withdrawn(text: str, marked: Marked) -> bool:
    """Only the very next words count: a later "that is wrong" may speak of something else."""
    retraction = RETRACTION.search(text, marked.end, marked.end + 80)
    between = text[marked.end : retraction.start()] if retraction else "?"
    return bool(retraction and re.fullmatch(r"(?:\W|wait|no|but|hmm+|actually|sorry)*+", between, re.IGNORECASE))


def _correction(text: str, marked: Marked, rules: Rules, context: Context) -> Reading:
    """What the reply says after second thoughts, or concludes from reasoning that an opening guess skipped."""
    if cue := _SECOND_THOUGHT.search(text, marked.end):
        reading = _closing(text, cue.start(), rules, context)
    elif len(text[: marked.start].split()) <= 2 and (rest := last_sentences(text, marked.end)[:-1]):
        reading = _own_statement(text, *rest[0], rules, context) if CONCLUSION.match(text, *rest[0]) else None
    else:
        return None
    if isinstance(reading, Found):
        is_repeated = isinstance(marked.reading, Found) and reading.value == marked.reading.value
        return reading if reading.is_firm and not is_repeated else None
    return reading if cue else None


def _own_statement(text: str, start: int, end: int, rules: Rules, context: Context) -> Reading:
    start = max(start, end - 2 * LONGEST_SENTENCE)
    sentence = text[start:end]
    if sentence.rstrip(" *").endswith(("?", ":")) or context.repeats(sentence):
        return None
    if ASIDE.match(sentence) or CHECK.match(sentence) or _SUPPOSES.match(sentence):
        return None
    if (reported := REPORTED.search(sentence)) and not is_own(reported[0], context):
        if own := OWN_VIEW.search(sentence, reported.end()):
            start += own.end()
        else:
            end = start + max(0, sentence.rfind(",", 0, reported.start()))
    return rules.stated(text, start, end)


def _closing(text: str, start: int, rules: Rules, context: Context) -> Reading:
    """The last firm statement, or else a mention at the very end."""
    loose: Reading = None
    for i, (first, end) in enumerate(last_sentences(text, start)[:CLOSING_SENTENCES]):
        reading = _own_statement(text, first, end, rules, context)
        is_firm = isinstance(reading, Found) and reading.is_firm
        if not is_firm and (GIVES_UP.search(text, first, end) or _UNDECIDED.search(text, first, end)):
            return loose or (HEDGE if reading == HEDGE else None)
        is_working = reading is None and "=" in text[first:end] and not CHECK.match(text, first, end)
        if is_working or (only_plans(text[first:end][-LONGEST_SENTENCE:]) and not is_firm):
            return loose
        if isinstance(reading, Found) and CONCLUSION.match(text, first, end) and i < 2 * LOOSE_SENTENCES:
            return reading._replace(is_firm=True)
        if is_firm or (reading == HEDGE and not loose):
            return reading
        if i < LOOSE_SENTENCES:
            loose = loose or reading
    return loose


def _opening(text: str, rules: Rules, context: Context) -> Found | None:
    """An answer that opens the reply, and that the rest only explains."""
    start = len(text) - len(text.lstrip())
    stop = SENTENCE_BREAK.search(text, start)
    end = stop.start() if stop else len(text)
    reading = _own_statement(text, start, end, rules, context)
    if not isinstance(reading, Found) or re.search(r"\w", text[: reading.start]) or _SECOND_THOUGHT.search(text, end):
        return None
    return reading if reading.is_firm or re.match(r" *[,—–:-]", text[reading.end : end]) else None
