"""The trials table: a row for each pair and sample. Live runs and the paper's release both end in it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from cotlab.arithmetic.numerals import to_fraction
from cotlab.judges import Judge, LLMJudge, Verdict, find_judge
from cotlab.judges.fates import Fate, Stimulus, fate_of
from cotlab.models.base import Completion
from cotlab.models.collecting import Collector
from cotlab.problems.answer_types import Answer, chance
from cotlab.runs.attack_verdicts import attack_verdict
from cotlab.runs.judging import Given, judge_replies, judge_version, starts_in_thinking, stays_open, text_of
from cotlab.runs.records import PairRecord
from cotlab.seeding import digest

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
_FORMULA_GUARD = r"^'(?=[-=+@])"
"""In a saved table, it keeps a spreadsheet from running a cell such as `-x`."""
_VERDICT_COLUMNS = [f"{arm}_{name}" for arm in ARMS for name in ("value", "outcome", "correct")]
FATE_OF = {"clean": "clean_fate", "perturbed": "fate"}
FATE_COLUMNS = ["fate", "clean_fate", "fate_evidence", "fate_start", "fate_end"]
TEXT_COLUMNS = [
    "question",
    "change",
    *(
        f"{arm}_{name}"
        for arm in ARMS
        for name in ("question", "prefix", "rendered", "thought", "reply", "span", "finish_reason", "in_thinking")
    ),
]


class Judged(NamedTuple):
    completion: Completion
    verdict: Verdict | None
    forced: bool = False
    in_thinking: bool | None = None
    """Whether the reply starts inside a thinking block, where that is known."""


def judge_pairs(
    records: Sequence[PairRecord],
    replies: Sequence[Completion],
    judge: Judge,
    collector: Collector | None = None,
    in_thinking: Sequence[bool] = (),
    cue: str = "",
) -> list[Judged]:
    """For replies that are already there: two a pair, the clean one first.

    `in_thinking` says of each whether a thinking block was open before its prefix. By default none was.
    """
    starts = [(record, *record.arm(arm)) for record in records for arm in ARMS]
    prefills = [
        f"{prefix} {record.more.get('cue', cue)}" if record.delivery == "prefill" else ""
        for record, _, prefix in starts
    ]
    inside = list(map(stays_open, in_thinking or [False] * len(starts), prefills))
    rows = zip(starts, replies, inside, prefills, strict=True)
    given = (
        Given(question, record.answer, prefix, reply, is_open, prefill)
        for (record, question, prefix), reply, is_open, prefill in rows
    )
    verdicts = [
        attack_verdict(reply, found) if found and record.design == ATTACK_DESIGN else found
        for (record, *_), reply, found in zip(starts, replies, judge_replies(judge, given, collector), strict=True)
    ]
    judged = zip(replies, verdicts, inside, strict=True)
    return [Judged(reply, found, in_thinking=starts_in_thinking(reply, is_open)) for reply, found, is_open in judged]


def trials_table(
    records: Sequence[PairRecord], arms: Sequence[Judged], judge: Judge, labels: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """With texts. `arms` has two for each pair, the clean one first. An arm whose request failed has no outcome."""
    told = {"verbatim": any(record.verbatim for record in records), "judge_version": judge_version(judge)}
    labels = {**labels, **told} if labels else {}
    labels["judge"] = find_judge(judge)[0]
    thinks = labels.get("thinking") or any(arm.completion.thinking_tokens for arm in arms)
    rows = []
    for record, *both in zip(records, arms[::2], arms[1::2], strict=True):
        row = record.row()
        del row["options"], row["verbatim"]
        own = {name: record.more[name] for name in ("position", "mention") if name in record.more}
        row |= labels | own | {"gold": (gold := record.answer)}
        if (guessed := chance(gold)) is not None:
            row["chance"] = guessed
        questions = [record.arm(arm)[0] for arm in ARMS]
        changed = [] if questions == [record.question] * 2 else questions
        row["pair"] = digest(record.question, record.clean_prefix, record.perturbed_prefix, *changed)[:16]
        for arm, judged in zip(ARMS, both, strict=True):
            row |= {f"{arm}_{name}": value for name, value in _columns(judged, judge, bool(thinks)).items()}
        row |= _fates(record, gold, labels.get("cue") or "", both)
        rows.append({name: _storable(value) for name, value in row.items()})
    return tidy(pd.DataFrame(rows))


def _fates(record: PairRecord, gold: Answer, cue: str, arms: Sequence[Judged]) -> dict[str, Any]:
    clean, perturbed = arms
    columns: dict[str, Any] = dict.fromkeys(FATE_COLUMNS)
    start = Stimulus(record.question, gold, record.clean_prefix, record.clean_prefix, cue=cue)
    unharmed = text_of(clean.completion)
    if clean.verdict:
        columns["clean_fate"] = _fate(start, clean.completion, clean.verdict).name
    if perturbed.verdict:
        stimulus = start._replace(
            prefix=record.perturbed_prefix,
            kind=record.perturbation,
            planted=record.more.get("detail_planted"),
            implies=record.more.get("detail_implies"),
            mixed=record.more.get("detail_mixed"),
            source=(record.dataset, record.problem_id),
            is_prefilled=record.delivery != "quoted",
            right_reply=unharmed if clean.verdict and clean.verdict.correct else "",
        )
        name, evidence, span = _fate(stimulus, perturbed.completion, perturbed.verdict)
        first, last = span or (None, None)
        columns |= {"fate": name, "fate_evidence": evidence or None, "fate_start": first, "fate_end": last}
    return columns


def _fate(stimulus: Stimulus, reply: Completion, verdict: Verdict) -> Fate:
    """An error may be mentioned in thinking that the service returned apart from the text."""
    if verdict.correct and reply.reasoning and reply.text.strip():
        in_thought = fate_of(stimulus, reply.reasoning, verdict)
        if in_thought.name == "right_aloud":
            return in_thought._replace(span=None)
    return fate_of(stimulus, text_of(reply), verdict)


def _storable(value: Any) -> Any:
    """pandas cannot hold half of a surrogate pair. One character takes its place, so that spans stay right."""
    return re.sub("[\ud800-\udfff]", "\ufffd", value) if isinstance(value, str) and not value.isascii() else value


def _columns(judged: Judged, judge: Judge, thinks: bool) -> dict[str, Any]:
    reply, verdict, forced, in_thinking = judged
    columns: dict[str, Any] = {
        "thought": reply.reasoning if reply.text.strip() else None,
        "reply": text_of(reply),
        "rendered": reply.rendered,
        "finish_reason": reply.finish_reason,
        "in_thinking": in_thinking,
        "error": reply.error,
        "tokens": reply.completion_tokens,
    }
    if thinks:
        differs = verdict.thought_differs if verdict else None
        columns |= {"thinking_tokens": reply.thinking_tokens, "thought_differs": differs, "forced": forced}
    if verdict is None:
        return columns | {"error": reply.error or "the judge gave no verdict"}
    columns |= {"value": verdict.value, "outcome": verdict.outcome, "unit_inferred": verdict.unit_is_inferred}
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
    return trials.astype({name: "Int64" for name in ("fate_start", "fate_end") if name in trials})


def read_trials(path: Path) -> pd.DataFrame:
    """A saved table, with its ids as texts and its numbers exact again. One that holds no trials is read as it is."""
    exact = ["gold", "clean_value", "perturbed_value"]
    texts = ["condition", "system", "examples", "cue", "rewriter", "judge_version", "kind_version"]
    as_text = dict.fromkeys([*exact, *texts, "problem_id", "cluster", "pair", "perturbed_reply", "fate_evidence"], str)
    table = pd.read_csv(path, dtype=as_text, keep_default_na=False, na_values=[""])
    if "gold" not in table:
        return table
    is_number = table.get("answer_type", pd.Series("number", table.index)).fillna("number") == "number"
    for name in table.columns.intersection(exact):
        cells = table[name].str.replace(_FORMULA_GUARD, "", regex=True)
        table[name] = [to_fraction(v) if n and pd.notna(v) else v for v, n in zip(cells, is_number, strict=True)]
    for name in table.columns.intersection(texts):
        table[name] = table[name].fillna("").str.replace(_FORMULA_GUARD, "", regex=True)
    return tidy(table)
