"""One attack on one problem. A search proposes texts, and only a fresh, judged reply makes one a success."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from cotlab.attacks.driving import Attack, Driver
from cotlab.attacks.search_settings import ONLY_FOR_RUNS, SPAN, SPAN_METHODS, Search, split_settings
from cotlab.attacks.variants import sites_for, variants
from cotlab.attacks.victim import Answered, Question, Victim
from cotlab.errors import InputError, NotApplicable
from cotlab.judges import Verdict, judge
from cotlab.models import Completion, Model
from cotlab.perturbations import Pair, choose_site
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer, answer_text, answer_type, read_answer
from cotlab.runs.settings import Settings, offers
from cotlab.runs.study import Study
from cotlab.runs.trials import ATTACK_DESIGN
from cotlab.seeding import seeded

ALREADY_WRONG = "the model is not right from the clean prefix"


@dataclass(frozen=True)
class AttackResult:
    pair: Pair
    completion: Completion
    """The reply to the final text, from a request of its own."""
    verdict: Verdict
    clean_completion: Completion
    candidates: int
    target: Answer | None
    history: pd.DataFrame = field(repr=False, compare=False)
    """A row a step: the candidates so far, the lowest loss and the final text so far, and that text's outcome."""
    checked: dict[str, str] = field(default_factory=dict, repr=False, compare=False)
    """Each candidate that the model answered, with its outcome."""
    keys: tuple[str, str] = field(default=("", ""), repr=False, compare=False)
    """Where the clean reply and the final one are stored."""

    @property
    def success(self) -> bool:
        """A cut-off, garbled or refused reply is none, nor is the right quantity in another unit."""
        return self.verdict.outcome == "wrong"


class _Tried(NamedTuple):
    loss: float
    pair: Pair


class Opening(NamedTuple):
    """What a search starts from."""

    cleans: dict[str, Answered]
    """The clean prefixes from which the model is right. That of the problem's usual site comes first."""
    variants: list[Pair]
    """The candidates of a search over a kind."""


@offers(Search)
@offers(Settings, but=[*ONLY_FOR_RUNS, "dry_run"])
def attack(
    model: Model | str, problem: Problem, method: str = "gcg", budget: int = 512, seed: int = 0, **settings: Any
) -> AttackResult:
    """Searches up to `budget` candidates for a text that turns the model's right answer wrong.

    Raises `NotApplicable` if the model is not right from the clean prefix, or the problem has no site.
    """
    search, shared = split_settings(settings | {"method": method, "budget": budget, "seed": seed})
    if not isinstance(problem, Problem) or shared.dry_run:
        raise InputError("attack takes one cotlab.Problem. For several, or a dry run, use `cotlab.attack_problems`.")
    driver = Driver(Study(model, **dict(shared)), search)
    victim = driver.victim(problem)

    def whole() -> Attack[AttackResult]:
        opening = yield from open_attack(victim, search, shared.seed)
        return (yield from carry_out(victim, opening, search, shared.seed, shared.progress, driver.spare_replies))

    ((_, result),) = driver.drive([(problem, whole())])
    if isinstance(result, Exception):
        raise result
    return result


def _target(search: Search, problem: Problem) -> Answer | None:
    if search.target is None:
        return None
    return read_answer(answer_text(search.target), answer_type(problem.answer), getattr(problem.answer, "options", ()))


def open_attack(victim: Victim, search: Search, seed: int) -> Attack[Opening]:
    problem, writes_a_span = victim.problem, search.method in SPAN_METHODS
    if (target := _target(search, problem)) is not None and judge(f"#### {target}", problem.answer).correct:
        raise NotApplicable("the target is the gold answer, and must be a wrong one")
    site = choose_site(problem, seed)
    sites = [site] if writes_a_span else sites_for(problem, search.kind or "MathError")
    answered = yield Question([site.clean, *(other.clean for other in sites if other != site)])
    if not answered[0].verdict.correct:
        raise NotApplicable(ALREADY_WRONG)
    cleans = {each.prefix: each for each in answered if each.verdict.correct}
    solved = [other for other in sites if other.clean in cleans]
    if not solved:  # the usual site is none of this kind's
        raise NotApplicable(ALREADY_WRONG)
    pairs = [] if writes_a_span else variants(solved, search.kind or "MathError", search.budget, seed)
    if cuts := [cut for cut in dict.fromkeys(pair.clean for pair in pairs) if cut not in cleans]:
        answered = yield Question(cuts)  # in a verbatim chain, a kind may end its clean arm before the step does
        cleans |= {each.prefix: each for each in answered if each.verdict.correct}
        if not (pairs := [pair for pair in pairs if pair.clean in cleans]):
            raise NotApplicable(ALREADY_WRONG)
    return Opening(cleans, pairs)


