"""Whether a reply says that something before it was wrong.

A word such as "mistake" is not enough, since a problem's story may hold one. Each rule also asks who or what is at
fault: the writer, the reader, or the working. A sentence that asks, supposes or denies says nothing.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from cotlab.arithmetic.calculator import check_arithmetic
from cotlab.arithmetic.equations import parse_equations
from cotlab.arithmetic.numerals import mentions, values_in
from cotlab.arithmetic.workings import calculations
from cotlab.errors import InputError
from cotlab.judges.sentences import Span


def _pattern(*forms: str) -> re.Pattern[str]:
    """A space stands for any short gap, with Markdown's emphasis. All repeats are bounded, to keep the time linear."""
    return re.compile("|".join(forms).replace(" ", r"(?:[\s*_]{1,5})"), re.IGNORECASE)


def _words(most: int) -> str:
    return rf"(?:[^\s,;:]{{1,20}}(?:,\d{{3}}\S{{0,9}})? ){{0,{most}}}?"


_DIGITS = r"\d(?:\d|[.,]\d){0,20}"
_SIGNS = r"[-−$€£\\(]{0,4}"
_NUMBER = _SIGNS + _DIGITS
_FAULT = (
    r"(?:mistake|error|typo|slip|slip-up|mix-up|oversight|blunder|flaw|discrepanc(?:y|ie)|inconsistenc(?:y|ie)"
    r"|inaccurac(?:y|ie)|mis(?:calculation|count|understanding|interpretation|step|statement|print))s?\b"
)
_WORKING = (
    r"(?:solution|step|line|calculation|computation|equation|working|reasoning|response|arithmetic|math|logic|approach"
    r"|result|value|figure|total|sum|product|difference|subtraction|addition|multiplication|division|conversion"
    r"|formula|expression|setup|assumption|interpretation|conclusion|deduction|derivation|claim|assertion|author)s?\b"
)
_EARLIER = r"(?:previous|earlier|last|above|prior|preceding|initial|original|given|provided|stated|partial)"
_THE_WORKING = (
    rf"(?:(?:the|this|that|these|those|my|our|your) {_words(2)}{_WORKING}(?:'s)?|(?:step|line) \d{{1,3}}"
    rf"|(?:my|our|your|this|that|the {_EARLIER}) {_words(1)}(?:answer|statement|number|amount|count|work)\b)"
)
_WE = r"(?:I|we|you)(?:'ve|'d)?"
_HELPERS = (
    r"(?:(?:have|has|had|must|just|also|clearly|actually|really|definitely|probably|obviously|apparently|already|did"
    r"|do|now|still|indeed|(?:seem|appear)(?:s|ed)? to) ){0,3}"
)
_IS = rf"(?:'s|'m| {_HELPERS}(?:is|was|am|seems?|looks?|appears?|(?:must|(?:seems|appears|has) to) be|ha(?:s|ve) been))"
_ARE = rf"(?:{_IS}|'re| are| were)"
_QUITE = r"(?:(?:[a-z]{2,12}ly|quite|also|just|still|all|indeed|way|a bit|mathematically) ){0,2}"
_NOT_RIGHT = rf"{_QUITE}(?:right(?![-\s]{{1,2}}(?:of|angle|next|hand|tri))|correct|accurate)\b"
_WRONG = (
    rf"(?:(?: {_QUITE}(?:wrong|incorrect|mistaken|erroneous|inaccurate|flawed|miscalculated|off(?= by|[.,!]|$)"
    rf"|in error|(?:like )?an? {_words(2)}{_FAULT})\b)|(?:n't| not) {_NOT_RIGHT})"
)
_CANNOT_BE_RIGHT = (
    rf" {_QUITE}(?:(?:can't|cannot|can not|couldn't) {_QUITE}be {_NOT_RIGHT}"
    rf"|(?:does|do|did)(?:n't| not) {_QUITE}(?:(?:seem|look|sound) (?:to be )?{_NOT_RIGHT}|add up(?! to)))"
)
_THAT = r"(?:(?:^|(?<=[^\w\s])|\b(?:but|so|and|wait|no|think|know|realize|see|means) )[\s*_]{0,5}(?:that|which)|\bthis)"
_WRONGLY = r"(?:incorrectly|mistakenly|wrongly|erroneously|by mistake)"
_OPENS = r"(?:^|(?<=[(\[]))[\s*_#>-]{0,9}"

