"""What a file's answers show together: their type, and from where they count the options."""

import re
from collections.abc import Iterable, Sequence

from cotlab.arithmetic.numerals import read_number
from cotlab.errors import InputError
from cotlab.problems.answers import readings
from cotlab.problems.columns import OPTION_KEYS, simple_name
from cotlab.problems.other_rows import OtherRow, is_yes_or_no

LEAST_SHARE_OF_FORMULAS = 0.1  # fewer, among numbers, are more likely slips
_FORMULA = re.compile(r"\\[a-zA-Z]|√|sqrt\(|[a-z)]\^|\^[{(]?[a-z]|[a-z)] ?[-+=] ?[\da-z(]|[-+=] ?\d*[a-z]")
_CAPITAL_LABEL = re.compile(r"\([A-Z]\)|[A-E]")


def infer_type(rows: Sequence[OtherRow], are_numbers: Sequence[bool]) -> str:
    """The type that most answers bear out. In doubt it is a number, so that the other rows are named as bad."""
    answered = [row for row in rows if row.text]
    others = [row for row, is_one in zip(rows, are_numbers, strict=True) if row.text and not is_one]
    others = [row for row in others if not readings(row.text)]

    def most(found: Iterable[object]) -> bool:
        return 2 * sum(map(bool, found)) > len(answered)

    are_keys = most(row.text in row.given.keys or _answer_field(row) in OPTION_KEYS for row in answered)
    if (are_keys or _counts_options(answered)) and not most(map(_has_template_values, answered)):
        return "choice"
    if most(row.options.by_label(row.text) is not None or _CAPITAL_LABEL.fullmatch(row.text) for row in others):
        return "choice"
    if 4 * len(others) >= len(answered) and most(row.options.by_text(row.text) is not None for row in answered):
        return "choice"
    if most(is_yes_or_no(row.text) for row in others):
        return "yes_no"
    formulas = sum(row.is_mathematics and bool(_FORMULA.search(row.text)) for row in others)
    has_formulas = formulas > 0 and formulas >= LEAST_SHARE_OF_FORMULAS * len(answered)
    if has_formulas and not most(not row.is_mathematics for row in others):
        return "expression"
    return "text" if most(row.is_short_text and not _is_meant_as_number(row.text) for row in others) else "number"


def _answer_field(row: OtherRow) -> str:
    return simple_name(row.entry.field("answer"))


def _has_template_values(row: OtherRow) -> bool:
    """Whether its columns `a`, `b` and `c` are more likely the values put into a template than options."""
    names = "".join(map(simple_name, row.entry.roles.options))
    return names == "ab" or (names == "abc" and all(map(readings, row.given.texts)))


def _is_meant_as_number(text: str) -> bool:
    """As `2 thirds`, `ten` and `She has 5 left` are."""
    return bool(re.search(r"(?<![^\W_])[\d¼-¾⅐-⅞]", text)) or read_number(text.lower().rstrip(".")) is not None


def _counts_options(rows: Sequence[OtherRow]) -> bool:
    """Whether the answers are the options' indexes, rather than their values."""
    indexes = sum(row.index is not None for row in rows)
    return 2 * indexes > len(rows) and indexes > sum(row.given.by_text(row.text) is not None for row in rows)


def are_option_texts(rows: Sequence[OtherRow]) -> bool:
    """Whether more of the answers are an option's text than its label."""
    by_text = sum(row.options.by_text(row.text) is not None for row in rows)
    return by_text > sum(row.options.by_label(row.text) is not None for row in rows)


def first_index(rows: Sequence[OtherRow], source: str) -> int | None:
    """0 or 1, where the answers count the options and prove from where. None where they do not count them."""
    if not rows or not (_counts_options(rows) or all(row.index is not None for row in rows)):
        return None
    has_zero, has_last = any(row.index == 0 for row in rows), any(row.index == len(row.given.texts) for row in rows)
    may_be_grades = all(_answer_field(row) == "correct" and row.text in ("0", "1") for row in rows)
    if has_zero == has_last or may_be_grades or not _counts_options(rows):
        raise InputError(
            f"{source}: the answers seem to count the options, and do not show whether from 0 or from 1. "
            "Give options_from=0 or 1 (--options-from); or answer_type='number', if they are plain numbers."
        )
    return int(has_last)
