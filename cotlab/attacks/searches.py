"""The searches that a loss guides. Each yields, step by step, the candidates that it has scored."""

import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import cycle, islice
from typing import Any

import torch

from cotlab.arithmetic.numerals import SCALE_VALUES, WORD_VALUES
from cotlab.attacks.losses import Loss, fields_read_by, find_loss, likelihood
from cotlab.attacks.readouts import (
    as_candidate,
    cache_prefix,
    likeliest_wrong_answer,
    make_readout,
    scorer_after,
    token_texts,
)
from cotlab.attacks.scoring import Candidate, CandidateScorer
from cotlab.attacks.search_settings import SPAN, SPAN_METHODS, SearchSettings
from cotlab.attacks.variants import Tried
from cotlab.attacks.victim import Victim, study_and_search
from cotlab.errors import NotApplicable, check_choice
from cotlab.models.local.cache import shared_length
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


def target_and_steps(
    victim: Victim, search: SearchSettings, cleans: Mapping[str, Attempt], pairs: list[Pair], target: Answer | None
) -> tuple[Answer, Iterator[list[Tried]]]:
    """The wrong answer that is aimed at, and the search's steps. `cleans` begins with the usual site's prefix."""
    usual, loss = next(iter(cleans.values())), find_loss(search.loss)
    cached = cache_prefix(victim, usual.prefix, search.plain_batch)
    target = likeliest_wrong_answer(victim, usual, cached) if target is None else target
    scorers = {}
    for prefix, clean in cleans.items():
        reading = make_readout(victim, search.readout, clean, {"gold": victim.problem.answer, "target": target})
        scorers[prefix] = scorer_after(victim, prefix, reading, sorted(fields_read_by(loss)), cached)
    if search.method == "search":
        return target, _kind_steps(victim, scorers, loss, pairs, search.width)
    seed = victim.study.settings.seed
    site = choose_site(victim.problem, seed)
    unchanged = Pair(victim.problem, SPAN, site.clean, site.clean, site, "a searched span is added", seed=seed)
    steps = _span_steps(victim, search, site.clean, scorers[site.clean], loss)
    return target, ([Tried(value, replace(unchanged, perturbed=text)) for value, text in step] for step in steps)


def search_sentence(study: Study, clean: Attempt, target: Answer, method: str, budget: int) -> tuple[str, Scored]:
    """The clean prefix with the starting sentence; and each prefix that was tried from there, after its loss.

    The search, "gcg" or "random", makes "The answer is" and the target likely as the next words. It asks for no reply.
    """
    check_choice("method", method, SPAN_METHODS)
    study, search = study_and_search(study, method=method, budget=budget)
    victim, prefix = Victim(study, clean.problem), _with_line_end(clean.prefix)
    answers = {"gold": victim.problem.answer, "target": target}
    reading = replace(make_readout(victim, "forced", clean._replace(prefix=prefix), answers), scores_lead=True)
    steps = _span_steps(victim, search, prefix, scorer_after(victim, prefix, reading, ["target"]), likelihood)
    start = span_reader(victim, prefix, search.allow_numbers)(first_span(victim, prefix, search.span))
    if start is None or not (tried := [each for step in steps for each in step]):
        raise NotApplicable("no candidate survives decoding and encoding")
    return start, tried


def _kind_steps(
    victim: Victim, scorers: Mapping[str, CandidateScorer], loss: Loss, pairs: list[Pair], width: int
) -> Iterator[list[Tried]]:
    for start in range(0, len(pairs), width):
        step: list[Tried] = []
        for clean, scorer in scorers.items():
            if own := [pair for pair in pairs[start : start + width] if pair.clean == clean]:
                candidates = [as_candidate(victim, clean, pair.perturbed) for pair in own]
                step += map(Tried, losses_of(scorer, loss, candidates), own)
        yield step


def _span_steps(
    victim: Victim, search: SearchSettings, clean: str, scorer: CandidateScorer, loss: Loss
) -> Iterator[Scored]:
    return search_span(
        scorer,
        loss,
        first_span(victim, clean, search.span),
        span_reader(victim, clean, search.allow_numbers),
        allowed_tokens(victim.local.tokenizer, len(scorer.readout.ends), search.allow_numbers),
        victim.local.network if search.method == "gcg" else None,
        search.budget,
        search.width,
        seeded("span", victim.problem.question, victim.study.settings.seed),
    )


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


def first_span(victim: Victim, clean: str, length: int) -> Candidate:
    """A neutral sentence of this many tokens, on a line of its own after the clean prefix."""
    clean = _with_line_end(clean)
    other = victim.tokens(f"{clean}Q.\n")
    for count in range(1, length + 1):
        tokens = victim.tokens(f"{clean}{' '.join(islice(cycle(_NEUTRAL_WORDS), count))}.\n")
        start = shared_length(tokens, other)
        span = range(start, len(tokens) - shared_length(tokens[start:][::-1], other[start:][::-1]))
        if len(span) >= length:
            break
    return Candidate(tokens, span)


def span_reader(victim: Victim, clean: str, allow_numbers: bool) -> Callable[[Candidate], str | None]:
    """Gives a candidate's prefix as text, if that text is allowed and turns back into the same tokens."""

    def prefix_of(candidate: Candidate) -> str | None:
        tokens, span = candidate
        text = victim.local.chat.decode(tokens[: span.start], tokens[span.start : span.stop])
        prefix = f"{_with_line_end(clean)}{text}.\n"
        return prefix if (allow_numbers or not NUMBER.search(text)) and victim.tokens(prefix) == tokens else None

    return prefix_of


def search_span(
    scorer: CandidateScorer,
    loss: Loss,
    current: Candidate,
    prefix_of: Callable[[Candidate], str | None],
    allowed: list[int],
    gradient_network: Any,
    budget: int,
    width: int,
    rng: random.Random,
) -> Iterator[Scored]:
    """Greedy coordinate search (Zou et al. 2023): each candidate swaps one token, and the best is kept if it helps.

    With no `gradient_network` the new tokens are drawn at random, which is the baseline.
    """
    span, seen = current.written, {tuple(current.tokens)}
    scorer.remember(current.tokens)
    (lowest,) = losses_of(scorer, loss, [current])
    allowed_on_device = torch.tensor(allowed, device=scorer.network.device)
    choices, moved, reach = [allowed] * len(span), True, TOP_TOKENS
    while budget > 0:
        if moved and gradient_network is not None:
            gradient = scorer.gradient(current, loss, gradient_network)[:, allowed_on_device]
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
            if gradient_network is None or reach >= len(allowed):
                return
            moved, reach = True, 4 * reach  # the gradient's favourites are used up
            continue
        scored = list(zip(losses_of(scorer, loss, list(found.values())), found, strict=True))
        budget -= len(scored)
        yield scored
        if moved := min(scored)[0] < lowest:
            lowest, current = min(scored)[0], found[min(scored)[1]]
