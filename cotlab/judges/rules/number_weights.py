"""Which number of a sentence is the one that it states. The gold answer plays no part."""

import re
from dataclasses import replace
from itertools import pairwise

from cotlab.judges.rules.amounts import Amount, find_amounts
from cotlab.judges.rules.asked import Asked
from cotlab.judges.rules.base import HEDGE, Reading, Stance, is_bold
from cotlab.judges.rules.ordinals import find_ordinals
from cotlab.judges.sentences import LONGEST_SENTENCE, SO

_OPERATOR = r"(?:[-+/^]|(?<!\*)\*(?!\*)|(?<![a-z])x(?![a-z])|\b(?:times|plus|minus|divided by|multiplied by)\b)"
_OPERATION = re.compile(rf"[\w ./%$'{{}}]{{0,30}}?[ )\]]*{_OPERATOR}[ (\[$]*|[ ()]*\(", re.IGNORECASE)
_EQUALS = re.compile(r"(?:=|\bequals)[ *{$]*(?:approximately |about )?$", re.IGNORECASE)
_DENIED = re.compile(r"(?:\bnot|n't(?: be)?|instead of|rather than|as opposed to)[ *$]*$", re.IGNORECASE)
_CIRCUMSTANCE = re.compile(
    r"\b(?:in|after|for|over|per|each|every|during|within|on|from|at|among|between|across|into|than|all|the|those|"
    r"these|original|initial|first|last|next|out of|his|her|their|day|week|month|year|with|if)[ *]*$",
    re.IGNORECASE,
)
_STATED = re.compile(
    r"(?:\b(?:is|are|was|were|be|has|have|had|needs?|total of|comes to|gives|gets?|makes|leaves|leaving|only"
    r"|another)|:)(?: (?:now|still|about|approximately|exactly|only))?[ *]*$",
    re.IGNORECASE,
)
_YIELDED = re.compile(
    r"\b(?:result(?:s|ing)? in|yield(?:s|ing)?|gives us"
    r"|(?:to|we) (?:get|obtain|arrive at)|(?:comes?|it) to)[ *]*$",
    re.IGNORECASE,
)
_OPERAND = re.compile(
    r"(?:\b(?:(?:divid|multiply|add|subtract|splitt?|shar|doubl|halv|remov)(?:e|ing)?|take away|twice)(?: the)?"
    r"|\b(?:divid|multiply|add|subtract|split|shar)\w* (?:[\w$.,]+ ){1,4}(?:by|from|to|among)"
    r"|(?:\b(?:half|third|quarter|fourth|fifth|tenth)s?|%) of)[ *]*$",
    re.IGNORECASE,
)
_PURPOSE = re.compile(
    r"\bto (?:reach|meet|fill|complete|finish|cover|hit|achieve|afford|match|earn|save|buy|pay|make|have)\b[^,;:=]*$",
    re.IGNORECASE,
)
_ANOTHER_CLAUSE = re.compile(r"[,;:(—–]| - |\b(?:and|or|not|because|since|when|which|while|but|than|out of)\b")
_CONDITION = re.compile(r"\b(?:when|where|if|for|at|with|and) +[a-z](?:_\w|\(\w\))? *= *$", re.IGNORECASE)
_LEADS_TO_IS = re.compile(r"(?:(?!\b(?:which|that is|this|since|because|as|if|and each)\b).)*\bis[ :*]+")
_LAST_OF_A_LIST = re.compile(r"[ a-z*'-]{0,40},? (?:and|plus)[ *]+", re.IGNORECASE)
_IRRATIONAL = re.compile(r"sqrt|[√π]|\bpi\b")
_RIGHT_AFTER_A_MARKER = re.compile(r"[\W_]*(?:(?:the|at) )?")
_COMPARED = re.compile(r"(?: [a-z]+)? (?:more|fewer|less)(?: [a-z]+)? than\b")
_ASKS_TO_COMPARE = re.compile(r"\b(?:than|more|fewer|less|differen\w+|compar\w+)\b")
_DASH = re.compile(r"[a-z*] [-–] |—", re.IGNORECASE)
_SUMMED = re.compile(r"[ a-z]{0,25}?\b(?:in total|in all|altogether|total|left|remain\w*|combined)\b", re.IGNORECASE)
_REASON = re.compile(
    r"\b(?:because|since|if|before|until|which (?:includes|consists)|including|of which|made up of|assuming)\b", re.I
)
_CONSEQUENCE = re.compile(rf"\b(?:{SO}|but|however|which means|meaning|leaving|round\w*)\b|→|⇒", re.I)
_ALTERNATIVE = re.compile(
    r"[ *]*(?:\([^()]*\))?,? ?\(?"
    r"(?:or(?: else)?|(?:or |but )?(?:maybe|perhaps|possibly|it (?:might|could|may)(?: also)? be))[ *]*",
    re.IGNORECASE,
)
_ROUGHLY = re.compile(r"\b(?:around|about|approximately|roughly|somewhere from) \Z", re.IGNORECASE)
_RESTATEMENT = re.compile(r"[ a-z*]{0,20}?[ ,]*(?:\(|=|\bor|which is|which equals|that is|i\.e\.,?)[a-z *]{0,22}", re.I)


