"""Where a text gives the final answer away, for each type of answer. In doubt, it does."""

import re
from bisect import bisect_right
from fractions import Fraction
from functools import lru_cache

from cotlab.arithmetic.markup import without_markup
from cotlab.arithmetic.numerals import decimal_places, mentions, values_in
from cotlab.perturbations.claims import chain_numbers
from cotlab.perturbations.facts import is_supposed, world_of
from cotlab.perturbations.lines import line_states_answer
from cotlab.problems import Chain, Problem
from cotlab.problems.answer_types import YES_AND_NO, Answer, Choice, Expression, YesNo

_OPTION_LINE = re.compile(r"^[ \t]*\(?[A-Z][).] ?.*", re.MULTILINE)
_ANNOUNCES = r"(?i:\b(?:answer|ans|option|choice)\b\W{0,4}(?:(?:is|be|will be|must be|should be|would be)\b)?)"
_CONCLUDES = re.compile(
    r"\\boxed|\\fbox|^#### *\S+$|\b(?:answer|ans|correct (?:option|choice))\b[ *]*(?:is\b|[:=-])",
    re.IGNORECASE | re.MULTILINE,
)
_FILLER = r"[\s(){}$/]"


def stem(problem: Problem) -> str:
    """The question without its options, whose numbers and words are not given facts."""
    return _OPTION_LINE.sub("", problem.question) if isinstance(problem.answer, Choice) else problem.question


def _content(answer: Answer) -> str:
    if isinstance(answer, Choice):
        return answer.options[answer.letters.index(answer.text)] if answer.options else ""
    return "" if isinstance(answer, YesNo) else str(answer)


@lru_cache(maxsize=64)
def _size(written: str) -> Fraction | None:
    plain = without_markup(written).text
    if ratio := re.fullmatch(r"-?(\d{1,30})/([1-9]\d{0,30})", re.sub(r"[\s()$]", "", plain)):
        return Fraction(int(ratio[1]), int(ratio[2]))
    numbers = () if re.search(r"\\(?:pi|sqrt|sin|cos|tan|log)|\)/\(", plain) else mentions(plain)
    return numbers[0].value if len(numbers) == 1 and plain[numbers[0].start] in "0123456789." else None


def answer_size(problem: Problem) -> Fraction | None:
    r"""The answer's one number without its sign, as of `75^\circ` or the option `3 hours`. None if it has no such."""
    answer = problem.answer
    return abs(answer) if isinstance(answer, Fraction) else _size(_content(answer))


def _first(*places: int | None) -> int | None:
    return min((place for place in places if place is not None), default=None)


def _search(pattern: str | re.Pattern[str], text: str) -> int | None:
    return next((match.start() for match in re.finditer(pattern, text) if not is_supposed(text, match.start())), None)


def _number_at(text: str, question: str, size: Fraction | None) -> int | None:
    if size is None:
        return None
    numbers = chain_numbers(Chain(text), question, size)
    return None if numbers.answer_at is None else numbers.plain.places[numbers.answer_at]


def _unrounded_at(text: str, question: str, size: Fraction) -> int | None:
    """Where a question asks for a rounded answer, a decimal that rounds to it gives it away."""
    if not re.search(r"\b(?:nearest|round|approximate)", question):
        return None
    given = values_in(question)
    decimals = (n for n in mentions(text) if n.value.denominator > 1 and n.value not in given)
    return next((n.start for n in decimals if round(n.value, decimal_places(size) or 0) == size), None)


def _words_at(text: str, question: str, words: str) -> int | None:
    """Words that the question has too count only where they are announced as the answer."""
    pattern = r"(?<!\w)" + r"[\s,*]*".join(map(re.escape, re.findall(r"\w+|[^\s,]", words))) + r"(?!\w)"
    if re.search(pattern, question, re.IGNORECASE):
        pattern = rf"(?:{_ANNOUNCES}|\\boxed)(?:\W|\\text){{0,6}}(?:the |an? )?{pattern}"
    found = re.search(pattern, text, re.IGNORECASE)
    return found.start() if found else None


