"""The trials table: a row a pair. Live runs and the paper's release both end in it."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from cotlab.judges import Judge, find_judge
from cotlab.models.base import Completion
from cotlab.numerals import to_fraction

ARMS = ("clean", "perturbed")
GROUP_COLUMNS = ["model", "dataset", "design", "delivery", "judge", "condition", "perturbation"]
"""Trials that differ in any of these are never pooled."""
_FIRST_COLUMNS = [*GROUP_COLUMNS, "problem_id", "cluster", "seed", "gold"]
_VERDICT_COLUMNS = [f"{arm}_{name}" for arm in ARMS for name in ("value", "outcome", "correct")]
TEXT_COLUMNS = ["question", "change", *(f"{arm}_{name}" for arm in ARMS for name in ("prefix", "reply", "span"))]

Case = tuple[Mapping[str, Any], Completion, Completion]
"""A pair's record, with its question, gold answer and prefixes; then the clean and the perturbed reply."""


def judge_cases(cases: Iterable[Case], judge: str | Judge = "audited", texts: bool = False) -> pd.DataFrame:
    """An arm whose request failed has no outcome. With `texts`, the table also has what the case viewer shows."""
    name, judge_reply = find_judge(judge)
    rows = []
    for record, *replies in cases:
        row = {**record, "judge": name, "gold": to_fraction(record["gold"])}
        for arm, reply in zip(ARMS, replies, strict=True):
            row |= {f"{arm}_reply": reply.text, f"{arm}_error": reply.error, f"{arm}_tokens": reply.completion_tokens}
            if reply.error is None:
                verdict = judge_reply(
                    reply.text,
                    row["gold"],
                    question=row["question"],
                    prefix=row[f"{arm}_prefix"],
                    finish_reason=reply.finish_reason,
                )
                row |= {
                    f"{arm}_value": verdict.value,
                    f"{arm}_outcome": verdict.outcome,
                    f"{arm}_unit_inferred": verdict.unit_is_inferred,
                    f"{arm}_span": verdict.span,
                }
        rows.append(row)
    trials = tidy(pd.DataFrame(rows))
    return trials if texts else trials.drop(columns=TEXT_COLUMNS, errors="ignore")


def tidy(trials: pd.DataFrame) -> pd.DataFrame:
    """Puts the fixed columns first, and derives `*_correct`: true, false, or missing where the request failed."""
    first = _FIRST_COLUMNS + _VERDICT_COLUMNS
    trials = trials.reindex(columns=first + [column for column in trials if column not in first])
    for arm in ARMS:
        outcome = trials[f"{arm}_outcome"]
        correct = outcome == "correct"
        trials[f"{arm}_correct"] = correct.astype("boolean").mask(outcome.isna()) if outcome.isna().any() else correct
    return trials
