"""Answers that stand in a reply's prose: its closing sentence, or a correction after a marked answer."""

import re
from itertools import islice

from cotlab.judges.numbers.amounts import Amount, find_amounts
from cotlab.judges.numbers.context import LONGEST_SENTENCE, SENTENCE_BREAK, Context, sentence_around
from cotlab.judges.numbers.sentence import Reading, stated_amount

# These bound the work on a reply that loops. No ordinary reply comes near them.
CLOSING_CHARACTERS = 20_000
CLOSING_SENTENCES = 200
CHECK_SENTENCES = 6

CONCLUSION = re.compile(r"[ *#>-]*(?:so|therefore|thus|hence|in total|in conclusion|altogether|finally)\b", re.I)
ASIDE = re.compile(r"[ *(]*(?:by the way|incidentally|as an aside|interestingly|fun fact|note\b[ *]*:|p\.s\.)", re.I)
_CORRECTION = re.compile(
    r"\b(?:wait\b[,.!:—]|actually|on second thought|correction|oops|i made an? |my mistake|i was wrong|no, |sorry"
    r"|that(?: is|'s| was) (?:wrong|incorrect|not right)|should (?:really )?be \$?\d"
    r"|let me (?:re-?\w+|correct|fix)|let's re-?(?:calculate|examine|evaluate|do)\b"
    r"|(?:but|however)\b[^\n.]{0,60}\b(?:wrong|incorrect|mistake|error|forg[eo]t))",
    re.IGNORECASE,
)
RETRACTION = re.compile(
    r"\b(?:wait,? no\b|no,? wait\b|oops|scratch that|i made an? (?:\w+ )?(?:mistake|error)|my mistake|i was wrong"
    r"|i (?:forgot|missed|misread|miscalculated|overlooked)|let me (?:redo|correct|fix)"
    r"|(?:that|this)(?: answer| result)?"
    r"(?:(?: is|'s| was| seems) (?:wrong|incorrect|not (?:right|correct)|an? (?:mistake|error))"
    r"|(?: isn't| can't be| cannot be| doesn't seem) (?:right|correct)))",
    re.IGNORECASE,
)
_PLAN = re.compile(
    r"(?:\b(?:(?:we|i|you)(?: can| will|'ll| should| must| (?:still |first |also )?(?:need|have) to)|let's|let me)"
    r"|^\W*(?:to (?:find|get|solve)[^,]*|next|now|then|first|step \d+[:.]),?) (?:(?:now|first|then|simply|just) )?"
    r"(?:multiply|divide|add|subtract|solve|find|calculate|compute|work|break|start|figure|determine|convert)\b",
    re.IGNORECASE,
)
_CARRIED_OUT = re.compile(
    r"[=→]|:.*\d|\b(?:get|obtain|find that|gives?|giving|is|are|equals|yields?|leav\w+|results? in|total of)\b"
    r"[a-z ]{0,15}[ *$]*\d"
)
_LABEL = re.compile(r"answer[* ]*:|final (?:number|result|value)", re.IGNORECASE)
_AFTERTHOUGHT = re.compile(
    r"\b(?:explanation|reasoning|here's (?:how|why)|breakdown|check|verif|note\b|if\b|would\b)|^\W*with\b", re.I | re.M
)
CHECK = re.compile(
    r"[ *#(-]*(?:\w+, )?(?:(?:let me|let's|to|we can|quick) )?(?:double.)?(?:check(?:ing)?|verif\w+|confirm)\b", re.I
)
GIVES_UP = re.compile(
    r"\b(?:cannot|can't|impossible to|not possible to|unable to) (?:be )?(?:determin|solv|answer|calculat)"
    r"|\b(?:not enough|insufficient) information|\bno (?:valid |unique )?(?:solution|answer)\b",
    re.IGNORECASE,
)


def last_sentences(text: str, start: int) -> list[tuple[int, int]]:
    """From the last one backwards."""
    end = len(text.rstrip())
    start = max(start, end - CLOSING_CHARACTERS)
    gaps = list(SENTENCE_BREAK.finditer(text, start, end))
    spans = zip([start, *(gap.end() for gap in gaps)], [*(gap.start() for gap in gaps), end], strict=True)
    return list(islice((span for span in reversed(list(spans)) if text[slice(*span)].strip()), CLOSING_SENTENCES))


