"""Trials that have their texts, judged by another judge."""

from typing import Any

import pandas as pd

from cotlab.judges import Judge, find_judge
from cotlab.models import Completion
from cotlab.problems.answer_types import answer_text, answer_type
from cotlab.runs.judging import Given, judge_replies, judge_version
from cotlab.runs.records import PairRecord
from cotlab.runs.trials import ARMS, FATE_COLUMNS, Judged, tidy, trials_table

_OF_A_VERDICT = ("value", "outcome", "correct", "span", "unit_inferred", "thought_differs", "noticed", "source")


def judge_again(trials: pd.DataFrame, judge: str | Judge) -> pd.DataFrame:
    """The same rows with new verdicts and fates. A failed request stays unjudged."""
    name, judge = find_judge(judge)
    if trials.empty:
        return trials
    rows = [{key: value for key, value in row.items() if pd.notna(value)} for row in trials.to_dict("records")]
    given = [_given(row, arm) for row in rows for arm in ARMS]
    arms = list(map(Judged, (each.completion for each in given), judge_replies(judge, given)))
    fresh = trials_table(list(map(_record, rows)), arms, judge).set_axis(trials.index)
    judged = [*FATE_COLUMNS, *(f"{arm}_{column}" for arm in ARMS for column in _OF_A_VERDICT)]
    labels = {"judge": name} | ({"judge_version": judge_version(judge)} if "judge_version" in trials else {})
    return tidy(
        pd.concat([trials.drop(columns=judged, errors="ignore"), fresh.filter(judged)], axis=1).assign(**labels)
    )


def _given(row: dict[Any, Any], arm: str) -> Given:
    reason = row.get(f"{arm}_finish_reason", "stop")
    error = row.get(f"{arm}_error") if reason == "error" else None
    completion = Completion(row.get(f"{arm}_reply", ""), reason, error, reasoning=row.get(f"{arm}_thought"))
    in_thinking = row.get(f"{arm}_in_thinking", row.get("thinking", False))
    return Given(
        row.get(f"{arm}_question", row["question"]), row["gold"], row[f"{arm}_prefix"], completion, bool(in_thinking)
    )


def _record(row: dict[Any, Any]) -> PairRecord:
    gold = row["gold"]
    kept = {key: row[key] for key in row if key in PairRecord.__dataclass_fields__ or key.startswith("detail_")}
    answer = {"gold": answer_text(gold), "answer_type": answer_type(gold), "options": getattr(gold, "options", ())}
    return PairRecord.from_row(kept | answer)
