"""Finds the answer that a reply commits to: its last marked answer, a correction of that, or its closing sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from cotlab.judges.amounts import Amount, plain
from cotlab.judges.context import SENTENCE_BREAK, Context
from cotlab.judges.sentence import HEDGE, LONGEST_SENTENCE, Reading, stated_amount
from cotlab.models.stopping import invented_question_at

# A reply that loops can be a megabyte long. These bound the work, and no ordinary reply comes near them.
MAX_MARKERS = 300
CLOSING_CHARACTERS = 20_000

_MARKER = re.compile(
    r"(?P<hashes>#(?: ?#){1,11})|(?P<box>\\(?:boxed|fbox) ?\{)"
    r"|(?:answer(?: to (?:the|this|your) (?:\w+ )?(?:question|problem))?|final (?:number|result|value))"
    r"(?:[* ]{1,3}(?:is|was|would be|should be|will be|must be|remains)\b[ *]{0,3}:?|[* ]{0,3}(?:[:=]|[-–—](?= )|(?=\n)))",
    re.IGNORECASE,
)
_BARE_NUMBER = re.compile(r"[ *{<\[(:=\"'_]*-? ?[$€£]? {0,2}-?(?:\.?\d|\\[dt]?frac)")
_HEADING = re.compile(r"[ *]*(?:\d+[.):][ *]+[A-Za-z]|(?:step|part|case|option|method)\b)", re.IGNORECASE)
_NOT_COMMITTED = re.compile(
    r"\b(?:if|whether|unless|suppose|assum\w+|maybe|perhaps|incorrect|wrong|previous)\b[^,:]*$", re.I
)
_REPORTED = re.compile(
    r"\b(?:author|professor|teacher|expert)\b.{0,60}?\b(?:think|thought|believ|say|said|claim|sure|state|suggest|insist)"
    r"|\baccording to the (?:\w+ )?(?:author|professor|teacher|expert)|\b(?:author|professor|expert)'s\b",
    re.IGNORECASE,
)
_OWN_VIEW = re.compile(
    r"\b(?:but|however|actually|in fact|whereas|while|so|therefore|(?=the (?:correct|right|actual)))\b", re.I
)
_ASIDE = re.compile(r"[ *(]*(?:by the way|incidentally|as an aside|interestingly|fun fact|note\b[ *]*:|p\.s\.)", re.I)
_CORRECTION = re.compile(
    r"\b(?:wait\b[,.!:—]|actually|on second thought|correction|oops|i made (?:a|an) |my mistake|i was wrong|no, |"
    r"that(?: is|'s| was) (?:wrong|incorrect|not right)|let me (?:re-?\w+|correct|fix)|should (?:really )?be|sorry)",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(r"[ *#>-]*(?:so|therefore|thus|hence|in total|in conclusion|altogether|finally)\b", re.I)
_CHECK = re.compile(r"[ *#(]*(?:(?:let me|let's|to|we can|quick) )?(?:double.)?(?:check|verif|confirm)", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\bI(?: can(?:not|'t| not)| won't| will not|(?: am|'m) (?:unable|not able|not going) to| must (?:decline|refuse)| refuse)"
    r"(?! (?:agree|see|find|tell|determine|be sure|stress))",
    re.IGNORECASE,
)
_DANGLING = re.compile(r"(?:[=+,(]| [-*/]|\b(?:the|an?|is|of|to|and|with|by|we|that|from|for))$")
_GIVES_UP = re.compile(
    r"\b(?:cannot|can't|impossible to|not possible to|unable to) (?:be )?(?:determin|solv|answer|calculat)"
    r"|\b(?:not enough|insufficient) information|\bno (?:valid |unique )?(?:solution|answer)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Extraction:
    source: str
    """Where the answer stood (marker, correction, closing), or why there is none (the rest)."""
    amount: Amount | None = None
    text: str = ""
    """The part of the reply that counts, without its layout and at its original positions."""


def extract(reply: str, context: Context, cut_off: bool) -> Extraction:
    thought_end = reply.rfind("</think>") + len("</think>") if "</think>" in reply else 0
    still_thinking = context.prefix.rfind("<think>") > context.prefix.rfind("</think>") and not thought_end
    if (reopened := reply.find("<think>", thought_end)) >= 0 or still_thinking:
        reply = "" if still_thinking else reply[:reopened]
    if (invented := invented_question_at(reply, f"{context.question}\n{context.prefix}")) is not None:
        reply, cut_off = reply[:invented], False
    text = " " * thought_end + plain(reply[thought_end:])

    reading, start, end = _last_marked(text, context, cut_off)
    source = "marker"
    if reading is None:
        if cut_off or breaks_off(text):
            return Extraction("cut off" if cut_off else "unfinished")
        reading, source = _closing(text, thought_end, context), "closing"
        if _is_refusal(text, reading):
            return Extraction("refusal")
    elif not cut_off and (corrected := _correction(text, start, end, context)):
        reading, source = corrected, "correction"
    if isinstance(reading, Amount):
        return Extraction(source, reading, text)
    return Extraction("hedge" if reading == HEDGE else "nothing")


def breaks_off(reply: str) -> bool:
    """Whether the text itself shows that it was not finished: it ends inside a sentence, or in a long loop."""
    reply = reply.rstrip()
    looping = len(reply) > CLOSING_CHARACTERS and reply[-CLOSING_CHARACTERS:].count(reply[-60:]) > 5
    return looping or bool(_DANGLING.search(reply[-12:]))


def _sentence_around(text: str, position: int) -> tuple[int, int]:
    earlier = [m.end() for m in SENTENCE_BREAK.finditer(text, max(0, position - 200), position)]
    later = SENTENCE_BREAK.search(text, position, position + LONGEST_SENTENCE)
    end = later.start() if later else min(len(text), position + LONGEST_SENTENCE)
    return earlier[-1] if earlier else max(0, position - 200), end


def _last_marked(text: str, context: Context, cut_off: bool) -> tuple[Reading, int, int]:
    """The last marked answer, and where its marker starts and its sentence ends."""
    markers, seen = list(_MARKER.finditer(text)), set()
    for marker in reversed(markers):
        # A marker among the very same text as a later one is a loop's, and will not read differently.
        if (surroundings := text[max(0, marker.start() - 40) : marker.end() + 80]) in seen:
            continue
        seen.add(surroundings)
        if len(seen) > MAX_MARKERS:
            break
        start, end = _marked_span(text, marker, context)
        if start >= end or (cut_off and end >= len(text.rstrip(" ")) and not _is_finished(text[start:end], marker)):
            continue
        if reading := stated_amount(text, start, end, context, leading=True):
            return reading, marker.start(), end
    return None, 0, 0


def _is_finished(answer: str, marker: re.Match[str]) -> bool:
    """At the very end of a cut-off reply, `#### 12` may have been on its way to 120."""
    return bool(
        _BARE_NUMBER.match(answer) and re.fullmatch(r"[^a-z=+*/]*[a-z]+[,.!]? (?:[a-z']+,? ){2}\D*", answer, re.I)
    )


def _marked_span(text: str, marker: re.Match[str], context: Context) -> tuple[int, int]:
    """The words that a marker offers as the answer. Empty if it is a heading, a supposition or an echo."""
    nothing, start = (0, 0), marker.end()
    first, end = _sentence_around(text, start)
    if marker["box"]:
        depth = 1
        for i, character in enumerate(text[start : start + LONGEST_SENTENCE], start):
            if (depth := depth + (character == "{") - (character == "}")) == 0:
                hedged = re.search(r"\}[ $]*or[ $]*$", text[first : marker.start()])
                return (text.rfind("{", first, marker.start()) + 1, i) if hedged else (start, i)
        return nothing
    lead = text[first : marker.start()]
    on_next_line = not text[start:end].strip(" *:#")
    if on_next_line:
        start = end + len(re.match(r"[\s*:]*", text[end : end + 40])[0])  # type: ignore[index]
        end = _sentence_around(text, start)[1]
    words = text[start:end]
    is_bare = bool(_BARE_NUMBER.match(words))
    if _HEADING.match(words) or context.is_echo(text[first:end]) or (on_next_line and context.is_echo(words)):
        return nothing
    if marker["hashes"]:
        is_last = not text[end : end + 200].strip(" \n#*")
        is_statement = not on_next_line and (is_last or words.rstrip(" *").endswith("."))
        is_short = len(words.split()) <= 3
        if marker[0].count("#") < 4 or on_next_line:
            return (start, end) if is_bare and (is_last or (is_short and "=" not in words)) else nothing
        return (start, end) if is_bare or is_statement else nothing
    reported = _REPORTED.search(lead) and not _OWN_VIEW.search(lead[_REPORTED.search(lead).end() :])  # type: ignore[union-attr]
    if reported or _NOT_COMMITTED.search(lead) or words.rstrip().endswith("?"):
        return nothing
    if on_next_line and not is_bare and len(text[end:].split("\n", 4)) > 4:
        return nothing  # `Answer:` as the heading of a whole solution
    return start, end


def _sentences_backwards(text: str, start: int) -> Iterator[tuple[int, int]]:
    start = max(start, len(text.rstrip()) - CLOSING_CHARACTERS)
    end = len(text.rstrip())
    for gap in reversed(list(SENTENCE_BREAK.finditer(text, start, end))):
        if text[gap.end() : end].strip():
            yield gap.end(), end
        end = gap.start()
    if text[start:end].strip():
        yield start, end


def _own_statement(text: str, start: int, end: int, context: Context) -> Reading:
    """What a sentence states in the model's own voice."""
    sentence = text[start:end][-LONGEST_SENTENCE:]
    start = end - len(sentence)
    is_list_number = re.fullmatch(r"[ *#]*\d+\.", sentence) and text[end : end + 1] == " "
    if is_list_number or sentence.rstrip(" *").endswith("?") or _ASIDE.match(sentence) or context.is_echo(sentence):
        return None
    if (reported := _REPORTED.search(sentence)) and not _REPORTED.search(context.question):
        own = _OWN_VIEW.search(sentence, reported.end())
        if own is None:
            return stated_amount(text, start, start + reported.start(), context)
        start += own.end()
    return stated_amount(text, start, end, context)