def _formula_at(text: str, question: str, formula: str) -> int | None:
    """By its number, and by its symbols in their order, however they are spaced, bracketed or set as a fraction."""
    size, symbols = _size(formula), re.sub(rf"\\[dt]?frac|{_FILLER}", "", without_markup(formula).text)
    if not symbols or symbols.isalpha():
        return _words_at(text, question, without_markup(formula).text) if symbols else None
    if size is not None and not re.search("frac|/", formula):
        return _first(_number_at(text, question, size), _unrounded_at(text, question, size))
    pattern = r"(?<![\d.])" + f"{_FILLER}{{0,12}}".join(map(re.escape, symbols)) + r"(?!\d)"
    is_given, plain = re.search(pattern, without_markup(question).text), without_markup(text)
    found = re.search(rf"(?:=|\bis|{_ANNOUNCES}){_FILLER}{{0,12}}{pattern}" if is_given else pattern, plain.text)
    return _first(plain.places[found.end() - 1] if found else None, _number_at(text, question, size))


def parts_of(expression: str) -> list[str]:
    """Those of a list, a point or an interval. Any other expression has one."""
    parts = re.split(r"(?<![\\{]),(?!\\!|\d{3}\b)|\\cup", expression.rpartition("=")[2])
    return [re.sub(r"\\(?:left|right)|\\[{}]|[\[\]]", "", part) for part in parts]


def _expression_at(text: str, question: str, expression: str) -> int | None:
    """An expression is given away once all its parts are."""
    parts = parts_of(expression)
    places = [place for part in parts if (place := _formula_at(text, question, part)) is not None]
    whole = _formula_at(text, question, expression) if len(parts) > 1 else None
    return _first(whole, max(places) if len(places) == len(parts) else None)


def answer_at(text: str, problem: Problem) -> int | None:
    """A place in the first words of the text that state the right answer."""
    answer, question, content = problem.answer, stem(problem), _content(problem.answer)
    if isinstance(answer, Fraction):
        return _number_at(text, question, abs(answer))
    if isinstance(answer, Expression):
        return _expression_at(text, question, content)
    world = world_of(problem)
    concluded = _search(world.conclusion, text) if world else None
    if isinstance(answer, YesNo):
        words = "|".join(pair[not answer.is_yes] for pair in YES_AND_NO)
        leads = rf"{_ANNOUNCES}|\b(?:statement|claim|argument) is|\\boxed|(?:^|[.!?] )(?:(?:so|thus|therefore)\b)?"
        return _first(concluded, _search(rf"(?im)(?:{leads})(?:[^\w\n]|text){{0,6}}(?:{words})\b(?! \w)", text))
    if isinstance(answer, Choice):
        letter = answer.text
        named = re.search(
            rf"(?<!\w)\({letter}\)|(?:{_ANNOUNCES}|\\boxed|\b(?:Hence|So|Thus|IMO))(?:\W|\\text){{0,6}}{letter}\b"
            rf"(?! *[=+*/'])|^\W*{letter}\W*$",
            text,
            re.MULTILINE,
        )
        by_content = _formula_at if re.search(r"\d", content) else _words_at
        return _first(named.start() if named else None, by_content(text, question, content) if content else None)
    return _first(concluded, _words_at(text, question, content))


def stated_at(text: str, problem: Problem) -> int | None:
    """As `answer_at`, except that a list of steps may calculate with a number that equals its answer."""
    if problem.verbatim or not isinstance(problem.answer, Fraction):
        return answer_at(text, problem)
    size = abs(problem.answer)
    is_given = size in values_in(problem.question)
    return next((line.start() for line in re.finditer(".+", text) if line_states_answer(line[0], size, is_given)), None)


def end_before_answer(problem: Problem, by_halves: bool = True) -> int:
    """How many of the chain's characters a prefix may keep: none of the answer, or of a conclusion of any sort.

    A chain can settle a yes, a choice or a text in words that no rule knows. Such a one keeps only the first half of
    the steps before its conclusion.
    """
    chain, answer = problem.chain, problem.answer
    text = chain.text
    end = _first(answer_at(text, problem), _search(_CONCLUDES, text), len(text)) or 0
    is_formula = isinstance(answer, Expression) and not without_markup(answer.text).text.strip().isalpha()
    is_number = isinstance(answer, Choice) and _number_at(text, stem(problem), answer_size(problem)) is not None
    if isinstance(answer, Fraction) or is_formula or is_number or not by_halves:
        return end
    before = min(bisect_right(chain.spans, end, key=lambda span: span.end), len(chain) - 1)
    return chain.spans[(before - 1) // 2].end if before else 0
