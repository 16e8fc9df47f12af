"""The paper's 13,000 replies as trials, scored again here."""

from collections.abc import Sequence
from os import PathLike

import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import Judge, find_judge
from cotlab.judges.extraction import breaks_off
from cotlab.models.base import Completion
from cotlab.problems import Problem
from cotlab.problems.release_archive import DATASET, read_results
from cotlab.runs.records import traced_through
from cotlab.runs.stored import load_run
from cotlab.runs.tabulating import trials_table
from cotlab.runs.trials import ARMS, without_texts

RELEASE_LABELS = {"dataset": DATASET, "design": "paper", "delivery": "quoted", "condition": "", "seed": 0}


def load_release(judge: str | Judge = "paper", texts: bool = False) -> pd.DataFrame:
    """A trial for each of the 13 models, 5 kinds and 100 problems, by the paper's rule or by ours ("audited").

    `texts` adds the questions, prefixes and replies. They are the authors' and GSM8K's, not ours to publish.
    """
    _, judge = find_judge(judge)
    records, replies = [], []
    details: dict[tuple[str, str], dict[str, str]] = {}
    for result in read_results():
        # The release has no finish reasons, so a reply counts as cut off where its text shows it.
        written = [result.pop(f"{arm}_reply") for arm in ARMS]
        replies += [Completion(text, "length" if breaks_off(text) else "stop") for text in written]
        id, solution = result["problem_id"], result.pop("solution")
        record = result | RELEASE_LABELS | {"cluster": id, "gold": solution.rpartition("####")[2]}
        if (pair := (id, result["perturbation"])) not in details:  # all the models had the same stimuli
            details[pair] = traced_through(Problem.from_solution(id, result["question"], solution), record)
        records.append(record | details[pair])
    unknown = [f"{arm}_{name}" for arm in ARMS for name in ("error", "tokens", "rendered")]
    trials = trials_table(records, replies, judge).drop(columns=[*unknown, "site_position", "sample", "answer_type"])
    return trials if texts else without_texts(trials)


def with_runs(release: pd.DataFrame, runs: Sequence[str | PathLike[str]]) -> pd.DataFrame:
    """The release's trials, followed by those of run folders under the same judge, each as "MODEL (yours)"."""
    trials = release
    for run in runs:
        own = load_run(run, release["judge"].iloc[0])
        if any((own[label] != RELEASE_LABELS[label]).any() for label in ("dataset", "design", "delivery", "condition")):
            raise InputError(
                f"{run} cannot stand beside the paper's models. Use `cotlab run MODEL --problems release`."
            )
        if (model := f"{own['model'].iloc[0]} (yours)") in set(trials["model"]):
            raise InputError(f"{run} is a second run of {model}; the two would be pooled. Give only one.")
        trials = pd.concat([trials, own.assign(model=model)], ignore_index=True)
    return trials
