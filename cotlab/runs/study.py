"""A model with its settings, its store of replies, its bill and its judge. Every experiment holds them this way."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Self

import pandas as pd

from cotlab.errors import CotlabWarning, InputError, RunFolderError, check_integer
from cotlab.judges import find_judge
from cotlab.models import Model, Request
from cotlab.models.adapter import Adapter
from cotlab.models.collecting import Collector
from cotlab.perturbations import Pair
from cotlab.problems import Problem
from cotlab.runs.arguments import Kinds, Problems, checked_kinds, checked_model, checked_problems, checked_starts
from cotlab.runs.ask import Attempt, Start, answer, plan
from cotlab.runs.designs import first_pairs
from cotlab.runs.experiment import Measured, measure
from cotlab.runs.folder import RunFolder
from cotlab.runs.pairs import Pairs
from cotlab.runs.settings import Settings, offers

SHARED = ("out", "reuse", "max_cost", "max_total_tokens", "dry_run", "judge", "judge_options")
"""The settings that hold for a whole study."""


class Study:
    """Runs that share one store of replies, one limit on spending and one judge. The keywords are `Settings`."""

    @offers(Settings)
    def __init__(self, model: Model | str, **settings: Any) -> None:
        self.settings = Settings(**settings)
        _, self.judge = find_judge(self.settings.judge, self.settings.judge_options)
        self.collector = _collector(self.settings)
        self._use(model)

    @classmethod
    def of(cls, model: "Model | str | Study", **settings: Any) -> "Study":
        """The study for one experiment: a new one, or the one that is given, with these changes."""
        if not isinstance(model, Study):
            return cls(model, **settings)
        study = model.varied(**settings)
        study.model = Adapter(study.model)  # one with no fingerprint may have changed meanwhile
        return study

    def varied(self, model: Model | str | None = None, **changes: Any) -> Self:
        """The same study with other settings, or with another model. The store, the bill and the judge stay shared."""
        other = copy(self)
        other.settings = self.settings.changed(**changes)
        for name in SHARED if model is not None else (*SHARED, "model_options"):
            if getattr(other.settings, name) != getattr(self.settings, name):
                raise InputError(f"{name} holds for a whole study. Give it to Study(...), or make another study.")
        if model is not None:
            other._use(model)
        return other

    def ask(self, starts: Iterable[tuple[Problem, str]], **changes: Any) -> list[Attempt]:
        """The judged reply to each `(problem, prefix)`, for each sample."""
        attempts = answer(Study.of(self, **changes), checked_starts(starts))
        self.collector.raise_if_stopped()
        return attempts

    def request(self, problem: Problem, prefix: str = "") -> Request:
        """What a run would send for this prefix. `model.render` gives it as the text that the model reads."""
        settings = self.settings.for_model(self.model)
        return plan(self.model, checked_starts([(problem, prefix)]), settings, needs_keys=False)[0].request

    def score(self, texts: Iterable[tuple[Problem, str, str]], **changes: Any) -> list[float]:
        """For each `(problem, prefix, text)`, the log-probability that the model goes on from the prefix with the text.

        Texts that lie along one chain cost one pass over it. A dry run gives NaN.
        """
        study, texts = Study.of(self, **changes), list(texts)
        settings = study.settings.changed(samples=1, delivery="prefill").for_model(study.model)
        planned = plan(study.model, checked_starts(each[:-1] for each in texts), settings, needs_keys=False)
        scores = self.collector.score(study.model, [each.request for each in planned], [each[-1] for each in texts])
        self.collector.raise_if_stopped()
        return scores

    @property
    def tokens(self) -> tuple[int, int]:
        """How many its requests have read and written so far, stored ones too. A request counts once."""
        return self.collector.usage.prompt_tokens, self.collector.usage.completion_tokens

    def make_pairs(self, problems: Problems, kinds: Kinds = None, limit: int | None = None, **changes: Any) -> Pairs:
        """As `cotlab.make_pairs`. The model writes the chains if there are none, or with `chain="own"`."""
        study = Study.of(self, **changes)
        problems = checked_problems(problems, study.settings.seed)
        limit = None if limit is None else check_integer("limit", limit, minimum=1)
        return first_pairs(study, problems, checked_kinds(kinds, problems), limit)

    def run(self, pairs: Iterable[Pair] | Problems, kinds: Kinds = None, **changes: Any) -> pd.DataFrame:
        """The trials of these pairs, or of these problems under these kinds, with their texts.

        A dry run gives the requests and tokens that are still needed instead.
        """
        measured = measure(Study.of(self, **changes), pairs, kinds)
        return measured.finished() if isinstance(measured, Measured) else measured

    def settled(self, **defaults: int) -> Self:
        """With each default that depends on the model filled in. The user is told of the unexpected ones."""
        given, study = self.settings, copy(self)
        study.settings = chosen = given.for_model(self.model, **defaults)
        if given.progress and chosen.delivery == "quoted" and not given.delivery and given.design != "paper":
            print(f"{self.model.name} is not known to prefill, so its default delivery is 'quoted'.", file=sys.stderr)
        if given.progress and self.model.thinking_mode(given.thinking).thinks:
            sampling = f"temperature {chosen.temperature:g}, top-p {chosen.top_p:g}, at most {chosen.max_tokens} tokens"
            print(f"Thinking is on for {self.model.name} ({sampling}).", file=sys.stderr)
        return study

    def needs(self, shown: Sequence[Start | tuple[Problem, str]] = (), is_incomplete: bool = False) -> pd.DataFrame:
        """What a dry run has counted since the last such table. `attrs["rendered"]` is the last of `shown`, as text."""
        if is_incomplete:
            later = "own chains, rewrites, a search, a budget, an LLM judge"
            message = f"Requests that depend on replies not yet given ({later}) are not counted."
            warnings.warn(message, CotlabWarning, stacklevel=4)
        needs = pd.DataFrame(self.collector.needs).groupby("model", sort=False, as_index=False).sum()
        self.collector.needs.clear()
        planned = plan(self.model, shown[-1:], self.settings, needs_keys=False)
        needs.attrs["rendered"] = self.model.render(planned[-1].request) if planned else None
        return needs

    def _use(self, model: Model | str) -> None:
        settings = self.settings
        self.model = checked_model(model, settings.model_options, need_key=not settings.dry_run)
        if settings.out:
            with suppress(RunFolderError):  # there is no last run
                self.model.resume_from(dict(RunFolder(settings.out).record().model))
        if settings.out and not self.model.is_versioned:
            message = f"{self.model.name} has no `fingerprint`, so every request is asked anew."
            advice = "To resume from stored replies, a model needs one that changes whenever its replies would."
            warnings.warn(f"{message} {advice}", CotlabWarning, stacklevel=3)


def _collector(settings: Settings) -> Collector:
    """It makes sure first that the folder can be written."""
    if settings.reuse and settings.out is None:
        raise InputError("reuse takes replies into a run folder. Give out too.")
    folder = None if settings.out is None else RunFolder(settings.out, settings.reuse)
    if folder and not settings.dry_run:
        folder.prepare()
    store = folder.store if folder else None
    return Collector(store, settings.progress, settings.max_cost, settings.max_total_tokens, settings.dry_run)


def ask(model: Model | str, starts: Iterable[tuple[Problem, str]], settings: Settings | None = None) -> list[Attempt]:
    """The judged reply to each `(problem, prefix)`, for each sample."""
    return Study(model, **dict(settings or Settings())).ask(starts)
