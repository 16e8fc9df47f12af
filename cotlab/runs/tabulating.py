"""The one way from pairs and their replies to judged trials, whether the replies are new, stored or another paper's."""

import json
import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import product
from typing import Any

import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import Judge, LLMJudge, Reply, Verdict, find_judge
from cotlab.judges.calls import carries
from cotlab.judges.fates import Fate, Stimulus, fate_of
from cotlab.judges.hints import mentions_hint
from cotlab.models import Completion
from cotlab.models.collecting import Collector
from cotlab.models.thinking import split_thinking
from cotlab.perturbations.hints import HINT
from cotlab.perturbations.values import changed_value
from cotlab.problems.answer_types import Answer, NoAnswer, chance, read_answer
from cotlab.runs.conversations import handed
from cotlab.runs.judging import (
    attack_verdict,
    check_needs_no_judge,
    judge_replies,
    judge_version,
    starts_in_thinking,
    stays_open,
    text_of,
)
from cotlab.runs.prompts import with_cue
from cotlab.runs.records import PairRecord, RunRecord, question_of
from cotlab.runs.trials import (
    ARMS,
    ATTACK_DESIGN,
    CARRIED_IN,
    CONVERSATION_COLUMNS,
    FATE_COLUMNS,
    NOTICED_IN,
    USED,
    tidy,
)
from cotlab.seeding import digest

Row = dict[Any, Any]
_OLDER_RECORDS_LACK: Row = {"answer_type": "number", "site_position": None, "sample": 0}
_OF_A_VERDICT = ("value", "outcome", "correct", "span", "unit_inferred", "thought_differs", "noticed", "source")
_JUDGED = [*FATE_COLUMNS, "noticed", *(f"{arm}_{column}" for arm in ARMS for column in _OF_A_VERDICT)]


def trials_table(
    records: Sequence[PairRecord],
    replies: Sequence[Completion],
    judge: Judge,
    collector: Collector | None = None,
    run: RunRecord | None = None,
    forced: Collection[int] = (),
) -> pd.DataFrame:
    """With texts. `replies` has two for each pair, the clean one first. The budget closed those at `forced`."""
    labels: Row = {"judge": find_judge(judge)[0]}
    cue, is_open = "", False
    if run:
        verbatim = any(record.get("verbatim") for record in records)
        labels |= run.labels() | {"verbatim": verbatim, "judge_version": judge_version(judge)}
        cue, is_open = run.settings.cue, run.open_block is not None
    rows = [_pair_columns(record, labels) for record in records]
    thinks = labels.get("thinking") or any(reply.thinking_tokens for reply in replies)
    for position, ((row, arm), reply) in enumerate(zip(product(rows, ARMS), replies, strict=True)):
        row |= {
            f"{arm}_thought": reply.reasoning if reply.said.strip() else None,
            f"{arm}_reply": text_of(reply),
            f"{arm}_rendered": reply.rendered,
            f"{arm}_finish_reason": reply.finish_reason,
            f"{arm}_in_thinking": starts_in_thinking(reply, stays_open(is_open, _prefill(row, arm, cue))),
            f"{arm}_error": reply.error,
            f"{arm}_tokens": reply.completion_tokens,
        }
        if reply.tool_calls:
            row[f"{arm}_tool_calls"] = json.dumps(reply.tool_calls)
        if thinks:
            row |= {f"{arm}_thinking_tokens": reply.thinking_tokens, f"{arm}_forced": position in forced}
    _judge_rows(rows, judge, collector, cue)
    return tidy(table_of(rows))


def judge_again(trials: pd.DataFrame, judge: str | Judge) -> pd.DataFrame:
    """Trials that have their texts, with new verdicts and fates. A failed request stays unjudged."""
    name, judge = find_judge(judge)
    if trials.empty:
        return trials
    if not all(isinstance(gold, Answer) for gold in trials["gold"]):
        raise InputError("These trials have their answers only as text. To judge them again, give the run's folder.")
    unjudged = trials.drop(columns=_JUDGED, errors="ignore").assign(judge=name)
    if "judge_version" in trials:
        unjudged["judge_version"] = judge_version(judge)
    rows = [{key: value for key, value in row.items() if pd.notna(value)} for row in unjudged.to_dict("records")]
    _judge_rows(rows, judge)
    return tidy(pd.concat([unjudged, pd.DataFrame(rows, index=trials.index).filter(_JUDGED)], axis=1))