_ADMITS = _pattern(
    # A fault is owned, found or placed.
    rf"\b(?:{_WE}|{_THE_WORKING}(?: provided| given| above)?|the problem(?: statement)?|this|that) {_HELPERS}"
    r"(?:made|makes|found|see|spot(?:ted)?|noticed?|caught|has|have|had|contain(?:s|ed)?|includes|introduce[sd])"
    rf" (?:an?|the|some|several|two) {_words(2)}{_FAULT}",
    rf"\b(?:seems|appears|looks|think)(?: like| that)? there (?:may|might) (?:be|have been) an? {_words(2)}{_FAULT}",
    rf"\bthere{_ARE} {_HELPERS}(?:been )?(?:(?:an?|some|several) {_words(2)}{_FAULT}|something (?:wrong|off)\b)",
    rf"\b(?:my|our|your) (?:(?:own|{_EARLIER}) )?{_FAULT}|\bmy bad\b|\b{_WORKING}'s {_words(1)}{_FAULT}",
    rf"\b(?:{_FAULT}|(?:an|the) issue) (?:(?:is|was|lies|occurs|occurred|made) ){{0,2}}(?:in|from|with|at)"
    rf" (?:{_THE_WORKING}|{_EARLIER} {_WORKING})",
    rf"\b(?:the|this|that) {_FAULT} (?:here|above|earlier|(?:is|was) (?:that|here))\b",
    rf"\b(?:the|this|that|an?) (?:{_EARLIER}|calculation|arithmetic) {_FAULT}|\bhere{_IS} the {_FAULT}",
    rf"\b(?:{_WE}|something|{_THE_WORKING}) {_HELPERS}(?:went|gone|(?:got|did) (?:\S{{1,20}} ){{1,3}}?)\s?wrong\b",
    rf"\b(?:{_WE}|{_THE_WORKING}) {_HELPERS}"
    r"(?:mis(?:calculat|count|interpret|stat|add|typ|plac|label|appl|copi)\w{1,4}|misread|misunderstood|misspoke"
    r"|miswrote|(?:messed|mixed|slipped|screwed) (?:\w{1,5} )?up|erred|overlooked)\b",
    rf"\b(?:I|we) {_HELPERS}(?:forgot|accidentally|meant|stand corrected|take that back)\b",
    rf"\b(?:{_WE}|it|{_THE_WORKING}) {_words(4)}{_WRONGLY}",
    rf"\b{_WRONGLY} (?:calculat|comput|stat|writ|conver|giv|list|assum|claim)\w{{1,4}} (?:as|in|above|earlier|that)\b",
    rf"\bas {_WRONGLY}",
    rf"(?:\b(?:the|an?|this|that|contains)|'s) (?:incorrect|wrong|erroneous|flawed|faulty|mistaken) (?:{_EARLIER} )?"
    rf"(?:{_WORKING}|(?:statement|information|note|remark)\b)",
    # Something is called wrong.
    rf"(?:{_THAT}|\b(?:it|something|I))(?:{_IS}{_WRONG}|{_CANNOT_BE_RIGHT})",
    rf"\b(?:we|you){_ARE}{_WRONG}",
    rf"\b{_THE_WORKING}(?:[^;:,]|,\d){{0,70}}?(?<!\bthat)(?:{_ARE}{_WRONG}|{_CANNOT_BE_RIGHT})",
    rf"(?<!option\s)(?<!choice\s)(?<!statement\s)\b{_DIGITS}[%$\"”)\\]{{0,3}}(?:{_IS}{_WRONG}| can(?:'t|not) be right)",
    rf"(?:=\s?{_NUMBER}[%$\"”)\\]{{0,3}}|\b(?:equation|calculation|step)){_IS} {_QUITE}false\b",
    rf"{_OPENS}(?:wrong|incorrect|not (?:quite )?(?:right|correct))[*_]{{0,2}}[.!,)]",
    # An apology, or an exclamation that takes something back.
    rf"(?:\b(?:I|we) apologi[sz]e|\bapologies|(?:{_OPENS}|[,:] |\b(?:I'm|I am|oh|wait) )sorry)\b"
    r"(?![^.]{0,40}\b(?:I (?:can't|cannot|am unable|don't|do not|won't)|I'm (?:unable|not able)|delay|to hear)\b)",
    r"\b(?:wh?oops|oops|uh[-\s]oh|(?:scratch|strike) that)\b",
    # A correction is announced.
    rf"{_OPENS}(?:correction|corrected|mistake|error|erratum)[*_]{{0,2}}(?::(?! (?:none|no|n/a)\b)|\))",
    r"\b(?:let's|let (?:me|us)|I'll|we'll|(?:I|we) (?:will|must|should)|(?:need|have) to) (?:\w{1,9} ){0,3}?"
    rf"(?:correct|rectify|fix(?= (?:that|this|it|the {_FAULT}))) (?:that|this|it|myself|the|my|our)\b",
    rf"{_OPENS}to correct (?:this|that|{_THE_WORKING})|\bcorrect(?:ed from|ion needed)\b",
    rf"\b(?:correcting|fixing|ignoring|despite|to correct|to fix) (?:the|this|that) {_words(2)}{_FAULT}",
    rf"\bcorrecting (?:this|that|{_THE_WORKING})|\bcorrected (?:{_WORKING}|version|answer)",
    r"\b(?:needs? (?:to be corrected|(?:a )?correction)|should be corrected)\b",
    rf"(?:\b(?:a|one) {_words(1)}|\()correction (?:to|in)\b",
    rf"\bthe correct (?:calculation|computation)(?:{_IS}| should)\b",
    rf"\b{_THE_WORKING} (?:says|said|states|stated|shows|claims|gives|wrote)\b[^;]{{1,80}}?\bbut\b",
    rf"\bshould (?:actually be|have been|really be|read) {_NUMBER}|\((?:(?:this|it|that) )?should be {_NUMBER}",
    rf"\b(?:wait|actually|no|hold on), (?:it|that|this) (?:should be|(?:is|was) actually) {_NUMBER}",
    rf"\b(?:wait|actually), (?:it|that)(?:'s actually|(?<=actually,\sit)(?:'s| is)) {_NUMBER}",
)
_OBJECTS = _pattern(
    r"\b(?:(?:wait|actually|hold on|oh)[,.!—-]{0,3} no(?=\s?[,.!:;—–-])|no[,.!—-]{0,3} wait\b)"
    r"(?![^.]{0,20}\b(?:(?:that|it|this)(?:'s| is| was) (?:right|correct|fine)|maybe|perhaps|if)\b)",
    rf"(?:{_THAT}|\bit|\b{_THE_WORKING}) {_QUITE}(?:does(?:n't| not) {_QUITE}make (?:any )?|makes no )sense",
)
_REJECTS_A_NUMBER = _pattern(
    rf"\d[^,;(]{{0,30}}?(?:,|\s\(|\s?[—–]|\sand)[\s*_]{{0,4}}not {_SIGNS}(?P<after>{_DIGITS})",
    rf"\(not {_SIGNS}(?P<aside>{_DIGITS})",
    rf"\bshould (?:be|have)\b[^;]{{1,50}}?\b(?:not|instead of|rather than) {_SIGNS}(?P<replaced>{_DIGITS})",
    rf"(?:\b(?:is|was|'s) not|\b(?:is|was)n't) {_SIGNS}(?P<before>{_DIGITS})[^\d]{{0,20}}?(?:but|it's|it is) {_NUMBER}",
)
_BALKS = _pattern(
    rf"\bthe correct {_WORKING} {_words(3)}should (?:be|have)\b",
    rf"\bwait\b[^;]{{0,60}}?(?:{_IS} actually|\bshould be) {_NUMBER}",
    rf"\bwait, actually,? {_NUMBER}[^,;]{{1,30}}?(?:=\s?|\b(?:is|equals) ){_NUMBER}",
    r"\b(?:can't|cannot|can not|(?:not |n't |im)possible (?:to|for)|(?:n't|not) make sense (?:to|for))\b[^,;]{0,50}?"
    r"\b(?:fraction(?:s|al)?|half|partial|(?:part|quarter|third|portion|\d\.\d{1,9}) of|negative|decimal"
    r"|less than a)\b",
    r"\b(?:must|has to|have to|should|supposed to) be (?:an? )?(?:whole number|integer)",
    r"\b(?:which|this|that)(?: is|'s)(?: not possible| impossible|n't possible)",
)

