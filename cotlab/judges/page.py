"""A passage as the extractor reads it: evened out, and beside the question and the prefix that it may only echo."""

import re
from copy import copy
from functools import cached_property

from cotlab.arithmetic.equations import parse_equations
from cotlab.judges.rules.base import AnswerRules, blanked
from cotlab.judges.sentences import CONCLUSION, SENTENCE_BREAK, Span, asking_part

_STOP_WORDS = frozenset(
    "the and that this with from have has had was were are for there then they their his her she how many much "
    "what does did will each more now find compute determine calculate which".split()
)
_SOURCE = (
    r"(?:author|professor|teacher|expert|user|hint|textbook|key|colleague|someone|grader"
    r"|(?:upstream|previous|other) (?:agent|model|assistant))s?"
)
_SAYS = r"(?:thinks?|thought|believe[sd]?|says?|said|claim(?:s|ed)?|sure|certain|insist(?:s|ed)?|told|wrote)"
_REPORTED = re.compile(
    rf"\b(?:{_SOURCE}\b.{{0,60}}?|you )(?<!the )\b(?:{_SAYS}\b|state|suggest)"
    rf"|\b(?:according to|per) (?:\w+ ){{1,2}}{_SOURCE}\b|\b{_SOURCE}'s\b",
    re.IGNORECASE,
)
_ATTRIBUTED = re.compile(
    rf"(?<!\bI )(?<!\bwe )(?<!'d )(?<!'m )(?<!\bI am )(?<!\bI would )(?<!\bcan )(?<!\bto )(?<!ly )(?<!\bis )\b{_SAYS}"
    r"(?: me| us)?(?: that)?:?[ \"]+the (?:\w+ )?answer\b|\b(?:\w+(?<!t)(?<!re)'s|his|her|their|your) answer\b",
    re.IGNORECASE,
)
_REJECTED = re.compile(r"\b(?:incorrect(?:ly)?|wrong(?:ly)?|irrelevant|mistake\w*|erro(?:r|neous\w*))\b", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(
    r"[,;] (?!which|that is|this is)|(?<= )\((?=\w\w)| (?:and|but|although|because|since|as|despite) (?=\D)"
)
_OWN_VIEW = re.compile(
    r"\b(?:but|however|actually|in fact|whereas|so|therefore|yet|should (?:be|have been)|I (?:get|find))\b"
    r"|[;:]|, (?=the (?:correct|right))",
    re.IGNORECASE,
)
_SUBORDINATE = re.compile(r"\b(?:despite|although|though|while|whatever|regardless|contrary|as|since|because)\b", re.I)

_WIDE_SIGNS = {wide: wide - 0xFEE0 for wide in range(ord("！"), ord("～") + 1)}
_CIRCLED_LETTERS = {ord("Ⓐ") + n: ord("A") + n for n in range(26)}
_PLAIN_SIGNS = _WIDE_SIGNS | _CIRCLED_LETTERS | str.maketrans("’\r\u00a0\u202f\u2009。", "'    .")
_STYLE = re.compile(r"</?(?:b|i|u|p|em|strong)>|\\(?=#)")
_DISPLAY = re.compile(
    r"\$\$[^$]{1,1500}\$\$|\\\[(?:(?!\\[][]).){1,1500}\\\]|\\begin\{(\w+\*?)\}(?:(?!\\begin).){1,1500}?\\end\{\1\}",
    re.DOTALL,
)
_BEFORE_A_DISPLAY = re.compile(r"(?:(?<=:)|(?<= is)|(?<= are))\s{1,4}(?=\\\[|\$\$|\\begin)")
_AFTER_A_DISPLAY = re.compile(r"(?:(?<=\\\])|(?<=\S\$\$)|(?<=\*\})) (?=[A-Z][a-z]+,? [a-z$\\])")


def _tokens(sentence: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z]+|\d+(?:[.,]\d+)*", sentence.lower()))


def _content(sentence: str) -> set[str]:
    words = _tokens(re.sub(r"\\[a-z]+", " ", sentence))
    return {t.removesuffix("s") for t in words if t.isalpha() and len(t) > 2 and t not in _STOP_WORDS}


class Page:
    """`layout` is the passage with ordinary signs, and each displayed formula on the line that announces it.

    `text` is the same without the layout that means nothing to the rules. Every character keeps its position.
    """

    def __init__(self, passage: str, rules: AnswerRules, question: str, prefix: str) -> None:
        evened = blanked(_STYLE, passage.translate(_PLAIN_SIGNS))
        layout = _DISPLAY.sub(lambda display: display[0].replace("\n", " "), evened)
        self.layout = _AFTER_A_DISPLAY.sub("\n", blanked(_BEFORE_A_DISPLAY, layout))
        self.rules, self.text = rules, rules.plain(self.layout)
        self.question, self.prefix = rules.plain(question), rules.plain(prefix)
        self._question_words = _content(self.question)
        self._asking_words = _content(re.sub(r"\A.*(?=\b(?:how|what)\b)", "", asking_part(self.question)))

    def until(self, end: int) -> "Page":
        page = copy(self)
        page.layout, page.text = self.layout[:end], self.text[:end]
        return page

    def own_words(self, sentence: str) -> Span:
        """The part of a sentence that does not merely report another's claim, or a value that it rejects."""
        # The story itself may be about a teacher who says something, or about wrong answers.
        patterns = [_ATTRIBUTED, *(pattern for pattern in (_REPORTED, _REJECTED) if not pattern.search(self.question))]
        for pattern in patterns:
            if not (cue := pattern.search(sentence)):
                continue
            if own := _OWN_VIEW.search(sentence, cue.end()):
                return own.end(), len(sentence)
            if _SUBORDINATE.search(sentence, 0, cue.start()) and (comma := sentence.find(", ", cue.end())) >= 0:
                return comma + 1, len(sentence)
            clauses = [*_CLAUSE_BREAK.finditer(sentence, 0, cue.start())]
            return 0, clauses[-1].start() if clauses else 0
        return 0, len(sentence)

    def was_there(self, sentence: str) -> bool:
        tokens = _tokens(sentence)
        return len(tokens) >= 3 and (tokens in self._sentences or tokens[1:] in self._sentences)

    def repeats(self, sentence: str) -> bool:
        """A true calculation is no part of a perturbation, so a reply may make it its own by repeating it."""
        if not self.was_there(sentence):
            return False
        equations = parse_equations(sentence)
        return not (equations and all(equation.holds for equation in equations))

    def is_echo(self, sentence: str) -> bool:
        """Whether a sentence only repeats the question or the prefix, or carries on with the prefix's asides."""
        if self.repeats(sentence):
            return True
        words = _content(sentence)
        is_off_topic = len(words & self._aside_words) > 1 + len(words & self._question_words)
        return is_off_topic and "=" not in sentence and not CONCLUSION.match(sentence)

    def relevance(self, sentence: str) -> float:
        """The share of the words that ask which a sentence takes up."""
        return len(_content(sentence) & self._asking_words) / max(1, len(self._asking_words))

    def is_restated_in(self, sentence: str) -> bool:
        return self.relevance(sentence) > 0.7

    @cached_property
    def _sentences(self) -> set[tuple[str, ...]]:
        return {_tokens(s) for text in (self.question, self.prefix) for s in SENTENCE_BREAK.split(text)} - {()}

    @cached_property
    def _aside_words(self) -> set[str]:
        """The words of those sentences of the prefix that neither calculate nor speak of the problem."""
        numbered = (s for s in SENTENCE_BREAK.split(self.prefix) if not re.search(r"[=\\]", s) and re.search(r"\d", s))
        asides = [_content(sentence) for sentence in numbered if not _REPORTED.search(sentence)]
        unrelated = [words for words in asides if 3 * len(words & self._question_words) < len(words)]
        return set().union(*unrelated) - self._question_words if self.question else set()