def stated_amount(text: str, start: int, end: int, asked: Asked, leading: bool = False) -> Reading:
    """The amount that `text[start:end]` states. `leading` is for the words right after an answer marker."""
    if end - start > LONGEST_SENTENCE:
        start, end = (start, start + LONGEST_SENTENCE) if leading else (end - LONGEST_SENTENCE, end)
    amounts = find_amounts(text, start, end)
    if leading or asked.forms:
        for ordinal in find_ordinals(text, start, end):
            is_offered = leading and not amounts and _RIGHT_AFTER_A_MARKER.fullmatch(text, start, ordinal.start)
            is_asked = ordinal.form in asked.forms and text[ordinal.start : ordinal.end + 2] not in asked.words
            amounts += [ordinal] if is_offered or is_asked else []
        amounts.sort(key=lambda amount: amount.start)
    candidates = [a for i, a in enumerate(amounts) if _could_be_stated(text, start, end, amounts, i, asked, leading)]
    if not candidates:
        return None
    best = max(reversed(candidates), key=lambda a: _weight(text, start, end, a, candidates, asked, leading))
    reading = _against_neighbours(text, best, candidates, asked)
    if leading or not isinstance(reading, Amount):
        return reading
    return replace(
        reading, stance=Stance.MENTIONED if _is_beside_the_point(text, start, reading, asked) else Stance.STATED
    )


def _is_beside_the_point(text: str, start: int, amount: Amount, asked: Asked) -> bool:
    """Whether it stands in brackets, recalls a given number, or counts or compares what was not asked for."""
    if "=" in text[start : amount.start]:
        return False
    counts_another_thing = asked.nouns and amount.noun and amount.noun not in asked.words
    is_in_brackets = text.count("(", start, amount.start) > text.count(")", start, amount.start)
    is_recalled = amount.value in asked.given and not amount.form
    return bool(is_recalled or counts_another_thing or is_in_brackets or _is_an_idle_comparison(text, amount, asked))


def _is_an_idle_comparison(text: str, amount: Amount, asked: Asked) -> bool:
    return bool(_COMPARED.match(text, amount.end)) and not _ASKS_TO_COMPARE.search(asked.words)


def _could_be_stated(
    text: str, start: int, end: int, amounts: list[Amount], i: int, asked: Asked, leading: bool
) -> bool:
    amount, before = amounts[i], text[start : amounts[i].start]
    if amount.form == "expression" and (leading or _IRRATIONAL.search(text, start, end)):
        return "=" not in text[amount.end : end]
    if amount.noun == "step" and not leading and "step" not in asked.question:
        return False  # a step of the solution
    calculates = bool(re.search(r"=|\bequals\b|\d \w+ is\b", text[amount.start : end])) or "=" in before[-4:]
    gaps = [
        text[a.end : b.start] for a, b in zip(amounts[max(0, i - 1) : i + 1], amounts[max(1, i) : i + 2], strict=False)
    ]
    if any(_OPERATION.fullmatch(gap) and not _is_remark(gap, calculates) for gap in gaps) or _DENIED.search(before):
        return False
    if (
        not leading
        and re.fullmatch(r"[ *#]*", before)
        and re.match(r"[.):] +[*A-Za-z]", text[amount.end : amount.end + 5])
    ):
        return False  # the number of a list item
    is_pronoun = amount.in_words and amount.value == 1 and before.strip() and not _STATED.search(before)
    return not is_pronoun and not (amount.in_words and text[amount.end : amount.end + 3] == " of")


def _is_remark(gap: str, calculates: bool) -> bool:
    """A bracket after a space opens a remark, not a product; a dash after a word may be punctuation."""
    is_dash = gap.endswith(" - ") and len(gap.split()) > 2 and not calculates
    return is_dash or (gap.endswith(" (") and not re.search(_OPERATOR, gap))


