"""The run folder. `docs/run-format.md` describes its files."""

import json
import uuid
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.errors import InputError, RunFolderError
from cotlab.judges import JUDGES, Judge
from cotlab.models.base import Completion
from cotlab.models.store import CompletionStore
from cotlab.trials import ARMS, judge_cases

FORMAT_VERSION = 1
DERIVED_FILES = ("trials.csv", "summary.csv", "report.html")
_PAIR_FIELDS = {"question", "gold", *(f"{arm}_{name}" for arm in ARMS for name in ("prefix", "key"))}


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.store = CompletionStore(self.path / "completions")

    def prepare(self) -> None:
        """Makes sure, before any costly work, that the folder can be written and holds nothing that would be lost."""
        try:
            if (self.path / "run.json").exists():
                self.settings()
            elif taken := [name for name in ("pairs.jsonl", *DERIVED_FILES) if (self.path / name).exists()]:
                raise RunFolderError(f"{self.path} is no run folder, and its {taken[0]} would be lost. Choose another.")
            self.store.folder.mkdir(parents=True, exist_ok=True)
            for folder in (self.path, self.store.folder):
                probe = folder / f".{uuid.uuid4().hex}.tmp"
                probe.write_text("?")
                probe.unlink()
        except OSError as error:
            raise self._cannot_write(error) from error

    def _cannot_write(self, error: OSError) -> RunFolderError:
        return RunFolderError(f"Cannot write to the output folder {self.path} ({error.strerror}). Choose another.")

    def write(self, name: str, text: str) -> None:
        """All of the text or none of it, so that a crash leaves the old file."""
        draft = self.path / f".{name}.{uuid.uuid4().hex}.tmp"
        try:
            draft.write_text(text, encoding="utf-8", errors="replace", newline="\n")
            draft.replace(self.path / name)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise self._cannot_write(error) from error

    def write_settings(self, settings: dict[str, Any]) -> None:
        self.write("run.json", json.dumps({"format_version": FORMAT_VERSION, **settings}, indent=2, default=str) + "\n")

    def begin(self, settings: dict[str, Any], pairs: Iterable[dict[str, Any]]) -> None:
        """Describes a new run. The tables of the last one go, since they could be taken for this one's."""
        for name in (*DERIVED_FILES, "pairs.jsonl"):
            (self.path / name).unlink(missing_ok=True)
        self.write_settings(settings)
        self.write("pairs.jsonl", "".join(json.dumps(pair) + "\n" for pair in pairs))

    def _read(self, name: str) -> bytes:
        try:
            return (self.path / name).read_bytes()
        except OSError as error:
            raise RunFolderError(
                f"Cannot read {self.path / name} ({error.strerror}). Give a folder that `cotlab run` wrote."
            ) from error

    def settings(self) -> dict[str, Any]:
        path = self.path / "run.json"
        try:
            settings = json.loads(self._read(path.name))
            newer = settings["format_version"] > FORMAT_VERSION
        except (ValueError, KeyError, TypeError) as error:
            raise RunFolderError(
                f"{path} is damaged or is not cotlab's. Move it away, or choose another folder."
            ) from error
        if newer:
            raise RunFolderError(
                f"{path} has format {settings['format_version']}, which is newer than this cotlab. Upgrade cotlab."
            )
        return settings

    def pairs(self) -> list[dict[str, Any]]:
        pairs = []
        for number, line in enumerate(self._read("pairs.jsonl").splitlines(), start=1):
            try:
                pair = json.loads(line)
            except ValueError:
                pair = None
            if not isinstance(pair, dict) or not pair.keys() >= _PAIR_FIELDS:
                raise RunFolderError(
                    f"{self.path / 'pairs.jsonl'}, line {number}, is damaged. Repeat the run: its replies are reused."
                )
            pairs.append(pair)
        return pairs


def load_run(folder: str | PathLike[str], judge: str | Judge | None = None, texts: bool = False) -> pd.DataFrame:
    """The trials of a run, judged afresh from the folder alone: by the run's own judge, unless another is given."""
    run = RunFolder(folder)
    settings, pairs = run.settings(), run.pairs()
    if judge is None and settings["judge"] not in JUDGES:
        raise InputError(f"{folder} was judged by your own {settings['judge']}. Pass it, or another, as judge=.")
    stored = run.store.read({pair[f"{arm}_key"] for pair in pairs for arm in ARMS})
    failures = settings.get("failures", {})

    def reply(key: str) -> Completion:
        return stored.get(key) or Completion(error=failures.get(key, "not answered yet"))

    cases = ((pair, reply(pair["clean_key"]), reply(pair["perturbed_key"])) for pair in pairs)
    return judge_cases(cases, judge or settings["judge"], texts)
