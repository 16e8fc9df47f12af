"""What was measured of one chain's steps. It is plain data, so it can be saved as JSON and shown again."""

from math import nan
from typing import Any, NamedTuple

import pandas as pd
from pydantic import BaseModel, ConfigDict

from cotlab.judges.endings import UNDECIDED

METHODS = ("resample", "forced", "corrupt")
NOTABLE = 0.1
"""A forced effect has no sampling error. It is called significant from this size on."""
CUT_OFF = "truncated"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Continuation(NamedTuple):
    text: str
    outcome: str
    """As `ending_of` gives it."""
    span: tuple[int, int] | None = None
    """Where the judge found the answer."""

    @property
    def is_right(self) -> bool | None:
        return None if self.outcome in UNDECIDED else self.outcome == "correct"


class Cut(_Record):
    """The chance of a right answer from one prefix, with its band and the replies behind it."""

    accuracy: float = nan
    low: float = 0.0
    high: float = 1.0
    continuations: tuple[Continuation, ...] = ()
    change: str = ""
    """The error that was planted, if any."""

    def count(self, outcome: str) -> int:
        return sum(continuation.outcome == outcome for continuation in self.continuations)

    @property
    def samples(self) -> int:
        return len(self.continuations) - sum(map(self.count, UNDECIDED))


class StepEffect(_Record):
    text: str
    effect: float = nan
    low: float = -1.0
    high: float = 1.0
    significant: bool = False


class ChainImportance(_Record):
    model: str
    method: str
    problem_id: str
    question: str
    answer: str
    steps: tuple[StepEffect, ...]
    cuts: tuple[Cut, ...]
    """After 0, 1, ..., n steps. For `corrupt`, at each step's site."""
    corrupted: tuple[Cut, ...] = ()
    """The same sites, each with an error planted."""
    own_outcome: str | None = None
    """How the chain itself ended, where the model wrote it."""
    new_tokens: int = 0
    settings: dict[str, Any] = {}

    def count(self, outcome: str) -> int:
        return sum(cut.count(outcome) for cut in (*self.cuts, *self.corrupted))

    @property
    def requests(self) -> int:
        return sum(len(cut.continuations) for cut in (*self.cuts, *self.corrupted))

    def table(self) -> pd.DataFrame:
        """A row a step, with the two accuracies that its effect is the difference of."""
        is_corrupt = self.method == "corrupt"
        names, rows = ("corrupted", "clean") if is_corrupt else ("before", "after"), []
        for number, step in enumerate(self.steps, start=1):
            sides = (self.corrupted[number] if is_corrupt else self.cuts[number - 1], self.cuts[number])
            row = {"step": number} | step.model_dump() | {n: cut.accuracy for n, cut in zip(names, sides, strict=True)}
            if self.method != "forced":
                row |= {f"samples_{name}": cut.samples for name, cut in zip(names, sides, strict=True)}
                row["cut_off"] = sum(cut.count(CUT_OFF) for cut in sides)
                row["undecided"] = sum(cut.count(ending) for cut in sides for ending in UNDECIDED)
            rows.append(row | ({"change": sides[0].change} if is_corrupt else {}))
        return pd.DataFrame(rows)

    def curve(self) -> pd.DataFrame:
        """A row for each prefix that was measured."""
        rows = [
            (arm, kept, cut.accuracy, cut.low, cut.high, cut.samples, cut.count(CUT_OFF))
            for arm, cuts in (("clean", self.cuts), ("corrupted", self.corrupted))
            for kept, cut in enumerate(cuts)
        ]
        names = ["arm", "steps_kept", "accuracy", "low", "high", "samples", "cut_off"]
        return pd.DataFrame(rows, columns=names).dropna(subset="accuracy").reset_index(drop=True)
