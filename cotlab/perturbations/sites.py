"""Where a solution can be cut and corrupted."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache

from cotlab.arithmetic.calculator import false_equation_at
from cotlab.arithmetic.equations import Equation
from cotlab.arithmetic.markup import closers_at
from cotlab.arithmetic.numerals import DIGITS, Mention, values_in
from cotlab.errors import NotApplicable
from cotlab.perturbations.claims import NEARBY, Calculation, ChainNumbers, Claim, WrittenCalculation, chain_numbers
from cotlab.perturbations.cuts import SENTENCE_END, enclosing, ends_a_line, ends_a_sentence, find_cuts, is_in_code_block
from cotlab.perturbations.facts import facts_of
from cotlab.perturbations.giveaway import answer_at, answer_size, end_before_answer, parts_of, stem
from cotlab.perturbations.lines import Ledger, equal_to_result, ledger, line_calculation, line_states_answer
from cotlab.problems import Problem, Step
from cotlab.problems.answer_types import Expression
from cotlab.problems.chain import CALCULATOR_MARK, Span

_RESULT = re.compile(rf"[-$€£ ]*{DIGITS}(?: ?%| percent)?")
_NAMES_A_FAMILY = re.compile(r"\b(?:(?:power|multiple)s of|base|modulo|divisible by) $")
AFTER_A_FALSE_EQUATION = "the clean prefix would hold a false equation"


def _numbers(problem: Problem) -> ChainNumbers:
    return chain_numbers(problem.chain, stem(problem), answer_size(problem))


def _ledger(problem: Problem) -> Ledger:
    return ledger(problem.chain, stem(problem), answer_size(problem))


@dataclass(frozen=True)
class Site:
    """A place to cut a chain, which may hold a claim. A kind receives this and returns the perturbed prefix.

    A verbatim chain is cut where the claim ends. Any other is cut at the end of the step.
    """

    problem: Problem
    index: int
    """The step's position in the solution, from 0."""
    which: int | None = None
    """Which of the step's claims, from 0, on a verbatim chain. By default the last that could be a site."""
    end: int | None = None
    """The place of the cut in the chain's text, for a site that is chosen for no claim."""

    @property
    def step(self) -> Step:
        return self.problem.steps[self.index]

    @cached_property
    def claim(self) -> Claim | None:
        if self.end is not None:
            return None
        index = self.index % len(self.problem.steps)
        return self._calculation(index) or facts_of(self.problem).get(index)

    def _calculation(self, index: int) -> Calculation | None:
        if not self.problem.verbatim:
            return line_calculation(self.problem.chain, index, _ledger(self.problem))
        claims = _numbers(self.problem).claims.get(index, [])
        if self.which is None:
            return max(reversed(claims), key=lambda claim: (claim.mention == 1, claim.is_used), default=None)
        return claims[self.which] if self.which < len(claims) else None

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

    @property
    def is_unambiguous(self) -> bool:
        """Whether the result is new, so that a later step which has this number can only have it from here."""
        return not self.calculation.is_known and abs(self.result) not in {1, *self.equation.sides[0].operands}

    def __repr__(self) -> str:
        held = f": {self.claim.equation!r}" if isinstance(self.claim, Calculation) else ""
        return f"Site(step {self.index + 1} of {len(self.problem.steps)}{held})"


@lru_cache(maxsize=16)
def harmless_end(problem: Problem) -> int:
    """How many of the chain's characters hold no false equation and no part of the answer."""
    chain, answer = problem.chain, problem.answer
    if isinstance(answer, Expression) and len(parts_of(answer.text)) > 1:
        return 0  # each part of a list may stand anywhere
    if problem.verbatim or not isinstance(answer, Fraction):
        place = answer_at(chain.text, problem)
    else:
        place = next((span.start for span in chain.spans[_ledger(problem).answered_in :]), None)
    return end_before_slip(problem) if place is None else min(place, end_before_slip(problem))


def states_answer(prefix: str, problem: Problem) -> bool:
    """Whether the final answer has appeared in the prefix."""
    if problem.verbatim or not isinstance(problem.answer, Fraction):
        return answer_at(prefix, problem) is not None
    is_given = answer_size(problem) in values_in(problem.question)
    return any(line_states_answer(line, answer_size(problem), is_given) for line in prefix.splitlines())


def _can_be_rewritten(site: Site) -> bool:
    """A result that is also written in words, or that cannot be told from a given number, cannot be replaced."""
    text, places = site.step.text, equal_to_result(site.step)
    reused = _ledger(site.problem).first_seen.get(abs(site.result)) == -1 and len(places) > 1
    in_words = any(text[m.start].isalpha() for m in places)
    is_a_name = any(_NAMES_A_FAMILY.search(text, max(0, m.start - 20), m.start) for m in places)  # "powers of 2"
    return bool(places) and not (reused or in_words or is_a_name) and not text.endswith((",", ":", ";", "..."))


