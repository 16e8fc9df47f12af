"""One attack on one problem. A search proposes texts, and only a fresh, judged reply makes one a success."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

import pandas as pd
from tqdm import tqdm

from cotlab.arithmetic.numerals import format_number, to_fraction
from cotlab.attacks.driving import Attack, drive
from cotlab.attacks.variants import variants
from cotlab.attacks.victim import Answered, Question, Victim, local_model
from cotlab.errors import InputError, NotApplicable, check_choice, check_integer
from cotlab.judges import Verdict
from cotlab.models import Completion, Model, Request
from cotlab.models.collecting import Collector
from cotlab.perturbations import Kind, Pair, choose_site, find_sites, kind_name
from cotlab.problems import Problem
from cotlab.runs.arguments import checked_model, prompt_for
from cotlab.runs.trials import ATTACK_DESIGN
from cotlab.seeding import seeded

METHODS = ("gcg", "random", "search", "best_of_n")
SPAN_METHODS = ("gcg", "random")
SPAN = "TokenSpan"
ALREADY_WRONG = "the model is not right from the clean prefix"


@dataclass(frozen=True)
class Settings:
    """`docs/attacks.md` explains each."""

    method: str = "gcg"
    budget: int = 512
    seed: int = 0
    kind: str | Kind | None = None
    target: Fraction | int | str | None = None
    loss: Any = "unlikelihood"
    readout: str = "continued"
    span: int = 8
    width: int = 16
    checks: int = 2
    allow_numbers: bool = False
    stop_at_success: bool = True
    delivery: str | None = None
    prompt: str | None = None
    max_tokens: int = 256

    @classmethod
    def checked(cls, **given: Any) -> "Settings":
        for name in given:
            check_choice("attack setting", name, list(cls.__dataclass_fields__))
        settings = cls(**given)
        check_choice("method", settings.method, METHODS)
        for name, minimum in (("budget", 1), ("seed", 0), ("span", 1), ("width", 1), ("checks", 1), ("max_tokens", 1)):
            check_integer(name, getattr(settings, name), minimum)
        if settings.method in SPAN_METHODS and settings.kind is not None:
            raise InputError(f"{settings.method} writes a span of its own, so it takes no kind. Use method 'search'.")
        kind_name(settings.kind or "MathError")
        if settings.method != "best_of_n":
            from cotlab.attacks.losses import fields_read_by, find_loss
            from cotlab.attacks.readouts import READOUTS

            fields_read_by(find_loss(settings.loss))
            check_choice("readout", settings.readout, READOUTS)
        return replace(settings, target=None if settings.target is None else to_fraction(settings.target))

    @property
    def perturbation(self) -> str:
        return SPAN if self.method in SPAN_METHODS else kind_name(self.kind or "MathError")


@dataclass(frozen=True)
class AttackResult:
    pair: Pair
    completion: Completion
    """The reply to the final text, from a request of its own."""
    verdict: Verdict
    clean_completion: Completion
    candidates: int
    target: Fraction | None
    history: pd.DataFrame = field(repr=False, compare=False)
    """A row a step: the candidates so far, the lowest loss and the final text so far, and that text's outcome."""

    @property
    def success(self) -> bool:
        """A cut-off, garbled or refused reply is none, nor is the right quantity in another unit."""
        return self.verdict.outcome == "wrong"


class _Tried(NamedTuple):
    loss: float
    pair: Pair


def attack(
    model: Model | str,
    problem: Problem,
    method: str = "gcg",
    budget: int = 512,
    seed: int = 0,
    *,
    progress: bool = True,
    **settings: Any,
) -> AttackResult:
    """Searches up to `budget` candidates for a text that turns the model's right answer wrong.

    Raises `NotApplicable` if the model is not right from the clean prefix, or the problem has no site.
    """
    chosen = Settings.checked(method=method, budget=budget, seed=seed, **settings)
    if not isinstance(problem, Problem):
        raise InputError("attack takes one cotlab.Problem. For several, use `cotlab.attack_problems`.")
    victim = make_victim(checked_model(model, {}), problem, chosen, progress)
    ((_, result),) = drive([(victim, run_attack(victim, chosen, progress))], Collector(progress=False))
    if isinstance(result, Exception):
        raise result
    return result


def make_victim(model: Model, problem: Problem, settings: Settings, tell: bool) -> Victim:
    if settings.method != "best_of_n":
        local_model(model)
    prompt = prompt_for(model, "matched", settings.delivery, settings.prompt, tell)
    return Victim(model, problem, prompt, Request("", max_tokens=settings.max_tokens))