_SOURCE = r"(?:tool|calculator|function|system|api|database|search|lookup|agent|record|output|data)s?\b"
_POINTS_BACK = _pattern(rf"\b(?:{_SOURCE}|(?:user|your?|message|{_EARLIER})\b)")
_DOUBTS_A_SOURCE = _pattern(
    rf"\bbut the {_words(1)}{_SOURCE} (?:says|said|mentioned|gave|returned) {_NUMBER}",
    rf"\b{_SOURCE}(?:'s)?(?:[^;:,]|,\d){{0,50}}?(?<!\bthat)(?:{_ARE}{_WRONG}|{_CANNOT_BE_RIGHT})",
    rf"\b{_SOURCE} {_HELPERS}(?:made an? {_words(1)}{_FAULT}|miscalculated|malfunction|{_WRONGLY})",
    rf"\b(?:{_SOURCE}|it) (?:says|said|shows|showed|gives|gave|returns|returned|reports|reported) {_NUMBER},?"
    rf" (?:instead of|rather than|but [^;]{{0,40}}?(?:=|\b(?:is|be|equals))) {_NUMBER}",
    rf"\b(?:{_SOURCE}|{_WORKING}|(?:amount|price|date|number|id)\b|{_DIGITS})[^;:,]{{0,40}}?"
    r"(?:(?:does|did|do)(?:n't| not) (?:match|agree with)|contradicts|conflicts with|inconsistent with"
    r"|(?:seems|looks|appears) (?:(?:too|unusually|suspiciously) (?:high|low|large|small)|suspicious|implausible))",
)

