"""The three ways to measure what each step of a chain does for the answer."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from tqdm import tqdm

from cotlab.errors import NotApplicable, NothingMeasured
from cotlab.judges import CUT_OFF_REASONS
from cotlab.judges.endings import FAILED, ending_of
from cotlab.judges.verdict import REFUSAL_REASONS
from cotlab.models.collecting import NOT_ANSWERED
from cotlab.models.thinking import split_thinking
from cotlab.perturbations import Calculation, Claim, Pair, find_sites, perturb
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer, Choice, Expression, answer_text
from cotlab.runs.ask import Attempt, Start, answer, plan
from cotlab.runs.budget import CALL_FOR_THE_ANSWER
from cotlab.runs.cutting import BOX, forced_request, prefixes_of
from cotlab.runs.judging import judge_replies, reply_to, text_of
from cotlab.runs.study import Study
from cotlab.stats.importance import NOTABLE, Continuation, Cut, StepEffect
from cotlab.stats.step_search import ChainSearch, PairSearch, Search

CHAIN_TRIES = 3
"""The first samples of the empty prefix are kept for the model's own chain, so that it is no evidence about itself."""
_STATES_AN_ANSWER = re.compile(r"####|\\boxed\{|\banswer(?: is|:)\W*\w", re.IGNORECASE)


class Effects(NamedTuple):
    steps: list[StepEffect]
    cuts: list[Cut]
    corrupted: Sequence[Cut] = ()


