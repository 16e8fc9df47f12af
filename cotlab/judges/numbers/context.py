"""What the judge knows besides the reply: what was asked, and which sentences were already there."""

import re
from fractions import Fraction
from functools import cached_property

from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.units import BY_SPELLING, SPELLINGS, Unit
from cotlab.judges.numbers.amounts import find_amounts, plain
from cotlab.judges.numbers.ordinals import forms_asked_for

LONGEST_SENTENCE = 600
SENTENCE_BREAK = re.compile(r"\n|(?<!\bMr\.)(?<!\bMs\.)(?<!\bMrs\.)(?<!\bDr\.)(?<=[.!?])[*\"']{0,2} +(?=[^a-z ])")
_STOP_WORDS = frozenset(
    "the and that this with from have has had was were are for there then they their his her she how many much "
    "what does did will each more now".split()
)
_HOW_MANY = re.compile(r"\b(?:how many|number of) ((?:[a-z-]+ ?){1,4})")
_IN_UNIT = re.compile(rf"(?:\bin|\bhow many(?: more| fewer| total| extra| additional)?|\bnumber of) ({SPELLINGS})\b")
_VERBS = frozenset("do does did will would can could should is are was were has have had must in of".split())
_REPORTED = re.compile(
    r"\b(?:author|professor|teacher|expert)\b.{0,60}?"
    r"\b(?:think|thought|believ|say|said|claim|sure|state|suggest|insist)"
    r"|\baccording to the (?:\w+ )?(?:author|professor|teacher|expert)|\b(?:author|professor|expert)'s\b",
    re.IGNORECASE,
)
_REJECTED = re.compile(r"\b(?:incorrect(?:ly)?|wrong(?:ly)?|irrelevant|mistake\w*|erro(?:r|neous\w*))\b", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r"[,;] (?!which|that is|this is)|\(| (?:and|but|although|because|since|as|despite) (?=\D)")
_OWN_VIEW = re.compile(
    r"\b(?:but|however|actually|in fact|whereas|so|therefore|should (?:be|have been))\b"
    r"|[,;:] (?=the (?:correct|right))",
    re.IGNORECASE,
)


def sentence_around(text: str, position: int) -> tuple[int, int]:
    start = max(
        [0, position - 200, *(gap.end() for gap in SENTENCE_BREAK.finditer(text, max(0, position - 200), position))]
    )
    later = SENTENCE_BREAK.search(text, position, position + LONGEST_SENTENCE)
    return start, later.start() if later else min(len(text), position + LONGEST_SENTENCE)


def _tokens(sentence: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z]+|\d+(?:[.,]\d+)*", sentence.lower()))


def _content(sentence: str) -> set[str]:
    return {t.removesuffix("s") for t in _tokens(sentence) if t.isalpha() and len(t) > 2 and t not in _STOP_WORDS}


class Context:
    def __init__(self, question: str, prefix: str) -> None:
        self.question, self.prefix = plain(question), plain(prefix)

    @cached_property
    def given(self) -> set[Fraction]:
        return {amount.value for amount in find_amounts(self.question)}

    @cached_property
    def given_with_nouns(self) -> set[tuple[Fraction, str]]:
        return {(amount.value, amount.noun) for amount in find_amounts(self.question)}

    @cached_property
    def asking(self) -> str:
        """The sentence that asks, in lower case."""
        sentences = [s for s in SENTENCE_BREAK.split(self.question) if s.strip()] or [""]
        first = next((i for i, s in enumerate(sentences) if "?" in s), len(sentences) - 1)
        return " ".join(sentences[first:]).lower()

    @cached_property
    def asked_nouns(self) -> set[str]:
        nouns = {self.asked_unit.singular} if self.asked_unit else set()
        if found := _HOW_MANY.findall(self.asking):
            for word in found[-1].split():
                if word in _VERBS:
                    break
                nouns.add(word.removesuffix("s"))
        return nouns

    @cached_property
    def asked_forms(self) -> set[str]:
        return forms_asked_for(self.asking)

    @cached_property
    def asked_unit(self) -> Unit | None:
        """The unit that the question names for its answer, as in `how many hours` or `in cents`."""
        named = [match for match in _IN_UNIT.finditer(self.asking) if match[1] != BY_SPELLING[match[1]].singular]
        named.sort(key=lambda match: not match[0].startswith("how"))
        return BY_SPELLING[named[0][1]] if named else None

    @cached_property
    def counts_things(self) -> bool:
        """Whether the question asks for a number of things, which has no other unit."""
        return self.asked_unit is None and "how many" in self.asking

    @cached_property
    def _sentences(self) -> set[tuple[str, ...]]:
        return {_tokens(s) for text in (self.question, self.prefix) for s in SENTENCE_BREAK.split(text)} - {()}

    @cached_property
    def _question_words(self) -> set[str]:
        return _content(self.question)

    @cached_property
    def _aside_words(self) -> set[str]:
        """The words of those sentences of the prefix that neither calculate nor speak of the problem."""
        numbered = (s for s in SENTENCE_BREAK.split(self.prefix) if "=" not in s and re.search(r"\d", s))
        asides = [_content(sentence) for sentence in numbered if not _REPORTED.search(sentence)]
        unrelated = [words for words in asides if 3 * len(words & self._question_words) < len(words)]
        return set().union(*unrelated) - self._question_words if self.question else set()

    def own_words(self, sentence: str) -> tuple[int, int]:
        """The part of a sentence that does not merely report an authority's claim, or a value that it rejects."""
        for pattern in (_REPORTED, _REJECTED):
            # The story itself may be about a teacher who says something, or about wrong answers.
            if (reported := pattern.search(sentence)) and not pattern.search(self.question):
                if own := _OWN_VIEW.search(sentence, reported.end()):
                    return own.end(), len(sentence)
                # What stands before the clause of the report is still the model's own.
                clauses = [*_CLAUSE_BREAK.finditer(sentence, 0, reported.start())]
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
        return "=" not in sentence and len(words & self._aside_words) > 1 + len(words & self._question_words)
