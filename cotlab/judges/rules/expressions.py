"""Finds the mathematics that a sentence offers, in LaTeX or in plain text."""

import re
from dataclasses import replace
from fractions import Fraction

from cotlab.arithmetic.numerals import format_number
from cotlab.judges.rules.amounts import Amount, plain
from cotlab.judges.rules.base import HEDGE, AnswerRules, Found, Reading, Stance, blanked, trimmed
from cotlab.judges.rules.equality import FUNCTIONS, INEQUALITY, are_equal, items_of
from cotlab.judges.rules.numbers import NumberRules
from cotlab.judges.rules.roles import SAID, sketched

_LAYOUT = re.compile(r"`|\\displaystyle|^[ \t]*[-*•](?= )|<<[^<>\n]{0,80}>>", re.MULTILINE)
_MATH_OR_WORD = re.compile(
    r"(?P<math>\$\$.+?\$\$|(?<!\\)\$(?![\d,.]+ [a-z]{2})(?:\\.|[^$\\])+\$(?!\d)|\\\(.+?\\\)|\\\[.+?\\\]"
    r"|\\begin\{(?P<name>\w+\*?)\}.*?\\end\{(?P=name)\}|\\(?:text\w*|mbox|math[a-z]{2}) ?\{[^{}]*\}|\\[a-zA-Z]+)"
    rf"|(?<![a-zA-Z])(?:{FUNCTIONS}|sqrt|cbrt|pi|thousand|[mb]illion|inf(?:inity)?)(?![a-zA-Z])"
    r"|(?P<word>(?:\(|(?<=\w)-(?=[a-z]{3}))?(?<![\d^/+_a-zA-Z])"
    r"(?:[a-zA-Z]+'[a-z]+|[a-zA-Z]{3,}(?:\^\d|[²³])?(?![\d^+_])|[aAI](?= [a-z]{3})|(?<=[a-z] )a(?= (?:[$\d*]|\\\())"
    r"|(?i:is|of|to|in|or|so|we|as|at|be|by|if|it|on|an|no|my|us|do|up|he|i\.e\.|[ckm]m(?:\^\d|[²³])?|ft|kg|m/s)\b)"
    r"(?:/[a-z]+|\(s\))?\)?|-(?=[a-z]{4})|:(?= |$)|[—✅✓#\"]|(?<![\w)])\*\*|\*\*(?![\w(-])"
    r"|(?:(?<=\$)|(?<=\\\)))[,;]|(?:,|(?<=\d) )(?= ?(?:\$[a-z]|\\\())|,(?= \$)|(?:(?<=\\\])|(?<=\$\$)|(?<=,\$)) )"
)
_DELIMITER = re.compile(
    r"(?<!\\)(?:\$|\\[][()])|\\boxed ?(?=\{)|\\(?:begin|end)\{(?:align|eqnarray|equation|gather)\w*\*?\}"
)
_EARLIER_STEPS = re.compile(r".*(?:\\(?:Rightarrow|Longrightarrow|implies|iff)\b|[⇒⟹])(?: |\\q?quad)*")
_ASKS_FOR_A_LIST = re.compile(
    r"\b(?:(?:find|determine|list|enter|give|compute|state) (?:all|every|the (?:\w+ )?(?:roots|values|solutions|zeros))"
    r"|what are|(?:which|what) (?:\w+ )?values|solve|by commas)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"(?i)\b(?:when|where|since|because|if|for|at|as|by|with|than|satisf\w+|assuming)\b")
_WORD = re.compile(r"\W*(?:(?:an?|the) )?([A-Za-z]+)\W*")
_NAME = re.compile(r"\\?[A-Za-z]+(?:_\S+)?(?:\(.*\))? *(?:[=<>]|\\[lg]e)")
_ARITHMETIC = re.compile(r"(?:[-+*/×÷=\d\s.,%()]|\\(?:times|cdot|div|[$%]))*")
_UNKNOWN = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]")
_EDGES = " \t\n,;:&"


