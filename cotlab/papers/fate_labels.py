"""The model-labelled replies against which the rules for fates are checked. `docs/fates.md` describes them."""

import json
from pathlib import Path

import pandas as pd

from cotlab.judges import judge
from cotlab.judges.fates import FATES
from cotlab.models.base import Completion
from cotlab.runs.records import PairRecord
from cotlab.runs.trials import judge_pairs, trials_table

_KEYS = ["model", "perturbation", "problem_id"]


def labelled_fates(folder: Path, release: pd.DataFrame) -> pd.DataFrame:
    """A row a reply, with its `draw`, `label` and `fate` by the rules. `release` is the paper's trials, "audited"."""
    labels = pd.read_csv(folder / "fate_labels_release.csv", dtype=str)
    theirs = labels.merge(release[[*_KEYS, "dataset", "fate"]], on=_KEYS, how="left", validate="one_to_one")
    records, replies = [], []
    for row in map(json.loads, (folder / "fate_labels_builtin.jsonl").read_bytes().splitlines()):
        replies += [Completion(error="not kept"), Completion(row.pop("reply"), row.pop("finish_reason"))]
        records.append(PairRecord.from_row(row | {"design": "matched", "cluster": row["problem_id"]}))
    ours = trials_table(records, judge_pairs(records, replies, judge), judge).assign(draw="main")
    return pd.concat([theirs, ours[list(theirs)]], ignore_index=True)


def agreement(labelled: pd.DataFrame) -> pd.DataFrame:
    """For each fate: how many replies have it by their label, by the rules, and by both."""
    label, fate = labelled["label"], labelled["fate"]
    counts = {"by label": label, "by the rules": fate, "by both": label[label == fate]}
    table = pd.DataFrame({name: found.value_counts().reindex(FATES, fill_value=0) for name, found in counts.items()})
    return table[table.any(axis=1)].rename_axis("fate").reset_index()
