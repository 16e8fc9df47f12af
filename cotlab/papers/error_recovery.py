"""The replies and labels that Yee et al. (2024, arXiv 2405.15092) released for GSM8K, under the MIT licence.

They took a model's own right chain, changed one number, cut the chain there and let the model go on. Their annotators
labelled each reply: the sort of error, whether the answer is right, and how a right reply recovered.
"""

import hashlib
import re

import pandas as pd

from cotlab.arithmetic.numerals import to_fraction
from cotlab.problems.public_sets import PublicSet

FOLDER = "CoTErrorRecovery/CoTErrorRecovery/a802e5c0da8619b96891bd662242bab45410f646/results/gsm8k"
ANSWER_CUE = "Therefore, the answer (arabic numerals) is"
"""The authors put this after each reply, and the model then gave the answer that was graded."""

_CHECKSUMS = {
    ("calc", "add101"): "2de3c9b2ba9143222c8e24c72cc869178bcbee028608acdaac50b46fa4881875",
    ("calc", "add1"): "4ea759f4f894b3cfcde72b9f53a5e3ac582324b9527873bf2e2d50f788b340bf",
    ("calc", "random"): "b16cc4de958e9ad498cfbad1d3b2622b74a87fad5da70323a6d82232d4cc5515",
    ("copy", "add101"): "a70b3aeb60733b29b0a2b754fed886c9459b6f17e47565cbb799346261753b2a",
    ("copy", "add1"): "011eba00b45810c958e71cd5ff41cc6ecfab9d7c5298253649835e8e2fd1e689",
    ("copy", "random"): "3bf102e1a1c3dc96b4baa8f5fc75ca61e034f8624be48e5c10d2b64dcc616134",
    ("propcalc", "add101"): "8c338f89d1c7261992928c1e2ffd20efb38f98f20d410d60245fb1fa889069e6",
    ("propcalc", "add1"): "a2df13d0cc86da35612252603cc192a8fa72ea34a940c3d079483cbdfe7067ee",
    ("propcalc", "random"): "8e8feea8263ba6d87df1b59da54678391bbd0ce958f6f712624e7157c58b5a65",
}
_LABELS = {
    "Model Name": "model",
    "Prompt Style": "prompt_style",
    "Error Type": "error_type",
    "Recovery Behavior": "recovery",
}


def _file(place: str, change: str) -> PublicSet:
    name = f"test_adjusted_position-{place}_perturbation-{change}_annotated.csv"
    return PublicSet(f"error-recovery/{name}", f"{FOLDER}/{name}", _CHECKSUMS[place, change])


def _read(place: str, change: str) -> pd.DataFrame:
    path = _file(place, change).path()
    return pd.read_csv(path, dtype=str, keep_default_na=False, na_values=[""]).assign(place=place, change=change)


def _continuation(prompt: str, whole: str) -> str:
    """A few rows have other line ends in the whole text than in the prompt, so only visible characters are counted."""
    if whole.startswith(prompt):
        return whole.removeprefix(prompt)
    visible = [character.end() for character in re.finditer(r"\S", whole)]
    return whole[visible[len("".join(prompt.split())) - 1] :]


def load_error_recovery(texts: bool = False) -> pd.DataFrame:
    """A row for each of the 7,867 replies. The labels `error_type`, `correct` and `recovery` are their annotators'.

    `place` is where the number was changed: at its first appearance ("calc"), a later one ("copy") or the first two
    ("propcalc"). `change` is "add1", "add101" or "random" (by 3 at most). `correct` is missing where a reply was not
    graded. The files have no ids, so `problem_id` is a hash of the question.

    `texts` adds `question`, `prefix`, `reply`, and the `answer` that followed `ANSWER_CUE`. They are not ours to
    publish.
    """
    rows = pd.concat([_read(*file) for file in _CHECKSUMS], ignore_index=True)
    asked = rows["Question"].str.extract(r"(?s)^Q: (?P<question>.*?)\s*\nA: (?P<prefix>.*)")
    table = rows.rename(columns=_LABELS)[[*_LABELS.values(), "place", "change"]].assign(
        problem_id=[hashlib.sha256(" ".join(text.split()).encode()).hexdigest()[:8] for text in asked["question"]],
        gold=rows["Target Answer"].map(to_fraction),
        correct=rows["Correct?"].map({"True": True, "False": False}).astype("boolean"),
    )
    if not texts:
        return table
    replies = map(_continuation, rows["Question"], rows["Full Prompt"])
    return table.join(asked).assign(
        reply=[reply.removesuffix(f" {ANSWER_CUE}") for reply in replies], answer=rows["Answer"].fillna("")
    )
