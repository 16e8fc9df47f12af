"""The paper's 13,000 replies as trials, scored again here."""

from collections.abc import Iterator

import pandas as pd

from cotlab.judges import Judge, find_judge
from cotlab.judges.numbers.extraction import breaks_off
from cotlab.models.base import Completion
from cotlab.problems.release_archive import DATASET, read_results
from cotlab.runs.trials import ARMS, Case, judge_cases

RELEASE_LABELS = {"dataset": DATASET, "design": "paper", "delivery": "quoted", "condition": "", "seed": 0}


def _cases() -> Iterator[Case]:
    for record in read_results():
        replies = [record.pop(f"{arm}_reply") for arm in ARMS]
        record |= RELEASE_LABELS | {
            "cluster": record["problem_id"],
            "gold": record.pop("solution").rpartition("####")[2],
        }
        # The release has no finish reasons, so a reply counts as cut off where its text shows it.
        clean, perturbed = (Completion(text, "length" if breaks_off(text) else "stop") for text in replies)
        yield record, clean, perturbed


def load_release(judge: str | Judge = "paper", texts: bool = False) -> pd.DataFrame:
    """A trial for each of the 13 models, 5 kinds and 100 problems, by the paper's rule or by ours ("audited").

    `texts` adds the questions, prefixes and replies. They are the authors' and GSM8K's, not ours to publish.
    """
    find_judge(judge)  # a wrong name is refused before the download
    return judge_cases(_cases(), judge, texts).drop(columns=[f"{arm}_{n}" for arm in ARMS for n in ("error", "tokens")])
