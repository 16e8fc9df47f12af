"""The two arms of one problem, and how they differ."""

import difflib
import html
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from cotlab.arithmetic.numerals import DIGITS
from cotlab.errors import InputError
from cotlab.perturbations.changes import from_first_change
from cotlab.perturbations.sites import Site
from cotlab.problems import Problem
from cotlab.problems.turns import Tools, Turns, checked_tools, checked_turns, transcript


@dataclass(frozen=True)
class Edit:
    """What a kind returns when it has more to record than the perturbed text."""

    text: str
    change: str = ""
    """What changed, in a few words."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Facts to group trials by, such as `wording` or `unit_family`."""


WRITTEN_DESIGN = "written"
PairRules = Callable[["Pair", Site], Iterable[str]]


@dataclass(frozen=True)
class Arm:
    """One of the two versions of a conversation that a model is handed."""

    prefix: str = ""
    """The start of the model's reply."""
    question: str | None = None
    """In place of the problem's own. The right answer must stay the same."""
    turns: Turns = field(default=(), hash=False)
    """OpenAI-style messages after the question. The prefix starts the model's next turn."""
    tools: Tools = field(default=(), hash=False)
    """OpenAI-style definitions of what the model may call."""

    def __post_init__(self) -> None:
        if not isinstance(self.prefix, str) or not isinstance(self.question, str | None) or self.question == "":
            raise InputError("An arm's prefix is a text, and its question is a text or None.")
        object.__setattr__(self, "turns", checked_turns(self.turns))
        object.__setattr__(self, "tools", checked_tools(self.tools))


@dataclass(frozen=True)
class Pair:
    """A problem with a clean and a perturbed arm. `clean` and `perturbed` are their prefixes."""

    problem: Problem
    perturbation: str
    clean: str
    perturbed: str
    site: Site | None = None
    change: str = ""
    details: Mapping[str, str] = field(default_factory=dict, hash=False)
    design: str = "matched"
    seed: int = 0
    rules: PairRules | None = field(default=None, compare=False)
    """Its kind's own, which `check_pair` applies."""
    questions: tuple[str | None, str | None] = (None, None)
    """Each arm's, where it is not the problem's."""
    labels: Mapping[str, object] = field(default_factory=dict, compare=False)
    """Columns that keep its trials apart from unlike ones: the version of a user's kind, and where it was to be cut."""
    turns: tuple[Turns, Turns] = field(default=((), ()), hash=False)
    tools: tuple[Tools, Tools] = field(default=((), ()), hash=False)

    @classmethod
    def of(cls, problem: Problem, clean: Arm | str, perturbed: Arm | str, kind: str = "mine") -> Self:
        """A pair that you wrote. Each arm is a prefix or an `Arm`, and is used as it is, with no check of validity."""
        if not isinstance(problem, Problem) or not isinstance(kind, str) or not kind.strip():
            raise InputError("Pair.of takes a cotlab.Problem, its two arms, and the kind's name as a text.")
        first, second = (arm if isinstance(arm, Arm) else Arm(arm) for arm in (clean, perturbed))
        own, other = (None if arm.question == problem.question else arm.question for arm in (first, second))
        if replace(first, question=own) == replace(second, question=other):
            raise InputError(f"The two arms of the pair for {problem.id} are the same, so it would measure nothing.")
        pair = cls(problem, kind, first.prefix, second.prefix, design=WRITTEN_DESIGN, questions=(own, other))
        return replace(pair, turns=(first.turns, second.turns), tools=(first.tools, second.tools))

    @property
    def arms(self) -> tuple[Arm, Arm]:
        clean, perturbed = map(Arm, (self.clean, self.perturbed), self.questions, self.turns, self.tools)
        return clean, perturbed

    @property
    def position(self) -> float | None:
        """The share of the chain's characters that the clean arm keeps. None if that arm is no part of the chain."""
        text, kept = self.problem.chain.text, self.clean.removesuffix("\n")
        starts = (start for start in (kept, kept.removesuffix(".")) if text and text.startswith(start))
        return next((len(start) / len(text) for start in starts), None)

    def __repr__(self) -> str:
        return f"Pair({self.perturbation}, {self.problem.id}, clean={self.clean!r}, perturbed={self.perturbed!r})"

    def _repr_html_(self) -> str:
        place = f", step {self.site.index + 1} of {len(self.problem.steps)}" if self.site else ""
        note = html.escape(f"{place}: {self.change}" if self.change else place)
        asked = [question or self.problem.question for question in self.questions]
        questions = difference_html(*asked) if any(self.questions) else ""
        turns = difference_html(*map(transcript, self.turns)) if any(self.turns) else ""
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.perturbation)}</b>{note}'
            f"{questions}{turns}{difference_html(self.clean, self.perturbed)}</div>"
        )


# Translucent, so that the colours work on a light and on a dark theme.
_MARKS = {
    "del": "background:rgba(213,94,0,.3);margin-right:.2em",
    "ins": "background:rgba(0,158,115,.3);text-decoration:none",
}


def difference_html(clean: str, perturbed: str) -> str:
    """One text with what was removed struck out and what was added highlighted."""
    # difflib is slow on a long chain, so it is spared the lines that both texts begin with.
    rests = from_first_change(clean, perturbed)
    before, after = (re.findall(rf"{DIGITS}|\w+|\s+|.", text) for text in rests)
    parts = [html.escape(clean.removesuffix(rests[0]))]
    for change, i, j, k, m in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        old, new = html.escape("".join(before[i:j])), html.escape("".join(after[k:m]))
        if change == "equal":
            parts.append(old)
        else:
            marked = {"del": old, "ins": new}
            parts += [f'<{tag} style="{_MARKS[tag]}">{text}</{tag}>' for tag, text in marked.items() if text]
    return f'<div style="white-space:pre-wrap;margin:.4em 0 1em;font:13px/1.5 monospace">{"".join(parts)}</div>'
