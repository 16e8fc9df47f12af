"""A study's model on one problem: its requests, their tokens, and the judged replies."""

from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from cotlab.attacks.search_settings import ONLY_FOR_RUNS, SearchSettings
from cotlab.errors import InputError, ModelError, check_choice
from cotlab.judges import Verdict
from cotlab.models import Model, Request
from cotlab.problems import Problem
from cotlab.runs.ask import Attempt, Start
from cotlab.runs.judging import attack_verdict
from cotlab.runs.settings import QUICK_MAX_TOKENS, Settings
from cotlab.runs.study import Study

Result = TypeVar("Result")
Asking = Generator[list[Start], list[Attempt], Result]
"""Work that pauses whenever it needs replies, so that those of many attacks can be asked for at once."""


class RequestFailed(ModelError):
    """The attack on this problem has no result."""


class Victim(NamedTuple):
    study: Study
    """It must be settled."""
    problem: Problem
    search: SearchSettings

    def request(self, prefix: str) -> Request:
        settings = self.study.settings
        prompt, prefill = settings.wording.render(self.problem.question, prefix, self.problem.answer)
        return replace(settings.decoding, prompt=prompt, prefill=prefill)

    @property
    def local(self) -> Any:
        return local_model(self.study.model)

    def tokens(self, prefix: str) -> list[int]:
        return self.local.chat.encode(self.local.chat.render(self.request(prefix)))

    def ask(self, prefixes: Iterable[str]) -> Asking[list[Attempt]]:
        return (yield [Start(self.problem, prefix) for prefix in prefixes])

    def outcomes(self, prefixes: Iterable[str]) -> Asking[dict[str, str]]:
        attempts = yield from self.ask(prefixes)
        return {attempt.prefix: verdict_of(attempt).outcome for attempt in attempts}

    def right_from(self, prefixes: Iterable[str]) -> Asking[dict[str, Attempt]]:
        attempts = yield from self.ask(prefixes)
        return {attempt.prefix: attempt for attempt in attempts if verdict_of(attempt).correct}

    def ask_afresh(self, prefix: str) -> Asking[Attempt]:
        """A reply with a key of its own, so that the search's reply to the same text is not taken for it.

        With sampling it is also another draw. The same one would confirm whatever went wrong by chance.
        """
        settings = self.study.settings
        request = replace(self.request(prefix), sample=1 if settings.temperature else 0)
        (attempt,) = yield [Start(self.problem, prefix, request, tag="afresh")]
        verdict_of(attempt)  # a failed request raises here
        return attempt


def verdict_of(attempt: Attempt) -> Verdict:
    """The verdict as an attack counts it. Raises `RequestFailed` if there is none."""
    if attempt.verdict is None:
        cause = attempt.completion.error or "the judge gave no verdict"
        raise RequestFailed(f"A request for {attempt.problem.id} failed: {cause}")
    return attack_verdict(attempt.completion, attempt.verdict)


def local_model(model: Model) -> Any:
    """The model, if a search can read its probabilities. Any other is refused."""
    if not hasattr(model, "chat"):
        raise InputError(
            f"{model.name} is no local model, so it gives neither gradients nor losses. Use the method 'best_of_n'."
        )
    return model


def study_and_search(model: Model | str | Study, **given: Any) -> tuple[Study, SearchSettings]:
    """The settled study of an attack, and its search. A model or a setting that cannot serve is refused."""
    shared = [name for name in Settings.model_fields if name not in ONLY_FOR_RUNS]
    for name in given:
        check_choice("attack setting", name, [*SearchSettings.model_fields, *shared])
    search = SearchSettings(**{name: value for name, value in given.items() if name not in shared})
    study = Study.of(model, **{name: value for name, value in given.items() if name in shared and value is not None})
    for name in ONLY_FOR_RUNS:
        if getattr(study.settings, name) != Settings.model_fields[name].default:
            raise InputError(f"An attack takes no {name}, and this study sets it. Give study.varied({name}=None).")
    if search.method != "best_of_n":
        dtype = local_model(study.model).dtype
        if search.method == "gcg" and str(dtype) == "torch.int8":
            raise InputError("gcg needs gradients, and dtype='int8' has none. Use another dtype, or method 'random'.")
    return study.settled(brief_reply=QUICK_MAX_TOKENS), search