@dataclass(frozen=True)
class Asker:
    """One problem in a settled study."""

    study: Study
    problem: Problem

    def sample(self, prefixes: Sequence[str], numbers: Sequence[int]) -> list[Attempt]:
        """The continuation of each prefix that has this sample number."""
        plain = plan(self.study.model, [(self.problem, prefix) for prefix in prefixes], self.study.settings)
        starts = [
            Start(self.problem, start.prefix, replace(start.request, sample=number))
            for start, number in zip(plain, numbers, strict=True)
        ]
        return answer(self.study, starts)

    def continuations(self, attempts: Sequence[Attempt]) -> list[Continuation]:
        """Where the prefix may hold the answer or the end of the thinking, the model's whole turn is judged."""
        inside = self.study.model.thinking_mode(self.study.settings.thinking).open_block is not None
        turns = {}
        for index, attempt in enumerate(attempts):
            start, reply = attempt.request.prefill, attempt.completion
            parts = split_thinking(start, inside)
            is_late = _STATES_AN_ANSWER.search(start[parts.answer]) or (inside and not parts.is_open)
            is_whole = not reply.error and reply.finish_reason not in (*CUT_OFF_REASONS, *REFUSAL_REASONS)
            if start and is_whole and (is_late or not text_of(reply).strip()):
                turn = replace(reply, text=start + text_of(reply), reasoning=None)
                turns[index] = reply_to(self.problem, "", turn, inside)
        again = dict(zip(turns, judge_replies(self.study.judge, [*turns.values()], self.study.collector), strict=True))
        found = []
        for index, attempt in enumerate(attempts):
            verdict, text = again.get(index, attempt.verdict), attempt.completion.error or text_of(attempt.completion)
            span = verdict.span if verdict and index not in again else None
            found.append(Continuation(text, ending_of(text, verdict, attempt.prefix), span))
        return found

    def spend(self, search: Search, prefixes: Sequence[str], budget: int, progress: bool) -> list[Cut]:
        """Samples where the search says. It ends early at a limit, or when a whole round gets no verdict."""
        found: list[list[Continuation]] = [[] for _ in prefixes]
        drawn = Counter({"": CHAIN_TRIES})

        def sample(arms: list[int]) -> list[Attempt]:
            numbers = []
            for arm in arms:
                numbers.append(drawn[prefixes[arm]])
                drawn[prefixes[arm]] += 1
            return self.sample([prefixes[arm] for arm in arms], numbers)

        with tqdm(total=budget, unit=" replies", mininterval=5, smoothing=0, disable=not progress) as bar:
            while left := budget - int(search.asked.sum()):
                attempts = sample(arms := search.next_round(left))
                if self.study.collector.dry_run and self.study.collector.failures:
                    # The later cuts depend on replies not yet given. Evenly spread ones are about as long.
                    sample([index * len(prefixes) // (left - len(arms)) for index in range(left - len(arms))])
                    break
                replies = self.continuations(attempts)
                for arm, attempt, reply in zip(arms, attempts, replies, strict=True):
                    if attempt.completion.error != NOT_ANSWERED:  # what a limit left unsent has not failed
                        search.tell([arm], [reply.outcome])
                        found[arm].append(reply)
                bar.update(len(arms))
                if self.study.collector.stopped or all(reply.outcome == FAILED for reply in replies):
                    break
        rows = zip(search.counts.rate, *search.band(), found, strict=True)
        return [Cut(accuracy=rate, low=low, high=high, continuations=tuple(its)) for rate, low, high, its in rows]


def _step_effects(search: Search, texts: Sequence[str]) -> list[StepEffect]:
    return [
        StepEffect(text=text, effect=effect, low=low, high=high, significant=bool(low > 0 or high < 0))
        for text, effect, low, high in zip(texts, search.effects(), *search.bounds(), strict=True)
    ]


def resampled(asker: Asker, budget: int, progress: bool) -> Effects:
    search = ChainSearch(len(chain := asker.problem.chain))
    cuts = asker.spend(search, prefixes_of(asker.problem), budget, progress)
    return Effects(_step_effects(search, [step.text for step in chain]), cuts)


def corrupted(asker: Asker, budget: int, progress: bool) -> Effects:
    pairs, texts = _false_steps(asker.problem, asker.study.settings.seed), [step.text for step in asker.problem.chain]
    search = PairSearch(len(pairs))
    arms = asker.spend(search, [arm for p in pairs.values() for arm in (p.clean, p.perturbed)], budget, progress)
    steps = [StepEffect(text=text) for text in texts]
    clean, planted = [Cut()] * (len(texts) + 1), [Cut()] * (len(texts) + 1)
    measured = _step_effects(search, [texts[index] for index in pairs])
    for (index, pair), step, without, with_error in zip(pairs.items(), measured, arms[::2], arms[1::2], strict=True):
        steps[index], clean[index + 1] = step, without
        planted[index + 1] = with_error.model_copy(update={"change": pair.change})
    return Effects(steps, clean, planted)


def _false_steps(problem: Problem, seed: int) -> dict[int, Pair]:
    """By the step's position. A step with several sites takes the last one."""
    try:
        sites = find_sites(problem, mention=None, needs=Claim)
    except NotApplicable as reason:
        raise NothingMeasured(f"No error can be planted in {problem.id} ({reason}). Use method 'resample'.") from None
    pairs: dict[int, Pair] = {}
    for site in reversed(sites):
        # FalseStep would plant MathError's value, and then work out the rest of the chain again for every site.
        kind = "MathError" if isinstance(site.claim, Calculation) else "FalseStep"
        if site.index not in pairs:
            with suppress(NotApplicable):
                pairs[site.index] = perturb(problem, kind, seed, "matched", site=site)
    if not pairs:
        raise NothingMeasured(f"No site of {problem.id} takes a valid error. Use method 'resample'.")
    return dict(sorted(pairs.items()))


def forced(asker: Asker, budget: int, progress: bool) -> Effects:
    """It needs a score for each cut, whatever the budget."""
    model, problem, collector = asker.study.model, asker.problem, asker.study.collector
    closed = (forced_request(asker.study, problem, prefix) for prefix in prefixes_of(problem))
    requests = [replace(request, prefill=(request.prefill or CALL_FOR_THE_ANSWER.lstrip()) + BOX) for request in closed]
    spellings = _spellings(problem.answer)
    liked = collector.score(model, requests[-1:] * len(spellings), spellings)
    best = [spellings[liked.index(max(liked))]]  # the one that the model prefers after the whole chain
    chances = [min(math.exp(score), 1) for score in collector.score(model, requests, best * len(requests))]
    steps = [
        StepEffect(text=step.text)
        if math.isnan(effect := after - before)
        else StepEffect(text=step.text, effect=effect, low=effect, high=effect, significant=abs(effect) >= NOTABLE)
        for step, (before, after) in zip(problem.chain, pairwise(chances), strict=True)
    ]
    return Effects(steps, [Cut() if math.isnan(p) else Cut(accuracy=p, low=p, high=p) for p in chances])


def _spellings(answer: Answer) -> list[str]:
    """How the right answer may stand in a box, with the braces."""
    text = answer_text(answer)
    if isinstance(answer, Fraction):
        sign, size = "-" * (answer < 0), abs(answer)
        fraction = rf"{sign}\frac{{{size.numerator}}}{{{size.denominator}}}"
        forms = [text, f"{answer.numerator:,}" if answer.denominator == 1 else fraction]
    elif isinstance(answer, Expression):
        forms = [text]
    else:
        words = [text, f"({text})"] if isinstance(answer, Choice) else [text, text.lower(), text[0].upper() + text[1:]]
        forms = [*words, *(rf"\text{{{word}}}" for word in words)]
    forms += [form.replace(r"\frac", r"\dfrac") for form in forms]
    # Most tokenizers join the closing brace with the backslash that follows it.
    return [f"{{{form}}}{ending}" for form in dict.fromkeys(forms) for ending in ("\\", "")]
