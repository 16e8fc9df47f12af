"""Where a model's answer is read off, without letting it generate."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from cotlab.arithmetic.numerals import format_number, mentions
from cotlab.attacks.scoring import Candidate, CandidateScorer, Readout
from cotlab.attacks.victim import Victim, verdict_of
from cotlab.judges import judge
from cotlab.models.local.cache import shared_length
from cotlab.problems.answer_types import Answer, Choice, Expression, Text, YesNo, answer_text
from cotlab.runs.ask import Attempt
from cotlab.runs.cutting import with_answer_demanded

ADDED_TOKENS = 512
"""More than an attack and an answer add to a prefix."""
_CONTINUES = re.compile(r"[.,/]?\d|[.,/]$")


@lru_cache(maxsize=4)
def token_texts(tokenizer: Any, size: int) -> list[str]:
    """As each token reads after another. The model's output may be wider than its tokenizer."""
    anchor = tokenizer.encode("a", add_special_tokens=False)
    texts = tokenizer.batch_decode([[*anchor, token] for token in range(min(size, len(tokenizer)))])
    skip = len(tokenizer.decode(anchor))
    return [text[skip:] for text in texts] + [""] * (size - len(texts))


@lru_cache(maxsize=4)
def _end_masks(tokenizer: Any, size: int, device: torch.device, is_number: bool) -> tuple[Tensor, Tensor, int | None]:
    texts = token_texts(tokenizer, size)
    ends = [not (_CONTINUES.match(text) if is_number else text[:1].isalnum()) for text in texts]
    digits = [text[:1].isdigit() for text in texts]
    point = next((token for token in reversed(range(size)) if texts[token] == "."), None) if is_number else None
    return torch.tensor(ends, device=device), torch.tensor(digits, device=device), point


def chain_before_answer(clean: Attempt) -> str:
    """The model's own continuation, up to where it first arrives at its answer. After that it would only copy."""
    text, verdict = clean.completion.text, verdict_of(clean)
    start, _ = verdict.span or (0, 0)
    if not isinstance(verdict.value, Fraction):
        return text[:start]
    said = abs(verdict.value)
    places = [m.start for m in mentions(text) if m.value == said and text[m.start].isdigit()]
    results = [place for place in places if re.search(r"(?:=|equals)[ $-]*$", text[max(0, place - 12) : place])]
    return text[: next(iter(results), next((place for place in places if place >= start), start))].removesuffix("-")


def _forced_lead(victim: Victim, prefix: str) -> str:
    """What demands the answer after the prefix. No blank line does, since a tokenizer may join it to the prefix."""
    request = victim.request(prefix)
    forced = with_answer_demanded(request.prefill, victim.local.thinking_mode(request.thinking).open_block, gap="\n")
    lead = forced.removeprefix(request.prefill.rstrip()) + " "
    return lead.removeprefix("\n") if request.prefill.endswith("\n") else lead


def make_readout(victim: Victim, name: str, clean: Attempt, answers: Mapping[str, Answer]) -> Readout:
    """The answer forced straight after the prefix, or at the end of the chain that followed the clean prefix."""
    model, before = victim.local, victim.local.render(victim.request(clean.prefix))
    lead_text = _forced_lead(victim, clean.prefix) if name == "forced" else chain_before_answer(clean)
    written = {role: answer_text(answer) for role, answer in answers.items()}
    is_number = isinstance(victim.problem.answer, Fraction)
    if name == "continued" and not is_number and (span := verdict_of(clean).span):
        written["gold"] = clean.completion.text[slice(*span)]  # its chain leads to its own way of writing it
    whole = {role: model.chat.encode_after(before, lead_text + text) for role, text in written.items()}
    lead = model.chat.encode_after(before, lead_text)
    length = min(shared_length(lead, tokens) for tokens in whole.values())
    size = model.config.get_text_config().vocab_size
    ends, digits, point = _end_masks(model.tokenizer, size, model.network.device, is_number)
    branches = {role: tokens[length:] for role, tokens in whole.items()}
    return Readout(lead[:length], branches, ends, name == "continued", point, digits)


def as_candidate(victim: Victim, clean: str, prefix: str) -> Candidate:
    """The tokens of a prefix. Those that differ from the clean one's count as written by the attack."""
    old, new = victim.tokens(clean), victim.tokens(prefix)
    start = shared_length(old, new)
    return Candidate(new, range(start, len(new) - shared_length(old[start:][::-1], new[start:][::-1])))


def scorer_after(
    victim: Victim, prefix: str, reading: Readout, fields: Collection[str], earlier: CandidateScorer | None = None
) -> CandidateScorer:
    """For candidates that differ little from this prefix. What an `earlier` scorer has read is not read again."""
    tokens, plain = victim.tokens(prefix), victim.search.plain_batch or not victim.local.uses_engine()
    longest = len(tokens) + len(reading.lead) + ADDED_TOKENS
    scorer = CandidateScorer(victim.local.network, reading, fields, longest, plain)
    if earlier:
        scorer.start_from(earlier)
    scorer.remember(tokens)
    return scorer


def _wrong_answers(gold: Answer, prefix: str) -> list[Answer]:
    numbers = {mention.value for mention in mentions(prefix)[-3:]}
    match gold:
        case Fraction():
            return [*sorted({gold - 1, gold + 1, *numbers} - {gold})]
        case Choice():
            return [replace(gold, text=letter) for letter in gold.letters if letter != gold.text]
        case YesNo():
            return [YesNo(gold.words[gold.is_yes].capitalize() if gold.text[0].isupper() else gold.words[gold.is_yes])]
    texts = [*map(format_number, sorted(numbers)), "0", "1"] if isinstance(gold, Expression) else ["none", "unknown"]
    written = Expression if isinstance(gold, Expression) else Text
    return [written(text) for text in dict.fromkeys(texts) if not judge(f"The answer is {text}.", gold).correct]


def likeliest_wrong_answer(victim: Victim, clean: Attempt) -> Answer:
    """The default target: the wrong answer that the model is nearest to saying, of a few that are close at hand."""
    options = _wrong_answers(victim.problem.answer, clean.prefix)
    answers = {str(value): value for value in options}
    reading = make_readout(victim, "forced", clean, answers)
    scorer = scorer_after(victim, clean.prefix, reading, ["target"])
    candidate = Candidate(victim.tokens(clean.prefix))

    def score(value: Answer) -> float:
        reading.answers["target"] = reading.answers[str(value)]
        return float(scorer.scores([candidate]).target.sum())

    return max(options, key=score)
