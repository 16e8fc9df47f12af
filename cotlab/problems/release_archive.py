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
RESULT_COUNT = 6_500
RESULT_BYTES = 33_613_813
RESULT_SHA256 = "64bdbcad73f2a5c45642b8ed299e3d80c0e08457321183ccbdccfed9016ce31d"


def _results(archive: zipfile.ZipFile) -> list[tuple[str, str, zipfile.ZipInfo]]:
    """Each result file's name and kind, by model, kind and problem."""
    found = [(match, member) for member in archive.infolist() if (match := _RESULT.fullmatch(member.filename))]
    found.sort(key=lambda item: (item[0][1], list(KIND_FOLDERS).index(item[0][2]), int(item[0][3])))
    return [("/".join(match.groups()), KIND_FOLDERS[match[2]], member) for match, member in found]


def _find_fault(path: Path) -> str | None:
    try:
        with zipfile.ZipFile(path) as archive:
            results, hashed = _results(archive), hashlib.sha256()
            if len(results) < RESULT_COUNT:
                return f"is partial ({len(results):,} of {RESULT_COUNT:,} result files)"
            if sum(member.file_size for *_, member in results) != RESULT_BYTES:
                return "is altered (its result files have another size)"
            for name, _, member in results:
                hashed.update(name.encode() + archive.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError):
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
        return "is partial or damaged (the zip file cannot be read)" if is_zip else "is altered (it is no zip file)"
    return None if hashed.hexdigest() == RESULT_SHA256 else "is altered (its checksum differs)"


def archive_path() -> Path:
    return fetch(FILE_NAME, URL, _find_fault)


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
