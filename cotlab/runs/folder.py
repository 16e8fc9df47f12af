"""The run folder. `docs/run-format.md` describes its files."""

import json
import platform
import uuid
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from importlib.metadata import PackageNotFoundError, version
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from cotlab.errors import InputError, RunFolderError
from cotlab.judges import JUDGES, Judge, LLMJudge, find_judge
from cotlab.models.base import Completion
from cotlab.models.collecting import NOT_ANSWERED, Collector
from cotlab.models.store import AbsentModel, CompletionStore, model_settings
from cotlab.seeding import digest
from cotlab.runs.trials import ARMS, judge_cases

FORMAT_VERSION = 1
DERIVED_FILES = ("trials.csv", "summary.csv", "report.html")
EARLIER = "earlier"
_PAIR_FIELDS = {"question", "gold", *(f"{arm}_{name}" for arm in ARMS for name in ("prefix", "key"))}
_PAIR_IDENTITY = ("problem_id", "perturbation", "condition", "clean_key", "perturbed_key")


class RunFolder:
    def __init__(
        self, path: str | PathLike[str], reuse: Sequence[str | PathLike[str]] | str | PathLike[str] = ()
    ) -> None:
        self.path = Path(path).expanduser()
        others = [Path(other).expanduser() for other in ([reuse] if isinstance(reuse, str | PathLike) else reuse)]
        is_earlier = self.path.parent.name == EARLIER and (self.path.parent.parent / "run.json").exists()
        self.store = CompletionStore((self.path.parent.parent if is_earlier else self.path) / "completions", others)
        self.lock = FileLock(self.path / ".lock")
        self._pairs_seen: tuple[Any, set[tuple[Any, ...]]] = (None, set())

    def prepare(self) -> None:
        """Makes sure, before any costly work, that the folder can be written and holds nothing that would be lost."""
        if absent := [other for other in self.store.reuse if not other.is_dir()]:
            raise InputError(f"{absent[0]} is no folder, so it has no replies to reuse. Check the path.")
        try:
            # In this order, since another process may be writing the two at this moment.
            taken = [name for name in ("pairs.jsonl", *DERIVED_FILES) if (self.path / name).exists()]
            if (self.path / "run.json").exists():
                self.settings()
            elif taken:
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
        self._write_all({name: text})

    def _write_all(self, texts: dict[str, str]) -> None:
        """All are drafted before any is put in place, so that a crash leaves the old files."""
        drafts = {name: self.path / f".{uuid.uuid4().hex}.tmp" for name in texts}
        try:
            for name, draft in drafts.items():
                draft.write_text(texts[name], encoding="utf-8", errors="replace", newline="\n")
            for name, draft in drafts.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(self.path / name)
        except OSError as error:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
            raise self._cannot_write(error) from error

    def begin(self, settings: dict[str, Any], pairs: Sequence[dict[str, Any]]) -> None:
        """Describes a run. The last one's tables go, since they could be taken for this one's.

        If it had pairs that this one lacks, its description moves to `earlier/`.
        """
        with self.lock:
            kept = {}
            if not self._described_pairs() <= _identities(pairs):
                old = {name: self._read(name).decode(errors="replace") for name in ("run.json", "pairs.jsonl")}
                kept = {f"{EARLIER}/{digest(old['pairs.jsonl'])[:12]}/{name}": text for name, text in old.items()}
            for name in DERIVED_FILES:
                (self.path / name).unlink(missing_ok=True)
            lines = "".join(json.dumps(pair) + "\n" for pair in pairs)
            settings = {
                "format_version": FORMAT_VERSION,
                **settings,
                "pairs_sha256": sha256(lines.encode()).hexdigest(),
            }
            described = json.dumps(settings, indent=2, default=str) + "\n"
            self._write_all(kept | {"run.json": described, "pairs.jsonl": lines})
            self._pairs_seen = self._pairs_stamp(), _identities(pairs)

    def _pairs_stamp(self) -> Any:
        with suppress(OSError):
            status = (self.path / "pairs.jsonl").stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def _described_pairs(self) -> set[tuple[Any, ...]]:
        if self._pairs_seen[0] == self._pairs_stamp():
            return self._pairs_seen[1]
        with suppress(RunFolderError):
            return _identities(self.pairs())
        return set()

    def pairs_made_from(self, recipe: str | None) -> tuple[list[dict[str, Any]], Any] | None:
        """The folder's pairs and skips, if they were made from this recipe."""
        stamp = self._pairs_stamp()
        with suppress(RunFolderError, KeyError):
            if recipe and (settings := self.settings()).get("recipe") == recipe:
                content = self._read("pairs.jsonl")
                if sha256(content).hexdigest() == settings["pairs_sha256"]:  # it may be edited, or another process's
                    pairs = json.loads(b"[%b]" % b",".join(content.splitlines()))  # at once, the lines share their keys
                    self._pairs_seen = stamp, _identities(pairs)
                    return pairs, settings["skips"]
        return None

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


def _identities(pairs: Sequence[dict[str, Any]]) -> set[tuple[Any, ...]]:
    return {tuple(map(pair.get, _PAIR_IDENTITY)) for pair in pairs}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("cotlab", "torch", "transformers", "openai", "pandas", "scipy"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found


def judge_settings(name: str, judge: Judge) -> dict[str, Any]:
    """For an LLM judge, enough to find its stored verdicts without it."""
    if not isinstance(judge, LLMJudge):
        return {"judge": name}
    return {"judge": name, "llm_judge": model_settings(judge.model) | {"when": judge.when, "limit": judge.max_tokens}}


def _own_judge(run: RunFolder, settings: dict[str, Any]) -> str | Judge:
    if llm := settings.get("llm_judge"):
        return LLMJudge(AbsentModel(llm["name"], llm["fingerprint"]), llm["when"], llm["limit"])
    if settings["judge"] not in JUDGES:
        raise InputError(f"{run.path} was judged by your own {settings['judge']}. Pass it, or another, as judge=.")
    return settings["judge"]


def load_run(folder: str | PathLike[str], judge: str | Judge | None = None, texts: bool = False) -> pd.DataFrame:
    """The trials of a run, judged afresh from the folder alone: by the run's own judge, unless another is given."""
    run = RunFolder(folder)
    settings, pairs = run.settings(), run.pairs()
    collector = Collector(run.store, progress=judge is not None)
    _, judge = find_judge(judge or _own_judge(run, settings))
    stored = run.store.read({pair[f"{arm}_key"] for pair in pairs for arm in ARMS})
    failures = settings.get("failures", {})

    def reply(key: str) -> Completion:
        return stored.get(key) or Completion(error=failures.get(key, NOT_ANSWERED))

    cases = ((pair, reply(pair["clean_key"]), reply(pair["perturbed_key"])) for pair in pairs)
    trials = judge_cases(cases, judge.using(collector) if isinstance(judge, LLMJudge) else judge, texts)
    collector.raise_if_stopped()
    return trials
