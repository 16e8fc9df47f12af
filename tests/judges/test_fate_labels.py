"""The rules for fates, against the model-labelled replies that `docs/fates.md` describes."""

import json
from pathlib import Path

import pandas as pd
import pytest

from cotlab.judges import judge
from cotlab.models.base import Completion
from cotlab.runs.tabulating import trials_table

DATA = Path(__file__).parents[2] / "notebooks" / "data"


def labelled_builtin():
    records, replies = [], []
    for row in map(json.loads, (DATA / "fate_labels_builtin.jsonl").read_bytes().splitlines()):
        replies += [Completion(error="not kept"), Completion(row.pop("reply"), row.pop("finish_reason"))]
        records.append(row | {"design": "matched", "cluster": row["problem_id"]})
    return trials_table(records, replies, judge).assign(draw="main")


@pytest.mark.slow
def test_the_rules_agree_with_the_labels(audited_trials):
    labels = pd.read_csv(DATA / "fate_labels_release.csv", dtype=str)
    theirs = labels.merge(audited_trials, on=["model", "perturbation", "problem_id"], validate="one_to_one")
    labelled = pd.concat(
        [table[["draw", "label", "fate"]] for table in (theirs, labelled_builtin())], ignore_index=True
    )
    label, fate = labelled["label"], labelled["fate"]
    assert labelled["draw"].value_counts().to_dict() == {"main": 200, "right replies": 40}
    assert fate.notna().all() and (label == fate).mean() >= 0.95
    assert (label == fate)[labelled["draw"] == "main"].sum() == 196  # as the manual says
    # Of four loops, one is too short to be told.
    assert label[fate == "looped"].tolist() == ["looped"] * 3
    for name in {*label, *fate} - {"untraced", "looped"}:
        by_label, by_rules = label == name, fate == name
        assert (by_label & by_rules).sum() >= 0.8 * max(by_label.sum(), by_rules.sum()), name
