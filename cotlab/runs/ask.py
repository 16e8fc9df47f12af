"""The one way from a prefix to a verdict. Storing, resuming, limits, progress and judging all happen here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from cotlab.errors import InputError
from cotlab.judges import Verdict
from cotlab.judges.endings import ending_of
from cotlab.models import Completion, Model, Request
from cotlab.models.store import model_identity
from cotlab.problems import Problem
from cotlab.problems.answer_types import Answer
from cotlab.runs.budget import finish_replies
from cotlab.runs.judging import Given, judge_replies, stays_open, text_of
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
    key: str = ""
    """Its place in the store. `plan` fills in both."""


class Attempt(NamedTuple):
    """What `ask` gives for one prefix and sample."""

    problem: Problem
    prefix: str
    request: Request
    key: str
    completion: Completion
    verdict: Verdict | None
    """None if the request failed or was not sent, or if an LLM judge gave none."""
    forced: bool = False
    """Whether the thinking budget closed the block."""

    @property
    def sample(self) -> int:
        return self.request.sample

    @property
    def ending(self) -> str:
        """The verdict's outcome; or "looped", "flagged" or "failed"."""
        return ending_of(text_of(self.completion), self.verdict, self.prefix)


def answer(study: "Study", starts: Iterable[Start | tuple[Problem, str]]) -> list[Attempt]:
    """The judged reply to each start, for each sample. After a limit the rest fail: see `collector.stopped`."""
    model, judge, shared = study.model, study.judge, study.collector
    settings = study.settings.for_model(model)
    planned = plan(model, starts, settings)
    check_english((start.problem for start in planned), judge)
    requests, keys = [start.request or settings.decoding for start in planned], [start.key for start in planned]
    mode = cache(model.thinking_mode)
    blocks = [mode(request.thinking).open_block for request in requests]

    replies, forced = shared.collect(model, requests, keys), [False] * len(keys)
    if settings.thinking_budget:
        rest = settings.decoding.max_tokens - settings.thinking_budget
        if shared.dry_run:  # each reply that is still to come may get a second part
            need = shared.needs.pop()
            shared.needs.append(need._replace(max_completion_tokens=need.max_completion_tokens + need.requests * rest))

        def go_on(texts: dict[int, str], new_keys: Sequence[str]) -> list[Completion]:
            longer = [replace(requests[i], prefill=requests[i].prefill + texts[i], max_tokens=rest) for i in texts]
            return shared.collect(model, longer, new_keys)

        replies, forced = finish_replies(replies, keys, blocks, rest, go_on)
    prefills = [request.prefill for request in requests]
    given = (
        Given(problem.question, problem.answer, prefix, reply, stays_open(block is not None, prefill), prefill)
        for (problem, prefix, *_), reply, block, prefill in zip(planned, replies, blocks, prefills, strict=True)
    )
    verdicts = judge_replies(judge, given, shared)
    rows = zip(planned, requests, keys, replies, verdicts, forced, strict=True)
    return [Attempt(start.problem, start.prefix, *rest) for start, *rest in rows]


def plan(model: Model, starts: Iterable[Start | tuple[Problem, str]], settings: Settings, tag: str = "") -> list[Start]:
    """Each start once for each sample, with its request and key. The settings must be those for this model.

    A `tag` gives other keys to the same requests, so that they are answered afresh.
    """
    identity, wording, decoding = model_identity(model), settings.wording, settings.decoding

    @cache  # the kinds share a clean prefix
    def keyed(question: str, answer: Answer, prefix: str, own: Request | None, sample: int) -> tuple[Request, str]:
        base = own or decoding
        prompt, prefill = (own.prompt, own.prefill) if own else wording.render(question, prefix, answer)
        limit = settings.thinking_budget or base.max_tokens
        request = replace(base, prompt=prompt, prefill=prefill, max_tokens=limit, sample=base.sample + sample)
        if request.temperature:
            request = model.with_makers_top_k(request)
        return request, digest(request.key(identity), tag) if tag else request.key(identity)

    planned = []
    for given in starts:
        match given:
            case Start(key=key) if key:
                planned.append(given)
            case (Problem() as problem, str() as prefix, *_):
                # With no prefix, the first draw is the one that gave the own chain, and was kept for being right.
                first = int(not prefix and settings.chain == "own" and decoding.temperature > 0)
                own, samples = getattr(given, "request", None), range(first, first + settings.samples)
                planned += [
                    Start(problem, prefix, *keyed(problem.question, problem.answer, prefix, own, n)) for n in samples
                ]
            case _:
                raise InputError(f"ask takes a list of (problem, prefix), and one is {repr(given)[:80]}.")
    return planned