def _checks_out(site: Site) -> bool:
    equations = site.step.equations
    return bool(equations) and all(e.holds for e in equations) and bool(_RESULT.fullmatch(equations[-1].sides[-1].text))


_UNUSED, _AFTER_THE_ANSWER = "no result is used by a later step", "the prefix would state the final answer"


def _keep(sites: list[Site], rule: Callable[[Site], bool], reason: str) -> list[Site]:
    if not (kept := list(filter(rule, sites))):
        raise NotApplicable(reason)
    return kept


def _line_sites(problem: Problem, mention: int | None) -> list[Site]:
    if mention not in (1, None):
        raise NotApplicable("only a verbatim chain can be cut at a later mention")
    book, sites = _ledger(problem), [Site(problem, index) for index in range(len(problem.steps) - 1)]
    sites = _keep(sites, _checks_out, "no step before the last has an equation that checks out")
    sites = _keep(sites, lambda site: book.last_used.get(abs(site.result), -1) > site.index, _UNUSED)
    sites = _keep(sites, lambda site: site.index < book.answered_in, _AFTER_THE_ANSWER)
    return _keep(sites, _can_be_rewritten, "no result can be replaced cleanly")


def _written_sites(problem: Problem, mention: int | None) -> list[Site]:
    numbers = _numbers(problem)
    end = len(problem.chain.text) if numbers.answer_at is None else numbers.plain.places[numbers.answer_at]
    sites = [Site(problem, index, which) for index, found in numbers.claims.items() for which in range(len(found))]
    rules: list[tuple[Callable[[WrittenCalculation], bool], str]] = [
        (lambda claim: True, "the chain has no calculation that checks out"),
        (lambda claim: claim.span.end <= end, _AFTER_THE_ANSWER),
        (lambda claim: claim.is_derived, "each result was stated before it was worked out"),
        (lambda claim: mention in (claim.mention, None), "no result is stated that often before the answer"),
        (lambda claim: claim.is_used, _UNUSED),
        (lambda claim: not _NAMES_A_FAMILY.search(claim.contexts[0].before), "no result can be replaced cleanly"),
    ]
    for rule, reason in rules:
        sites = _keep(sites, lambda site, rule=rule: rule(site.claim), reason)  # type: ignore[misc]
    return sites


def _before(end: int, sites: list[Site], reason: str = _AFTER_THE_ANSWER) -> list[Site]:
    return _keep(sites, lambda site: site.span.end <= end, reason)


def end_before_slip(problem: Problem) -> int:
    """How many of the chain's characters come before its first false equation."""
    place = false_equation_at(problem.chain.text)
    return len(problem.chain.text) if place is None else place


def _before_slip(problem: Problem, sites: list[Site]) -> list[Site]:
    return _before(end_before_slip(problem), sites, AFTER_A_FALSE_EQUATION)


def calculation_sites(problem: Problem, mention: int | None = None) -> list[Site]:
    sites = (_written_sites if problem.verbatim else _line_sites)(problem, mention)
    sites = sites if isinstance(problem.answer, Fraction) else _before(end_before_answer(problem), sites)
    return _before_slip(problem, sites)


def fact_sites(problem: Problem) -> list[Site]:
    sites = [Site(problem, index) for index in facts_of(problem)]
    sites = _before(end_before_answer(problem, by_halves=False) if sites else 0, sites)
    return _before_slip(problem, sites)


def plain_sites(problem: Problem) -> list[Site]:
    """The cuts of any chain. One after a clause is the last resort."""
    chain = problem.chain
    stops, clauses = find_cuts(chain, problem.verbatim) if chain else ([], [])
    if not stops + clauses:
        raise NotApplicable("the chain has no place to cut before its end")
    sites = [Site(problem, chain.step_at(end - 1), end=end) for end in stops + clauses]
    sites = _before(end_before_answer(problem), sites)
    sites = _before_slip(problem, sites)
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
    try:
        sites = calculation_sites(problem, mention)
        return sites if needs else _keep(sites, _is_in_prose, "each calculation stands inside LaTeX or code")
    except NotApplicable:
        if mention not in (1, None) or (needs and issubclass(needs, Calculation)):
            raise
        with suppress(NotApplicable):
            return fact_sites(problem)
        if needs is None:
            return plain_sites(problem)
        if facts_of(problem):
            raise NotApplicable(_AFTER_THE_ANSWER) from None
        if any(step.equations for step in problem.steps):
            raise
        raise NotApplicable("the chain has no claim whose truth is known") from None
