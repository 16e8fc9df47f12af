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
from cotlab.runs.budget import finish_replies
from cotlab.runs.folder import RunFolder
from cotlab.runs.records import RunRecord
from cotlab.runs.tabulating import trials_table
from cotlab.runs.trials import ARMS, without_texts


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

    keys = [pair[f"{arm}_key"] for pair in pairs for arm in ARMS]
    replies, forced, settings = stored(keys), set[int](), record.settings
    if settings.thinking_budget and record.open_block:
        rest = settings.decoding.max_tokens - settings.thinking_budget
        replies, forced = finish_replies(replies, keys, record.open_block, rest, lambda _, later: stored(later))
    trials = trials_table(pairs, replies, judge, collector, record, forced)
    collector.raise_if_stopped()
    return trials if texts else without_texts(trials)


def _own_judge(run: RunFolder, record: RunRecord) -> str | Judge:
    if llm := record.llm_judge:
        return LLMJudge(AbsentModel(llm.name, llm.fingerprint), llm.when, llm.limit, thinking=llm.thinking)
    if record.judge not in JUDGES:
        raise InputError(f"{run.path} was judged by your own {record.judge}. Pass it, or another, as judge=.")
    return record.judge
