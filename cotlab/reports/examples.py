"""Which pairs a report shows: one for each kind, one for each fate, and those whose answer changed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from cotlab.judges.fates import FATES
from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.cases import case_html, example_html
from cotlab.reports.glossary import FATE_LOOKS, FateLook, kind_label, kind_words
from cotlab.reports.shares import fates_of
from cotlab.runs.trials import ARMS
from cotlab.stats.cells import cells_of
from cotlab.stats.scores import accuracies, is_judged, is_right, pair_numbers

CASES_A_KIND = 40
"""The report stays small enough to send. The case viewer has them all."""
_OUTCOME_MEANINGS = {"correct": "The final answer is the right one.", "wrong": "The final answer is not the right one."}


class KindExample(NamedTuple):
    name: str
    meaning: str
    html: str


class FateExample(NamedTuple):
    look: FateLook
    meaning: str
    replies: int
    """Of the `total` perturbed replies."""
    total: int
    html: str


class Flipped(NamedTuple):
    kind: str
    total: int
    cases: list[tuple[dict[Any, Any], str]]


def _best_first(trials: pd.DataFrame) -> pd.DataFrame:
    """By whether a pair was answered, is no control and is right from the clean start; then the quickest to read."""
    trials = trials.reset_index(drop=True)
    texts = ["question", "perturbed_prefix", "clean_reply", "perturbed_reply"]
    length = sum(trials[name].fillna("").map(len) for name in texts)
    order = pd.DataFrame({"failed": ~is_judged(trials), "control": trials["perturbation"].isin(ALL_CONTROLS)})
    order = order.assign(wrong=~is_right(trials, "clean"), length=length)
    return trials.loc[order.sort_values(list(order), kind="stable").index]


def candidates(trials: pd.DataFrame) -> pd.DataFrame:
    """The few trials among which the examples are found, best first."""
    trials = _best_first(trials)
    keys = pd.DataFrame({"kind": trials["perturbation"], **{arm: fates_of(trials, arm) for arm in ARMS}})
    return trials[~keys.duplicated()]


def kind_examples(cases: pd.DataFrame | None, trials: pd.DataFrame, kinds: Sequence[str]) -> list[KindExample]:
    """Each shows the commonest fate of its kind, so that the example does not mislead."""
    shown: dict[str, str] = {}
    if cases is not None:
        right = trials[is_right(trials, "clean") & is_judged(trials)]
        usual = {
            kind: own.mode()[0] for kind, own in fates_of(right, "perturbed").groupby(right["perturbation"].to_numpy())
        }
        typical = cases[(fates_of(cases, "perturbed") == cases["perturbation"].map(usual)) & is_judged(cases)]
        firsts = pd.concat([typical, cases]).drop_duplicates("perturbation")
        shown = {case["perturbation"]: example_html(case) for case in firsts.to_dict("records")}
    return [KindExample(kind_label(kind), kind_words(kind).full, shown.get(kind, "")) for kind in kinds]


def fate_examples(cases: pd.DataFrame | None, trials: pd.DataFrame) -> list[FateExample]:
    """A perturbed reply, unless only clean ones have the fate."""
    examples, judged = [], trials[is_judged(trials)]
    counts = [fates_of(judged, arm).value_counts() for arm in ARMS]
    for fate, look in FATE_LOOKS.items():
        if any(found := [int(own.get(fate, 0)) for own in counts]):
            arm = "perturbed" if found[1] else "clean"
            first = [] if cases is None else cases[fates_of(cases, arm) == fate].head(1).to_dict("records")
            html = "".join(example_html(case, [arm]) for case in first)
            examples.append(FateExample(look, (_OUTCOME_MEANINGS | FATES)[fate], found[1], len(judged), html))
    return examples


def flipped_cases(trials: pd.DataFrame) -> list[Flipped]:
    """The pairs whose accuracy changed, each shown by its first sample that went that way."""
    drop, pair = accuracies(trials)["drop"], pair_numbers(trials, cells_of(trials)[0])
    goes_along = drop * drop.groupby(pair).transform("mean") > 0
    counted = trials.assign(flips=goes_along.groupby(pair).transform("sum"), of=drop.groupby(pair).transform("count"))
    return [
        Flipped(str(kind), len(own), [(case, case_html(case)) for case in own.head(CASES_A_KIND).to_dict("records")])
        for kind, own in counted[goes_along].groupby(pair[goes_along]).head(1).groupby("perturbation", sort=False)
    ]
