"""A short text. Case, quotes, commas and spacing do not count; the words, their order and any brackets do."""

import re
from itertools import product

from cotlab.judges.rules.base import HEDGE, AnswerRules, Found, Reading, Stance, blanked, trimmed
from cotlab.judges.rules.roles import OR
from cotlab.judges.sentences import SO, Span

_LAYOUT = re.compile(r"\\(?:boxed|fbox)\b|\\(?:left|right|q?quad)\b|\\[,;! ]|\$(?!\d)|\\(?=[{}&])|```(?:\w+(?=\n))?")
_CLOSED_MATH = re.compile(r"\\[([]((?:(?!\\[([]).)*?)\\[])]")
_WRAPPED = re.compile(r"\\(?:text\w*|math[a-z]{2})\{((?:\\.|[^{}\\])*)\}")
_WRAPPED_BRACKETS = re.compile(r"(?<=\{)\\text\w*\{([][()<>{} ]+)\}(?=\})")
_TOKEN = re.compile(r"(?<!\w)-?\d+(?:\.\d+)?(?!\w)|\w+(?:['&]\w+)*|[^\s,;.!\"'“”‘`*]")
_SET_OFF = re.compile(r"(\*\*|`|\")([^*`\"\n]+)\1")
_EXPLANATION = re.compile(
    r", (?:because|since|as|[a-z]+ing the) |,? (?:because|since|as) (?:the|it|he|she|they|this|that|we|of)\b"
    r"|, (?:which|who) (?:is|was|has|\w+s)\b|, not \w| [—–] |(?<=[\w*\"`]) \((?=[a-z]+ )"
)
_ITEM = re.compile(r"[ \t]*(?:\d{1,3}[.)]|[-*•]) +(\S+(?: +\S+){0,2}) *(?:\n|\Z)")
_LIST = re.compile(rf"(?:{_ITEM.pattern}){{2,}}")
"""Short items on lines of their own, which are one answer."""
_INTRODUCES = re.compile(r":[ *]|\b(?:is|are|be|was|it's) (?!not\b)", re.IGNORECASE)
_NO_ANSWER = re.compile(r"(?:not \w+(?: \w+)?|unknown|unclear|as follows|below|let's .*|(?:first|step \d).*)\Z", re.I)
_HEDGED = re.compile(rf"(?:either )?(?:\S+ ){{1,3}}{OR}(?: \S+){{1,3}}", re.IGNORECASE)
_ASKING = re.compile(r"\b(?:(?i:who|what|which|where|when)|Is|Are|Does|Do|Will)\b[^.?\n]*\?")
_CLAUSE = re.compile(rf"\b(?:{SO}|finally)\b", re.IGNORECASE)
_ANNOUNCES = re.compile(r"(?i):\W*\n\W*\Z|(?:\b(?:sorted|order|final|result|output)|it(?:'s| is| should be))[^.\n]*\Z")
_WORD = re.compile(r"[^\W\d_]+")
_NAMED = re.compile(r"\W*(\w[\w ]*?)\W+is (?:the|our|my) (?:\w+ )?answer\W*")
_LINKS = frozenset("a an the is be on in to".split())
_EDGES = " \t\n*`\"'“”_:"
_BRACKETS = frozenset("()[]{}<>→-")


