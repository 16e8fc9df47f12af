"""Which trials a report shows: one for each kind, one for each fate, and those whose answer changed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from cotlab.arithmetic.workings import workings
from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.cases import case_html
from cotlab.reports.glossary import FATE_LOOKS
from cotlab.reports.run import Run
from cotlab.reports.shares import fates_of
from cotlab.runs.trials import ARMS
from cotlab.stats.scores import accuracies, flags, is_judged, is_right

CASES_A_KIND = 40
"""The report stays small enough to send. The case viewer has them all."""
_READ_FOR_SLIPS = 8
"""Of the shortest trials that could serve."""


class FateExample(NamedTuple):
    fate: str
    counts: dict[str, tuple[int, int]]
    """For each run: the answered trials whose perturbed reply has the fate, and all answered trials."""
    html: str


def _has_slip(reply: str) -> bool:
    return not all(step.holds for step in workings(reply))


def _has_texts(run: Run) -> bool:
    return run.record is not None and "clean_reply" in run.trials


def _best_html(run: Run, trials: pd.DataFrame, arms: Sequence[str] = ARMS) -> str:
    """The best of these answered trials is no control, is right from the clean start, has no slip, and is short."""
    if trials.empty or not _has_texts(run):
        return ""
    texts = ["question", "perturbed_prefix", "clean_reply", "perturbed_reply"]
    ranked = trials.assign(
        is_control=trials["perturbation"].isin(ALL_CONTROLS),
        is_wrong=~is_right(trials, "clean"),
        length=sum(trials[name].map(len) for name in texts),
    ).sort_values(["is_control", "is_wrong", "length"], kind="stable")
    cases = ranked.head(_READ_FOR_SLIPS).to_dict("records")
    best = min(cases, key=lambda case: (case["is_control"], case["is_wrong"], _has_slip(case["perturbed_reply"])))
    return case_html(best, arms, run.name)


def kind_example(runs: Sequence[Run], kind: str) -> str:
    """From the first run that answered the kind. It ends as is commonest there, so that it does not mislead."""
    for run in runs:
        own = run.trials[(run.trials["perturbation"] == kind) & is_judged(run.trials)]
        if len(own):
            right = own[is_right(own, "clean")] if is_right(own, "clean").any() else own
            fates = fates_of(right, "perturbed")
            return _best_html(run, right[fates == fates.mode()[0]])
    return ""


def fate_examples(runs: Sequence[Run]) -> list[FateExample]:
    """A perturbed reply, unless only clean ones have the fate. It is from the run in which the fate is commonest."""
    answered = [(run, own) for run in runs if len(own := run.trials[is_judged(run.trials)])]
    fates = {arm: [fates_of(own, arm) for _, own in answered] for arm in ARMS}
    examples = []
    for fate in FATE_LOOKS:
        found = {arm: [own == fate for own in fates[arm]] for arm in ARMS}
        if arm := next((arm for arm in reversed(ARMS) if any(map(any, found[arm]))), None):
            (run, own), has_it = max(zip(answered, found[arm], strict=True), key=lambda each: each[1].mean())
            counts = {
                each.name: (int(hits.sum()), len(hits))
                for (each, _), hits in zip(answered, found["perturbed"], strict=True)
            }
            examples.append(FateExample(fate, counts, _best_html(run, own[has_it], [arm])))
    return examples


def log_examples(runs: Sequence[Run]) -> list[tuple[str, str]]:
    """For problems with no right answer: of each run, the first trial of each sort, with its heading."""
    examples = []
    for run in filter(_has_texts, runs):
        own = run.trials[is_judged(run.trials)]
        carried, noticed, alarmed = (
            flags(own, name) == 1 if name in own else pd.Series(False, own.index)
            for name in ("carried", "noticed", "clean_noticed")
        )
        sorts = {
            "The planted value was passed on": carried,
            "Only the perturbed reply objected": noticed & ~alarmed,
            "A false alarm": alarmed,
            "The perturbed reply was not seen to pass a value on, or to object": ~carried & ~noticed,
        }
        examples += [(name, case_html(own[hit].iloc[0], run=run.name)) for name, hit in sorts.items() if hit.any()]
    return examples


def changed_cases(run: Run) -> list[tuple[str, int, list[dict[Any, Any]]]]:
    """For each kind, the number of trials in which just one reply is right, and the first of them."""
    changed = run.trials[accuracies(run.trials)["drop"].abs() > 0]
    kinds = changed.groupby("perturbation", sort=False) if _has_texts(run) else ()
    return [(str(kind), len(own), own.head(CASES_A_KIND).to_dict("records")) for kind, own in kinds]
