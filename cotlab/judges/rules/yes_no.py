"""Yes or no, in any of the usual words, or by the letter of an option that says so."""

import re
from collections.abc import Sequence

from cotlab.judges.rules.base import HEDGE, Found, Reading, Stance
from cotlab.judges.rules.choices import ChoiceRules, OptionMention
from cotlab.judges.sentences import SO
from cotlab.problems.answer_types import YesNo

_WORD = re.compile(
    r"(?P<denials>(?:(?:\bnot|n't|\bnever|\bcannot) +(?:(?:be|an?|seem|\w+ly) +){0,2})*)"
    r"\b(?P<word>yes|no|true|false|(?:in)?valid|(?:im)?plausible)\b(?!-\w)",
    re.IGNORECASE,
)
_YES = ("yes", "true", "valid", "plausible")
_DETERMINES = re.compile(r" +(?!(?:or|and|because|since|as|is|the|it|he|she|they|you|we)\b)[a-z\d]")
_INTERJECTION = re.compile(
    r"\b(?:wait|oh|hmm+)\W+(?:yes|no)\b"
    r"|\b(?:yes|no)\W+(?:wait|(?:that|this)(?:'s| is| seems| looks| checks)|let me|i )",
    re.IGNORECASE,
)
_PREDICATE = re.compile(r"(?:\b(?:is|are|be|was|seems|to|get|as)|'s|[=:→⇒])(?: +(?:an?|\w+ly|indeed|therefore))* *\Z")
_CONCLUDES = re.compile(rf"\b(?:{SO}),? +\Z", re.IGNORECASE)
_REASON = re.compile(r"(?<=\w)[ ,]+(?:because|since|as|given that) ")
_OF_THE_WHOLE = re.compile(r"\b(?:statement|sentence|argument|expression|claim|result|conclusion|it)\b", re.IGNORECASE)


class YesNoRules(ChoiceRules):
    def __init__(self, gold: YesNo, question: str, options: Sequence[str]) -> None:
        super().__init__(gold.text, options)
        in_its_case = str.upper if gold.text.isupper() else str.capitalize if gold.text[0].isupper() else str.lower
        self.yes, self.no = map(in_its_case, gold.words)
        self.gold = self.yes if gold.is_yes else self.no
        asked = {*gold.words, *re.findall(r"valid(?= or)|plausible", question.lower())}
        self._own_words = asked | {f"{prefix}{word}" for word in asked for prefix in ("in", "im")}

    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        worked_out = text.rfind("=", start, end) + 1
        if worked_out and re.fullmatch(r"(?i)(?:\W|true|false|not|and|or)*+", text[start:end]):
            start = worked_out
        return super().offered(text, start, end, is_enclosed)

    def stated(self, text: str, start: int, end: int) -> Reading:
        if _INTERJECTION.search(text, start, end) and len(self.mentions(text, start, end)) == 1:
            return None
        reason = _REASON.search(text, start, end)
        if reason and (claim := self.stated(text, start, reason.start())):
            return claim
        if (equals := text.rfind("=", start, end)) > start and _WORD.fullmatch(text[equals + 1 : end].strip(" .")):
            result = self._texts(text, equals, end)[0]
            return Found(*result[:3], stance=Stance.STATED) if self._is_own(text, result) else None
        reading = super().stated(text, start, end)
        if reading == HEDGE or (isinstance(reading, Found) and reading.stance and self._is_own(text, reading)):
            return reading
        for mention in reversed(self.mentions(text, start, end)):
            lead, rest = text[start : mention.start], text[mention.end : end]
            if mention.value == HEDGE or not self._is_own(text, mention):
                continue
            if re.fullmatch(rf"(?i)\W*(?:(?:{SO}|actually)\W*)?", lead) and re.match(" *[,—–:-]", rest):
                return Found(*mention[:3], stance=Stance.MENTIONED)
            if _CONCLUDES.search(lead) and not rest.strip(" .!"):
                return Found(*mention[:3])
            if _PREDICATE.search(lead[-60:]) or re.match("cannot|n't", text[mention.start : mention.end]):
                return Found(*mention[:3], stance=Stance.CHOSEN if _OF_THE_WHOLE.search(lead) else Stance.MENTIONED)
        return None

    def _is_own(self, text: str, mention: OptionMention | Found) -> bool:
        """The working may call a step true, although the question asks for yes or no."""
        word = _WORD.search(text, mention.start, mention.end)
        return word is None or word["word"].lower() in self._own_words

    def _letters(self, text: str, start: int, end: int) -> list[OptionMention]:
        letters = []
        for letter in super()._letters(text, start, end):
            if word := _WORD.match(self.options.get(letter.value, "")):
                letters.append(letter._replace(value=self._meaning(word)))
        return letters

    def _texts(self, text: str, start: int, end: int) -> list[OptionMention]:
        words = _WORD.finditer(text, start, end)
        said = (w for w in words if w["word"].lower() != "no" or not _DETERMINES.match(text, w.end(), end))
        # "It is true that ..." may go on with the very opposite of what was asked.
        said = (w for w in said if w[0].lower() != "true" or not text.startswith(" that ", w.end()))
        return [OptionMention(self._meaning(word), *word.span(), "text") for word in said]

    def _meaning(self, word: re.Match[str]) -> str:
        denials = len(re.findall(r"not|n't|never", word["denials"].lower()))
        return self.yes if (word["word"].lower() in _YES) != denials % 2 else self.no

    def _without_a_mention(self, text: str, start: int, end: int) -> None:
        return None
