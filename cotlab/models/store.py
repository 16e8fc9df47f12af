"""Completions on disk, written as they arrive."""

import json
import time
import uuid
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from cotlab.errors import CotlabWarning, RunFolderError
from cotlab.models.acceptance import accepted
from cotlab.models.base import Completion, Model, Request
from cotlab.models.served.services import service_of
from cotlab.seeding import digest

_COMPLETION_FIELDS = [entry.name for entry in fields(Completion)]


class CompletionStore:
    """A folder of replies. Failed attempts that were billed lie in a folder beside it, so none passes for a reply."""

    def __init__(self, folder: Path, reuse: Sequence[Path] = ()) -> None:
        """Replies in run folders at or below those of `reuse` count as stored too."""
        self.folder, self.reuse = folder, reuse
        self._replies, self._bills = _Log(folder), _Log(folder.with_name(f"{folder.name}-billed"))

    def read(self, keys: set[str], copy: bool = True) -> dict[str, Completion]:
        """The stored ones among these keys. Of two replies to one request, that of the older file counts.

        Those found elsewhere are copied here, so that the folder stands alone.
        """
        found: dict[str, Completion] = {}
        for key, completion, _ in self._replies.entries(keys):
            if completion.error is None:
                found.setdefault(key, completion)
        elsewhere = (path for root in self.reuse for path in root.glob("**/completions/*.jsonl"))
        for path in sorted(elsewhere) if len(found) < len(keys) else ():
            for line, entry in _lines(path) if path.parent != self.folder else ():
                if entry and entry.key in keys and entry.key not in found and entry.completion.error is None:
                    found[entry.key] = entry.completion
                    if copy:
                        self._replies.append(line.rstrip(b"\r\n"))
        return found

    def bills(self, keys: Collection[str]) -> list[tuple[str, Completion]]:
        """The billed attempts at these requests that gave no reply, each with its key."""
        entries = [*self._replies.entries(keys), *self._bills.entries(keys)]
        return [(entry.key, entry.completion) for entry in entries if entry.completion.error is not None]

    def paid_by(self, run: str) -> list[tuple[str, Completion]]:
        """The replies and bills that bear this run's mark, each with its key."""
        entries = [*self._replies.entries(), *self._bills.entries()]
        return [(entry.key, entry.completion) for entry in entries if entry.run == run]

    def add(self, key: str, model: Model, request: Request, completion: Completion, run: str | None = None) -> None:
        """A completion with an error is kept as a bill."""
        record: dict[str, Any] = {"key": key, "model": model.name, "fingerprint": model.fingerprint}
        if completion.error is None:
            record["request"] = {name: value for name, value in vars(request).items() if value not in (None, ())}
        record |= {name: value for name, value in (vars(completion) | {"run": run}).items() if value is not None}
        (self._replies if completion.error is None else self._bills).append(json.dumps(record).encode())


class _StoredLine(NamedTuple):
    key: str
    completion: Completion
    run: str | None


@dataclass
class _ReadSoFar:
    size: int = 0
    lines: int = 0
    entries: dict[str, list[_StoredLine]] = field(default_factory=dict)


class _Log:
    """A folder of append-only JSON Lines files. Each writer makes its own, so none appends to a torn line."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own_file: Path | None = None
        self._read: dict[Path, _ReadSoFar] = {}

    def append(self, line: bytes) -> None:
        path = self._own_file or self.folder / _new_file_name()
        self._own_file = None  # a write that fails may leave a torn line
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(line + b"\n")
        except OSError as error:
            raise RunFolderError(
                f"Cannot store replies in {self.folder} ({error.strerror}). "
                "Earlier ones are kept: mend that and run again."
            ) from error
        self._own_file = path

    def entries(self, keys: Collection[str] | None = None) -> Iterator[_StoredLine]:
        """Older files first. A run asks many times, so only what was appended since is parsed."""
        try:
            sizes = {path: path.stat().st_size for path in self.folder.iterdir() if path.suffix == ".jsonl"}
        except OSError as error:
            if self.folder.is_dir():
                raise _cannot_read(error) from error
            return
        for path, size in sorted(sizes.items()):
            if path not in self._read or size < self._read[path].size:
                self._read[path] = _ReadSoFar()
            read = self._read[path]
            for line, entry in _lines(path, read.size, read.lines) if size > read.size else ():
                read.size, read.lines = read.size + len(line), read.lines + line.endswith(b"\n")
                if entry:
                    read.entries.setdefault(entry.key, []).append(entry)
            for key in read.entries if keys is None else filter(read.entries.__contains__, keys):
                yield from read.entries[key]


def _new_file_name() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}.jsonl"


def _lines(path: Path, start: int = 0, lines_before: int = 0) -> Iterator[tuple[bytes, _StoredLine | None]]:
    """Leaves out a torn last line, which a crash left or another run is still writing."""
    try:
        with path.open("rb") as file:
            file.seek(start)
            for number, line in enumerate(file, start=lines_before + 1):
                entry = _entry_from(line)
                if entry is None and not line.endswith(b"\n"):
                    return
                if entry is None and line.strip():
                    message = f"{path}, line {number}, is damaged; that reply counts as missing."
                    warnings.warn(message, CotlabWarning, stacklevel=2)
                yield line, entry
    except OSError as error:
        raise _cannot_read(error) from error


def _entry_from(line: bytes) -> _StoredLine | None:
    try:
        record = json.loads(line)
        if isinstance(record["key"], str) and isinstance(record["text"], str) and "finish_reason" in record:
            completion = Completion(**{name: record.get(name) for name in _COMPLETION_FIELDS})
            is_served = service_of(record.get("model")) is not None
            return _StoredLine(record["key"], accepted(completion, is_served), record.get("run"))
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    return None


def _cannot_read(error: OSError) -> RunFolderError:
    """Going on would pay again for what the file holds."""
    return RunFolderError(f"Cannot read the stored replies in {error.filename} ({error.strerror}). Mend or remove it.")


def model_identity(model: Model) -> str:
    return digest(model.name, model.fingerprint)


def model_settings(model: Model) -> dict[str, Any]:
    """What a run records of a model."""
    return {**model.run_settings, "name": model.name, "fingerprint": model.fingerprint}


class AbsentModel(Model):
    """Has the identity of a recorded model, so that its stored replies are found without it."""

    def __init__(self, name: str, fingerprint: str | None) -> None:
        self.name, self.fingerprint = name, fingerprint

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        return [Completion(error=f"no reply of {self.name} is stored") for _ in requests]