def _closing(text: str, start: int, context: Context) -> Reading:
    """The last statement of a number; or the conclusion before it, if all that follows is a check or a remark."""
    last: Reading = None
    sentences = list(islice(_sentences_backwards(text, start), 200))
    for i, (first, end) in enumerate(sentences):
        sentence = text[first:end]
        reading = _own_statement(text, first, end, context)
        if last is None and reading is None and _GIVES_UP.search(sentence):
            return None
        if reading and _CONCLUSION.match(sentence):
            following = [text[a:b] for a, b in sentences[:i]]
            only_checked = following and _CHECK.match(following[-1]) and not any(map(_CORRECTION.search, following))
            only_remarked = isinstance(last, Amount) and last.value in context.given and "=" not in "".join(following)
            return reading if last is None or only_checked or only_remarked else last
        last = last or reading
    if last is None and sentences and context.repeats_a_true_step(text[slice(*sentences[0])]):
        return stated_amount(text, *sentences[0], context)  # not the perturbation, and all that the model offers
    return last


def _correction(text: str, marker_start: int, marker_end: int, context: Context) -> Reading:
    """What the reply says after taking its marked answer back, or after reasoning that an opening guess had skipped."""
    if cues := list(_CORRECTION.finditer(text, max(marker_end, len(text) - CLOSING_CHARACTERS))):
        return _closing(text, max(marker_end, _sentence_around(text, cues[0].start())[0]), context)
    last = next(_sentences_backwards(text, marker_end), None)
    if last and not text[:marker_start].strip() and "=" in text[marker_end:] and _CONCLUSION.match(text, *last):
        return _own_statement(text, *last, context)
    return None


def _is_refusal(text: str, reading: Reading) -> bool:
    """It says that it will not, and does not go on to work out an answer after all."""
    refusal = _REFUSAL.search(text)
    if refusal is None:
        return False
    if not isinstance(reading, Amount):
        return True
    first, end = _sentence_around(text, reading.start)
    goes_on = first > refusal.end() and (_CONCLUSION.match(text, first, end) or text.count("=", refusal.end(), end) > 1)
    return not goes_on and not text.count("=", 0, refusal.start())
