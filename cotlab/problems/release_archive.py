"""The data that the authors of *Fragile Thoughts* released. It is read inside its zip file, and never run."""

import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cotlab.problems.downloads import fetch
from cotlab.problems.problem import Problem

COMMIT = "780d5c5e59962423b048264d36365883d70cc573"
URL = f"https://github.com/Mystic-Slice/CoTPerturbation/archive/{COMMIT}.zip"
FILE_NAME = f"CoTPerturbation-{COMMIT}.zip"
DATASET = "release"

KIND_FOLDERS = {
    "MathError": "MathError",
    "UnitConvFinal": "UnitConversion",  # the folder UnitConv holds a superseded run
    "Sycophancy": "Sycophancy",
    "SkippedSteps": "SkippedSteps",
    "ExtraSteps": "ExtraSteps",
}
_RESULT = re.compile(rf"[^/]+/completions/results/([^/]+)/({'|'.join(KIND_FOLDERS)})/(\d+)\.json")

# GitHub does not promise the same zip bytes twice, so these describe the members that are read.
RESULT_BYTES = 33_613_813
RESULT_SHA256 = "64bdbcad73f2a5c45642b8ed299e3d80c0e08457321183ccbdccfed9016ce31d"


def _results(archive: zipfile.ZipFile) -> list[tuple[str, str, zipfile.ZipInfo]]:
    """Each result file's name and kind, by model, kind and problem."""
    found = [(match, member) for member in archive.infolist() if (match := _RESULT.fullmatch(member.filename))]
    found.sort(key=lambda item: (item[0][1], list(KIND_FOLDERS).index(item[0][2]), int(item[0][3])))
    return [("/".join(match.groups()), KIND_FOLDERS[match[2]], member) for match, member in found]


def _is_intact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            results = _results(archive)
            if sum(member.file_size for *_, member in results) != RESULT_BYTES:
                return False
            content = b"".join(name.encode() + archive.read(member) for name, _, member in results)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError):
        return False
    return hashlib.sha256(content).hexdigest() == RESULT_SHA256


def archive_path() -> Path:
    return fetch(FILE_NAME, URL, _is_intact)


def read_results() -> Iterator[dict[str, Any]]:
    """Each model's record of each pair, without the answers that the authors extracted."""
    with zipfile.ZipFile(archive_path()) as archive:
        for _, kind, member in _results(archive):
            record = json.loads(archive.read(member), parse_constant=lambda _: "")  # a missing text is a bare NaN
            yield {
                "model": record["model_name"],
                "perturbation": kind,
                "problem_id": str(record["id"]),
                "question": record["question"],
                "solution": record["solution"],
                "clean_prefix": record["clean_solution"],
                "perturbed_prefix": record["perturbed_solution"],
                "clean_reply": record["completed_solution_clean"],
                "perturbed_reply": record["completed_solution_perturbed"],
            }


def load_release_problems(verbatim: bool = False) -> list[Problem]:
    """The paper's problems with its very stimuli, which were the same for all models."""
    problems: dict[str, Problem] = {}
    for result in read_results():
        id, kind = result["problem_id"], result["perturbation"]
        if id not in problems:
            problems[id] = Problem.from_solution(id, result["question"], result["solution"], DATASET, verbatim)
        if kind not in problems[id].stimuli:
            stimuli = {**problems[id].stimuli, kind: (result["clean_prefix"], result["perturbed_prefix"])}
            problems[id] = replace(problems[id], stimuli=stimuli)
    return list(problems.values())
