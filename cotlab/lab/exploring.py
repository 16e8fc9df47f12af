"""One question: the model's chain, and what the model makes of a change to it."""

import re
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import pandas as pd

from cotlab.errors import CotlabError, InputError, ModelError, NotApplicable
from cotlab.judges.rules import typed
from cotlab.judges.verdict import Gold
from cotlab.models import Model
from cotlab.perturbations import KINDS, Kind, Pair, perturb
from cotlab.problems import Problem
from cotlab.problems.answer_types import Choice, answer_text, answer_type as type_of, read_answer
from cotlab.problems.options import options_in_text
from cotlab.reports.glossary import FATE_LOOKS
from cotlab.runs.own_chain import with_own_chain
from cotlab.runs.settings import Settings, offers
from cotlab.runs.study import Study

if TYPE_CHECKING:
    from cotlab.reports.explorer import Explorer

_HOW = "Give a step's number and its new text, as in `2 So 14 are left.`, or a kind. An empty line ends."


class Exploration:
    """Without `answer`, the model's own first answer is what later ones are held against."""

    def __init__(self, model: Model | str | Study, question: str, answer: Gold | None = None, **settings: Any) -> None:
        if not isinstance(question, str) or not question.strip():
            raise InputError("Give the question as a text.")
        self.study = Study.of(model, **{"progress": False} | settings).settled()
        options = options_in_text(question).texts
        form = typed(answer, question) if answer is not None else Choice("A", options) if options else Fraction(0)
        first = self.study.ask([(Problem("question", question, (), form), "")])[0]
        if first.completion.error:
            raise ModelError(f"{self.study.model.name} gave no reply. {first.completion.error}")
        self.is_given, self.first_answer = answer is not None, first.verdict.value if first.verdict else None
        if not self.is_given and self.first_answer is not None:
            form = read_answer(answer_text(self.first_answer), type_of(form), options)
        self.problem = replace(with_own_chain(self.study, first), answer=form)
        self.steps = [step.text for step in self.problem.steps]
        if not self.steps:
            raise ModelError(f"{self.study.model.name} gave an empty reply, so there is no step to change.")

    def edited(self, number: int, text: str) -> Pair:
        """Both arms end after this step, counted from 1. In the perturbed one it reads `text`."""
        if not 1 <= number <= len(self.steps):
            raise InputError(f"There is no step {number}: the chain has {len(self.steps)}.")
        chain, (start, end) = self.problem.chain.text, self.problem.chain.spans[number - 1]
        if text.strip() == chain[start:end]:
            raise InputError(f"Step {number} reads so already. Change something in it.")
        return Pair.of(self.problem, chain[:end], chain[:start] + text.strip(), kind="Edit")

    def perturbed(self, kind: str | Kind) -> Pair:
        try:
            return perturb(self.problem, kind, self.study.settings.seed)
        except NotApplicable as reason:
            raise InputError(f"This chain cannot take {getattr(kind, '__name__', kind)}: {reason}.") from None

    def go_on(self, pair: Pair) -> pd.Series:
        """The trial, with its texts; and under `ending`, what became of the perturbed reply in words."""
        trial = self.study.run([pair], samples=1).iloc[0].copy()
        trial["ending"] = self._ending(trial)
        return trial

    def _ending(self, trial: pd.Series) -> str:
        if pd.isna(trial["perturbed_outcome"]):
            return f"The request failed. {trial['perturbed_error']}"
        objects = f"It {'objects' if trial['noticed'] else 'does not object'} to what it was handed."
        if not self.is_given and self.first_answer is None:
            return f"{objects} Its first reply did not end on a number or an option, so this one has no fate."
        value = "nothing" if pd.isna(trial["perturbed_value"]) else answer_text(trial["perturbed_value"])
        whose = "the right answer is" if self.is_given else "its first answer, which counts as right here, was"
        told = f"It answers {value}; {whose} {answer_text(self.problem.answer)}."
        return f"{told} The reply {FATE_LOOKS[trial['fate']].label} (fate: {trial['fate']}). {objects}"


@offers(Settings)
def explore(model: Model | str | Study, question: str, answer: Gold | None = None, **settings: Any) -> "Explorer":
    """A widget that shows the model's chain. Edit a step or pick a kind, and it shows how the model goes on."""
    from cotlab.reports.explorer import Explorer  # the widgets take a second to import

    return Explorer(Exploration(model, question, answer, **settings))


def in_a_terminal(exploration: Exploration, kind_of: Callable[[str], str | Kind]) -> None:
    """Asks for one change after another, until an empty line or the end of the input."""
    print(*(f"{number:3}. {step}" for number, step in enumerate(exploration.steps, start=1)), sep="\n")
    print(f"\n{_HOW}\nThe kinds: {', '.join(KINDS)}.")
    while line := _next_line():
        edit = re.fullmatch(r"(\d+)[.:]?\s+(.+)", line)
        try:
            pair = exploration.edited(int(edit[1]), edit[2]) if edit else exploration.perturbed(kind_of(line))
            trial = exploration.go_on(pair)
        except CotlabError as error:
            print(error)
            continue
        for arm, name in (("clean", "unchanged"), ("perturbed", "changed")):
            print(f"\n--- {name}\n{trial[f'{arm}_prefix'][-300:]} <<CUT>>{trial[f'{arm}_reply']}")
        print(f"\n{trial['ending']}")


def _next_line() -> str:
    try:
        return input("\n> ").strip()
    except EOFError:
        return ""