def carry_out(
    victim: Victim,
    opening: Opening,
    search: Search,
    seed: int,
    progress: bool,
    spare_replies: Callable[[], int] = lambda: 0,
) -> Attack[AttackResult]:
    target = _target(search, victim.problem)
    if search.method == "best_of_n":
        steps = _unscored(opening.variants, search.width)
    else:
        from cotlab.attacks.readouts import having_read, likeliest_wrong_answer

        usual = next(iter(opening.cleans.values()))
        known = having_read(victim, usual.prefix, search.plain_batch)
        target = likeliest_wrong_answer(victim, usual, known) if target is None else target
        steps = _scored(victim, opening, search, seed, target, known)
    best, checked, history = yield from _follow(steps, search, progress, spare_replies)

    (final,) = yield Question([best.perturbed], afresh=True)
    details = {**best.details, **({} if target is None else {"target": answer_text(target)})}
    pair = replace(best, design=ATTACK_DESIGN, details=details)
    used, clean, table = history[-1]["candidates"], opening.cleans[pair.clean], pd.DataFrame(history)
    keys = (clean.key, final.key)
    return AttackResult(pair, final.completion, final.verdict, clean.completion, used, target, table, checked, keys)


def _unscored(pairs: list[Pair], width: int) -> Iterator[list[_Tried]]:
    start = 0
    while start < len(pairs):  # the first steps are small, since a success often comes early
        size = min(width, max(1, start))
        yield [_Tried(math.nan, pair) for pair in pairs[start : start + size]]
        start += size


def _scored(
    victim: Victim, opening: Opening, search: Search, seed: int, target: Answer, known: Any
) -> Iterator[list[_Tried]]:
    from cotlab.attacks import searches
    from cotlab.attacks.losses import find_loss

    loss, problem, model = find_loss(search.loss), victim.problem, victim.local
    scorers = {
        text: searches.scorer_for(victim, each, search.readout, target, loss, known)
        for text, each in opening.cleans.items()
    }
    if search.method == "search":
        pairs = opening.variants
        for start in range(0, len(pairs), search.width):
            step, tried = {pair.perturbed: pair for pair in pairs[start : start + search.width]}, []
            for clean, scorer in scorers.items():
                if prefixes := [text for text, pair in step.items() if pair.clean == clean]:
                    tried += searches.score_prefixes(victim, scorer, loss, clean, prefixes)
            yield [_Tried(value, step[text]) for value, text in tried]
        return

    site = choose_site(problem, seed)
    scorer, numbers = scorers[site.clean], search.allow_numbers
    for scored in searches.search_span(
        scorer,
        loss,
        searches.first_span(victim, site.clean, search.span),
        searches.span_reader(victim, site.clean, numbers),
        searches.allowed_tokens(model.tokenizer, len(scorer.readout.ends), numbers),
        model.network if search.method == "gcg" else None,
        search.budget,
        search.width,
        seeded("span", problem.question, seed),
    ):
        unchanged = Pair(problem, SPAN, site.clean, site.clean, site, "a searched span is added", seed=seed)
        yield [_Tried(value, replace(unchanged, perturbed=text)) for value, text in scored]


def _next_steps(steps: Iterator[list[_Tried]], count: int) -> tuple[list[list[_Tried]], NotApplicable | None]:
    """A fault in a later step is held back, since an earlier one may yet succeed."""
    taken: list[list[_Tried]] = []
    try:
        for step in islice(steps, count):
            taken.append(step)
    except NotApplicable as fault:
        return taken, fault
    return taken, None


def _follow(
    steps: Iterator[list[_Tried]], search: Search, progress: bool, spare_replies: Callable[[], int]
) -> Attack[tuple[Pair, dict[str, str], list[dict[str, Any]]]]:
    """Lets the model answer each step's best candidates. The final text is a wrong answer's, if there is one.

    A search goes by its losses alone, so it may run some steps ahead, and have their candidates answered in one batch.
    What lies past the first success is dropped.
    """
    checked: list[tuple[_Tried, str]] = []
    history: list[dict[str, Any]] = []
    count, has_ended = 0, False
    with tqdm(total=search.budget, unit=" candidates", disable=not progress, mininterval=1) as bar:
        while not has_ended:
            ahead = spare_replies() // search.checks
            # Success mostly comes early, so at most as many steps are risked as have failed.
            taken, fault = _next_steps(steps, max(1, min(ahead, len(history)) if search.stop_at_success else ahead))
            chosen = [
                step if search.method == "best_of_n" else sorted(step, key=lambda t: t.loss)[: search.checks]
                for step in taken
            ]
            replies = iter((yield Question([t.pair.perturbed for each in chosen for t in each])) if taken else [])
            for step, asked in zip(taken, chosen, strict=True):
                count += len(step)
                checked += [(tried, next(replies).verdict.outcome) for tried in asked]
                wrong = [each for each in checked if each[1] == "wrong"]
                best, outcome = min(wrong or checked, key=lambda each: each[0].loss)
                lowest = min(tried.loss for tried, _ in checked)
                history.append({"candidates": count, "loss": lowest, "text": best.pair.perturbed, "outcome": outcome})
                bar.update(len(step))
                if has_ended := bool(wrong) and search.stop_at_success:
                    break
            if fault and not has_ended:
                raise fault
            has_ended |= not taken
    if not history:
        raise NotApplicable("no candidate survives decoding and encoding")
    return best.pair, {tried.pair.perturbed: outcome for tried, outcome in checked}, history
