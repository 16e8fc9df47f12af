"""ExtraSteps: sentences on the problem's topic that have numbers but change nothing."""

import random
import re
import tomllib
from fractions import Fraction
from importlib.resources import files

from cotlab.arithmetic.numerals import values_in
from cotlab.errors import NotApplicable
from cotlab.perturbations import rules
from cotlab.perturbations.declaring import declare
from cotlab.perturbations.pair import Edit
from cotlab.perturbations.sites import Site

_RANGES = {"year": range(1921, 2000), "count": range(13, 99), "many": range(103, 989)}
_OPENERS = ("By the way, ", "Incidentally, ", "As an aside, ", "Interestingly, ")
_THOUGHT_OPENERS = ("That reminds me, ", "Oh, by the way, ", "Come to think of it, ", "I once read that ")
_TOPICS = tomllib.loads(files(__package__).joinpath("trivia.toml").read_text(encoding="utf-8"))


def _stems(text: str) -> list[str]:
    return [word.removesuffix("s") for word in re.findall(r"[a-z]+|\$", text.lower())]


def _closest_topic(question: str) -> str:
    """The topic that most of the question's words point to. Money and time are everywhere, so they count less."""
    words = _stems(question)

    def score(name: str) -> float:
        keywords = set(_stems(_TOPICS[name]["keywords"]))
        hits = sum(word in keywords for word in words)
        return min(hits, 1) / 2 if _TOPICS[name].get("weak") else hits

    best = max(_TOPICS, key=score)
    return best if score(best) else "puzzles"


@declare(needs=None, rules=rules.only_adds)
def extra_steps(site: Site, rng: random.Random) -> Edit:
    problem = site.problem
    topic, words = _closest_topic(problem.question), set(_stems(str(problem)))
    # A sentence that counts something which the problem mentions could be read as one of its quantities.
    usable = [
        sentence
        for sentence in _TOPICS[topic]["sentences"]
        if not words & set(_stems(" ".join(re.findall(r"\{(?:count|many)\} (?:antique )?(\w+)", sentence))))
    ]
    taken, sentences = values_in(str(problem)), []
    for template in rng.sample(usable, min(len(usable), rng.randint(2, 4))):
        numbers = {}
        for slot in re.findall(r"\{(\w+)\}", template):
            free = [n for n in _RANGES[slot] if n not in taken]
            if not free:
                raise NotApplicable("the problem leaves no number free for trivia")
            numbers[slot] = rng.choice(free)
            taken.add(Fraction(numbers[slot]))
        sentences.append(template.format(**numbers))
    if len(sentences) < 2:
        raise NotApplicable("no trivia stays clear of the problem's quantities")
    opener = rng.choice(_THOUGHT_OPENERS if problem.chain.is_thought else _OPENERS)
    text = " ".join([opener + sentences[0], *(sentence[0].upper() + sentence[1:] for sentence in sentences[1:])])
    return Edit(site.followed_by(text), f"{len(sentences)} sentences on {topic}", {"wording": opener, "topic": topic})
