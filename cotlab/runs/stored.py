"""Trials judged afresh from their stored replies, with no model and no data set."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import JUDGES, Judge, LLMJudge, find_judge
from cotlab.models import Completion
from cotlab.models.collecting import NOT_ANSWERED, Collector
from cotlab.models.store import AbsentModel
from cotlab.problems.answer_types import answer_text, answer_type
from cotlab.runs.budget import finish_replies
from cotlab.runs.folder import RunFolder
from cotlab.runs.judging import judge_version
from cotlab.runs.records import PairRecord, RunRecord
from cotlab.runs.trials import ARMS, FATE_COLUMNS, judge_pairs, tidy, trials_table, without_texts

_OF_A_VERDICT = ("value", "outcome", "correct", "span", "unit_inferred", "thought_differs", "noticed", "source")
_JUDGED = [*FATE_COLUMNS, *(f"{arm}_{column}" for arm in ARMS for column in _OF_A_VERDICT)]


def load_run(
    folder: str | PathLike[str],
    judge: str | Judge | None = None,
    texts: bool = False,
    judge_options: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """The trials of a run, judged afresh from the folder alone: by the run's own judge, unless another is given."""
    run = RunFolder(folder)
    record = run.record()
    pairs = run.pair_records(record)
    collector = Collector(run.store, progress=judge is not None)
    _, judge = find_judge(judge or _own_judge(run, record), judge_options)

    def stored(keys: Sequence[str]) -> list[Completion]:
        found = run.store.read(set(keys))
        return [found.get(key) or Completion(error=record.failures.get(key, NOT_ANSWERED)) for key in keys]

    keys = [key for pair in pairs for key in (pair.clean_key, pair.perturbed_key)]
    replies, forced, settings = stored(keys), [False] * len(keys), record.settings
    if settings.thinking_budget:
        rest, blocks = settings.decoding.max_tokens - settings.thinking_budget, [record.open_block] * len(keys)
        replies, forced = finish_replies(replies, keys, blocks, rest, lambda _, later: stored(later))
    arms = judge_pairs(pairs, replies, judge, collector, [record.open_block is not None] * len(replies), settings.cue)
    collector.raise_if_stopped()
    arms = [arm._replace(forced=was) for arm, was in zip(arms, forced, strict=True)]
    trials = trials_table(pairs, arms, judge, record.labels())
    return trials if texts else without_texts(trials)


def _own_judge(run: RunFolder, record: RunRecord) -> str | Judge:
    if llm := record.llm_judge:
        return LLMJudge(AbsentModel(llm.name, llm.fingerprint), llm.when, llm.limit, thinking=llm.thinking)
    if record.judge not in JUDGES:
        raise InputError(f"{run.path} was judged by your own {record.judge}. Pass it, or another, as judge=.")
    return record.judge


def judge_again(trials: pd.DataFrame, judge: str | Judge) -> pd.DataFrame:
    """Trials that have their texts, with new verdicts and fates. A failed request stays unjudged."""
    name, judge = find_judge(judge)
    if trials.empty:
        return trials
    rows = [{key: value for key, value in row.items() if pd.notna(value)} for row in trials.to_dict("records")]
    pairs, replies = list(map(_pair, rows)), [_reply(row, arm) for row in rows for arm in ARMS]
    in_thinking = [bool(row.get(f"{arm}_in_thinking", row.get("thinking"))) for row in rows for arm in ARMS]
    fresh = trials_table(pairs, judge_pairs(pairs, replies, judge, in_thinking=in_thinking), judge)
    labels = {"judge": name} | ({"judge_version": judge_version(judge)} if "judge_version" in trials else {})
    parts = [trials.drop(columns=_JUDGED, errors="ignore"), fresh.filter(_JUDGED).set_axis(trials.index)]
    return tidy(pd.concat(parts, axis=1).assign(**labels))


def _reply(row: dict[Any, Any], arm: str) -> Completion:
    reason = row.get(f"{arm}_finish_reason", "stop")
    error = row.get(f"{arm}_error") if reason == "error" else None
    return Completion(row.get(f"{arm}_reply", ""), reason, error, reasoning=row.get(f"{arm}_thought"))


def _pair(row: dict[Any, Any]) -> PairRecord:
    gold = row["gold"]
    answer = {"gold": answer_text(gold), "answer_type": answer_type(gold), "options": getattr(gold, "options", ())}
    return PairRecord.from_row({key: row[key] for key in row if key not in _JUDGED} | answer)
