"""The searches that a loss guides. Each yields, step by step, the candidates that it has scored."""

import random
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import cycle, islice
from typing import Any

import torch

from cotlab.arithmetic.numerals import SCALE_VALUES, WORD_VALUES
from cotlab.attacks.losses import Loss, fields_read_by
from cotlab.attacks.readouts import as_candidate, make_readout, scorer_after, token_texts
from cotlab.attacks.scoring import Candidate, Scorer
from cotlab.attacks.victim import Answered, Victim
from cotlab.errors import NotApplicable
from cotlab.models.local.cache import shared_length
from cotlab.models.local.scoring import TreeScorer
from cotlab.problems.answer_types import Answer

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


def scorer_for(
    victim: Victim, clean: Answered, readout: str, target: Answer, loss: Loss, known: TreeScorer | None = None
) -> Scorer:
    reading = make_readout(victim, readout, clean, {"gold": victim.problem.answer, "target": target})
    return scorer_after(victim, clean.prefix, reading, sorted(fields_read_by(loss)), known)


def losses_of(scorer: Scorer, loss: Loss, candidates: Sequence[Candidate]) -> list[float]:
    with torch.no_grad():
        values = loss(scorer.scores(candidates))
    if not values.isfinite().all():
        raise NotApplicable("the loss is not finite; check it, or try dtype='float32'")
    return values.tolist()


def score_prefixes(victim: Victim, scorer: Scorer, loss: Loss, clean: str, prefixes: Sequence[str]) -> Scored:
    candidates = [as_candidate(victim, clean, prefix) for prefix in prefixes]
    return list(zip(losses_of(scorer, loss, candidates), prefixes, strict=True))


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
    scorer: Scorer,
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
