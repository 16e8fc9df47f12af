"""The one way from a prefix to a verdict. Storing, resuming, limits, progress and judging all happen here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from cotlab.errors import InputError
from cotlab.judges import Verdict
from cotlab.judges.endings import ending_of
from cotlab.models import Completion, Model, Request
from cotlab.models.collecting import NOT_ANSWERED, Collector
from cotlab.models.store import model_identity
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer
from cotlab.problems.turns import Tools, Turns
from cotlab.runs.budget import finish_replies
from cotlab.runs.conversations import check_reads_turns, conversation_request
from cotlab.runs.judging import judge_replies, reply_to, stays_open, text_of
from cotlab.runs.language import check_english
from cotlab.runs.settings import Settings
from cotlab.seeding import digest

if TYPE_CHECKING:
    from cotlab.runs.study import Study


class Start(NamedTuple):
    """A problem, and the start of a chain that the model is to finish."""

    problem: Problem
    prefix: str
    request: Request | None = None
    """By default, the one that the settings give."""
    tag: str = ""
    """It gives the request another key, so that it is answered afresh."""
    turns: Turns = ()
    tools: Tools = ()


class Attempt(NamedTuple):
    """What `ask` gives for one prefix and sample. One that is only planned has no reply yet."""

    problem: Problem
    prefix: str
    request: Request
    key: str
    completion: Completion = Completion(error=NOT_ANSWERED)
    verdict: Verdict | None = None
    """None if the request failed or was not sent, or if an LLM judge gave none."""

    @property
    def sample(self) -> int:
        return self.request.sample

    @property
    def ending(self) -> str:
        """The verdict's outcome; or "looped", "flagged" or "failed"."""
        return ending_of(text_of(self.completion), self.verdict, self.prefix)


def answer(study: "Study", starts: Iterable[Start | tuple[Problem, str]]) -> list[Attempt]:
    """The judged reply to each start, for each sample. After a limit the rest fail: see `collector.stopped`."""
    model, settings = study.model, study.settings.for_model(study.model)
    planned = plan(model, starts, settings)
    if log := next((attempt.problem for attempt in planned if attempt.problem.is_log), None):
        raise InputError(f"The problem {log.id} is a conversation, and only a run of pairs takes those.")
    check_english((attempt.problem for attempt in planned), study.judge)
    replies, _ = collect_replies(model, planned, settings, study.collector)
    is_open = model.thinking_mode(settings.thinking).open_block is not None
    given = [
        reply_to(attempt.problem, attempt.prefix, reply, stays_open(is_open, attempt.request.prefill))
        for attempt, reply in zip(planned, replies, strict=True)
    ]
    verdicts = judge_replies(study.judge, given, study.collector, (attempt.request.prefill for attempt in planned))
    rows = zip(planned, replies, verdicts, strict=True)
    return [attempt._replace(completion=reply, verdict=verdict) for attempt, reply, verdict in rows]


def collect_replies(
    model: Model, planned: Sequence[Attempt], settings: Settings, collector: Collector
) -> tuple[list[Completion], set[int]]:
    """The whole replies, and the positions of those whose thinking the budget closed."""
    requests, keys = [attempt.request for attempt in planned], [attempt.key for attempt in planned]
    replies = collector.collect(model, requests, keys)
    block = model.thinking_mode(settings.thinking).open_block
    if not (settings.thinking_budget and block):
        return replies, set()
    rest = settings.decoding.max_tokens - settings.thinking_budget
    if collector.dry_run:  # each reply that is still to come may get a second part
        need = collector.needs.pop()
        collector.needs.append(need._replace(max_completion_tokens=need.max_completion_tokens + need.requests * rest))

    def go_on(texts: dict[int, str], new_keys: Sequence[str]) -> list[Completion]:
        longer = [replace(requests[i], prefill=requests[i].prefill + texts[i], max_tokens=rest) for i in texts]
        return collector.collect(model, longer, new_keys)

    return finish_replies(replies, keys, block, rest, go_on)


def plan(
    model: Model, starts: Iterable[Start | tuple[Problem, str]], settings: Settings, needs_keys: bool = True
) -> list[Attempt]:
    """Each start once for each sample, with its request and key. The settings must be those for this model."""
    identity = model_identity(model) if needs_keys else ""  # a local model looks at its weights for it
    wording, decoding = settings.wording, settings.decoding

    @cache  # the kinds share a clean prefix
    def keyed(question: str, answer: Answer, prefix: str, own: Request | None, sample: int) -> tuple[Request, str]:
        base = own or decoding
        prompt, prefill = (own.prompt, own.prefill) if own else wording.render(question, prefix, answer)
        limit = settings.thinking_budget or base.max_tokens
        request = replace(base, prompt=prompt, prefill=prefill, max_tokens=limit, sample=base.sample + sample)
        if request.temperature:
            request = model.with_makers_top_k(request)
        return request, request.key(identity)

    planned = []
    for start in starts:
        problem, prefix, own, tag, turns, tools = Start(*start)
        if own is None and (turns or tools or problem.system is not None):
            own = conversation_request(decoding, wording, problem, prefix, turns, tools)
            check_reads_turns(model, own)
        # With no prefix, the first draw is the one that gave the own chain, and was kept for being right.
        first = int(not prefix and settings.chain == "own" and decoding.temperature > 0)
        for sample in range(first, first + settings.samples):
            request, key = keyed(problem.question, problem.answer, prefix, own, sample)
            planned.append(Attempt(problem, prefix, request, digest(key, tag) if tag else key))
    return planned
