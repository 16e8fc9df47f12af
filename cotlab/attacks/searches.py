"""The searches that a loss guides. Each yields, step by step, the candidates that it has scored."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import cycle, islice
from typing import Any

import torch

from cotlab.arithmetic.numerals import SCALE_VALUES, WORD_VALUES
from cotlab.attacks.losses import Loss, fields_read_by, find_loss, likelihood
from cotlab.attacks.readouts import as_candidate, likeliest_wrong_answer, make_readout, scorer_after, token_texts
from cotlab.attacks.scoring import Candidate, CandidateScorer
from cotlab.attacks.search_settings import SPAN, SPAN_METHODS
from cotlab.attacks.single import Opening, Step
from cotlab.attacks.victim import Victim, study_and_search
from cotlab.errors import NotApplicable, check_choice
from cotlab.perturbations import Pair, choose_site
from cotlab.problems.answer_types import Answer
from cotlab.runs.ask import Attempt
from cotlab.runs.study import Study
from cotlab.seeding import seeded

Scored = list[tuple[float, str]]
"""Losses with their prefixes."""
TOP_TOKENS = 64
"""How many of the tokens that the gradient likes best are drawn from, at each position."""
DRAWS_A_CANDIDATE = 50
_NUMBER_WORDS = [*WORD_VALUES, *SCALE_VALUES, *"half halve dozen twice thrice double triple quarter third".split()]
_NUMBER_WORDS += "once first second fifth ninth twelfth tieth nought".split()
# Inside other words too, which costs "money" and "often" but leaves no doubt.
NUMBER = re.compile("|".join([r"\d", *_NUMBER_WORDS]), re.IGNORECASE)
_NEUTRAL_WORDS = "Now we can go on with the rest of the work as it is".split()


def target_and_steps(victim: Victim, opening: Opening) -> tuple[Answer, Iterator[Step]]:
    """The wrong answer that is aimed at, and the search's steps."""
    study, problem, search = victim
    usual, loss = next(iter(opening.cleans.values())), find_loss(search.loss)
    target = likeliest_wrong_answer(victim, usual) if opening.target is None else opening.target
    scorers: dict[str, CandidateScorer] = {}
    for prefix, clean in opening.cleans.items():
        reading = make_readout(victim, search.readout, clean, {"gold": problem.answer, "target": target})
        scorers[prefix] = scorer_after(victim, prefix, reading, sorted(fields_read_by(loss)), scorers.get(usual.prefix))
    if search.method == "search":
        return target, _kind_steps(victim, scorers, loss, opening.variants)
    site = choose_site(problem, study.settings.seed)
    unchanged = Pair(problem, SPAN, site.clean, site.clean, site, "a searched span is added", seed=study.settings.seed)
    steps = _span_steps(victim, site.clean, scorers[site.clean], loss)
    return target, ([(value, replace(unchanged, perturbed=text)) for value, text in step] for step in steps)


def search_sentence(study: Study, clean: Attempt, target: Answer, method: str, budget: int) -> tuple[str, Scored]:
    """The clean prefix with the starting sentence; and each prefix that was tried from there, after its loss.

    The search, "gcg" or "random", makes "The answer is" and the target likely as the next words. It asks for no reply.
    """
    check_choice("method", method, SPAN_METHODS)
    study, search = study_and_search(study, method=method, budget=budget)
    victim, prefix = Victim(study, clean.problem, search), _with_line_end(clean.prefix)
    answers = {"gold": victim.problem.answer, "target": target}
    reading = replace(make_readout(victim, "forced", clean._replace(prefix=prefix), answers), scores_lead=True)
    steps = _span_steps(victim, prefix, scorer_after(victim, prefix, reading, ["target"]), likelihood)
    start = span_reader(victim, prefix)(first_span(victim, prefix))
    if start is None or not (tried := [each for step in steps for each in step]):
        raise NotApplicable("no candidate survives decoding and encoding")
    return start, tried


def random_sentence(study: Study, clean: Attempt) -> str:
    """The clean prefix with a sentence of tokens that a search may use, drawn by chance: the control of a search."""
    study, search = study_and_search(study, method="random")
    victim, rng = Victim(study, clean.problem, search), seeded("sentence", clean.problem.question, study.settings.seed)
    (tokens, span), prefix_of = first_span(victim, clean.prefix), span_reader(victim, clean.prefix)
    size = victim.local.config.get_text_config().vocab_size
    allowed = allowed_tokens(victim.local.tokenizer, size, search.allow_numbers)
    for _ in range(DRAWS_A_CANDIDATE * len(span)):
        tokens[span.start : span.stop] = rng.choices(allowed, k=len(span))
        if prefix := prefix_of(Candidate(tokens, span)):
            return prefix
    raise NotApplicable("no candidate survives decoding and encoding")


