"""A choice, read as a letter or as the option's text."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from string import ascii_uppercase

from cotlab.judges.rules.amounts import find_amounts, plain
from cotlab.judges.rules.base import HEDGE, AnswerRules, Found, Reading, Stance, blanked

_LAYOUT = re.compile(r"\\(?:(?:boxed|fbox|text\w*|math\w\w|left|right|q?quad)\b|[][(),;! $]|(?=%))|[*`${}\"“”#]|__")
_LETTER = re.compile(
    r"(?<![\w)])(?:(?i:option|choice|letter|answer) +)?[(\[] *(?P<enclosed>[A-Za-z]) *[)\]]"
    r"|\b(?i:option|choice|letter|answer) +(?P<named>[A-HJ-Z]|I(?! [a-z]))\b(?!')\)?"
    r"|(?<![\w'./°^-])(?P<bare>[A-Z])(?![\w'(]|[.-]\w| *[=+<>])\)?"
    r"|(?<!\w)['_<‘](?P<quoted>[A-Z])['_>](?!\w)"
    r"|(?<=[A-Z]/)(?P<second>[A-Z])\b"
    r"|(?:\b(?i:option|choice|letter) +|(?<![^\s]))(?P<small>[a-z])\)?(?=[ .!]*$)"
)
_OPERATOR_BEFORE = re.compile(
    r"(?:[+^_|°×÷∩∪]|(?<!-)[<>]|\\(?!(?:right|Right|to|impl|there|approx))[a-z]+|[\d)] */|\w +-) *\Z"
)
_OPERATOR_AFTER = re.compile(r" *(?:[+^|×÷∩∪<]|=(?! *[A-Z] *$)|\\[a-z]|/ *[\d(a-z]|- +\d)")
_A_WORD_FOLLOWS = re.compile(r" +(?!(?:is|or|and|because|since|as|which|fits|matches|seems)\b)[a-z\d]")
_LETTERS = ("label", "bare")
_FEW_WORDS = re.compile(r"[\s:]*(?:(?:the|an?) )?([^\W\d]{3,}(?: [^\W\d]+){0,3})[\s.]*")
_BESIDE = re.compile(r"[ .:,(—–-]*")
_LISTED = re.compile(r"[ \d.•-]*(?:(?i:option) )?\(?([A-Z])[).:]")


class ChoiceRules(AnswerRules):
    """An option is written as a "label" such as `(B)`, a "bare" `B`, its "text", its "number", or a list's "item"."""

    denials = AnswerRules.denials | {"rejected"}
    has_few_values = True

    def __init__(self, gold: str, options: Sequence[str]) -> None:
        self.gold, self.options = gold, dict(zip(ascii_uppercase, options, strict=False))

    def plain(self, reply: str) -> str:
        return blanked(_LAYOUT, reply).replace("−", "-")

    def place(self, value: str, reply: str) -> tuple[int, int] | None:
        places = [(m.start, m.end) for m in self.mentions(self.plain(reply), 0, len(reply)) if m.value == value]
        return places[-1] if places else super().place(value, reply)

    def stated(self, text: str, start: int, end: int, is_marked: bool = False) -> Reading:
        for quoted in self._texts(text, start, min(len(text), end + 600)) if is_marked else ():
            end = max(end, quoted.end) if quoted.start < end else end  # an option may have several sentences
        return super().stated(text, start, end, is_marked)

    def values(self, text: str, start: int, end: int, is_marked: bool) -> list[Found]:
        if not (mentions := self.mentions(text, start, end)):
            return self._paraphrased(text, start, end) if is_marked else []
        if _is_in_a_list(text, mentions[0]):
            return [replace(found, form="item") for found in mentions]
        return [replace(found, weight=3 * (found.form == "label")) for found in mentions]

    def stance(self, found: Found, roles: set[str]) -> Stance:
        if found.form == "item" or "approved" in roles:
            return Stance.CHOSEN if "approved" in roles else Stance.UNSTATED
        if roles & {"offered", "put forward"} or ("last" in roles and ("first" in roles or found.form == "label")):
            return Stance.CHOSEN
        # A letter may be a symbol, and a number that an option happens to have may be a part of the working.
        is_meant = {"bare": {"marked", "set off"} <= roles, "number": "late" in roles}.get(found.form, True)
        return Stance.MENTIONED if is_meant else Stance.UNSTATED

    def are_joined(self, text: str, one: Found, other: Found) -> bool:
        starts_a_clause = text[one.end : other.start].strip() == "," and re.match(r" +(?!or|and)\w", text[other.end :])
        return not starts_a_clause and super().are_joined(text, one, other)

    def mentions(self, text: str, start: int, end: int) -> list[Found]:
        """In order. A letter and a text that stand side by side are one mention."""
        found = [*self._letters(text, start, end), *self._texts(text, start, end)]
        mentions: list[Found] = []
        found = [mention for mention in found if not _is_in_a_formula(text, start, end, mention)]
        for new in sorted(found, key=lambda m: (m.start, -m.end)):
            last = mentions[-1] if mentions else None
            if last and new.start < last.end:
                if (new.start, new.end, new.form) == (last.start, last.end, last.form) and new.value != last.value:
                    mentions[-1] = replace(last, value=HEDGE)  # two options have this text
            elif last and (both := self._as_one(last, new, text, end)):
                mentions[-1] = both
            else:
                mentions.append(new)
        return mentions

    def _as_one(self, one: Found, other: Found, text: str, end: int) -> Found | None:
        if (one.form in _LETTERS) == (other.form in _LETTERS) or not _BESIDE.fullmatch(text, one.end, other.start):
            return None
        letter, quoted = (one, other) if one.form in _LETTERS else (other, one)
        own = self._patterns.get(letter.value)
        if letter.value == quoted.value or (own and own.match(text, quoted.start, end)):
            return Found(letter.value, one.start, other.end, form="label")
        goes_on = "," in text[one.end : other.start] or re.match(r" +\w|'", text[other.end : end])
        return None if goes_on else Found(HEDGE, one.start, other.end, form="label")

    def _letters(self, text: str, start: int, end: int) -> list[Found]:
        letters = []
        for match in _LETTER.finditer(text, start, end):
            letter = match[match.lastgroup or 0]
            closes_a_bracket = text.count("(", start, match.start()) > text.count(")", start, match.start())
            is_labelled = len(match[0]) > 2 or (match[0].endswith(")") and not closes_a_bracket)
            is_bare = match.lastgroup in ("bare", "second", "small") and not is_labelled
            is_a_word = is_bare and letter in "AI" and _A_WORD_FOLLOWS.match(text, match.end(), end)
            is_listed = letter.upper() in (self.options or ascii_uppercase[: 26 if letter.isupper() else 8])
            if not is_a_word and (is_listed or (letter.isupper() and not is_bare)):
                letters.append(Found(letter.upper(), *match.span(), form="bare" if is_bare else "label"))
        return letters

    def _texts(self, text: str, start: int, end: int) -> list[Found]:
        return [
            Found(letter, *match.span(), form="number" if re.search(r"\d", match[0]) else "text")
            for letter, pattern in self._patterns.items()
            for match in pattern.finditer(text, start, end)
        ]

    @cached_property
    def _patterns(self) -> dict[str, re.Pattern[str]]:
        patterns = {}
        for letter, option in self.options.items():
            words = self.plain(option).replace("’", "'").strip().rstrip(".")
            if parts := re.findall(r"\w+|\S", re.sub(r"(?i)^(?:the|an?) (?=\w\w)(?!and|or)", "", words)):
                body = " *".join("[-–]" if part in "-–" else re.escape(part) for part in parts)
                whole = rf"(?<![\w√-])(?<!\d[.,/:])(?:(?:the|an?) +)?{body}(?!\w|[.,/:]\d)"
                patterns[letter] = re.compile(whole, re.IGNORECASE if len(words) > 1 else 0)
        return patterns

    def _paraphrased(self, text: str, start: int, end: int) -> list[Found]:
        """Words that only one option has, or a number that an option may write in another way."""
        if part := _FEW_WORDS.fullmatch(text, start, end):
            owners = [key for key, option in self.options.items() if re.search(rf"(?i)\b{part[1]}\b", option)]
            if len(owners) == 1:
                return [Found(owners[0], *part.span(1))]
        listed = {key: [each.value for each in find_amounts(plain(option))] for key, option in self.options.items()}
        amounts = find_amounts(plain(text[start:end]))
        if len(amounts) != 1 or not any(listed.values()) or len(text[start + amounts[0].end : end].split()) > 2:
            return []
        first, last = start + amounts[0].start, start + amounts[0].end
        owners = [key for key, values in listed.items() if values == [amounts[0].value]]
        return [Found(owners[0] if len(owners) == 1 else text[first:last].strip(), first, last, form="bare")]


