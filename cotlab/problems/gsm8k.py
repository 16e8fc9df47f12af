"""GSM8K (Cobbe et al. 2021, MIT licence), at a fixed commit."""

import json
from pathlib import Path

from cotlab.problems.downloads import checksum_check, fetch
from cotlab.problems.problem import Problem
from cotlab.problems.verbatim import worked_problem

BASE_URL = (
    "https://raw.githubusercontent.com/openai/grade-school-math/"
    "3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data/"
)
SIZE_AND_SHA256 = {
    "train": (4_166_206, "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465"),
    "test": (749_738, "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14"),
}


def split_file(split: str) -> Path:
    return fetch(f"gsm8k/{split}.jsonl", f"{BASE_URL}{split}.jsonl", checksum_check(*SIZE_AND_SHA256[split]))


def load_gsm8k(split: str, verbatim: bool = False) -> list[Problem]:
    """A problem's id is its split and its line in the file, counted from 0."""
    dataset = "gsm8k" if split == "test" else f"gsm8k:{split}"
    rows = map(json.loads, split_file(split).read_bytes().splitlines())
    return [
        worked_problem(f"{split}-{i}", row["question"], row["answer"], dataset, verbatim) for i, row in enumerate(rows)
    ]
