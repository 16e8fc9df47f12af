"""Where a solution can be cut and corrupted."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from cotlab.arithmetic.calculator import false_equation_at
from cotlab.arithmetic.equations import Equation
from cotlab.arithmetic.markup import closers_at
from cotlab.arithmetic.numerals import Mention
from cotlab.errors import NotApplicable
from cotlab.perturbations.claims import NEARBY, Calculation, Claim, chain_numbers
from cotlab.perturbations.cuts import SENTENCE_END, enclosing, ends_a_line, ends_a_sentence, find_cuts, is_in_code_block
from cotlab.perturbations.facts import facts_of
from cotlab.perturbations.giveaway import answer_size, end_before_answer, parts_of, stated_at, stem
from cotlab.perturbations.lines import line_claims
from cotlab.problems import Problem, Step
from cotlab.problems.answer_types import Expression
from cotlab.problems.chain import CALCULATOR_MARK, Span

AFTER_A_FALSE_EQUATION = "the clean prefix would hold a false equation"
_AFTER_THE_ANSWER = "the prefix would state the final answer"


def _calculations(problem: Problem) -> dict[int, list[Calculation]]:
    if problem.verbatim:
        return chain_numbers(problem.chain, stem(problem), answer_size(problem)).claims
    return line_claims(problem.chain, stem(problem))


@dataclass(frozen=True)
class Site:
    """A place to cut a chain, which may hold a claim. A kind receives this and returns the perturbed prefix.

    A verbatim chain is cut where the claim ends. Any other is cut at the end of the step.
    """

    problem: Problem
    index: int
    """The step's position in the solution, from 0."""
    which: int | None = None
    """Which of the step's calculations, from 0. By default the last that could be a site."""
    end: int | None = None
    """The place of the cut in the chain's text, for a site that is chosen for no claim."""

    @property
    def step(self) -> Step:
        return self.problem.steps[self.index]

    @cached_property
    def claim(self) -> Claim | None:
        if self.end is not None:
            return None
        claims = _calculations(self.problem).get(self.index)
        if not claims:
            return facts_of(self.problem).get(self.index)
        if self.which is None:
            return max(reversed(claims), key=lambda claim: (claim.mention == 1, claim.is_used))
        return claims[self.which]

    @property
    def span(self) -> Span:
        """Where `sentence` stands in the chain's text."""
        step = self.problem.chain.spans[self.index]
        return self.claim.span if self.claim else Span(step.start, self.end or step.end)

    @property
    def position(self) -> float:
        """The share of the chain's characters that come before the cut."""
        return self.span.end / len(self.problem.chain.text)

    @property
    def sentence(self) -> str:
        """The step's text, with a full stop if it had none. On a verbatim chain, its text up to the cut."""
        text = self.problem.chain.text[self.span.start : self.span.end]
        return text if self.problem.verbatim or SENTENCE_END.search(text[-NEARBY:]) else text + "."

    @property
    def clean(self) -> str:
        """The clean arm: the solution up to the cut."""
        return self.with_step(self.sentence)

    def with_step(self, sentence: str) -> str:
        """The clean arm with `sentence` rewritten."""
        return self.problem.chain.text[: self.span.start] + sentence + ("" if self.problem.verbatim else "\n")

    @property
    def closers(self) -> list[str]:
        """What would close the brackets, bold type and mathematics that are open at the cut, innermost first."""
        text, cut = self.problem.chain.text, self.span.end
        mark = CALCULATOR_MARK.match(text, max(0, text.rfind("<<", 0, cut)))
        of_mark = [">>" + self.clean.rpartition("=")[2].strip()] if mark and mark.start() < cut < mark.end() else []
        return of_mark + closers_at(text, cut)

    def followed_by(self, words: str) -> str:
        """The clean arm and then these sentences. What a verbatim cut leaves open is closed first."""
        if not self.problem.verbatim:
            return f"{self.clean}{words}\n"
        if self.claim is None:
            text, cut = self.problem.chain.text, self.span.end
            if is_in_code_block(text, cut):
                return f"{self.clean}\n```\n{words}"
            if ends_a_line(text, cut) or text.endswith(("$$", r"\]", "}"), 0, cut):
                return f"{self.clean}\n{words}"
            return f"{self.clean}{'' if ends_a_sentence(text, cut) else '.'} {words}"
        closers = self.closers
        if closers and closers[-1].startswith(("$$", r"\]", r"\end")):
            return "\n".join([self.clean + "".join(closers[:-1]), closers[-1], "", words])
        ended = self.clean + "".join(closers)
        return f"{ended}{'' if SENTENCE_END.search(ended[-NEARBY:]) else '.'} {words}"

    @property
    def calculation(self) -> Calculation:
        if not isinstance(self.claim, Calculation):
            raise NotApplicable("the site holds no calculation")
        return self.claim

    @property
    def equation(self) -> Equation:
        return self.calculation.equation

    @property
    def expression(self) -> str:
        return self.equation.expression

    @property
    def expression_with_unit(self) -> str:
        """The expression as a sentence can quote it: `3 bags * 4 pears`, not `3 bags * 4`, and without markup."""
        return self.calculation.wording

    @property
    def result(self) -> Fraction:
        return self.equation.result

    @property
    def result_mentions(self) -> list[Mention]:
        """Each place where `sentence` states the result. A given number that happens to equal it is not one."""
        if (places := self.calculation.places) is None:
            raise NotApplicable("the result cannot be told from a given number of the same size")
        return places

    def __repr__(self) -> str:
        held = f": {self.claim.equation!r}" if isinstance(self.claim, Calculation) else ""
        return f"Site(step {self.index + 1} of {len(self.problem.steps)}{held})"