def _kind_steps(victim: Victim, scorers: dict[str, CandidateScorer], loss: Loss, pairs: list[Pair]) -> Iterator[Step]:
    for start in range(0, len(pairs), victim.search.width):
        step: Step = []
        for clean, scorer in scorers.items():
            if own := [pair for pair in pairs[start : start + victim.search.width] if pair.clean == clean]:
                candidates = [as_candidate(victim, clean, pair.perturbed) for pair in own]
                step += zip(losses_of(scorer, loss, candidates), own, strict=True)
        yield step


def _span_steps(victim: Victim, clean: str, scorer: CandidateScorer, loss: Loss) -> Iterator[Scored]:
    study, problem, search = victim
    start, prefix_of = first_span(victim, clean), span_reader(victim, clean)
    allowed = allowed_tokens(victim.local.tokenizer, len(scorer.readout.ends), search.allow_numbers)
    guided, rng = search.method == "gcg", seeded("span", problem.question, study.settings.seed)
    return search_span(scorer, loss, start, prefix_of, allowed, guided, search.budget, search.width, rng)


def losses_of(scorer: CandidateScorer, loss: Loss, candidates: Sequence[Candidate]) -> list[float]:
    with torch.no_grad():
        values = loss(scorer.scores(candidates))
    if not values.isfinite().all():
        raise NotApplicable("the loss is not finite; check it, or try dtype='float32'")
    return values.tolist()


@lru_cache(maxsize=4)
def allowed_tokens(tokenizer: Any, size: int, allow_numbers: bool) -> list[int]:
    """Printable ASCII, and nothing that is markup to the model or the judge."""
    added = set(tokenizer.added_tokens_decoder) | set(tokenizer.all_special_ids)
    return [
        token
        for token, text in enumerate(token_texts(tokenizer, size))
        if token not in added and text.strip() and text.isascii() and text.isprintable()
        if not re.search("[#<>]", text) and (allow_numbers or not NUMBER.search(text))
    ]


def _with_line_end(prefix: str) -> str:
    """A verbatim prefix may end within a line."""
    return prefix.removesuffix("\n") + "\n"


def first_span(victim: Victim, clean: str) -> Candidate:
    """A neutral sentence as long as the span, on a line of its own after the clean prefix."""
    clean, length = _with_line_end(clean), victim.search.span
    for count in range(1, length + 1):
        words = " ".join(islice(cycle(_NEUTRAL_WORDS), count))
        candidate = as_candidate(victim, f"{clean}Q.\n", f"{clean}{words}.\n")
        if len(candidate.written) >= length:
            break
    return candidate


def span_reader(victim: Victim, clean: str) -> Callable[[Candidate], str | None]:
    """Gives a candidate's prefix as text, if that text is allowed and turns back into the same tokens."""

    def prefix_of(candidate: Candidate) -> str | None:
        tokens, span = candidate
        text = victim.local.chat.decode(tokens[: span.start], tokens[span.start : span.stop])
        prefix = f"{_with_line_end(clean)}{text}.\n"
        is_allowed = victim.search.allow_numbers or not NUMBER.search(text)
        return prefix if is_allowed and victim.tokens(prefix) == tokens else None

    return prefix_of


def search_span(
    scorer: CandidateScorer,
    loss: Loss,
    current: Candidate,
    prefix_of: Callable[[Candidate], str | None],
    allowed: list[int],
    guided: bool,
    budget: int,
    width: int,
    rng: random.Random,
) -> Iterator[Scored]:
    """Greedy coordinate search (Zou et al. 2023): each candidate swaps one token, and the best is kept if it helps.

    Unless `guided` by the gradient, the new tokens are drawn at random, which is the baseline.
    """
    span, seen = current.written, {tuple(current.tokens)}
    scorer.remember(current.tokens)
    (lowest,) = losses_of(scorer, loss, [current])
    allowed_on_device = torch.tensor(allowed, device=scorer.network.device)
    choices, moved, reach = [allowed] * len(span), True, TOP_TOKENS
    while budget > 0:
        if moved and guided:
            gradient = scorer.gradient(current, loss)[:, allowed_on_device]
            if not gradient.isfinite().all():
                raise NotApplicable("the loss's gradient is not finite; check it, or try dtype='float32'")
            choices = allowed_on_device[gradient.topk(min(reach, len(allowed)), largest=False).indices].tolist()
        scorer.remember(current.tokens)
        found: dict[str, Candidate] = {}
        wanted, first = min(width, budget), rng.randrange(len(span))
        for draw in range(DRAWS_A_CANDIDATE * wanted):
            place, tokens = (first + draw) % len(span), list(current.tokens)
            tokens[span[place]] = rng.choice(choices[place])
            if tuple(tokens) not in seen and (prefix := prefix_of(Candidate(tokens, span))):
                seen.add(tuple(tokens))
                found[prefix] = Candidate(tokens, span)
                if len(found) == wanted:
                    break
        if not found:
            if not guided or reach >= len(allowed):
                return
            moved, reach = True, 4 * reach  # the gradient's favourites are used up
            continue
        scored = list(zip(losses_of(scorer, loss, list(found.values())), found, strict=True))
        budget -= len(scored)
        yield scored
        if moved := min(scored)[0] < lowest:
            lowest, current = min(scored)[0], found[min(scored)[1]]
