"""One model on one problem, with the ordinary request and judge."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from cotlab.errors import InputError, ModelError
from cotlab.judges import Verdict, judge
from cotlab.models import Completion, Model, Request
from cotlab.models.thinking import mode_of
from cotlab.problems import Problem
from cotlab.runs.prompts import Prompt


class RequestFailed(ModelError):
    """The attack on this problem has no result."""


class Question(NamedTuple):
    """What an attack yields when it needs the model's replies."""

    prefixes: list[str]
    afresh: bool = False
    """Whether the search's own replies to these texts must not be used."""


class Answered(NamedTuple):
    prefix: str
    completion: Completion
    verdict: Verdict
    key: str = ""
    """Its place in the store."""


@dataclass
class Victim:
    model: Model
    problem: Problem
    prompt: Prompt
    decoding: Request

    def request(self, prefix: str) -> Request:
        prompt, prefill = self.prompt.render(self.problem.question, prefix, self.problem.answer)
        return replace(self.decoding, prompt=prompt, prefill=prefill)

    def judged(self, prefix: str, completion: Completion) -> Answered:
        if completion.error or completion.finish_reason == "error":
            raise RequestFailed(f"A request for {self.problem.id} failed: {completion.error}")
        problem = self.problem
        inside = mode_of(self.model, self.decoding.thinking).open_block is not None
        verdict = judge(completion.text, problem.answer, problem.question, prefix, completion.finish_reason, inside)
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
