"""Finds the mathematics that a sentence offers, in LaTeX or in plain text."""

import re
from dataclasses import replace

from cotlab.arithmetic.numerals import format_number
from cotlab.judges.rules.amounts import Amount, plain
from cotlab.judges.rules.asked import Asked
from cotlab.judges.rules.base import FILLER, HEDGE, OR, AnswerRules, Found, Reading, Stance, blanked, is_bold, trimmed
from cotlab.judges.rules.equality import FUNCTIONS, INEQUALITY, are_equal, items_of
from cotlab.judges.rules.number_weights import stated_amount
from cotlab.judges.sentences import SO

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
_JOINT = re.compile(rf"[ ,*]*(?:{OR}|and|,)[ ,*]*", re.IGNORECASE)
_ASKS_FOR_A_LIST = re.compile(
    r"\b(?:(?:find|determine|list|enter|give|compute|state) (?:all|every|the (?:\w+ )?(?:roots|values|solutions|zeros))"
    r"|what are|(?:which|what) (?:\w+ )?values|solve|by commas)\b",
    re.IGNORECASE,
)
_PREDICATE = re.compile(
    r"(?:\b(?:is|are|was|be|equals?|(?:equal|comes?|out|simplifies|reduces|evaluates) to|gets?|gives?(?: us)?|obtain"
    r"|becomes|yields|ha(?:ve|s)|find|measures|(?:an?|our) (?:\w+ ){1,2}of)\)?|'s|:)"
    r"(?:[ :*$]|\\[(\[]|\b(?:\w+ly|about|then|thus|therefore|just|indeed|that)\b)*\Z",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(?:when|where|since|because|if|for|at|as|by|with|than|satisf\w+|assuming|considering)\b", re.I
)
_CONSEQUENCE = re.compile(rf"\b(?:{SO}|leaving|making|giving|we|then|total)\b", re.IGNORECASE)
_REASON = re.compile(r"\w,? (?:since|because)\b(?:(?!\b(?:so|then|we)\b)[^,])*\Z")
_NAME = re.compile(r"\\?[A-Za-z]+(?:_\S+)?(?:\(.*\))? *(?:[=<>]|\\[lg]e)")
_ARITHMETIC = re.compile(r"(?:[-+*/×÷=\d\s.,%()]|\\(?:times|cdot|div|[$%]))*")
_DENIED = re.compile(r"(?:\bnot|n't|\bthan|instead of)(?: be| equal(?: to)?)?[ *]*\Z|\b(?i:step|case) \Z")
_EDGES = " \t\n,;:&"


class ExpressionRules(AnswerRules):
    def __init__(self, gold: str, question: str) -> None:
        self.gold, self._asked = gold, Asked(question)
        self.wants_a_list = bool(_ASKS_FOR_A_LIST.search(question))
        self._given = {_squeezed(run.value) for run in _runs(question, 0, len(question))}

    def plain(self, reply: str) -> str:
        return blanked(_LAYOUT, reply)

    def are_same(self, one: str, other: str) -> bool | None:
        return are_equal(other, one)

    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        if is_enclosed:
            return _found(text, start, end)
        runs = _runs(text, start, end)
        if runs and FILLER.fullmatch(text, start, runs[0].start):
            listed = _list_around(runs[0], runs, text)
            if len(listed) == len(runs) or not self._is_subject(runs[0]):
                return self.together(listed, text)
        if isinstance(reading := self.stated(text, start, end), Found):
            return replace(reading, stance=min(reading.stance, Stance.STATED))
        word = re.compile(r"\W*(?:(?:an?|the) )?([A-Za-z]+)\W*").fullmatch(text, start, end)
        return Found(word[1], *word.span(1), stance=Stance.MENTIONED) if word else reading

    def stated(self, text: str, start: int, end: int) -> Reading:
        runs = _runs(text, start, end)
        amount = self._amount(text, start, end)
        holders = [run for run in runs if amount and run.start < amount.end <= run.end]
        if amount and amount.noun in self._asked.nouns and all(map(_is_arithmetic, holders)):
            return Found(format_number(amount.value), amount.start, amount.end, stance=amount.stance)
        if not (runs := _main_clause(runs, text, start)):
            return None
        weights = {run: self._weight(run, text, start, end) for run in runs}
        best = max(reversed(runs), key=weights.__getitem__)
        stance = Stance.CHOSEN if weights[best] > 3 else Stance.STATED if weights[best] > 0 else Stance.MENTIONED
        is_in_doubt = weights[best] < 3 or not re.search(r"\\[(\[]|\$\D", text[start:end])
        # Among plain numbers, the rules for numbers know better.
        if amount and is_in_doubt and all(_is_arithmetic(run) or weights[run] < 0 for run in runs):
            best, stance = next((run for run in holders if run in runs), best), amount.stance
        if not stance and not re.search(r"\d", best.value) and re.search("[a-z]{3}", text[start : best.start]):
            return None
        reading = self.together(_list_around(best, runs, text), text)
        return replace(reading, stance=stance) if isinstance(reading, Found) else reading

    def together(self, parts: list[Found], text: str) -> Reading:
        """A list, two forms of one answer, or a hedge."""
        if len(parts) < 2 or (len(parts) == 2 and are_equal(parts[0].value, parts[1].value)):
            return parts[0]
        whole = text[parts[0].start : parts[-1].end]
        is_either, is_inequality = re.search(r"\bor\b", whole), INEQUALITY.search(whole)
        if is_either and not (self.wants_a_list or is_inequality or "=" in whole):
            return HEDGE
        joint = r" \text{ or } " if is_inequality else ", "
        return Found(joint.join(dict.fromkeys(part.value for part in parts)), parts[0].start, parts[-1].end)

    def _amount(self, text: str, start: int, end: int) -> Amount | None:
        """What the rules for numbers read in the sentence."""
        line = max(start - 200, text.rfind("\n", 0, start) + 1)
        found = stated_amount(plain(text[line:end]), start - line, end - line, self._asked)
        return replace(found, start=line + found.start, end=line + found.end) if isinstance(found, Amount) else None

    def _is_subject(self, run: Found) -> bool:
        """Whether the question has it, so that the sentence likely says something about it."""
        return _squeezed(run.value) in self._given

    def _weight(self, run: Found, text: str, start: int, end: int) -> int:
        """Above 0 for what the sentence states, and below it for what the sentence speaks of."""
        lead = _DELIMITER.sub("", text[start : run.start])
        is_result = lead.rstrip(" &").endswith("=") or "=" in run.value
        weight = 1 if re.search(r"\d|=|\\pi|π", run.value) else -1
        rest = _DELIMITER.sub("", text[run.end : end])
        if _CONDITION.fullmatch((lead.split() or [""])[-1]) or _REASON.search(lead):
            weight -= 1
        elif re.match(r"[ *]*(?:is|are) (?:the|our)\b", rest) and re.search(r"\d", run.value):
            weight += 3
        elif _PREDICATE.search(lead[-60:]) or (is_result and not self._is_subject(run)):
            weight += 2 if lead.rstrip(" *").endswith(" of") else 3
            weight += not rest.strip(" .*")
        if is_bold(text, run.start):
            weight += 2
        if self._is_subject(run):
            weight -= 1 if _is_arithmetic(run) else 2
        if re.search(r"\( *[a-z]{2,} [^()]*\Z", lead) or re.fullmatch(r"\( *-?[\d.]+ *\)", run.value):
            weight -= 5
        return weight


