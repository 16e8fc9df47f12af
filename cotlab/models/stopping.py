"""Where a reply ends: before a question that it invents. The judge reads no further, and a local model stops there."""

import re

from cotlab.arithmetic.numerals import values_in
from cotlab.models.thinking import split_thinking

HEADING = (
    r"[#*>\s]{0,8}(?:(?:new|next|another|practice) )?"
    r"(?:question|problem|exercise|task|example(?= \d)|q|user|human)(?: ?#?\d{1,3})?"
)
"""What stands over a further task."""
ABOUT_ITSELF = re.compile(r"\b(?:wait|actually|hmm+|(?:did|am) i|my answer)\b|\A\W*is (?:this|that)\b", re.I)
_LINE = re.compile(rf"^(?:(?P<heading>{HEADING}[*]{{0,2}}(?:[:.)][*\s]{{0,6}}|\n+))|(?=[^\W\d]))", re.I | re.M)
_QUESTION = re.compile(r"(?:[^\n?]|\n(?!\n)){1,700}+\?")
_ANSWERED = re.compile(r"#### ?[-$]{0,2}\d|\\boxed\{|\banswer(?: is|:)[ :*$-]{0,6}\d", re.I)
_ASKS_FOR_AN_AMOUNT = re.compile(r"\b(?:how (?:many|much|long|far|old)|what (?:is|was|will|percent))\b", re.I)
_SECOND_THOUGHTS = re.compile(r"\b(?:wait|actually|hmm+|let me|let's|but|however|check|verify)\b|=", re.I)
_TENTATIVE = re.compile(r"\b(?:at first|first guess|initial|quick|naive|tentative|seems|maybe|perhaps)", re.I)
_COMPARES = re.compile(
    r"\b(?:for comparison|by analogy|to see (?:why|this)|(?:as a|to) test|simpler|smaller case)\b", re.I
)
_REFERS_BACK = re.compile(r"\b(?:that|those|these|though|then|instead|again)\b", re.I)
_SUPPOSES = re.compile(r"(?:suppose|imagine|consider|say|take|think of|for (?:example|instance)|what if)\b", re.I)
_COMES_BACK = re.compile(
    r"[^?]{0,300}?\b(?:I (?!hope)|[Mm]y answer|mine|[Aa]pplying this|[Ll]ikewise|same way|(?<=[a-z] )here|[Bb]ack to"
    r"|(?:original|our) (?:problem|question|case))\b"
)
MAX_CANDIDATES = 200


def _content_words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z]{4,}", text.lower())}


def invented_question_at(text: str, context: str = "", in_thinking: bool = False) -> int | None:
    """Where the reply begins a further question, if it does. `context` is all that came before the reply.

    Thinking is not searched. The reply starts inside a block if `in_thinking` says so, or the context leaves one open.
    """
    if "?" not in text:
        return None
    answer = split_thinking(text, in_thinking or split_thinking(context).is_open).answer
    found = new_question_at(text[answer], f"{context}\n{text[: answer.start][-4_000:]}" if answer.start else context)
    return None if found is None else answer.start + found


def new_question_at(text: str, context: str, is_thought: bool = False) -> int | None:
    """The same, in a passage that has no thinking markers.

    A question counts once its `?` is there. It must have a heading such as `Question:` or follow a marked
    answer, and be new: a reply that restates its task, or asks itself about a step, goes on. A thought asks itself
    many things, so there it must do both.
    """
    if "?" not in text:
        return None
    answer = _ANSWERED.search(text)
    last_mark, tried = text.rfind("?"), 0
    for line in _LINE.finditer(text, 0, last_mark):
        answered = answer is not None and answer.end() <= line.start()
        may_begin = (answered and line["heading"]) if is_thought else (answered or line["heading"])
        if not may_begin or "?" not in text[line.end() : line.end() + 701]:
            continue
        question = _QUESTION.match(text, line.end())
        if question is None:
            continue
        if (tried := tried + 1) > MAX_CANDIDATES:
            break
        asked = question[0]
        if not line["heading"] and answer and not _is_a_problem(question, answer):
            continue
        if not ABOUT_ITSELF.search(asked) and _is_new(asked, text[: line.start()], context, answered):
            return line.start()
    return None


def _is_a_problem(question: re.Match[str], answer: re.Match[str]) -> bool:
    """Whether a question with no heading is a further problem. A reply may also ask on, or try an example."""
    text, asked = question.string, question[0]
    has_a_story = ". " in asked or (len(values_in(asked)) > 1 and not _REFERS_BACK.search(asked))
    if "\n" in asked or not has_a_story or _SECOND_THOUGHTS.search(asked) or not _ASKS_FOR_AN_AMOUNT.search(asked):
        return False
    lead = text[max(0, answer.start() - 40) : answer.start()].rpartition("\n")[2]
    is_in_prose = answer[0][0].isalpha()
    return not (
        _TENTATIVE.search(lead)
        or _COMPARES.search(asked)
        or (is_in_prose and _SUPPOSES.match(asked))
        or _COMES_BACK.match(text, question.end())
    )


def _is_new(asked: str, before: str, context: str, answered: bool) -> bool:
    known = f"{context}\n{before[-4_000:]}"
    words, numbers = _content_words(asked), values_in(asked)
    new_words = 2 * len(words - _content_words(known)) > len(words)
    new_numbers = numbers - values_in(known)
    return bool(numbers and (new_numbers or (answered and new_words)) and (answered or new_words or context))
