"""From an entry's answer as it is written to an `Answer`, by what the file's answers show together."""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase

from cotlab.arithmetic.latex import WRAPPERS
from cotlab.arithmetic.numerals import format_number, read_number
from cotlab.errors import InputError
from cotlab.problems.answer_types import YES_AND_NO, Answer, Choice, Expression, Text, YesNo, is_yes_or_no
from cotlab.problems.entries import Entry
from cotlab.problems.fields import label, simple_name
from cotlab.problems.options import letter_in
from cotlab.problems.rows import BadRow, argument

MAX_TEXT_CHARACTERS = 300
LEAST_SHARE_OF_FORMULAS = 0.1  # fewer, among numbers, are more likely slips
_FORMULA = re.compile(r"\\[a-zA-Z]|√|sqrt\(|[a-z)]\^|\^[{(]?[a-z]|[a-z)] ?[-+=] ?[\da-z(]|[-+=] ?\d*[a-z]")
_PLACEHOLDER = re.compile(r"(?i)#?n/?a|null|nan|tbd|todo|[-–?.]+|#\w+[/!?].*")
_COMMAND = re.compile(rf"\\(?:{WRAPPERS}|begin|end) ?\{{[^{{}}]*\}}|\\[a-zA-Z]+|sqrt|sin|cos|tan|log|exp")
_WORDS = re.compile(r"[^\W\d_]{3}|^\W?[\d.,]+(?: ?[KMB]| [a-z]{1,2})$")  # or a scale: 5 M, 5 bn
_DOLLARS = re.compile(r"\$\$?([^$]+)\$\$?|\\\((.+)\\\)")


def _is_yes_or_no(text: str) -> bool:
    return is_yes_or_no(text.rstrip("."))


def _is_mathematics(entry: Entry) -> bool:
    is_words = _WORDS.search(_COMMAND.sub(" ", entry.text)) and not _DOLLARS.fullmatch(entry.text)
    return not is_words and not _PLACEHOLDER.fullmatch(entry.text) and not isinstance(entry.answer, dict)


def _is_short_text(entry: Entry) -> bool:
    is_several = isinstance(entry.answer, dict) or (isinstance(entry.answer, list) and len(entry.answer) > 1)
    is_long = len(entry.text) > MAX_TEXT_CHARACTERS or "\n" in entry.text
    return not (is_several or is_long or _PLACEHOLDER.fullmatch(entry.text))


def _is_words(entry: Entry) -> bool:
    """Not so `2 thirds`, `ten` and `She has 5 left`, which are meant as numbers."""
    has_number = re.search(r"(?<![^\W_])[\d¼-¾⅐-⅞]", entry.text) or read_number(entry.text.lower().rstrip("."))
    return _is_short_text(entry) and not has_number


def common_type(entries: Sequence[Entry]) -> str:
    """The type that most answers bear out. In doubt it is a number, so that the other rows are named as bad."""

    def most(test: Callable[[Entry], object]) -> bool:
        return 2 * sum(bool(test(entry)) for entry in entries if not entry.readings) > len(entries)

    formulas = sum(not e.readings and _is_mathematics(e) and bool(_FORMULA.search(e.text)) for e in entries)
    if 2 * sum(entry.has_options for entry in entries) > len(entries) or most(_names_an_option):
        return "choice"
    if most(lambda entry: _is_yes_or_no(entry.text)):
        return "yes_no"
    if formulas >= max(LEAST_SHARE_OF_FORMULAS * len(entries), 1) and not most(lambda e: not _is_mathematics(e)):
        return "expression"
    return "text" if most(_is_words) else "number"


def _names_an_option(entry: Entry) -> bool:
    is_found = entry.options.by_label(entry.text) is not None or entry.options.by_text(entry.text) is not None
    return is_found or bool(re.fullmatch(r"\([A-Z]\)|[A-E]", entry.text))


def own_type(entry: Entry, common: str) -> str:
    """The type of one answer, in a file whose `common_type` is `common`."""
    if entry.stated_type:
        return entry.stated_type
    if entry.has_options:
        return "choice"
    if common == "text" and len(set(entry.readings.values())) == 1 and re.fullmatch(r"(?!0\d)-?[\d.]+", entry.text):
        return "number"
    return "text" if common == "expression" and _is_words(entry) and not _is_mathematics(entry) else common


def _index(entry: Entry) -> int | None:
    """The answer, if it could count the options from 0 or from 1."""
    given = entry.given
    if not given.texts or given.are_shuffled or entry.text in given.keys or not re.fullmatch("[0-9]{1,2}", entry.text):
        return None
    return int(entry.text) if int(entry.text) <= len(given.texts) else None