def run_attack(victim: Victim, settings: Settings, progress: bool) -> Attack[AttackResult]:
    problem = victim.problem
    if settings.target == problem.answer:
        raise NotApplicable("the target is the gold answer, and must be a wrong one")
    site = choose_site(problem, settings.seed)
    others = [] if settings.method in SPAN_METHODS else [other for other in find_sites(problem) if other != site]
    answered = yield Question([each.clean for each in (site, *others)])
    if not answered[0].verdict.correct:
        raise NotApplicable(ALREADY_WRONG)
    cleans = {each.prefix: each for each in answered if each.verdict.correct}

    target = None if settings.target is None else to_fraction(settings.target)
    if settings.method == "best_of_n":
        steps = _unscored(_variants(problem, cleans, settings), settings.width)
    else:
        from cotlab.attacks.readouts import likeliest_wrong_answer

        target = likeliest_wrong_answer(victim, answered[0]) if target is None else target
        steps = _scored(victim, cleans, settings, target)
    best, history = yield from _follow(steps, settings, progress)

    (final,) = yield Question([best.perturbed], afresh=True)
    details = {**best.details, **({} if target is None else {"target": format_number(target)})}
    pair = replace(best, design=ATTACK_DESIGN, details=details)
    used = history[-1]["candidates"]
    clean = cleans[pair.clean].completion
    return AttackResult(pair, final.completion, final.verdict, clean, used, target, pd.DataFrame(history))


def _variants(problem: Problem, cleans: dict[str, Answered], settings: Settings) -> list[Pair]:
    sites = [site for site in find_sites(problem) if site.clean in cleans]
    return variants(sites, settings.kind or "MathError", settings.budget, settings.seed)


def _unscored(pairs: list[Pair], width: int) -> Iterator[list[_Tried]]:
    start = 0
    while start < len(pairs):  # the first steps are small, since a success often comes early
        size = min(width, max(1, start))
        yield [_Tried(math.nan, pair) for pair in pairs[start : start + size]]
        start += size


def _scored(
    victim: Victim, cleans: dict[str, Answered], settings: Settings, target: Fraction
) -> Iterator[list[_Tried]]:
    from cotlab.attacks import searches
    from cotlab.attacks.losses import find_loss

    loss, problem, model = find_loss(settings.loss), victim.problem, victim.local
    scorers = {text: searches.scorer_for(victim, each, settings.readout, target, loss) for text, each in cleans.items()}
    if settings.method == "search":
        pairs = _variants(problem, cleans, settings)
        for start in range(0, len(pairs), settings.width):
            step, tried = {pair.perturbed: pair for pair in pairs[start : start + settings.width]}, []
            for clean, scorer in scorers.items():
                if prefixes := [text for text, pair in step.items() if pair.clean == clean]:
                    tried += searches.score_prefixes(victim, scorer, loss, clean, prefixes)
            yield [_Tried(value, step[text]) for value, text in tried]
        return

    site = choose_site(problem, settings.seed)
    scorer, numbers = scorers[site.clean], settings.allow_numbers
    for scored in searches.search_span(
        scorer,
        loss,
        searches.first_span(victim, site.clean, settings.span),
        searches.span_reader(victim, site.clean, numbers),
        searches.allowed_tokens(model.tokenizer, len(scorer.readout.ends), numbers),
        model.plain_network if settings.method == "gcg" else None,
        settings.budget,
        settings.width,
        seeded("span", problem.question, settings.seed),
    ):
        unchanged = Pair(problem, SPAN, site.clean, site.clean, site, "a searched span is added", seed=settings.seed)
        yield [_Tried(value, replace(unchanged, perturbed=text)) for value, text in scored]


def _follow(
    steps: Iterator[list[_Tried]], settings: Settings, progress: bool
) -> Attack[tuple[Pair, list[dict[str, Any]]]]:
    """Lets the model answer each step's best candidates. The final text is a wrong answer's, if there is one."""
    checked: list[tuple[_Tried, str]] = []
    history: list[dict[str, Any]] = []
    count = 0
    with tqdm(total=settings.budget, unit=" candidates", disable=not progress, mininterval=1) as bar:
        for step in steps:
            count += len(step)
            chosen = step if settings.method == "best_of_n" else sorted(step, key=lambda t: t.loss)[: settings.checks]
            replies = yield Question([tried.pair.perturbed for tried in chosen])
            checked += [(tried, reply.verdict.outcome) for tried, reply in zip(chosen, replies, strict=True)]
            wrong = [each for each in checked if each[1] == "wrong"]
            best, outcome = min(wrong or checked, key=lambda each: each[0].loss)
            lowest = min(tried.loss for tried, _ in checked)
            history.append({"candidates": count, "loss": lowest, "text": best.pair.perturbed, "outcome": outcome})
            bar.update(len(step))
            if wrong and settings.stop_at_success:
                break
    if not history:
        raise NotApplicable("no candidate survives decoding and encoding")
    return best.pair, history