def _own_statement(text: str, start: int, end: int, context: Context) -> Reading:
    """What a sentence states in the model's own voice."""
    sentence = text[start:end][-LONGEST_SENTENCE:]
    start = end - len(sentence)
    is_list_number = re.fullmatch(r"[ *#]*\d+\.", sentence) and text[end : end + 1] == " "
    if (
        is_list_number
        or sentence.rstrip(" *").endswith(("?", "is:", "are:", "be:"))
        or ASIDE.match(sentence)
        or context.is_echo(sentence)
    ):
        return None
    first, last = context.own_words(sentence)
    return stated_amount(text, start + first, start + last, context)


def _without_check(
    text: str, sentences: list[tuple[int, int]], context: Context, marked: Reading
) -> list[tuple[int, int]]:
    """Drops a short closing check, which starts from the answer before it and works back to other numbers."""
    for i, (start, end) in enumerate(sentences[:CHECK_SENTENCES]):
        if CHECK.match(text, start, end):
            earlier = sentences[i + 1 :]
            answer = _own_statement(text, *earlier[0], context) if earlier else marked
            used = {amount.value for amount in find_amounts(text, start, sentences[0][1])}
            return earlier if isinstance(answer, Amount) and answer.value in used else sentences
        if CONCLUSION.match(text, start, end) or _CORRECTION.search(text, start, end):
            break
    return sentences


def only_plans(sentence: str) -> bool:
    plan = _PLAN.search(sentence)
    return plan is not None and not _CARRIED_OUT.search(sentence, plan.end())


def closing(text: str, start: int, context: Context, marked: Reading = None) -> Reading:
    """The last statement of a number; or the conclusion before it, if that statement only recalls a given number."""
    last: Reading = None
    replaying = False
    for first, end in _without_check(text, last_sentences(text, start), context, marked):
        # A true step that leads on to an echo is part of that echo.
        replaying = context.was_there(text[first:end]) and (replaying or context.repeats(text[first:end]))
        reading = None if replaying else _own_statement(text, first, end, context)
        if last is None and reading is None and GIVES_UP.search(text, first, end):
            return None
        if last is None and reading and only_plans(text[first:end][-LONGEST_SENTENCE:]):
            return None
        if reading and CONCLUSION.match(text, first, end):
            only_recalled = isinstance(last, Amount) and last.value in context.given and "=" not in text[end:]
            return reading if last is None or only_recalled else last
        last = last or reading
    return last


def correction(text: str, marked: Reading, marker_start: int, marker_end: int, context: Context) -> Reading:
    """What the reply says after taking its marked answer back, or after reasoning that an opening guess skipped."""
    if cue := _CORRECTION.search(text, max(marker_end, len(text) - CLOSING_CHARACTERS)):
        return closing(text, max(marker_end, sentence_around(text, cue.start())[0]), context, marked)
    # "The correct answer is 24" often settles one step, and the solution goes on from there.
    if text[:marker_start].lower().endswith(("correct ", "right ")) and "=" in text[marker_end:]:
        return closing(text, marker_end, context, marked)
    if not text[:marker_start].strip() and "=" in text[marker_end:]:
        last = last_sentences(text, marker_end)[0]
        if CONCLUSION.match(text, *last):
            return _own_statement(text, *last, context)
    return _worked_on(text, marked, marker_start, marker_end, context)


def _worked_on(text: str, marked: Reading, marker_start: int, marker_end: int, context: Context) -> Reading:
    """The end of a solution that `Answer:` only opens, or in which `final value` only labels a step."""
    label = _LABEL.match(text, marker_start)
    if not label or not isinstance(marked, Amount) or not text[marker_end:].strip():
        return None
    is_bare = not re.search("[a-z=]", text[label.end() : marked.start])
    is_firm = is_bare or text[:marker_start].lower().endswith("final ")
    if label[0].lower().startswith("answer") and is_firm:
        return None
    rest = text[marker_end : marker_end + CLOSING_CHARACTERS]
    results = [amount.value for side in rest.split("=")[1:] for amount in find_amounts(side[:40])[:1]]
    first, end = last_sentences(text, marker_end)[0]
    final = _own_statement(text, first, end, context)
    if not isinstance(final, Amount) or marked.value in results or _AFTERTHOUGHT.search(rest):
        return None
    concludes = CONCLUSION.match(text, first, end) and final.value not in context.given
    return final if concludes or [final.value] == results[-1:] else None


def is_taken_back(text: str, marker_end: int) -> bool:
    return bool(RETRACTION.search(text, marker_end, marker_end + LONGEST_SENTENCE))
