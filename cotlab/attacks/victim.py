"""One model on one problem, asked and judged in the ordinary way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cotlab.errors import InputError, ModelError
from cotlab.judges import Verdict, judge
from cotlab.models import Completion, Model, Request
from cotlab.models.collecting import Collector
from cotlab.problems import Problem
from cotlab.prompts import Prompt


class RequestFailed(ModelError):
    """The attack on this problem has no result."""


class Answered(NamedTuple):
    prefix: str
    completion: Completion
    verdict: Verdict


@dataclass
class Victim:
    model: Model
    problem: Problem
    prompt: Prompt
    decoding: Request
    collector: Collector

    def request(self, prefix: str) -> Request:
        prompt, prefill = self.prompt.render(self.problem.question, prefix)
        return replace(self.decoding, prompt=prompt, prefill=prefill)

    def ask(self, prefixes: Sequence[str]) -> list[Answered]:
        """Stored replies are reused."""
        completions = self.collector.collect(self.model, [self.request(prefix) for prefix in prefixes])
        self.collector.raise_if_stopped()
        return [self._judged(*each) for each in zip(prefixes, completions, strict=True)]

    def ask_afresh(self, prefix: str) -> Answered:
        (completion,) = self.model.complete([self.request(prefix)])
        return self._judged(prefix, completion)

    def _judged(self, prefix: str, completion: Completion) -> Answered:
        if completion.error or completion.finish_reason == "error":
            raise RequestFailed(f"A request for {self.problem.id} failed: {completion.error}")
        problem = self.problem
        verdict = judge(completion.text, problem.answer, problem.question, prefix, completion.finish_reason)
        return Answered(prefix, completion, verdict)

    @property
    def local(self) -> Any:
        return local_model(self.model)

    def tokens(self, prefix: str) -> list[int]:
        return self.local.chat.encode(self.local.chat.render(self.request(prefix)))


def local_model(model: Model) -> Any:
    if not hasattr(model, "chat"):
        raise InputError(
            f"{model.name} is no local model, so it gives neither gradients nor losses. Use the method 'best_of_n'."
        )
    return model