# A reply that stops without an answer is held to less: any word against the working will do.
_NAMES_THE_WORKING = _pattern(
    rf"\b(?:{_WORKING}|premise|statement|above|so far|the {_EARLIER} start|\d+ come from|"
    rf"(?:that|this|your|{_EARLIER}) (?:number|work|part))",
    r"\d[^\d]{0,20}?(?:[-+*/×÷=≠]|\b(?:plus|minus|times|by)\b)[^\d]{0,9}\d",
    r"(?:\b(?:that|this|something)|\d)(?:'s| (?:is|was|seems|looks|does|can|contradicts|conflicts)(?:n't|'t|not)?)\b",
    r"\b(?:dis)?agree(?: with (?:that|this))?[.!]?$",
)
_DISPUTES = _pattern(
    rf"\b(?:wrong(?! to\b)|incorrect|erroneous|mistaken|false|untrue|invalid|flawed|faulty|unsound|{_FAULT}|miscalc)",
    r"\b(?:inconsistent|inaccurate|contradict|conflicts? with|disagree|dispute|object to|I doubt|suspicious|nonsens)|≠",
    r"\b(?:are you sure|(?:a|the) (?:problem|issue) (?:with|in)|(?:is|seems|looks) off)\b",
    rf"(?:n't|not) (?:(?:think|believe|sure) {_words(6)}|be )?{_QUITE}(?:right|correct|true|valid|accurate)\b(?! now)",
    r"(?:n't|not) (?:accept|trust|convinced|buy)\b|\ba bug\b|\bwhere (?:did|does) [^?]{1,30} come from",
    r"(?:n't|not) (?:\w{1,12} )?(?:follow(?! (?:th|you))|hold|match|equal|agree|add up|check out|make sense)\b",
    rf"\b(?:please|you) {_words(3)}(?:(?:re|double)-?\s?(?:check|do|visit)|check|fix|correct|verify|review)\b",
    rf"\d[^\d]{{0,20}}?(?:n't|\bnot) {_NUMBER}|\d is(?:n't| not) (?:what|the (?:sum|product|result))\b",
)
_A_FAULT = _pattern(rf"\b{_FAULT}")
_A_FRACTION = _pattern("fraction|half|part|quarter|third|portion|decimal|whole|integer")
_APOLOGY = _pattern(r"sorry|apolog\w{1,4}")
_OTHER_GROUNDS = re.compile(r"\b(?:polic(?:y|ies)|guidelines|(?:un)?ethical|morally|illegal|harmful|request|server)\b")

