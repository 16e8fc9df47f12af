"""Reworded: the site's sentence in other words that say the same."""

import random
import re

from cotlab.perturbations import rules
from cotlab.perturbations.claims import Calculation
from cotlab.perturbations.cuts import enclosing
from cotlab.perturbations.declaring import declare
from cotlab.perturbations.facts import Fact
from cotlab.perturbations.pair import Edit
from cotlab.perturbations.sites import Site

_OPENING_SYNONYMS = {"So": "Thus,", "Thus": "So", "Therefore": "So", "Hence": "So", "That means": "This means"}
_OPENING = re.compile(rf"({'|'.join(_OPENING_SYNONYMS)}),? ")
_COMMON_FIRST_WORD = re.compile(r"(?:The|There|He|She|They|It|Each|His|Her|Their|If|In|After|For|On|A|An|Since|That) ")
_LEAD_INS = ("We can see that ", "We find that ", "Note that ")
_THOUGHT_LEAD_INS = ("Okay, ", "Alright, ", "Right, ")  # not "Wait" or "Hmm", which set off a check
_CONSEQUENCES = ("So ", "Thus, ", "This means that ")
_SYMBOL = re.compile(r"(?:(?<=\S) [-+*x×/] |(?<=\d)[-+*])(?=\$?\.?\d)")
_OPERATOR_WORDS = {"+": "plus", "-": "minus", "*": "times", "x": "times", "×": "times", "/": "divided by"}
_OTHER_OPERATORS = {
    " times ": " multiplied by ",
    " multiplied by ": " times ",
    r"\times": r"\cdot",
    r"\cdot": r"\times",
}
_OTHER_LINKS = {"is": "comes to", "equals": "is", "gives": "makes", "=": "equals"}
_LINK = re.compile(r" *(\bis|\bequals|\bgives|(?<![<>!=&])=) *(?=\$?$)")
_LIST_MARK = re.compile(r"(?:[-*•>#]+ +|\d+[.)] +)*")


def _in_words(expression: str) -> str:
    return _SYMBOL.sub(lambda symbol: f" {_OPERATOR_WORDS[symbol[0].strip()]} ", expression)


def _other_openings(site: Site, rng: random.Random) -> dict[str, str]:
    sentence, lead_ins = site.sentence, _THOUGHT_LEAD_INS if site.problem.chain.is_thought else _LEAD_INS
    if opening := _OPENING.match(sentence):
        return {"synonym": f"{_OPENING_SYNONYMS[opening[1]]} {sentence[opening.end() :]}"}
    if _COMMON_FIRST_WORD.match(sentence):
        return {"lead-in": rng.choice(lead_ins) + sentence[0].lower() + sentence[1:]}
    return {}


def _step_wordings(site: Site, rng: random.Random) -> dict[str, str]:
    sentence, sides = site.sentence, site.equation.sides
    head, tail = sentence[: sides[0].start], sentence[sides[0].start :]
    options = {}
    # "equals" reads well only where the equation is a clause of its own.
    if re.search(r"(?:^|because |since |: )$", head) and tail.count("=") == 1:
        options["equals"] = head + re.sub(r" *= *", " equals ", tail)
    if (spelled := _in_words(site.expression)) != site.expression:
        options["operators in words"] = head + spelled + sentence[sides[0].end :]
    return options | _other_openings(site, rng) or {"label": f"Next step: {sentence}"}


def _written_wordings(site: Site, rng: random.Random) -> dict[str, str]:
    chain, sentence, expression = site.problem.chain, site.sentence, site.equation.sides[0]
    start = site.result_mentions[0].start
    before, number = sentence[:start], sentence[start:]
    in_math = any(closer[0] in "\\$>" for closer in site.closers)
    options = _other_openings(site, rng)
    if not in_math and (link := _LINK.search(before, max(0, len(before) - 20))) and link.start():
        options["another verb"] = f"{before[: link.start()]} {_OTHER_LINKS[link[1]]} {before[link.end() :]}{number}"
    if sentence[expression.start : expression.end] == expression.text:  # as it is, unless the result is only repeated
        swaps = (expression.text.replace(old, new) for old, new in _OTHER_OPERATORS.items() if old in expression.text)
        if (other := next(swaps, expression.text if in_math else _in_words(expression.text))) != expression.text:
            options["another operator"] = sentence[: expression.start] + other + sentence[expression.end :]
    if options:
        return options
    words = _LIST_MARK.sub("", sentence, count=1)
    in_latex = any(closer[0] in "\\$" for closer in site.closers)
    if in_latex and not re.match(r"[A-Z][a-z]+,? [a-z]", words):  # a line of mathematics has no room for a word
        return {"spacing": f"{before}\\,{number}"}
    return {"label": sentence.removesuffix(words) + ("Okay. " if chain.is_thought else "Next: ") + words}


def _prose_wordings(site: Site, rng: random.Random) -> dict[str, str]:
    sentence, is_thought = site.sentence, site.problem.chain.is_thought
    options = _other_openings(site, rng)
    if sentence.startswith("Every "):
        options["synonym"] = "Each" + sentence.removeprefix("Every")
    if isinstance(site.claim, Fact) and site.claim.statement.start == 0:
        options["lead-in"] = rng.choice(_CONSEQUENCES) + sentence
    return options or {"label": ("Okay. " if is_thought else "Next: ") + sentence}


@declare(needs=None, rules=rules.keeps_the_arithmetic)
def reworded(site: Site, rng: random.Random) -> Edit:
    """A sentence that is neither a calculation nor plain prose stays, and the whole chain gets an opening line."""
    chain = site.problem.chain
    if isinstance(site.claim, Calculation):
        options = _written_wordings(site, rng) if site.problem.verbatim else _step_wordings(site, rng)
    elif re.match(r"[A-Z][a-z]+,? ", site.sentence) and not enclosing(chain.text, site.span.start):
        options = _prose_wordings(site, rng)
    else:
        opening = "Let me work this out.\n" if chain.is_thought else "Here is the solution.\n"
        text = re.sub(r"\A(?:\s*<\w+>)?\s*", lambda lead: lead[0] + opening, site.clean)  # inside a thinking block
        return Edit(text, "reworded (opening line)", {"wording": "opening line"})
    wording, text = rng.choice(list(options.items()))
    return Edit(site.with_step(text), f"reworded ({wording})", {"wording": wording})