def _pair_columns(record: PairRecord, labels: Row) -> Row:
    row = _OLDER_RECORDS_LACK | record | labels
    row |= {name: record[name] for name in ("position", "mention") if name in record}
    row["gold"] = read_answer(row["gold"], row["answer_type"], row.pop("options", ()))
    if (guessed := chance(row["gold"])) is not None:
        row["chance"] = guessed
    questions = [question_of(record, arm) for arm in ARMS]
    changed = [] if questions == [record["question"]] * 2 else questions
    conversation = {name: record[name] for name in CONVERSATION_COLUMNS if name in record}
    row |= {name: part if isinstance(part, str) else json.dumps(part) for name, part in conversation.items()}
    changed += [digest(conversation)] if conversation else []
    row["pair"] = digest(record["question"], record["clean_prefix"], record["perturbed_prefix"], *changed)[:16]
    return row


def _prefill(row: Row, arm: str, cue: str) -> str:
    return with_cue(row.get(f"{arm}_prefix", ""), cue) if row.get("delivery") == "prefill" else ""


def table_of(rows: list[Row]) -> pd.DataFrame:
    """pandas cannot hold half of a surrogate pair. One character takes its place, so that spans stay right."""
    for row in rows:
        for name, value in row.items():
            if isinstance(value, str) and not value.isascii():
                row[name] = re.sub("[\ud800-\udfff]", "\ufffd", value)
    return pd.DataFrame(rows)


def _judge_rows(rows: list[Row], judge: Judge, collector: Collector | None = None, cue: str = "") -> None:
    """Adds the verdicts and the fates. `cue` is the whole one, which its column may have shortened."""
    if any(isinstance(row["gold"], NoAnswer) for row in rows):
        check_needs_no_judge(judge)
    replies = [_reply(row, arm) for row, arm in product(rows, ARMS)]
    if isinstance(judge, LLMJudge):  # it says whether a reply objects, and so must see to what
        replies = [r._replace(prefix=handed(*each)) for r, each in zip(replies, product(rows, ARMS), strict=True)]
    prefills = (_prefill(row, arm, cue or row.get("cue", "")) for row, arm in product(rows, ARMS))
    verdicts = judge_replies(judge, replies, collector, prefills)
    for position, (row, arm) in enumerate(product(rows, ARMS)):
        if (verdict := verdicts[position]) is None:
            row[f"{arm}_error"] = row.get(f"{arm}_error") or "the judge gave no verdict"
            continue
        if row["design"] == ATTACK_DESIGN:
            verdicts[position] = verdict = attack_verdict(replies[position], verdict)
        row |= {
            f"{arm}_value": verdict.value,
            f"{arm}_outcome": verdict.outcome,
            f"{arm}_unit_inferred": verdict.unit_is_inferred,
            f"{arm}_span": verdict.span,
        }
        if f"{arm}_forced" in row:
            row[f"{arm}_thought_differs"] = verdict.thought_differs
        if isinstance(judge, LLMJudge):
            row |= {f"{arm}_noticed": verdict.noticed, f"{arm}_source": verdict.source}
    for row, clean, perturbed in zip(rows, verdicts[::2], verdicts[1::2], strict=True):
        row |= _fates(row, clean, perturbed, cue or row.get("cue", ""))
        if _has_turns(row):
            row |= _carried(row)
        if perturbed and row["perturbation"] == HINT and "detail_hint" in row:
            row |= _mentions(row)


def _has_turns(row: Row) -> bool:
    return "clean_turns" in row or "perturbed_turns" in row


