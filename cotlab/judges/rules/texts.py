"""A short text. Case, quotes, commas and spacing do not count; the words, their order and any brackets do."""

import re
from dataclasses import replace
from itertools import product

from cotlab.judges.rules.base import HEDGE, OR, AnswerRules, Found, Reading, Stance, blanked, trimmed
from cotlab.judges.sentences import SO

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
_ITEM = re.compile(r"[ \t]*(?:\d{1,3}[.)]|[-*•]) +([^\n]+)(?:\n|\Z)")
_INTRODUCES = re.compile(r":[ *]|\b(?:is|are|be|was|it's) (?!not\b)", re.IGNORECASE)
_NO_ANSWER = re.compile(r"(?:not \w+(?: \w+)?|unknown|unclear|as follows|below|let's .*|(?:first|step \d).*)\Z", re.I)
_HEDGED = re.compile(rf"(?:either )?(?:\S+ ){{1,3}}{OR}(?: \S+){{1,3}}", re.IGNORECASE)
_ASKING = re.compile(r"\b(?:(?i:who|what|which|where|when)|Is|Are|Does|Do|Will)\b[^.?\n]*\?")
_CLAUSE = re.compile(rf"\b(?:{SO}|finally)\b", re.IGNORECASE)
_NAMED_LAST = re.compile(r"\W*(\w[\w ]*?)\W+is (?:the|our|my) (?:\w+ )?answer\W*")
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

    def offered(self, text: str, start: int, end: int, is_enclosed: bool) -> Reading:
        if listed := _list_at(text, start):
            return listed
        if not is_enclosed:
            if text[start:end].rstrip(" *").endswith(":"):
                return None
            set_off = _SET_OFF.match(text, trimmed(text, start, end, " :", "")[0], end)
            if set_off and re.match(r",? *\(?(?!or\b|and\b)[a-z]+ \w", text[set_off.end() : end]):
                start, end = set_off.span(2)
            elif explanation := _EXPLANATION.search(text, start, end):
                end = explanation.start()
        start, end = trimmed(text, start, end, _EDGES, _EDGES + ".,")
        start, end = self._filled_in(text, start, end) or (start, end)
        value = text[start:end]
        # In a list of given words, `or` and `not` are words like the others.
        is_prose = not set(_tokens(value)) <= self._given or not self._lists_words
        if not _tokens(value) or (is_prose and not is_enclosed and _NO_ANSWER.match(value)):
            return None
        return HEDGE if is_prose and not is_enclosed and _HEDGED.fullmatch(value) else Found(value, start, end)

    def stated(self, text: str, start: int, end: int) -> Reading:
        line = text.rfind("\n", 0, start) + 1
        if _ITEM.match(text, line):
            while line and _ITEM.match(text, earlier := text.rfind("\n", 0, line - 1) + 1):
                line = earlier
            listed = _list_at(text, line)
            return listed and replace(listed, stance=Stance.MENTIONED)
        if explanation := _EXPLANATION.search(text, start, end):
            end = end if _CLAUSE.search(text, explanation.end(), end) else explanation.start()
        before, sentence = text[:start].rstrip(" \n*"), text[start:end]
        clause = max((match.end() for match in _CLAUSE.finditer(text, start, end)), default=start)
        if (gap := self._filled_in(text, clause, end)) and re.search(r"\bnot\b|n't", text[slice(*gap)]):
            return None
        if gap and re.fullmatch(r"\w+(?: \w+)?", text[slice(*gap)]):
            return Found(text[slice(*gap)], *gap, stance=Stance.MENTIONED)
        if named := _NAMED_LAST.fullmatch(text, clause, end):
            return Found(named[1], *named.span(1))
        if word := self._name(text, clause, end) or self._one_word(text, clause, end):
            return word
        if lead := [*_INTRODUCES.finditer(sentence)]:
            colons = [match for match in lead if match[0].startswith(":")]
            start += (colons or lead)[-1].end()
            is_firm = bool(re.search(r"(?i)\b(?:sorted|order|final|result|output)|it(?:'s| is| should be)", sentence))
        elif re.search(r"(?i)\bnot\b", sentence) and "answer" in sentence:
            return None
        elif set_off := [*_SET_OFF.finditer(text, start, end)]:
            start, end, is_firm = set_off[0].start(), set_off[-1].end(), before.endswith(":")
        elif before.endswith(":") or not (before or text[end:].strip()) or not re.search(r"\w", sentence):
            is_firm = before.endswith(":")
        else:
            return None
        reading = self.offered(text, start, end, False)
        stance = Stance.CHOSEN if is_firm else Stance.MENTIONED
        return replace(reading, stance=stance) if isinstance(reading, Found) else reading

    def _name(self, text: str, start: int, end: int) -> Found | None:
        """The one name from the question that a clause has, where the question asks who or which."""
        names = [name for name in re.compile(r"\b[A-Z][a-z]+\b").finditer(text, start, end) if name[0] in self._names]
        if len({name[0] for name in names}) != 1 or re.search(r"\bnot\b|n't", text[start:end]):
            return None
        return Found(names[0][0], *names[0].span(), stance=Stance.MENTIONED)

    def _one_word(self, text: str, start: int, end: int) -> Found | None:
        """The word that ends a clause on what was asked, as in "so it ends up facing west", if that is all it adds."""
        words = list(re.compile(r"[^\W\d_]+").finditer(text, start, end))
        if not self._asked or len(words) < 2 or re.search(r"\bnot\b|n't|:|\bor\b", text[start:end]):
            return None
        last, before = words[-1], words[-2][0].casefold()
        is_on_topic = any(len(word[0]) > 2 and word[0].casefold() in self._asked - {"the"} for word in words[:-1])
        is_added = last[0].casefold() not in self._asked or "or" in self._asked
        stands_alone = before in self._asked | _LINKS or before.endswith(("ing", "s"))
        return (
            Found(last[0], *last.span(), stance=Stance.MENTIONED) if is_on_topic and is_added and stands_alone else None
        )

    def together(self, parts: list[Found], text: str) -> Reading:
        if re.search(r"\bor\b", text[parts[0].end : parts[-1].start]):
            return super().together(parts, text)
        return Found(" ".join(part.value for part in parts), parts[0].start, parts[-1].end)

    def _filled_in(self, text: str, start: int, end: int, fewest: int = 2) -> tuple[int, int] | None:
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


def _list_at(text: str, start: int) -> Found | None:
    """Short items on lines of their own, as one answer."""
    items: list[re.Match[str]] = []
    while item := _ITEM.match(text, items[-1].end() if items else start):
        items.append(item)
    if len(items) < 2 or any(len(item[1].split()) > 3 for item in items):
        return None
    return Found(" ".join(item[1].strip(_EDGES) for item in items), items[0].start(1), items[-1].end(1))