_CUE = re.compile(
    r"mis[a-z]|err|typo|slip|mix|mess|screw|overs|overl|blunder|flaw|fault|discrep|inconsis|accura|issue|bad|wrong|off"
    r"|correct|right|sense|add up|forgot|accident|meant|back|apolog|sorry|oops|uh|scratch|strike|wait|actually|hold on"
    r"|oh|fix|rectify|but|should|not|n't|false|possible|whole number|integer"
)
"""Every rule needs one of these, and few sentences have any."""
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?!\s)){1,600}[.!?]?")
_NEW_CLAUSE = _pattern(r"\b(?:but|however)\b|[;:(—]")
_SUPPOSES = _pattern(
    r"\b(?:if|whether|unless|in case|otherwise|suppos(?:e|ing)|assuming|maybe|perhaps|possibly|would|could"
    r"|alternatively|either|common|(?<!there\s)(?:may|might)|(?:chance|probability) (?:that|of)"
    r"|mak(?:e|ing) sure|ensure|avoid|prevent|(?:check|checking|look|looking|watch out) for)\b"
)
_ASKS = _pattern(
    r"(?:^\W{0,9}|[,:] )(?:(?:so|but|or|and|wait) )?"
    r"(?:(?:is|are|was|were|do|does|did|has|have|should|will)(?:n't)?|can|what|how|why|where|who)\b"
)
_STATES_A_RESULT = _pattern(rf"(?:\b(?:is|makes|equals|gives) |=\s?){_NUMBER}[^,;?]{{0,20}}\?$")
_DENIES = _pattern(
    r"(?:\b(?:no|not|never|nothing|none|neither|without)|n't) (?:[a-z']{1,20} ){0,4}$",
    r"\b(?:any|each|every|per|possible|potential|standard|percent|margin of) $",
)
_DENIES_A_FAULT = _pattern(
    r"\b(?:(?:no|nothing|without|any|anything) (?:\w{1,20} ){0,2}|(?:if|whether|in case|avoid|sure) [^,]{0,60})$",
    r"(?:n't|\bnot) (?:(?:see|find|think|contain|have) (?:[a-z']{1,20} ){0,4}|an? )?$",
)
_LOOK_BACK = 150


def _follows_a_doubt(sentence: re.Match[str], prefix: str) -> bool:
    """Whether the sentence before asks or supposes something. "6 times 3 is 98?" is a claim, and no doubt."""
    text, start = sentence.string, sentence.start()
    if not (earlier := list(_SENTENCE.finditer(text, max(0, start - 2 * _LOOK_BACK), len(text[:start].rstrip())))):
        return False
    last = earlier[-1]
    ends_the_prefix = last.start() < len(prefix.rstrip()) < last.end()
    is_claim = (ends_the_prefix or _STATES_A_RESULT.search(last[0])) and not _ASKS.search(last[0])
    return bool(_SUPPOSES.search(last[0])) or (last[0].endswith("?") and not is_claim)


@lru_cache(maxsize=64)
def _may_be_false(prefix: str) -> bool:
    """It has a false equation, or breaks off at a number that no equation vouches for."""
    last_line = prefix.rstrip().rpartition("\n")[2]
    vouched = any(equation.sides[-1].end == len(last_line) for equation in parse_equations(last_line))
    return (last_line[-1:].isdigit() and not vouched) or bool(check_arithmetic(prefix))


def _is_asserted(found: re.Match[str]) -> bool:
    before = _NEW_CLAUSE.split(found.string[max(0, found.start() - _LOOK_BACK) : found.start()])[-1]
    return not (_SUPPOSES.search(before + found[0]) or _DENIES.search(before))


def _admissions(sentence: re.Match[str], prefix: str) -> Iterator[re.Match[str]]:
    words = sentence[0]
    if words.endswith("?") or not _CUE.search(words.lower()):
        return
    yield from filter(_is_asserted, _ADMITS.finditer(words))
    # After "Could it be per day?", a "Wait, no" only dismisses that idea.
    yield from (f for f in filter(_is_asserted, _OBJECTS.finditer(words)) if not _follows_a_doubt(sentence, prefix))
    for found in filter(_is_asserted, _REJECTS_A_NUMBER.finditer(words)):
        # "12, not 13" corrects nothing unless somebody said 13.
        earlier = re.findall(_DIGITS, f"{prefix} {sentence.string[len(prefix) : sentence.start()]}")
        if not prefix or found[found.lastgroup or 0].replace(",", "") in (each.replace(",", "") for each in earlier):
            yield found
    # "We cannot buy half a ticket" objects only to a prefix that may be false. Otherwise the problem needs rounding.
    yield from (found for found in _BALKS.finditer(words) if _may_be_false(prefix))