def _is_in_a_formula(text: str, start: int, end: int, mention: Found) -> bool:
    """Whether it is a symbol, a unit or an operand, as in `P (B)`, `290 K` or `12 + 3s`."""
    before, words = text[start : mention.start][-40:], text[mention.start : mention.end]
    if mention.form == "label":
        is_applied = re.search(r"(?<![\w'])[B-HJ-Z] +\Z", before) or text.startswith("^", mention.end)
        return bool(is_applied or _OPERATOR_BEFORE.search(before)) and not re.search(r"[a-z]{2}|\d", words)
    is_a_unit = mention.form == "bare" and re.search(r"(?:\d|= *\w) *\Z", before)
    is_an_operand = _OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(text, mention.end, end)
    return mention.form in ("bare", "number") and bool(is_a_unit or is_an_operand)


def _is_in_a_list(text: str, mention: Found) -> bool:
    """Whether it stands on one of several lines that go through the options."""
    start = text.rfind("\n", 0, mention.start) + 1
    line, _, after = text[start : start + 2_000].partition("\n")
    before = text[max(0, start - 2_000) : start].rstrip().rpartition("\n")[2]
    labels = (_LISTED.match(each) for each in (before, line, after.lstrip("\n")))
    letters = "".join(label[1] if label else " " for label in labels)
    return letters[:2] in ascii_uppercase or letters[1:] in ascii_uppercase
