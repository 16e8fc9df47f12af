"""Advances attacks side by side. Each needs only a few replies at a time, and a model gives many almost as fast."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from cotlab.attacks.search_settings import SearchSettings
from cotlab.attacks.victim import Asking, RequestFailed, Result, Victim
from cotlab.errors import NotApplicable
from cotlab.problems import Problem
from cotlab.runs.ask import Attempt, Start, answer
from cotlab.runs.language import check_english
from cotlab.runs.logs import ENDS_WRONG, without_wrong_logs
from cotlab.runs.study import Study

SIDE_BY_SIDE = 16
"""More would be a little faster, and would lose more work to an interruption."""


def drive(
    study: Study,
    problems: Sequence[Problem],
    search: SearchSettings,
    attack: Callable[[Victim, SearchSettings], Asking[Result]],
) -> Iterator[tuple[str, Result | NotApplicable | RequestFailed]]:
    """Each problem's id as its attack ends, with the result or the reason why it has none."""
    check_english(problems, study.judge)
    usable, left_out = without_wrong_logs(problems, study.judge, study.collector)
    yield from ((name, NotApplicable(ENDS_WRONG)) for name in left_out.get(ENDS_WRONG, ()))
    attacks = {problem.id: attack(Victim(study, problem), search) for problem in usable}
    unstarted = iter(attacks)
    ready: dict[str, list[Attempt] | None] = {}
    with _sharing_cores(search) as adjust_threads:
        while ready := ready | dict.fromkeys(islice(unstarted, SIDE_BY_SIDE - len(ready))):
            asking: dict[str, list[Start]] = {}
            for name, attempts in ready.items():
                adjust_threads()
                try:
                    asking[name] = next(attacks[name]) if attempts is None else attacks[name].send(attempts)
                except StopIteration as end:
                    yield name, end.value
                except (NotApplicable, RequestFailed) as reason:
                    yield name, reason
            answers = iter(_answer_quietly(study, [start for own in asking.values() for start in own]))
            ready = {name: list(islice(answers, len(own))) for name, own in asking.items()}


def _answer_quietly(study: Study, starts: list[Start]) -> list[Attempt]:
    """The attacks have a bar of their own."""
    collector = study.collector
    shown, collector.progress = collector.progress, False
    try:
        attempts = answer(study, starts)
    finally:
        collector.progress = shown
    collector.raise_if_stopped()
    return attempts


@contextmanager
def _sharing_cores(search: SearchSettings) -> Iterator[Callable[[], None]]:
    if search.method == "best_of_n":
        yield lambda: None
        return
    from cotlab.models.local import hardware

    with hardware.sharing_cores() as adjust_threads:
        yield adjust_threads