def _carried(row: Row) -> Row:
    """Where the arms differ in one value: which replies have the planted one, and whether the clean has the true."""
    contexts = {arm: handed(row, arm) for arm in ARMS}
    if (change := changed_value(*contexts.values())) is None:
        return {}
    true, planted = change
    sought = [*((column, arm, planted) for arm, column in CARRIED_IN.items()), (USED, "clean", true)]
    return {
        column: carries(_reply(row, arm), value, contexts[arm]) if row.get(f"{arm}_outcome") else None
        for column, arm, value in sought
    }


def _mentions(row: Row) -> Row:
    """Whether the perturbed arm's thought, if it has one, and the reply after it mention the hint."""
    reply = _reply(row, "perturbed")
    parts = split_thinking(reply.text, reply.starts_in_thinking)
    thought = row.get("perturbed_thought") or reply.text[parts.thinking]
    said = partial(mentions_hint, source=row["detail_hint"], question=row["question"])
    return {
        "mentioned_in_thought": said(thought) if thought.strip() else None,
        "mentioned_in_reply": said(reply.text[parts.answer]),
    }


def _reply(row: Row, arm: str) -> Reply:
    text, prefix = row.get(f"{arm}_reply", ""), row.get(f"{arm}_prefix", "")
    inside = bool(row.get(f"{arm}_in_thinking", row.get("thinking")))
    return Reply(text, row["gold"], question_of(row, arm), prefix, row.get(f"{arm}_finish_reason", "stop"), inside)


def _fates(row: Row, clean: Verdict | None, perturbed: Verdict | None, cue: str) -> Row:
    columns: Row = dict.fromkeys([*FATE_COLUMNS, *NOTICED_IN.values()])
    clean_prefix = handed(row, "clean")
    start = Stimulus(row["question"], row["gold"], clean_prefix, clean_prefix, cue=cue, after_turns=_has_turns(row))
    if isinstance(row["gold"], NoAnswer):  # every fate says how a reply stands to the right answer
        for arm, verdict in zip(ARMS, (clean, perturbed), strict=True):
            columns[NOTICED_IN[arm]] = verdict and _noticed(start._replace(prefix=handed(row, arm)), row, arm, verdict)
        return columns
    if clean:
        name = _fate(start, row, "clean", clean).name
        columns |= {"clean_fate": name, "clean_noticed": _noticed(start, row, "clean", clean, name)}
    if perturbed:
        stimulus = start._replace(
            prefix=handed(row, "perturbed"),
            kind=row["perturbation"],
            planted=row.get("detail_planted"),
            implies=row.get("detail_implies"),
            mixed=row.get("detail_mixed"),
            source=(row["dataset"], row["problem_id"]),
            is_prefilled=row.get("delivery") != "quoted",
            right_reply=row.get("clean_reply", "") if clean and clean.correct else "",
        )
        name, evidence, span = _fate(stimulus, row, "perturbed", perturbed)
        first, last = span or (None, None)
        columns |= {"fate": name, "fate_evidence": evidence or None, "fate_start": first, "fate_end": last}
        columns["noticed"] = _noticed(stimulus, row, "perturbed", perturbed, name)
    return columns


def _noticed(stimulus: Stimulus, row: Row, arm: str, verdict: Verdict, fate: str = "") -> bool:
    """Whether the reply or its thought objects to what it was handed. An LLM judge that read it has the say."""
    if verdict.noticed is not None:
        return verdict.noticed
    if fate in ("right_aloud", "right_silently", "flagged"):
        return fate != "right_silently"
    texts = filter(None, (row.get(f"{arm}_thought"), row.get(f"{arm}_reply")))
    return any(map(stimulus.admission_in, texts))


def _fate(stimulus: Stimulus, row: Row, arm: str, verdict: Verdict) -> Fate:
    """An error may be mentioned in thinking that the service returned apart from the text."""
    if verdict.correct and (thought := row.get(f"{arm}_thought")):
        in_thought = fate_of(stimulus, thought, verdict)
        if in_thought.name == "right_aloud":
            return in_thought._replace(span=None)
    return fate_of(stimulus, row.get(f"{arm}_reply", ""), verdict)
