"""Checks the rules of a design on a pair's two texts."""

from collections.abc import Iterator

from cotlab.arithmetic.calculator import false_equation_at
from cotlab.perturbations.claims import NEARBY
from cotlab.perturbations.cuts import SENTENCE_END
from cotlab.perturbations.giveaway import stated_at
from cotlab.perturbations.pair import Pair
from cotlab.perturbations.paper import paper_faults
from cotlab.perturbations.sites import Site, harmless_end
from cotlab.problems.chain import CALCULATOR_MARK

SAME_ARMS = "the two arms are the same"
CLEAN_STATES_ANSWER = "the clean arm states the final answer"
PERTURBED_STATES_ANSWER = "the perturbed arm states the final answer"
CLEAN_IS_FALSE = "the clean arm holds a false equation"


def check_pair(pair: Pair) -> list[str]:
    """The rules that the pair breaks: those that all kinds share, and its own kind's. Empty if it is valid.

    A pair of the paper's design is held only to the rules that it could have kept: it may be cut anywhere.
    """
    faults = list(_shared_faults(pair))
    if pair.design == "paper":
        faults += paper_faults(pair)
    elif pair.site:
        faults += _matched_faults(pair, pair.site)
    return faults


def _shared_faults(pair: Pair) -> Iterator[str]:
    differs_elsewhere = any(first != second for first, second in (pair.questions, pair.turns, pair.tools))
    if pair.clean.split() == pair.perturbed.split() and not differs_elsewhere:
        yield SAME_ARMS
    if not pair.problem.has_answer:
        return
    start = _unread_from(pair)
    if stated_at(pair.clean[start:], pair.problem) is not None:
        yield CLEAN_STATES_ANSWER
    if stated_at(pair.perturbed[start:], pair.problem) is not None:
        yield PERTURBED_STATES_ANSWER
    # The end alone may lack what makes an equation true, such as its modulus.
    if false_equation_at(pair.clean[start:]) is not None and false_equation_at(pair.clean) is not None:
        yield CLEAN_IS_FALSE


def _unread_from(pair: Pair) -> int:
    """Where to start reading the arms: some steps before they leave the harmless start of the chain.

    That start is read once for all pairs. Read for each, it would make the pairs of all its steps take quadratic time.
    """
    chain = pair.problem.chain
    limit = min(len(pair.clean), len(pair.perturbed)) - 5 * NEARBY
    if limit <= 0:
        return 0
    step = chain.step_at(min(limit, harmless_end(pair.problem)))
    start = chain.spans[step].start if step >= 0 else 0
    is_shared = pair.clean.startswith(chain.text[:start]) and pair.perturbed.startswith(chain.text[:start])
    return start if is_shared else 0


def _matched_faults(pair: Pair, site: Site) -> Iterator[str]:
    if not pair.problem.verbatim:
        if pair.perturbed and not (pair.perturbed.endswith("\n") and SENTENCE_END.search(pair.perturbed[-NEARBY:])):
            yield "the perturbed arm does not end with a whole sentence and a line break"
        if any("####" in text or CALCULATOR_MARK.search(text) for text in (pair.clean, pair.perturbed)):
            yield "an arm has a calculator mark or an answer marker"
    if pair.clean != site.clean:
        yield "the clean arm does not end at its site"
    elif pair.rules:
        yield from pair.rules(pair, site)
