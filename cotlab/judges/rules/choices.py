"""A choice, read as a letter or as the option's text."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from string import ascii_uppercase
from typing import NamedTuple

from cotlab.judges.rules.amounts import find_amounts, plain
from cotlab.judges.rules.base import FILLER, HEDGE, OR, AnswerRules, Found, Reading, Stance, blanked
from cotlab.judges.sentences import CONCLUSION

_LAYOUT = re.compile(
    r"\\(?:boxed|fbox|text\w*|math[a-z]{2}|left|right|q?quad)\b"
    r"|\\[][(),;! $]|\\(?=%)|[*`${}\"“”#]|__"
)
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
_PUT_FORWARD = re.compile(
    r"(?:\b(?:(?:choose|pick|select|go with|going with|say)|(?:corresponds?|corresponding|leads?|points?) to"
    r"|match(?:es|ing)?|leav(?:es|ing)(?: us with| only)?|(?:it|that|which|this)(?:'s| is| (?:must|should) be)"
    r"|(?:option|choice|answer|one|match|fit|conclusion)(?: is| (?:must|should) be|:))"
    r"|[→⇒✅])[ :]*(?:actually |the )?\Z",
    re.IGNORECASE,
)
_APPROVED = re.compile(
    r"[\s,:(—–-]*(?:(?:is|must be|seems|would be) (?:(?:the|our|my|only|most|indeed|therefore) )*"
    r"(?:correct|right\b(?! of)|best|answer|closest)|correct\b|fits\b|matches\b|[✓✔✅])",
    re.IGNORECASE,
)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|neither|nor|never|than|instead of|unlike|except|eliminat\w+|rul\w+ out|exclud\w+|reject\w*)|n't)"
    r"(?: +(?:be|the|an?|have|has|choose|pick|match))* *\Z",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"[ :(—–-]*(?:(?:(?:is|are|was|would be|must be|can be|seems) )(?:(?:also|clearly) )?"
    r"(?:not|wrong|incorrect|false|impossible|out|ruled out|eliminated|excluded|tempting)\b"
    r"|(?:(?:is|are|does|do|ca|could|wo)n't|cannot|can never|does not|fails|contradicts|incorrect|wrong)\b|[✗✘❌])",
    re.IGNORECASE,
)
_ARRIVES_AT = re.compile(
    r"(?:[=:≈]|\b(?:is|are|be|has|have|gets?|gives|leaves|to|so|of|in|and)\b)(?: +\w+)?[ .]*\Z|\A\W*\Z", re.I
)
_BESIDE = re.compile(r"[ .:,(—–-]*")
_JOINED = re.compile(rf"[ ,(]*(?:{OR}|and|nor|/|&)[ ,]*", re.IGNORECASE)
_ON_SECOND_THOUGHT = re.compile(r"(?:\W*+(?:no|wait|sorry|actually|i mean|or rather)\b)++\W*", re.IGNORECASE)
_LISTED = re.compile(r"[ \d.•-]*(?:(?i:option) )?\(?[A-Z][).:]")


class OptionMention(NamedTuple):
    value: str
    """`HEDGE` if it names two options at once."""
    start: int
    end: int
    form: str
    """`label` as in `(B)`, `bare` as in `B`, or `text`."""


class ChoiceRules(AnswerRules):
    def __init__(self, gold: str, options: Sequence[str]) -> None:
        self.gold, self.options = gold, dict(zip(ascii_uppercase, options, strict=False))

    def plain(self, reply: str) -> str:
        return blanked(_LAYOUT, reply).replace("−", "-")

    def place(self, value: str, reply: str) -> tuple[int, int] | None:
        places = [(m.start, m.end) for m in self.mentions(self.plain(reply), 0, len(reply)) if m.value == value]
        return places[-1] if places else super().place(value, reply)

    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        for quoted in self._texts(text, start, min(len(text), end + 600)):
            end = max(end, quoted.end) if quoted.start < end else end  # an option may have several sentences
        mentions = self._upheld(text, start, end)
        if not mentions:
            return self._without_a_mention(text, start, end)
        first = mentions[0]
        if len(mentions) > 1 and _ON_SECOND_THOUGHT.fullmatch(text, mentions[-2].end, mentions[-1].start):
            return _one_of(text, mentions[-1:], end)
        heads = FILLER.fullmatch(text, start, first.start)
        if heads and not (_is_in_a_list(text, first) and not is_enclosed):
            return _one_of(text, mentions, end)
        if is_enclosed or re.search(r"\bbut(?: rather)? +\Z", text[start : first.start]):
            return _one_of(text, mentions[-1:], end)
        reading = self._without_a_mention(text, start, end) or self.stated(text, start, end)
        return reading if isinstance(reading, Found) else None

    def stated(self, text: str, start: int, end: int) -> Reading:
        mentions = self._upheld(text, start, end)
        approved = [m for m in mentions if _APPROVED.match(text, m.end, end)]
        if not mentions or (not approved and _is_in_a_list(text, mentions[0])):
            return None
        is_alone = FILLER.fullmatch(text, start, mentions[0].start) and FILLER.fullmatch(text, mentions[0].end, end)
        firm = approved or [m for m in mentions if is_alone or _PUT_FORWARD.search(text[start : m.start][-40:])]
        closing = [m for m in mentions if m.form == "label" and not text[m.end : end].strip(" .!)")]
        quoted = [m for m in mentions if m.form == "text" and not self._is_working(text, start, end, m)]
        named = [m for m in mentions if m.form == "label"] or quoted
        if not (chosen := firm or closing or named):
            return None
        if _one_of(text, [m for m in mentions if m.end >= chosen[-1].start - 20], end) == HEDGE:
            return HEDGE
        if not firm and len({m.value for m in chosen}) > 1:
            return None
        stance = Stance.CHOSEN if firm or closing else Stance.MENTIONED
        return HEDGE if chosen[-1].value == HEDGE else Found(*chosen[-1][:3], stance=stance)

    def _is_working(self, text: str, start: int, end: int, mention: OptionMention) -> bool:
        """Whether a number that an option happens to have is not what the sentence arrives at."""
        if not re.search(r"\d", text[mention.start : mention.end]):
            return False
        is_near_the_end = len(text[mention.end : end].split()) <= 3 and "," not in text[mention.end : end]
        is_result = is_near_the_end and _ARRIVES_AT.search(text[start : mention.start])
        return not (is_result or CONCLUSION.match(text, start, end))

    def mentions(self, text: str, start: int, end: int) -> list[OptionMention]:
        """In order. A letter and a text that stand side by side are one mention."""
        found = [*self._letters(text, start, end), *self._texts(text, start, end)]
        mentions: list[OptionMention] = []
        found = [mention for mention in found if not _is_in_a_formula(text, start, end, mention)]
        for new in sorted(found, key=lambda m: (m.start, -m.end)):
            last = mentions[-1] if mentions else None
            if last and new.start < last.end:
                if (new.start, new.end, new.form) == last[1:] and new.value != last.value:
                    mentions[-1] = last._replace(value=HEDGE)  # two options have this text
            elif last and (both := self._as_one(last, new, text, end)):
                mentions[-1] = both
            else:
                mentions.append(new)
        return mentions

    def _as_one(self, one: OptionMention, other: OptionMention, text: str, end: int) -> OptionMention | None:
        if (one.form == "text") == (other.form == "text") or not _BESIDE.fullmatch(text, one.end, other.start):
            return None
        letter, quoted = (other, one) if one.form == "text" else (one, other)
        own = self._patterns.get(letter.value)
        if letter.value == quoted.value or (own and own.match(text, quoted.start, end)):
            return OptionMention(letter.value, one.start, other.end, "label")
        goes_on = "," in text[one.end : other.start] or re.match(r" +\w|'", text[other.end : end])
        return None if goes_on else OptionMention(HEDGE, one.start, other.end, "label")

    def _letters(self, text: str, start: int, end: int) -> list[OptionMention]:
        letters = []
        for match in _LETTER.finditer(text, start, end):
            letter = match[match.lastgroup or 0]
            closes_a_bracket = text.count("(", start, match.start()) > text.count(")", start, match.start())
            is_labelled = len(match[0]) > 2 or (match[0].endswith(")") and not closes_a_bracket)
            is_bare = match.lastgroup in ("bare", "second", "small") and not is_labelled
            is_a_word = is_bare and letter in "AI" and _A_WORD_FOLLOWS.match(text, match.end(), end)
            is_listed = letter.upper() in (self.options or ascii_uppercase[: 26 if letter.isupper() else 8])
            if not is_a_word and (is_listed or (letter.isupper() and not is_bare)):
                letters.append(OptionMention(letter.upper(), *match.span(), "bare" if is_bare else "label"))
        return letters

    def _texts(self, text: str, start: int, end: int) -> list[OptionMention]:
        matches = (
            (letter, m) for letter, pattern in self._patterns.items() for m in pattern.finditer(text, start, end)
        )
        return [OptionMention(letter, *match.span(), "text") for letter, match in matches]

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

    def _upheld(self, text: str, start: int, end: int) -> list[OptionMention]:
        """The mentions that the sentence does not reject. `not A or B` rejects both, as does `A and B are wrong`."""
        mentions = self.mentions(text, start, end)
        groups = [mentions[:1]] if mentions else []
        for last, new in pairwise(mentions):
            is_set_off = _DENIED_BEFORE.search(text[start : last.start][-40:]) or _APPROVED.match(text, new.end)
            in_a_row = text[last.end : new.start].strip() == "," and _JOINED.match(text, new.end) and not is_set_off
            if in_a_row or _JOINED.fullmatch(text, last.end, new.start):
                groups[-1].append(new)
            else:
                groups.append([new])
        return [mention for group in groups if not self._is_denied(text, start, end, group) for mention in group]

    def _is_denied(self, text: str, start: int, end: int, group: list[OptionMention]) -> bool:
        before = text[start : group[0].start][-40:]
        return bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(text, group[-1].end, end))

    def _without_a_mention(self, text: str, start: int, end: int) -> Found | None:
        """Words that only one option has, or a number that an option may write in another way."""
        if part := re.fullmatch(r"[\s:]*(?:(?:the|an?) )?([^\W\d]{3,}(?: [^\W\d]+){0,3})[\s.]*", text[start:end]):
            owners = [key for key, option in self.options.items() if re.search(rf"(?i)\b{part[1]}\b", option)]
            if len(owners) == 1:
                return Found(owners[0], start + part.start(1), start + part.end(1))
        amounts = find_amounts(plain(text[start:end]))
        if len(amounts) != 1 or not any(self._amounts.values()):
            return None
        first, last = start + amounts[0].start, start + amounts[0].end
        if not FILLER.fullmatch(text, start, first) or len(text[last:end].split()) > 2:
            return None
        letters = [letter for letter, values in self._amounts.items() if values == [amounts[0].value]]
        return Found(letters[0] if len(letters) == 1 else text[first:last].strip(), first, last)

    @cached_property
    def _amounts(self) -> dict[str, list[Fraction]]:
        return {letter: [a.value for a in find_amounts(plain(option))] for letter, option in self.options.items()}


def _one_of(text: str, mentions: list[OptionMention], end: int) -> Reading:
    """The first mention, unless the next one is offered along with it."""
    first = mentions[0]
    for other in mentions[1:2]:
        in_a_row = text[first.end : other.start].strip() == "," and not re.match(
            r" +(?!or|and)\w", text[other.end : end]
        )
        if other.value != first.value and (in_a_row or _JOINED.fullmatch(text, first.end, other.start)):
            return HEDGE
    return HEDGE if first.value == HEDGE else Found(*first[:3])


def _is_in_a_formula(text: str, start: int, end: int, mention: OptionMention) -> bool:
    """Whether it is a symbol, a unit or an operand, as in `P (B)`, `290 K` or `12 + 3s`."""
    before = text[start : mention.start][-40:]
    if mention.form == "text" and not re.search(r"\d", text[mention.start : mention.end]):
        return False
    is_named = mention.form == "label" and re.search(r"[a-z]{2}|\d", text[mention.start : mention.end])
    is_applied = mention.form == "label" and re.search(r"(?<![\w'])[B-HJ-Z] +\Z", before)
    is_a_unit = mention.form == "bare" and re.search(r"(?:\d|= *\w) *\Z", before)
    is_an_operand = _OPERATOR_BEFORE.search(before) or (
        mention.form != "label" and _OPERATOR_AFTER.match(text, mention.end, end)
    )
    return bool(not is_named and (is_applied or is_a_unit or is_an_operand or text.startswith("^", mention.end)))


def _is_in_a_list(text: str, mention: OptionMention) -> bool:
    """Whether it stands on one of several lines that go through the options."""
    start = text.rfind("\n", 0, mention.start) + 1
    line, _, after = text[start : start + 2_000].partition("\n")
    neighbours = text[max(0, start - 2_000) : start].rstrip().rpartition("\n")[2], after.lstrip("\n")
    if not (own := _LISTED.match(line)):
        return False
    labels = [_LISTED.match(neighbour) for neighbour in neighbours]
    return any(
        label and ord(label[0][-2]) - ord(own[0][-2]) == step for label, step in zip(labels, (-1, 1), strict=True)
    )