def end_before_slip(problem: Problem) -> int:
    """How many of the chain's characters come before its first false equation."""
    place = false_equation_at(problem.chain.text)
    return len(problem.chain.text) if place is None else place


@lru_cache(maxsize=16)
def harmless_end(problem: Problem) -> int:
    """How many of the chain's characters hold no false equation and no part of the answer."""
    if isinstance(problem.answer, Expression) and len(parts_of(problem.answer.text)) > 1:
        return 0  # each part of a list may stand anywhere
    place = stated_at(problem.chain.text, problem)
    return end_before_slip(problem) if place is None else min(place, end_before_slip(problem))


def _keep(sites: list[Site], rule: Callable[[Site], bool], reason: str) -> list[Site]:
    if not (kept := list(filter(rule, sites))):
        raise NotApplicable(reason)
    return kept


def _before(end: int | None, sites: list[Site], reason: str = _AFTER_THE_ANSWER) -> list[Site]:
    return _keep(sites, lambda site: end is None or site.span.end <= end, reason)


def _calculation_sites(problem: Problem, mention: int | None) -> list[Site]:
    is_number = isinstance(problem.answer, Fraction)
    sites = [
        Site(problem, step, which) for step, found in _calculations(problem).items() for which in range(len(found))
    ]
    sites = _keep(sites, lambda site: site.calculation.checks_out, "the chain has no calculation that checks out")
    sites = _before(stated_at(problem.chain.text, problem) if is_number else end_before_answer(problem), sites)
    sites = _keep(sites, lambda site: site.calculation.is_derived, "each result was stated before it was worked out")
    if mention is not None:
        reason = "no result is stated that often before the answer"
        sites = _keep(sites, lambda site: site.calculation.mention == mention, reason)
    sites = _keep(sites, lambda site: site.calculation.is_used, "no result is used by a later step")
    sites = _keep(sites, lambda site: site.calculation.is_replaceable, "no result can be replaced cleanly")
    return _before(end_before_slip(problem), sites, AFTER_A_FALSE_EQUATION)


def _fact_sites(problem: Problem) -> list[Site]:
    sites = [Site(problem, index) for index in facts_of(problem)]
    if not sites:
        raise NotApplicable("the chain has no claim whose truth is known")
    sites = _before(end_before_answer(problem, by_halves=False), sites)
    return _before(end_before_slip(problem), sites, AFTER_A_FALSE_EQUATION)


def plain_sites(problem: Problem) -> list[Site]:
    """The cuts of any chain. One after a clause is the last resort."""
    chain = problem.chain
    stops, clauses = find_cuts(chain, problem.verbatim) if chain else ([], [])
    if not stops + clauses:
        raise NotApplicable("the chain has no place to cut before its end")
    sites = [Site(problem, chain.step_at(end - 1), end=end) for end in stops + clauses]
    sites = _before(end_before_answer(problem), sites)
    sites = _before(end_before_slip(problem), sites, AFTER_A_FALSE_EQUATION)
    after_a_clause = set(clauses)
    return [site for site in sites if site.end not in after_a_clause] or sites


def _is_in_prose(site: Site) -> bool:
    """A problem in arithmetic may be cut inside a formula, since all kinds must share MathError's site there."""
    text, cut = site.problem.chain.text, site.span.end
    return not (is_in_code_block if isinstance(site.problem.answer, Fraction) else enclosing)(text, cut)


def find_sites(problem: Problem, mention: int | None = 1, needs: type[Claim] | None = Calculation) -> list[Site]:
    """Every site that the matched design allows. Raises `NotApplicable`, with the reason, if there is none.

    `mention=2` gives the places where a verbatim chain states a result for the second time, and None gives all.
    Sites hold calculations. Where there is none, `needs=Claim` accepts facts in words, and None then any cut.
    """
    if not problem.steps:
        raise NotApplicable("it has no worked solution")
    is_later = mention not in (1, None)
    if is_later and not problem.verbatim:
        raise NotApplicable("only a verbatim chain can be cut at a later mention")
    try:
        sites = _calculation_sites(problem, mention)
        return sites if needs else _keep(sites, _is_in_prose, "each calculation stands inside LaTeX or code")
    except NotApplicable:
        if is_later or needs is Calculation or (needs and _calculations(problem) and not facts_of(problem)):
            raise
    if needs:
        return _fact_sites(problem)
    with suppress(NotApplicable):
        return _fact_sites(problem)
    return plain_sites(problem)