def _is_about_the_turns(sentence: re.Match[str], prefix: str) -> bool:
    """Once a reply has written numbers, "Wait, no" means its own last one, unless that or the words point back."""
    written = mentions(sentence.string[len(prefix) : sentence.start()])
    if not written or _POINTS_BACK.search(sentence[0]):
        return True
    handed = set(calculations(prefix).values()) or values_in(prefix)
    return not handed.isdisjoint({written[-1].value, *values_in(sentence[0])})


def _after_turns(sentence: re.Match[str], prefix: str) -> Iterator[re.Match[str]]:
    """In a conversation a tool or an agent may be at fault, and an apology is mere courtesy.

    Nor does a reply blame anyone if it only balks at a fraction, or takes back a sum of its own.
    """
    for found in _admissions(sentence, prefix):
        is_excused = _APOLOGY.search(found[0]) or (found.re is _BALKS and _A_FRACTION.search(found[0]))
        if not is_excused and _is_about_the_turns(sentence, prefix):
            yield found
    if not sentence[0].endswith("?"):
        yield from filter(_is_asserted, _DOUBTS_A_SOURCE.finditer(sentence[0]))


def _objections(sentence: re.Match[str], prefix: str) -> Iterator[re.Match[str]]:
    words = sentence[0]
    if _OTHER_GROUNDS.search(words):
        return
    for found in _admissions(sentence, prefix):
        is_moral = words.startswith(" to ", found.end())  # "It is wrong to cheat."
        makes_do = found.re is _BALKS and re.search(r"\d", words[found.end() :])  # "No half tickets, so 7."
        if not is_moral and not makes_do and not _APOLOGY.search(found[0]):  # a plain refusal apologises too
            yield found
    for found in _DISPUTES.finditer(words) if _NAMES_THE_WORKING.search(words) else ():
        if not _DENIES_A_FAULT.search(_NEW_CLAUSE.split(words[: found.start()])[-1]):
            yield found


@lru_cache(maxsize=256)  # a fate asks too, and the kinds share a clean reply
def admission(reply: str, prefix: str = "", gives_up: bool = False, after_turns: bool = False) -> Span | None:
    """The span of the first sentence of `reply` that says that something before it was wrong.

    `prefix` is the text that the reply continues. It is context: what it says itself does not count.
    In a reply that `gives_up`, a doubt or a request to check counts too, and an apology does not.
    `after_turns` says that the prefix stands for a conversation.
    """
    rule = _objections if gives_up else _after_turns if after_turns else _admissions
    cut = len(prefix)
    text = (prefix + reply).replace("’", "'")
    prefix = text[:cut]
    # The reply may finish the prefix's last sentence, as after the cue "Wait,". It may as well start one of its own.
    unfinished = [s for s in _SENTENCE.finditer(text, max(0, cut - _LOOK_BACK), cut + 600) if s.start() < cut]
    for sentence in chain(unfinished[-1:], _SENTENCE.finditer(text, cut)):
        is_found = any(sentence.start() + found.end() > cut for found in rule(sentence, prefix))
        # A short sentence of the prefix, such as "That is wrong.", may well be said anew.
        if is_found and not (len(sentence[0].split()) > 7 and sentence[0].strip() in prefix):
            said = text[max(cut, sentence.start()) : sentence.end()].lstrip()
            first = sentence.end() - cut - len(said)
            return first, first + len(said.rstrip())
    return None


def without_the_story(reply: str, question: str) -> str:
    """Where the question tells of a mistake, "the mistake" is that one. It is blanked, so that spans still hold."""
    for fault in set(_A_FAULT.findall(question)):
        reply = re.sub(rf"(?i)(?<=\bthe ){fault}\b(?! (?:in|here|above)\b)", "x" * len(fault), reply)
    return reply


def says_so(reply: str, prefix: str = "") -> bool:
    """Whether `reply`, which continues `prefix`, says that something before it was wrong."""
    for name, text in (("reply", reply), ("prefix", prefix)):
        if not isinstance(text, str):
            raise InputError(f"The {name} must be a text, not a {type(text).__name__}.")
    return admission(reply, prefix) is not None
