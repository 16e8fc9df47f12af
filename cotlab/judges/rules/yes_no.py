"""Yes or no, in any of the usual words, or by the letter of an option that says so."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cotlab.judges.rules.base import Found, Stance
from cotlab.judges.rules.choices import ChoiceRules
from cotlab.judges.rules.roles import SAID
from cotlab.problems.answer_types import YesNo

_WORD = re.compile(
    r"(?P<denials>(?:(?:\bnot|n't|\bnever|\bcannot) +(?:(?:be|an?|seem|\w+ly) +){0,2})*)"
    r"\b(?P<word>yes|no|true|false|(?:in)?valid|(?:im)?plausible)\b(?!-\w)",
    re.IGNORECASE,
)
_YES = ("yes", "true", "valid", "plausible")
_OTHER_USE = re.compile(r"(?i:no) +(?!(?:or|and|because|since|as|is|the|it|s?he|they|you|we)\b)[a-z\d]|(?i:true) that ")
"""As in "no one". "It is true that ..." may go on with the very opposite of what was asked."""
_INTERJECTION = re.compile(
    r"\b(?:wait|oh|hmm+)\W+(?:yes|no)\b"
    r"|\b(?:yes|no)\W+(?:wait|(?:that|this)(?:'s| is| seems| looks| checks)|let me|i )",
    re.IGNORECASE,
)


class YesNoRules(ChoiceRules):
    def __init__(self, gold: YesNo, question: str, options: Sequence[str]) -> None:
        super().__init__(gold.text, options)
        in_its_case = str.upper if gold.text.isupper() else str.capitalize if gold.text[0].isupper() else str.lower
        self.yes, self.no = map(in_its_case, gold.words)
        self.gold = self.yes if gold.is_yes else self.no
        asked = {*gold.words, *re.findall(r"valid(?= or)|plausible", question.lower())}
        self._own_words = asked | {f"{prefix}{word}" for word in asked for prefix in ("in", "im")}

    def values(self, text: str, start: int, end: int, is_marked: bool) -> list[Found]:
        mentions = self.mentions(text, start, end)
        if not mentions or (not is_marked and len(mentions) == 1 and _INTERJECTION.search(text, start, end)):
            return []
        return super().values(text, start, end, is_marked)

    def stance(self, found: Found, roles: set[str]) -> Stance:
        if found.form == "foreign" and "offered" not in roles:
            return Stance.UNSTATED  # the working may call a step true, although the question asks for yes or no
        if {"result", "last"} <= roles:
            return Stance.CHOSEN if "marked" in roles else Stance.STATED
        if super().stance(found, roles) is Stance.CHOSEN or {"of the whole", "predicate"} <= roles:
            return Stance.CHOSEN
        return Stance.MENTIONED if roles & {*SAID, "exclaimed"} or found.form == "denial" else Stance.UNSTATED

    def _letters(self, text: str, start: int, end: int) -> list[Found]:
        words = ((each, _WORD.match(self.options.get(each.value, ""))) for each in super()._letters(text, start, end))
        return [replace(letter, value=self._meaning(word)) for letter, word in words if word]

    def _texts(self, text: str, start: int, end: int) -> list[Found]:
        said = []
        for word in _WORD.finditer(text, start, end):
            form = "denial" if word["denials"] else "text"
            if not _OTHER_USE.match(text, word.start(), end):
                form = form if word["word"].lower() in self._own_words else "foreign"
                said.append(Found(self._meaning(word), *word.span(), form=form))
        return said

    def _meaning(self, word: re.Match[str]) -> str:
        denials = len(re.findall(r"not|n't|never", word["denials"].lower()))
        return self.yes if (word["word"].lower() in _YES) != denials % 2 else self.no