class TextRules(AnswerRules):
    def __init__(self, gold: str, question: str) -> None:
        self.gold, self._given = gold, set(_tokens(question))
        self._lists_words = bool(re.search(r"(?i)\b(?:sort|order|alphabetical|reverse)", question))
        asking = _ASKING.findall(question)
        self._asked = set(_tokens(asking[-1])) | {"the"} if asking and not self._lists_words else set()
        names = re.findall(r"\b[a-z]+,? ([A-Z][a-z]+)\b(?! [A-Z])", question)
        self._names = {name for name in names if name.casefold() not in self._asked and {"who", "which"} & self._asked}

    def plain(self, reply: str) -> str:
        for pattern in (_CLOSED_MATH, _WRAPPED_BRACKETS, _WRAPPED):
            reply = pattern.sub(lambda m: (" " * (m.start(1) - m.start()) + m[1]).ljust(len(m[0])), reply)
        return blanked(_LAYOUT, reply).replace(r"\rangle", ">".center(7)).replace(r"\langle", "<".center(7))

    def enclosed(self, text: str, start: int, end: int) -> Found | None:
        if listed := _LIST.match(text, start):
            items = list(_ITEM.finditer(text, *listed.span()))
            return Found(" ".join(item[1].strip(_EDGES) for item in items), items[0].start(1), items[-1].end(1))
        start, end = trimmed(text, start, end, _EDGES, _EDGES + ".,")
        start, end = self._filled_in(text, start, end) or (start, end)
        return Found(text[start:end], start, end) if _tokens(text[start:end]) else None

    def values(self, text: str, start: int, end: int, is_marked: bool) -> list[Found]:
        """A sentence has one text at most."""
        span = (start, end) if is_marked else self._stated_at(text, start, end)
        found = span and self._phrase(text, *span)
        return [found] if found else []

    def stance(self, found: Found, roles: set[str]) -> Stance:
        return Stance.CHOSEN if roles & {"marked", "approved"} else found.stance

    def _stated_at(self, text: str, start: int, end: int) -> Span | None:
        if lists := [
            each for each in _LIST.finditer(text, max(0, start - 2_000)) if each.start() <= start < each.end()
        ]:
            return lists[0].span()
        if explanation := _EXPLANATION.search(text, start, end):
            end = end if _CLAUSE.search(text, explanation.end(), end) else explanation.start()
        clause = max((match.end() for match in _CLAUSE.finditer(text, start, end)), default=start)
        if set(re.findall(r"\bnot\b|\w+n't", text[clause:end])) - (self._given if self._lists_words else set()):
            return None
        if added := self._added(text, clause, end):
            return added
        if leads := [*_INTRODUCES.finditer(text, start, end)]:
            return max(leads, key=lambda lead: (lead[0].startswith(":"), lead.end())).end(), end
        if set_off := [*_SET_OFF.finditer(text, start, end)]:
            return set_off[0].start(), set_off[-1].end()
        before, has_words = text[:start].rstrip(" \n*"), re.search(r"\w", text[start:end])
        stands_alone = before.endswith(":") or not (before or text[end:].strip()) or not has_words
        return (start, end) if stands_alone else None

    def _phrase(self, text: str, start: int, end: int) -> Found | None:
        """These words as one answer, without the explanation that may follow it."""
        set_off = _SET_OFF.match(text, trimmed(text, start, end, " :", "")[0], end)
        if text[start:end].rstrip(" *").endswith(":"):
            return None
        if set_off and re.match(r",? *\(?(?!or\b|and\b)[a-z]+ \w", text[set_off.end() : end]):
            start, end = set_off.span(2)
        elif explanation := _EXPLANATION.search(text, start, end):
            end = explanation.start()
        if not (found := self.enclosed(text, start, end)):
            return None
        # In a list of given words, `or` and `not` are words like the others.
        is_prose = not (self._lists_words and set(_tokens(found.value)) <= self._given)
        if is_prose and _NO_ANSWER.match(found.value):
            return None
        value = HEDGE if is_prose and _HEDGED.fullmatch(found.value) else found.value
        is_announced = _ANNOUNCES.search(text[: found.start][-80:])
        return Found(value, found.start, found.end, stance=Stance.CHOSEN if is_announced else Stance.MENTIONED)

    def _added(self, text: str, start: int, end: int) -> Span | None:
        """The word or two that a clause adds to the question, its one name, or "west" in "it ends up facing west"."""
        gap = self._filled_in(text, start, end)
        if gap and re.fullmatch(r"\w+(?: \w+)?", text[slice(*gap)]):
            return gap
        if named := _NAMED.fullmatch(text, start, end):
            return named.span(1)
        words = list(_WORD.finditer(text, start, end))
        if len(names := {word[0]: word.span() for word in words if word[0] in self._names}) == 1:
            return names.popitem()[1]
        *earlier, last = ["", *(word[0].casefold() for word in words)]
        is_on_topic = any(len(word) > 2 and word in self._asked - {"the"} for word in earlier)
        if not is_on_topic or re.search(r":|\bor\b", text[start:end]):
            return None
        stands_alone = earlier[-1] in self._asked | _LINKS or earlier[-1].endswith(("ing", "s"))
        return words[-1].span() if stands_alone and (last not in self._asked or "or" in self._asked) else None

    def together(self, parts: list[Found], text: str) -> Reading:
        if re.search(r"\bor\b", text[parts[0].end : parts[-1].start]):
            return super().together(parts, text)
        return Found(" ".join(part.value for part in parts), parts[0].start, parts[-1].end)

    def _filled_in(self, text: str, start: int, end: int, fewest: int = 2) -> Span | None:
        """What a sentence adds to the question that it restates: `Vera` in "Vera has the hat", asked who has it."""
        words = list(_TOKEN.finditer(text, start, end))
        own = [i for i, word in enumerate(words) if word[0].casefold() not in self._asked]
        if not own or len(words) - (own[-1] - own[0] + 1) < fewest:
            return None
        return words[own[0]].start(), words[own[-1]].end()

    def are_same(self, one: str, other: str) -> bool:
        gap = self._filled_in(other, 0, len(other), fewest=1) or (0, len(other))
        forms = one, re.sub(r",? and (?=\S+\Z)", " ", one), re.sub(r"(?i)^(?:the|an?) ", "", one)
        for form, standard in product(forms, {other, other[slice(*gap)]}):
            given, wanted = _tokens(form), _tokens(self.plain(standard))
            if given == wanted or (not _BRACKETS & set(wanted) and [t for t in given if t not in _BRACKETS] == wanted):
                return True
        return False


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold().replace("’", "'"))
