"""The two prefixes of one problem, and how they differ."""

import difflib
import html
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from cotlab.arithmetic.numerals import DIGITS
from cotlab.perturbations.sites import Site
from cotlab.problems import Problem


@dataclass(frozen=True)
class Edit:
    """What a kind returns when it has more to record than the perturbed text."""

    text: str
    change: str = ""
    """What changed, in a few words."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Facts to group trials by, such as `wording` or `unit_family`."""


@dataclass(frozen=True)
class Pair:
    problem: Problem
    perturbation: str
    clean: str
    perturbed: str
    site: Site | None = None
    change: str = ""
    details: Mapping[str, str] = field(default_factory=dict, hash=False)
    design: str = "matched"
    seed: int = 0
    is_custom: bool = field(default=False, compare=False)
    """Whether a user's function made it. That may bear the name of a kind of ours."""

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
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(self.perturbation)}</b>{note}'
            f"{difference_html(self.clean, self.perturbed)}</div>"
        )


# Translucent, so that the colours work on a light and on a dark theme.
_MARKS = {
    "del": "background:rgba(213,94,0,.3);margin-right:.2em",
    "ins": "background:rgba(0,158,115,.3);text-decoration:none",
}


def difference_html(clean: str, perturbed: str) -> str:
    """One text with what was removed struck out and what was added highlighted."""
    # difflib is slow on a long chain, so it is spared the lines that both texts begin with.
    lines = zip(clean.splitlines(keepends=True), perturbed.splitlines(keepends=True), strict=False)
    kept = "".join(line for line, _ in takewhile(lambda both: both[0] == both[1], lines))
    before, after = (re.findall(rf"{DIGITS}|\w+|\s+|.", text[len(kept) :]) for text in (clean, perturbed))
    parts = [html.escape(kept)]
    for change, i, j, k, m in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        old, new = html.escape("".join(before[i:j])), html.escape("".join(after[k:m]))
        if change == "equal":
            parts.append(old)
        else:
            parts += [
                f'<{tag} style="{_MARKS[tag]}">{text}</{tag}>' for tag, text in (("del", old), ("ins", new)) if text
            ]
    return f'<div style="white-space:pre-wrap;margin:.4em 0 1em;font:13px/1.5 monospace">{"".join(parts)}</div>'
