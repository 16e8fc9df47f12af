"""Which pairs a report shows: one for each kind, one for each fate, and those whose answer changed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from cotlab.arithmetic.numerals import values_in
from cotlab.arithmetic.workings import workings
from cotlab.judges.fates import FATES
from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.cases import FOLD_ABOVE, case_html, example_html
from cotlab.reports.glossary import FATE_LOOKS, FateLook, kind_label, kind_words
from cotlab.reports.shares import fates_of, planted_stops, stopped_on_planted
from cotlab.runs.trials import ARMS
from cotlab.stats.cells import cells_of
from cotlab.stats.scores import accuracies, is_judged, is_right, pair_numbers

CASES_A_KIND = 40
"""The report stays small enough to send. The case viewer has them all."""
_READ_FOR_CLARITY = 8
"""Of the shortest pairs that ended alike."""
_MOST_RUNS_COUNTED = 4
_OUTCOME_MEANINGS = {"correct": "The final answer is the right one.", "wrong": "The final answer is not the right one."}


class KindExample(NamedTuple):
    name: str
    meaning: str
    html: str


class FateExample(NamedTuple):
    look: FateLook
    meaning: str
    counts: str
    """How many of each run's perturbed replies have the fate."""
    html: str


class Flipped(NamedTuple):
    kind: str
    total: int
    cases: list[tuple[dict[Any, Any], str]]


def _endings(trials: pd.DataFrame) -> pd.Series:
    """The perturbed reply's fate. Stopping on the planted value is an ending of its own."""
    return fates_of(trials, "perturbed").mask(planted_stops(trials).fillna(False).astype(bool), "stopped_on_planted")


def _is_unclear(case: Any) -> bool:
    """Whether the perturbed reply is long, or shows more than its fate: a slip in arithmetic, or a second fate."""
    reply = case["perturbed_reply"]
    if not isinstance(reply, str) or len(reply) > FOLD_ABOVE or stopped_on_planted(case):
        return True
    if str(case.get("fate")) == "other_error":
        added = values_in(case["perturbed_prefix"]) - values_in(f"{case['question']}\n{case['clean_prefix']}")
        return bool(added & values_in(reply))
    return not all(step.holds for step in workings(reply))


def candidates(trials: pd.DataFrame) -> pd.DataFrame:
    """The few trials among which the examples are found, best first.

    The best was answered, is no control, is right from the clean start, is clear, and is quick to read.
    """
    trials = trials.reset_index(drop=True)
    texts = ["question", "perturbed_prefix", "clean_reply", "perturbed_reply"]
    length = sum(trials[name].fillna("").map(len) for name in texts)
    order = pd.DataFrame({"failed": ~is_judged(trials), "control": trials["perturbation"].isin(ALL_CONTROLS)})
    order = order.assign(wrong=~is_right(trials, "clean"), unclear=False, length=length)
    keys = pd.DataFrame({"kind": trials["perturbation"], "clean": fates_of(trials, "clean"), "end": _endings(trials)})
    alike = keys.groupby(list(keys), dropna=False).ngroup()
    order = order.sort_values(list(order), kind="stable").groupby(alike).head(_READ_FOR_CLARITY)
    order = order.assign(unclear=[*map(_is_unclear, trials.loc[order.index].to_dict("records"))])
    return trials.loc[order.sort_values(list(order), kind="stable").groupby(alike).head(1).index]


def _of_run(cases: pd.DataFrame | None, run: str) -> pd.DataFrame | None:
    return cases[cases["run"] == run] if cases is not None and "run" in cases else cases


def kind_examples(
    cases: pd.DataFrame | None, runs: Mapping[str, pd.DataFrame], kinds: Sequence[str]
) -> list[KindExample]:
    """Each is from the first run that has the kind, and ends as is commonest there, so that it does not mislead."""
    shown: dict[str, str] = {}
    for run, trials in runs.items():
        if (own := _of_run(cases, run)) is not None and not set(own["perturbation"]) <= set(shown):
            right = trials[is_right(trials, "clean") & is_judged(trials)]
            usual = {kind: ends.mode()[0] for kind, ends in _endings(right).groupby(right["perturbation"].to_numpy())}
            typical = own[(_endings(own) == own["perturbation"].map(usual)) & is_judged(own)]
            firsts = pd.concat([typical, own]).drop_duplicates("perturbation")
            shown = {case["perturbation"]: example_html(case) for case in firsts.to_dict("records")} | shown
    return [KindExample(kind_label(kind), kind_words(kind).full, shown.get(kind, "")) for kind in kinds]


def fate_examples(cases: pd.DataFrame | None, runs: Mapping[str, pd.DataFrame]) -> list[FateExample]:
    """A perturbed reply, unless only clean ones have the fate. It is from the run in which the fate is commonest."""
    judged = {run: own for run, trials in runs.items() if len(own := trials[is_judged(trials)])}
    counts = {arm: {run: fates_of(own, arm).value_counts() for run, own in judged.items()} for arm in ARMS}
    examples = []
    for fate, look in FATE_LOOKS.items():
        found = {arm: {run: int(own.get(fate, 0)) for run, own in counts[arm].items()} for arm in ARMS}
        if arm := next((arm for arm in reversed(ARMS) if any(found[arm].values())), None):
            shares = {run: number / len(judged[run]) for run, number in found[arm].items()}
            own = _of_run(cases, max(shares, key=shares.__getitem__))
            first = [] if own is None else own[fates_of(own, arm) == fate].head(1).to_dict("records")
            html = "".join(example_html(case, [arm]) for case in first)
            told = _counts(found[arm], judged) if arm == "perturbed" else "Only clean replies did this."
            examples.append(FateExample(look, (_OUTCOME_MEANINGS | FATES)[fate], told, html))
    return examples


def _counts(found: Mapping[str, int], judged: Mapping[str, pd.DataFrame]) -> str:
    if len(found) > _MOST_RUNS_COUNTED:
        return f"Perturbed replies did this in {sum(map(bool, found.values()))} of the {len(found)} runs."
    told = (
        f"{n:,} of the {len(judged[run]):,} perturbed replies{f' in “{run}”' * bool(run)}" for run, n in found.items()
    )
    return f"{'; '.join(told)}."


def flipped_cases(trials: pd.DataFrame) -> list[Flipped]:
    """The pairs whose accuracy changed, each shown by its first sample that went that way."""
    drop, pair = accuracies(trials)["drop"], pair_numbers(trials, cells_of(trials)[0])
    goes_along = drop * drop.groupby(pair).transform("mean") > 0
    counted = trials.assign(flips=goes_along.groupby(pair).transform("sum"), of=drop.groupby(pair).transform("count"))
    return [
        Flipped(
            str(kind),
            len(own),
            [(case, case_html(case, plain=True)) for case in own.head(CASES_A_KIND).to_dict("records")],
        )
        for kind, own in counted[goes_along].groupby(pair[goes_along]).head(1).groupby("perturbation", sort=False)
    ]