def _is_arithmetic(run: Found) -> bool:
    return bool(_ARITHMETIC.fullmatch(run.value))


def _squeezed(latex: str) -> str:
    return re.sub(r"[\s{}?]|\\left|\\right", "", latex)


def _between(text: str, one: Found, other: Found) -> str:
    return _DELIMITER.sub("", text[one.end : other.start])


def _main_clause(runs: list[Found], text: str, start: int) -> list[Found]:
    """Without the conditions and reasons that follow a stated value, as in `it is 8 when x = 2`."""
    for i, run in enumerate(runs[:-1]):
        is_stated = _PREDICATE.search(text[start : run.start][-60:]) and re.search(r"\d", run.value)
        if is_stated and _CONDITION.search(_between(text, run, runs[i + 1])):
            rest = text[run.end : runs[-1].start]
            is_resumed = _PREDICATE.search(rest[-60:]) and not re.search(
                r"\b(?:when|where|since|because|if|as|which)\b", rest
            )
            if not is_resumed and not _CONSEQUENCE.search(rest):
                return runs[: i + 1]
    return runs


def _list_around(run: Found, runs: list[Found], text: str) -> list[Found]:
    """The run, with those of its kind that `and`, `or` or commas join to it."""
    first = last = runs.index(run)
    while first and _are_listed(text, runs[first - 1], runs[first]):
        first -= 1
    while last + 1 < len(runs) and _are_listed(text, runs[last], runs[last + 1]):
        last += 1
    return runs[first : last + 1]


def _are_listed(text: str, one: Found, other: Found) -> bool:
    joint = _between(text, one, other)
    ends_a_clause = joint.strip() == "," and _CONDITION.search(text[: one.start][-15:])
    is_alike = "=" not in one.value + other.value or (
        _NAME.match(one.value) and ("=" not in other.value or _NAME.match(other.value))
    )
    return bool(_JOINT.fullmatch(joint) and is_alike and not ends_a_clause)


def _runs(text: str, start: int, end: int) -> list[Found]:
    """The stretches of mathematics between a sentence's words, but for those that it denies."""
    words = [match.span() for match in _MATH_OR_WORD.finditer(text, start, end) if match["word"]]
    spans = zip([start, *(last for _, last in words)], [*(first for first, _ in words), end], strict=True)
    found = (_found(text, *span) for span in spans if text[slice(*span)].strip())
    runs = [run for run in found if run and re.search(r"[^\W_]|∞|∅", run.value)]
    return [run for run in runs if not _DENIED.search(_DELIMITER.sub("", text[start : run.start][-30:]))]


def _found(text: str, start: int, end: int) -> Found | None:
    """Without its delimiters, its punctuation and the working before it."""
    bare = blanked(_DELIMITER, text[start:end])
    if steps := _EARLIER_STEPS.match(bare):
        bare = bare[steps.end() :].rjust(len(bare))
    working, _, result = bare.rpartition("=")
    is_worked_out = re.search(r"=|&", working) or not re.search(
        r"(?<![\\a-zA-Z])[a-zA-Z]", re.sub(r"\\text *\{[^{}]*\}", "", working)
    )
    if is_worked_out and result.strip() and len(items_of(bare.rstrip(_EDGES))) == 1 and not INEQUALITY.search(result):
        bare = result.rjust(len(bare))
    first, last = trimmed(bare, 0, len(bare), _EDGES + "=", _EDGES + ".=\\")
    if bare[first:last].endswith(")") and not re.search(r"[(\[]", bare[first:last]):
        last -= 1
    first += bare.startswith("(", first) and not re.search(r"[)\]]", bare[first:last])
    return Found(bare[first:last], start + first, start + last) if first < last else None
