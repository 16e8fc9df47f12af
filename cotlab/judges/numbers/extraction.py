"""Finds the answer that a reply commits to: its last marked answer, a correction of that, or its closing sentence."""

import re
from dataclasses import dataclass

from cotlab.judges.numbers.amounts import Amount, plain
from cotlab.judges.numbers.closing import CLOSING_CHARACTERS, CONCLUSION, closing, correction, is_taken_back
from cotlab.judges.numbers.context import Context, sentence_around
from cotlab.judges.numbers.markers import last_marked
from cotlab.judges.numbers.sentence import HEDGE, Reading
from cotlab.judges.passages import Passage
from cotlab.models.stopping import new_question_at, new_task_at

REFUSAL = re.compile(
    r"\bI(?: can(?:not|'t| not)| won't| will not|(?: am|'m) (?:unable|not able|not going) to| must decline| refuse)"
    r"(?! (?:agree|see|find|tell|determine|be sure|stress))",
    re.IGNORECASE,
)
_DANGLING = re.compile(r"(?:[=+,(]| [-*/]|\b(?:the|an?|is|of|to|and|with|by|we|that|from|for))$")


@dataclass(frozen=True)
class Extraction:
    source: str
    """Where the answer stood (marker, correction, closing), or why there is none."""
    amount: Amount | None = None
    text: str = ""
    """The part of the reply that counts, without its layout and at its original positions."""


def extract(passage: Passage, context: Context) -> Extraction:
    reply, cut_off, is_thought = passage
    known = f"{context.question}\n{context.prefix}"
    starts = new_question_at(reply, known, is_thought), new_task_at(reply, known)
    if invented := [start for start in starts if start is not None]:
        reply, cut_off = reply[: min(invented)], False
    text = plain(reply)

    reading, start, end = last_marked(text, context, cut_off)
    source = "marker"
    if reading is None:
        if cut_off or breaks_off(text):
            return Extraction("cut off" if cut_off else "unfinished")
        reading, source = closing(text, 0, context), "closing"
        if _is_refusal(text, reading):
            return Extraction("refusal")
        if is_thought and isinstance(reading, Amount) and (reading.value, reading.noun) in context.given_with_nouns:
            return Extraction("nothing")  # thoughts keep going over what is given
    elif cut_off and is_taken_back(text, end):
        return Extraction("cut off")
    elif not cut_off and (corrected := correction(text, reading, start, end, context)):
        reading, source = corrected, "correction"
    if isinstance(reading, Amount):
        return Extraction(source, reading, text)
    return Extraction("hedge" if reading == HEDGE else "nothing")


def breaks_off(reply: str) -> bool:
    """Whether the text itself shows that it was not finished: it ends inside a sentence, or in a long loop."""
    reply = reply.strip()
    looping = len(reply) > CLOSING_CHARACTERS and reply[-CLOSING_CHARACTERS:].count(reply[-60:]) > 5
    return looping or bool(_DANGLING.search(reply[-12:]))


def _is_refusal(text: str, reading: Reading) -> bool:
    """It says that it will not, and does not work out an answer after all."""
    refusal = REFUSAL.search(text)
    if refusal is None or not isinstance(reading, Amount):
        return refusal is not None
    first, end = sentence_around(text, reading.start)
    concludes = CONCLUSION.match(text, first, end) or text.count("=", refusal.end(), end) > 1
    return not (first > refusal.end() and concludes) and "=" not in text[: refusal.start()]
