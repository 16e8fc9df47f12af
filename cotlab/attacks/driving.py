"""Advances attacks side by side. Each needs only a few replies at a time, and a model gives many almost as fast."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from cotlab.attacks.search_settings import Search
from cotlab.attacks.victim import Answered, Question, RequestFailed, Victim, local_model
from cotlab.errors import InputError, NotApplicable
from cotlab.judges import JUDGES
from cotlab.problems import Problem
from cotlab.runs.ask import Attempt, Start, answer, plan
from cotlab.runs.attack_verdicts import attack_verdict
from cotlab.runs.language import check_english
from cotlab.runs.settings import QUICK_MAX_TOKENS
from cotlab.runs.study import Study

Result = TypeVar("Result")
Attack = Generator[Question, list[Answered], Result]
SIDE_BY_SIDE = 16
"""More would be a little faster, and would lose more work to an interruption."""
FULL_BATCH = 16
"""A local model gives this many replies in little more time than two."""


class Driver:
    """Puts the questions of attacks on one model to `ask`."""

    def __init__(self, study: Study, search: Search) -> None:
        self.study = study.settled(brief_reply=QUICK_MAX_TOKENS)
        self.model, self.settings, self.judge = study.model, self.study.settings, study.judge
        self.collector = study.collector
        self.collector.progress = False  # the attacks have a bar of their own
        self._scores = search.method != "best_of_n"
        if self._scores:
            local_model(self.model)
        if search.method == "gcg" and str(getattr(self.model, "dtype", "")) == "torch.int8":
            raise InputError(
                "gcg needs gradients, and dtype='int8' has none. Use another dtype, or the method 'random'."
            )
        is_free = self.judge in JUDGES.values() and self.settings.max_total_tokens is None
        self._batch, self._running = FULL_BATCH if is_free and self._scores else 0, 1

    def spare_replies(self) -> int:
        """How many replies an attack may now ask for that it might not need. None if they cost more than time."""
        return self._batch // self._running

    def victim(self, problem: Problem) -> Victim:
        return Victim(self.model, problem, self.settings.wording, self.settings.decoding)

    def starts(self, problem: Problem, question: Question) -> list[Start]:
        """A confirming reply has a key of its own, so that the search's reply to the same text is not taken for it.

        With sampling it is also another draw. The same one would confirm whatever went wrong by chance.
        """
        starts = [Start(problem, prefix) for prefix in question.prefixes]
        if question.afresh and self.settings.temperature:
            request = self.victim(problem).request
            starts = [start._replace(request=replace(request(start.prefix), sample=1)) for start in starts]
        return plan(self.model, starts, self.settings, tag="afresh" if question.afresh else "")

    def drive(
        self, attacks: Sequence[tuple[Problem, Attack[Result]]]
    ) -> Iterator[tuple[int, Result | NotApplicable | RequestFailed]]:
        """Yields `(index, result)` as attacks end, or the reason why one has none."""
        check_english((problem for problem, _ in attacks), self.judge)
        with self._sharing_cores() as adjust_threads:
            yield from self._drive(attacks, adjust_threads)

    def _sharing_cores(self) -> AbstractContextManager[Callable[[], None]]:
        if not self._scores:
            return nullcontext(lambda: None)
        from cotlab.models.local import hardware

        return hardware.sharing_cores()

    def _drive(
        self, attacks: Sequence[tuple[Problem, Attack[Result]]], adjust_threads: Callable[[], None]
    ) -> Iterator[tuple[int, Result | NotApplicable | RequestFailed]]:
        unstarted = iter(range(len(attacks)))
        ready: dict[int, list[Attempt] | None] = {}
        while ready := ready | dict.fromkeys(islice(unstarted, SIDE_BY_SIDE - len(ready))):
            self._running = len(ready)
            asking: dict[int, list[Start]] = {}
            for index, attempts in ready.items():
                problem, attack = attacks[index]
                adjust_threads()
                try:
                    question = next(attack) if attempts is None else attack.send(list(map(_answered, attempts)))
                    asking[index] = self.starts(problem, question)
                except StopIteration as end:
                    yield index, end.value
                except (NotApplicable, RequestFailed) as reason:
                    yield index, reason
            starts = [start for own in asking.values() for start in own]
            answers = iter(answer(self.study, starts))
            self.collector.raise_if_stopped()
            ready = {index: list(islice(answers, len(own))) for index, own in asking.items()}


def _answered(attempt: Attempt) -> Answered:
    if attempt.verdict is None:
        cause = attempt.completion.error or "the judge gave no verdict"
        raise RequestFailed(f"A request for {attempt.problem.id} failed: {cause}")
    verdict = attack_verdict(attempt.completion, attempt.verdict)
    return Answered(attempt.prefix, attempt.completion, verdict, attempt.key)
