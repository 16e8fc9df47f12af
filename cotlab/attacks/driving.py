"""Advances attacks side by side. Each needs only a few replies at a time, and a model gives many almost as fast."""

from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from typing import TypeVar

from cotlab.attacks.victim import Answered, Question, RequestFailed, Victim
from cotlab.errors import NotApplicable
from cotlab.models import Completion
from cotlab.models.collecting import Collector

Result = TypeVar("Result")
Attack = Generator[Question, list[Answered], Result]
SIDE_BY_SIDE = 16
"""More would be a little faster, and would lose more work to an interruption."""


def drive(
    attacks: Sequence[tuple[Victim, Attack[Result]]], collector: Collector
) -> Iterator[tuple[int, Result | NotApplicable | RequestFailed]]:
    """Yields `(index, result)` as attacks end, or the reason why one has none. All are on one model."""
    unstarted = iter(range(len(attacks)))
    ready: dict[int, list[tuple[str, Completion]] | None] = {}
    while ready := ready | dict.fromkeys(islice(unstarted, SIDE_BY_SIDE - len(ready))):
        asking: dict[int, Question] = {}
        for index, replies in ready.items():
            victim, attack = attacks[index]
            try:
                asking[index] = next(attack) if replies is None else attack.send([victim.judged(*r) for r in replies])
            except StopIteration as end:
                yield index, end.value
            except (NotApplicable, RequestFailed) as reason:
                yield index, reason
        ready = {}
        for afresh in (False, True):
            own = {index: question.prefixes for index, question in asking.items() if question.afresh == afresh}
            requests = [attacks[index][0].request(prefix) for index, prefixes in own.items() for prefix in prefixes]
            if requests:
                model = attacks[0][0].model
                completions = iter(model.complete(requests) if afresh else collector.collect(model, requests))
                collector.raise_if_stopped()
                ready |= {index: [(prefix, next(completions)) for prefix in own[index]] for index in own}
