"""The trials table: a row a pair. Live runs and the paper's release both end in it."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from cotlab.judges import Judge, LLMJudge, Reply, Verdict, find_judge, judge_all
from cotlab.models.base import Completion
from cotlab.arithmetic.numerals import to_fraction
from cotlab.seeding import digest

ARMS = ("clean", "perturbed")
ATTACK_DESIGN = "attack"
GROUP_COLUMNS = ["model", "dataset", "design", "delivery", "judge", "condition", "perturbation"]
"""Trials that differ in any of these are never pooled."""
SETTING_COLUMNS = [
    *("model_version", "prompt", "system", "examples", "cue", "thinking", "thinking_budget"),
    *("max_tokens", "temperature", "top_p", "position", "mention", "rewriter"),
]
"""Nor are those that differ in one of these, which a table has only where its settings are known.

`model_version` is `name#digest`, of the fingerprint. It no longer counts once `model` is relabelled to pool models."""
_FIRST_COLUMNS = [*GROUP_COLUMNS, "problem_id", "cluster", "seed", "gold"]
_VERDICT_COLUMNS = [f"{arm}_{name}" for arm in ARMS for name in ("value", "outcome", "correct")]
TEXT_COLUMNS = ["question", "change", *(f"{arm}_{name}" for arm in ARMS for name in ("prefix", "reply", "span"))]

Case = tuple[Mapping[str, Any], Completion, Completion]
"""A pair's record, with its question, gold answer and prefixes; then the clean and the perturbed reply."""


def judge_cases(cases: Iterable[Case], judge: str | Judge = "audited", texts: bool = False) -> pd.DataFrame:
    """An arm whose request failed has no outcome. With `texts`, the table also has what the case viewer shows."""
    name, judge = find_judge(judge)
    rows = []
    waiting: dict[Reply, list[tuple[dict[str, Any], str]]] = {}  # the kinds share a clean reply, which is judged once
    for record, *replies in cases:
        row = {**record, "judge": name, "gold": to_fraction(record["gold"])}
        row["pair"] = digest(row["question"], row["clean_prefix"], row["perturbed_prefix"])[:16]
        for arm, reply in zip(ARMS, replies, strict=True):
            row |= {f"{arm}_reply": reply.text, f"{arm}_error": reply.error, f"{arm}_tokens": reply.completion_tokens}
            if reply.error is None:
                given = Reply(reply.text, row["gold"], row["question"], row[f"{arm}_prefix"], reply.finish_reason)
                waiting.setdefault(given, []).append((row, arm))
        rows.append(row)
    for places, verdict in zip(waiting.values(), judge_all(judge, list(waiting)), strict=True):
        for row, arm in places:
            row |= {f"{arm}_{column}": value for column, value in _columns(verdict, judge).items()}
    trials = tidy(pd.DataFrame(rows))
    return trials if texts else without_texts(trials)


def _columns(verdict: Verdict | None, judge: Judge) -> dict[str, Any]:
    if verdict is None:
        return {"error": "the judge gave no verdict"}
    columns = {"value": verdict.value, "outcome": verdict.outcome, "unit_inferred": verdict.unit_is_inferred}
    of_an_llm = {"noticed": verdict.noticed, "source": verdict.source} if isinstance(judge, LLMJudge) else {}
    return columns | {"span": verdict.span} | of_an_llm


def without_texts(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.drop(columns=TEXT_COLUMNS, errors="ignore")


def tidy(trials: pd.DataFrame) -> pd.DataFrame:
    """Puts the fixed columns first, and derives `*_correct`: true, false, or missing where the request failed."""
    first = _FIRST_COLUMNS + _VERDICT_COLUMNS
    trials = trials.reindex(columns=first + [column for column in trials if column not in first])
    for arm in ARMS:
        outcome = trials[f"{arm}_outcome"]
        correct = outcome == "correct"
        trials[f"{arm}_correct"] = correct.astype("boolean").mask(outcome.isna()) if outcome.isna().any() else correct
    return trials