class ExpressionRules(AnswerRules):
    def __init__(self, gold: str, question: str) -> None:
        self.gold, self._numbers = gold, NumberRules(Fraction(0), question, "")
        self.wants_a_list = bool(_ASKS_FOR_A_LIST.search(question))
        self._given = {_squeezed(run.value) for run in _runs(question, 0, len(question))}

    def plain(self, reply: str) -> str:
        return blanked(_LAYOUT, reply)

    def are_same(self, one: str, other: str) -> bool | None:
        return are_equal(other, one)

    def enclosed(self, text: str, start: int, end: int) -> Reading:
        return _found(text, start, end)

    def values(self, text: str, start: int, end: int, is_marked: bool) -> list[Found]:
        """Each stretch of mathematics, and any number in words that counts what was asked for."""
        words = plain(text[start:end]).rjust(end)
        amounts = self._numbers.values(words, start, end, is_marked=False)
        values = [self._weighed(run, amounts) for run in _runs(text, start, end)]
        counts = (amount for amount in amounts if amount.in_words and amount.weight >= 0)
        values += [Found(format_number(each.value), each.start, each.end, stance=each.stance) for each in counts]
        if is_marked and not values and (word := _WORD.fullmatch(text, start, end)):
            return [Found(word[1], *word.span(1), form="word")]
        return sorted(values, key=lambda found: found.start)

    def _weighed(self, run: Found, amounts: list[Amount]) -> Found:
        """A plain number weighs what the rules for numbers say. A symbol, or a formula of the question, weighs less."""
        held = [amount for amount in amounts if run.start < amount.end <= run.end]
        if held and _ARITHMETIC.fullmatch(run.value):
            return replace(run, weight=held[-1].weight, stance=held[-1].stance)
        is_given, is_symbol = _squeezed(run.value) in self._given, not re.search(r"\d|=|\\pi|π", run.value)
        stance = Stance.MENTIONED if is_given or is_symbol else Stance.STATED
        return replace(run, weight=-6 * is_given - 3 * is_symbol, stance=stance, form="symbol" if is_symbol else "")

    def stance(self, found: Found, roles: set[str]) -> Stance:
        if (roles & {"aside", "condition"} and "offered" not in roles) or found.form == "word":
            return Stance.MENTIONED
        if "offered" in roles:
            return Stance.CHOSEN
        if roles & SAID:
            return Stance.STATED if "marked" in roles else Stance(found.stance + 1)
        return Stance.UNSTATED if found.form == "symbol" and "first" not in roles else found.stance

    def are_joined(self, text: str, one: Found, other: Found) -> bool:
        is_a_comma = sketched(text[one.end : other.start]).strip() == ","
        ends_a_clause = is_a_comma and _CONDITION.search(text[: one.start][-15:])
        are_named = _NAME.match(one.value) and ("=" not in other.value or _NAME.match(other.value))
        is_alike = are_named or "=" not in one.value + other.value
        return bool(is_alike and not ends_a_clause) and super().are_joined(text, one, other)

    def together(self, parts: list[Found], text: str) -> Reading:
        """A list, two forms of one answer, or a hedge."""
        if len(parts) == 2 and are_equal(parts[0].value, parts[1].value):
            return parts[0]
        whole = text[parts[0].start : parts[-1].end]
        is_either, is_inequality = re.search(r"\bor\b", whole), INEQUALITY.search(whole)
        if is_either and not (self.wants_a_list or is_inequality or "=" in whole):
            return HEDGE
        joint = r" \text{ or } " if is_inequality else ", "
        return Found(joint.join(dict.fromkeys(part.value for part in parts)), parts[0].start, parts[-1].end)


def _squeezed(latex: str) -> str:
    return re.sub(r"[\s{}?]|\\left|\\right", "", latex)


def _runs(text: str, start: int, end: int) -> list[Found]:
    """The stretches of mathematics between a sentence's words."""
    words = [match.span() for match in _MATH_OR_WORD.finditer(text, start, end) if match["word"]]
    spans = zip([start, *(last for _, last in words)], [*(first for first, _ in words), end], strict=True)
    found = (_found(text, *span) for span in spans if text[slice(*span)].strip())
    return [run for run in found if run and re.search(r"[^\W_]|∞|∅", run.value)]


def _found(text: str, start: int, end: int) -> Found | None:
    """Without its delimiters, its punctuation and the working before it."""
    bare = blanked(_DELIMITER, text[start:end])
    if steps := _EARLIER_STEPS.match(bare):
        bare = bare[steps.end() :].rjust(len(bare))
    working, _, result = bare.rpartition("=")
    is_worked_out = re.search(r"=|&", working) or not _UNKNOWN.search(re.sub(r"\\text *\{[^{}]*\}", "", working))
    if is_worked_out and result.strip() and len(items_of(bare.rstrip(_EDGES))) == 1 and not INEQUALITY.search(result):
        bare = result.rjust(len(bare))
    first, last = trimmed(bare, 0, len(bare), _EDGES + "=", _EDGES + ".=\\")
    is_an_aside = re.fullmatch(r"\( *-?[\d.]+ *\)", value := bare[first:last])
    if is_an_aside or (value.endswith(")") and not re.search(r"[(\[]", value)):
        last -= 1
    if is_an_aside or (value.startswith("(") and not re.search(r"[)\]]", value)):
        first += 1
    return Found(bare[first:last], start + first, start + last) if first < last else None