class OptionNaming:
    """How a file's answers name the right option: by its label, its text, or its number from `first_index` on."""

    def __init__(self, entries: Sequence[Entry], first_index: int | None) -> None:
        texts = sum(entry.options.by_text(entry.text) is not None for entry in entries)
        labels = sum(entry.options.by_label(entry.text) is not None for entry in entries)
        indexes = [entry for entry in entries if _index(entry) is not None]
        are_counted = len(indexes) > max(texts, len(entries) / 2)
        if first_index is None and indexes and (are_counted or len(indexes) == len(entries)):
            has_zero = any(_index(entry) == 0 for entry in indexes)
            has_last = any(_index(entry) == len(entry.given.texts) for entry in indexes)
            may_be_grades = all(simple_name(e.field("answer")) == "correct" and e.text in "01" for e in entries)
            if has_zero == has_last or may_be_grades or not are_counted:
                raise InputError(
                    "the answers seem to count the options, and do not show whether from 0 or from 1. If from 0, give "
                    f"{argument('options_from', 0)}; if from 1, {argument('options_from', 1)}; and if they are plain "
                    f"numbers, {argument('answer_type', 'number')}."
                )
            first_index = int(has_last)
        self.first_index = first_index
        self.prefers_text = texts > labels  # so that `C` is the vitamin, and not the third option

    def place(self, entry: Entry) -> int | None:
        """That of the right option, from 0."""
        options, text = entry.options, entry.text
        if options.are_shuffled:
            return options.by_text(text)
        if self.first_index is not None and text.isdecimal() and text not in options.keys:
            place = int(text[:3]) - self.first_index
            return place if 0 <= place < len(options.texts) else None
        by_label, by_text = options.by_label(text), options.by_text(text)
        return by_text if by_label is None or (self.prefers_text and by_text is not None) else by_label


def wrong_type(entry: Entry, fault: str) -> BadRow:
    """The refusal of an answer, with a type that would take it."""
    if _PLACEHOLDER.fullmatch(entry.text):
        return entry.bad_answer(fault)
    is_formula = _is_mathematics(entry) and bool(re.search(r"[\d\\]", entry.text))
    return entry.bad_answer(fault, answer_type="number" if entry.readings else "expression" if is_formula else "text")


def written_answer(entry: Entry, type_name: str, naming: OptionNaming) -> Answer:
    """An answer of any type but a number. Unless the user stated the type, it must look like one of it."""
    if type_name == "choice":
        return _choice(entry, naming.place(entry))
    if type_name == "expression":
        return _expression(entry)
    if type_name == "yes_no":
        place = None if _is_yes_or_no(entry.text) else naming.place(entry)
        word = entry.text if place is None else entry.options.texts[place]
        word = {"1": "yes", "0": "no"}.get(word, word) if entry.stated_type and not entry.given.texts else word
        if not _is_yes_or_no(word):
            raise entry.bad_answer("is not yes or no, true or false", answer_type="text")
        return YesNo(word.rstrip("."))
    if not entry.stated_type and not _is_short_text(entry):
        raise wrong_type(entry, "is no short text, as the other answers are")
    return Text(entry.text)


def _expression(entry: Entry) -> Expression:
    text = ", ".join(map(label, entry.answer)) if isinstance(entry.answer, list) else entry.text
    values = set(entry.readings.values())
    is_as_meant = isinstance(entry.answer, str) and _is_mathematics(entry) and not re.search(r"\.\d{10}|\d[eE]", text)
    if len(values) == 1 and not is_as_meant:  # a float, or a number with its unit in words
        return Expression(format_number(values.pop()))
    if not (entry.stated_type or _is_mathematics(entry)):
        raise entry.bad_answer("is no expression, as the other answers are", answer_type="expression")
    inner = (match[1] or match[2]).strip() if (match := _DOLLARS.fullmatch(text)) else ""
    return Expression(inner or text)


def _choice(entry: Entry, place: int | None) -> Answer:
    texts = entry.options.texts
    is_a_pair = any({text.lower() for text in texts} == set(pair) for pair in YES_AND_NO)
    if (
        is_a_pair
        and not entry.stated_type
        and not entry.shown.texts
        and (place is not None or _is_yes_or_no(entry.text))
    ):
        return YesNo(entry.text.rstrip(".") if place is None else texts[place])
    if place is not None:
        return Choice(ascii_uppercase[place], texts)
    if "options" not in entry.fields:
        letter = letter_in(entry.text)
        if not texts and letter and (entry.stated_type or f"({letter}) " in entry.question):
            return Choice(letter)
        if f", {entry.text}, " in f", {', '.join(texts)}, ":  # the right option was split at its commas
            return Text(entry.text)
    if not texts:
        raise wrong_type(entry, "names an option, but none are found (columns= can name them)")
    raise wrong_type(entry, f"is none of its {len(texts)} options")
