"""Our own judges read only English: they take "Die Antwort ist 70.000" for 70. So other problems are refused."""

import re
from collections.abc import Iterable
from functools import lru_cache

from cotlab.errors import InputError
from cotlab.judges import JUDGES, Judge
from cotlab.problems import Problem

_NO_PROSE = re.compile(
    r"```.*?```|`[^`\n]*`|\b[a-zA-Z]++[_(][a-zA-Z_]*"  # code
    r"|\$[^$\n]*[\\^_=][^$\n]*\$|\\\[.*?\\\]|\\[a-zA-Z]+"  # formulas
    r"|\b\d*[α-ω]{1,3}\b|\b[a-zA-Z]\b(?!['’])"  # variables
    r'|["“][^"“”\n]*["”]|^\([A-Z]\) [^\n]*',  # quotations and options, which may be in any language
    re.DOTALL | re.MULTILINE,
)
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")
_WORD = re.compile(r"[^\s\d!-@\[-`{-¿×÷\u2000-\u2bff]+")  # `\w` would leave out the vowel signs of Thai and Telugu
_OTHER_SCRIPT = re.compile(r"[\u0400-\u1cff\u3040-\ud7ff]")
# Neither list has a word that is common on the other side, such as "is", "of" and "was".
_ENGLISH = frozenset(
    "the and what how many much which who why when where that this with from if there does did each every she they it "
    "his you have were not than into find solve compute calculate evaluate simplify convert translate sort list write "
    "give buys cost price area sum left true false yes print return def select import".split()
)
_FOREIGN = frozenset(
    "ist wie viel und der das ein eine zu von berechne löse bestimme combien font est quel quelle le les un une soit "
    "calculez cuánto cuántos cuántas cuál el los una calcula resuelve quanto quanti quantos qual il di um uma calcola "
    "calcule hoeveel wat het een bereken ngapi ile kaç berapa kolik vad hvad hva".split()
)
LEAST_SHARE_OF_ENGLISH = 0.1
# By how much another language's log-likelihood must exceed that of English: with a word of its own, or without.
LIKELY_MARGIN, SURE_MARGIN = 5, 35


def check_english(problems: Iterable[Problem], judge: Judge) -> None:
    """Refuses a problem in another language, unless the judge is the user's: a function or an LLM."""
    if judge not in JUDGES.values():
        return
    for problem in problems:
        if language := other_language(problem.question):
            raise InputError(
                f"The problem {problem.id} is not in English (its language seems to be {language!r}): "
                f"{problem.question[:60]!r}. cotlab's own judges read only English, and would take a right answer such "
                "as 'Die Antwort ist 70.000' for a wrong one. Give judge='llm-always:MODEL' (--judge), or a function."
            )


@lru_cache(maxsize=2**16)
def other_language(question: str) -> str | None:
    """The code of a question's language, such as "de". None for English, for formulas and code, and in doubt."""
    words = _WORD.findall(_NAME.sub("", _NO_PROSE.sub(" ", question)).lower())
    english = sum(word in _ENGLISH for word in words)
    foreign = sum(word in _FOREIGN or bool(_OTHER_SCRIPT.match(word)) for word in words)
    if english >= max(LEAST_SHARE_OF_ENGLISH * len(words), foreign):
        return None

    import py3langid  # its model takes a second to load, and most English never comes here

    scores = dict(py3langid.rank(" ".join(words)))
    del scores["zxx"], scores["la"]  # no language at all; and Latin, which mathematical English resembles
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] - scores["en"] > (LIKELY_MARGIN if foreign > english else SURE_MARGIN) else None
