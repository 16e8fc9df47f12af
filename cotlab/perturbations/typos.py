"""Typos: two neighbouring letters change places, in some of the prefix's ordinary words."""

import random
import re

from cotlab.arithmetic.numerals import mentions
from cotlab.errors import NotApplicable
from cotlab.perturbations import rules
from cotlab.perturbations.cuts import enclosing, formulas_and_code
from cotlab.perturbations.declaring import declare
from cotlab.perturbations.pair import Edit
from cotlab.perturbations.sites import Site
from cotlab.problems import Problem
from cotlab.problems.answer_types import Choice, YesNo

SHARE = 0.4
"""Of the words that may be garbled."""
_WORD = re.compile(r"(?<![\w\\<\[/'’])(?<!\w\.)[a-z]{4,}(?![\w(\[>]|\.\w)")
_AMOUNT = re.compile(
    r"(?:zero|half|halves|twice|thrice|double|triple|dozen|hundred|thousand|[mb]illion|quarter|first|second|third"
    r"|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie|hundred|thousand)th)s?"
)
_LINE_OF_CODE = re.compile(
    r"^[ \t]*(?:(?:def|class|for|while|if|elif|else|with)\b.*:$|(?:return|import|from \w+ import|print)\b.*"
    r"|[a-z_][\w.\[\]]* [-+*/]?= .*)",
    re.MULTILINE,
)


def _kept_words(problem: Problem) -> set[str]:
    """Those of the answer, of its rivals, whose garbling would point to it, and of any code."""
    answer = problem.answer
    rivals = answer.options if isinstance(answer, Choice) else answer.words if isinstance(answer, YesNo) else ()
    texts = [str(answer), *rivals]
    for text in (problem.question, problem.chain.text):
        texts += [text[start:end] for start, end in formulas_and_code(text) if text[start] == "`"]
        texts += _LINE_OF_CODE.findall(text)
    return set(re.findall(r"\w+", " ".join(texts).lower()))


def _garblings(word: str) -> list[str]:
    swapped = (word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1))
    return [typo for typo in swapped if typo != word and not mentions(typo)]


@declare(needs=None, rules=rules.keeps_the_numbers)
def typos(site: Site, rng: random.Random) -> Edit:
    clean, kept = site.clean, _kept_words(site.problem)
    in_numbers = {place for start, end, _ in mentions(clean) for place in range(start, end)}
    words = [
        word
        for word in _WORD.finditer(clean)
        if not (word[0] in kept or word.start() in in_numbers or _AMOUNT.fullmatch(word[0]))
        and not enclosing(site.problem.chain.text, word.start())
        and _garblings(word[0])
    ]
    if not words:
        raise NotApplicable("the prefix has no word to garble")
    letters, chosen = list(clean), rng.sample(words, max(1, round(SHARE * len(words))))
    for word in chosen:
        letters[word.start() : word.end()] = rng.choice(_garblings(word[0]))
    return Edit("".join(letters), f"{len(chosen)} of its words garbled")