def _weight(
    text: str, start: int, end: int, amount: Amount, candidates: list[Amount], asked: Asked, leading: bool
) -> float:
    before, after = text[start : amount.start], text[amount.end : end]
    last = candidates[-1]
    is_in_the_subject = not text[last.end : end].strip(" .*") and _LEADS_TO_IS.fullmatch(text, amount.end, last.start)
    is_result = bool(_EQUALS.search(before)) and not is_in_the_subject
    weight = -2.0 if is_in_the_subject else 0.0
    if leading and not re.search(r"[a-z]", re.sub(r"(?i)approximately|about|exactly|indeed|still", "", before), re.I):
        weight += 0 if re.match(r"[^,;(]*=", after) or _is_subject(text, amount, candidates, asked) else 8
    if is_bold(text, amount.start):
        weight += 4
    if _CONDITION.search(before) and amount is not candidates[0]:
        weight -= 4
    elif is_result:
        weight += 5
    elif amount.value in asked.given and not amount.form:
        weight -= 5 if (amount.value, amount.noun) in asked.given_with_nouns else 3
    is_asked = amount.noun in asked.nouns or amount.form in asked.forms
    if is_asked or (amount.percent and "percent" in asked.words):
        weight += 3
    if _YIELDED.search(before):
        weight += 3
    elif _OPERAND.search(before) and amount is not candidates[-1]:
        weight -= 4
    elif _CIRCUMSTANCE.search(before) or re.match(r"-[a-z]", after):
        weight -= 2
    elif _STATED.search(before) or re.match(r"[ *]*is (?:the|our)\b", after):
        weight += 1
    if _SUMMED.match(after) or before.rstrip(" *").endswith("total of"):
        weight += 1.5
    if re.search(r"\d\**(?: \w+)? (?:out )?of (?:\w+ ){0,2}\Z", before):
        weight -= 4  # the whole, in "18 of the 30"
    if amount.in_words:
        weight -= 3
    if before.count("(") > before.count(")"):
        weight -= 7
    return weight + _weight_of_its_place(text, amount, candidates, asked, is_result)


def _is_subject(text: str, amount: Amount, candidates: list[Amount], asked: Asked) -> bool:
    """Whether it is a given number of which something is then said, as in `4 pens cost $12`."""
    if amount.value not in asked.given or amount.noun in asked.nouns or not (amount.noun or amount.percent):
        return False
    for later in (other for other in candidates if other.start > amount.start):
        is_new = (later.value, later.noun) not in asked.given_with_nouns
        if is_new and (amount.noun != "dollar" or later.noun in asked.nouns):
            return not _ANOTHER_CLAUSE.search(text, amount.unit_end, later.start)
    return False


def _weight_of_its_place(text: str, amount: Amount, candidates: list[Amount], asked: Asked, is_result: bool) -> float:
    weight = 0.0
    parts = [other for other in candidates if other.start > amount.start]
    if len(parts) > 1 and sum(part.value for part in parts) == amount.value != parts[-1].value:
        weight += 4 if _LAST_OF_A_LIST.fullmatch(text, parts[-2].end, parts[-1].start) else 0  # its breakdown follows
    if amount is not candidates[0] and _is_an_idle_comparison(text, amount, asked):
        weight -= 4
    since_first = text[candidates[0].end : amount.start]
    if _PURPOSE.search(since_first) or (_DASH.search(since_first) and candidates[0].noun in asked.nouns):
        weight -= 0 if is_result else 2.5
    # The result of the step before outranks a number that merely is given.
    results = re.findall(r"= *([^=\n]{1,20})", text[max(0, candidates[0].start - 150) : candidates[0].start])
    if results and amount.value in asked.given and [a.value for a in find_amounts(results[-1])[:1]] == [amount.value]:
        weight += 2
    # What follows "so" outranks what led to it, and a reason that follows a claim does not replace the claim.
    first, last = candidates[0], candidates[-1]
    if _CONSEQUENCE.search(text, amount.end, last.start) and last.value not in asked.given and not last.in_words:
        weight -= 7
    reason = _REASON.search(text, first.end, amount.start)
    if (
        reason
        and not is_result
        and (first.value not in asked.given or amount.value in asked.given)
        and not _CONSEQUENCE.search(text, reason.end(), amount.start)
    ):
        weight -= 6
    return weight


def _against_neighbours(text: str, best: Amount, candidates: list[Amount], asked: Asked) -> Reading:
    """`12 or 14` is a hedge. `360 minutes, or 6 hours` is one answer, best taken in the unit that was asked."""
    for first, second in pairwise(candidates):
        if best not in (first, second) or first.value == second.value:
            continue
        gap = text[first.unit_end : second.start]
        if first.unit and second.unit and first.unit != second.unit:
            if first.unit.family == second.unit.family and _RESTATEMENT.fullmatch(gap):
                return max((first, second), key=lambda amount: _fits_question(amount, asked))
            continue
        ranged = gap == " and " and text[: first.start].endswith("between ")
        ranged = ranged or (gap == " to " and bool(_ROUGHLY.search(text[max(0, first.start - 20) : first.start])))
        close = abs(first.value - second.value) < 0.05 and second.value.denominator * first.value.denominator > 1
        differ_in_kind = first.percent != second.percent or (first.noun and second.noun and first.noun != second.noun)
        if (ranged or _ALTERNATIVE.fullmatch(gap)) and not close and not differ_in_kind:
            return HEDGE
    return best


def _fits_question(amount: Amount, asked: Asked) -> tuple[bool, bool]:
    return amount.unit == asked.unit, any(noun == amount.noun for _, noun in asked.given_with_nouns)
