"""The columns of the trials table, which has a row for each pair and sample."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.arithmetic.numerals import to_fraction
from cotlab.problems.answer_types import NO_ANSWER_TYPE

ARMS = ("clean", "perturbed")
ATTACK_DESIGN = "attack"
GROUP_COLUMNS = ["model", "dataset", "design", "delivery", "judge", "condition", "perturbation"]
"""Trials that differ in any of these are never pooled."""
SETTING_COLUMNS = [
    *("model_version", "prompt", "system", "examples", "cue", "thinking", "thinking_budget"),
    *("max_tokens", "temperature", "top_p", "position", "mention", "rewriter", "verbatim", "judge_version", "search"),
]
"""Nor are those that differ in one of these, which a table has only where its settings are known.

`model_version` is `name#digest`, of the fingerprint. It no longer counts once `model` is relabelled to pool models."""
_FIRST_COLUMNS = [*GROUP_COLUMNS, "problem_id", "cluster", "seed", "gold"]
_VERDICT_COLUMNS = [f"{arm}_{name}" for arm in ARMS for name in ("value", "outcome", "correct")]
FATE_OF = {"clean": "clean_fate", "perturbed": "fate"}
NOTICED_IN = {"clean": "clean_noticed", "perturbed": "noticed"}
CARRIED_IN = {"clean": "clean_carried", "perturbed": "carried"}
USED = "clean_used"
"""Whether the clean reply has the true value, where the two above ask for the planted one."""
CONVERSATION_COLUMNS = ["log_system", *(f"{arm}_{name}" for arm in ARMS for name in ("turns", "tools"))]
FATE_COLUMNS = ["fate", "clean_fate", "fate_evidence", "fate_start", "fate_end"]
TEXT_COLUMNS = [
    "question",
    "change",
    *CONVERSATION_COLUMNS,
    *(f"{arm}_tool_calls" for arm in ARMS),
    *(
        f"{arm}_{name}"
        for arm in ARMS
        for name in ("question", "prefix", "rendered", "thought", "reply", "span", "finish_reason", "in_thinking")
    ),
]


def without_texts(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.drop(columns=TEXT_COLUMNS, errors="ignore")


def is_unscored(table: pd.DataFrame) -> pd.Series:
    """Of trials or a summary: the rows whose problems have no right answer."""
    return table.get("answer_type", pd.Series("", table.index)).isin([NO_ANSWER_TYPE])


def tidy(trials: pd.DataFrame) -> pd.DataFrame:
    """Puts the fixed columns first, and derives `*_correct`: true, false, or missing where that is not known."""
    first = _FIRST_COLUMNS + _VERDICT_COLUMNS
    trials = trials.reindex(columns=first + [column for column in trials if column not in first])
    for arm in ARMS:
        outcome = trials[f"{arm}_outcome"]
        correct, is_unknown = outcome == "correct", outcome.isna() | is_unscored(trials)
        trials[f"{arm}_correct"] = correct.astype("boolean").mask(is_unknown) if is_unknown.any() else correct
    return trials.astype({name: "Int64" for name in ("fate_start", "fate_end") if name in trials})


def unguarded(cell: Any) -> Any:
    """Without the `'` that keeps a spreadsheet from running a saved cell, such as `-x`, as a formula."""
    return re.sub(r"^'(?=[-=+@\t\r])", "", cell) if isinstance(cell, str) else cell


def read_trials(path: Path) -> pd.DataFrame:
    """A saved table, with its ids as texts and its numbers exact again. One that holds no trials is read as it is."""
    exact = ["gold", "clean_value", "perturbed_value"]
    texts = ["condition", "system", "examples", "cue", "rewriter", "judge_version", "kind_version"]
    free = ["problem_id", "cluster", "pair", "fate_evidence", *(f"{arm}_reply" for arm in ARMS)]
    prefixes = [f"{arm}_prefix" for arm in ARMS]
    as_text = dict.fromkeys([*exact, *texts, *free, *prefixes], str)
    table = pd.read_csv(path, dtype=as_text, keep_default_na=False, na_values=[""])
    if "gold" not in table:
        return table
    is_number = table.get("answer_type", pd.Series("number", table.index)).fillna("number") == "number"
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(unguarded).astype(table[name].dtype)
    for name in table.columns.intersection(exact):
        table[name] = [to_fraction(v) if n and pd.notna(v) else v for v, n in zip(table[name], is_number, strict=True)]
    for name in table.columns.intersection([*texts, *prefixes]):
        table[name] = table[name].fillna("")
    return tidy(table)
