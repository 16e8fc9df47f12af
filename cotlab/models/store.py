"""Completions on disk, written as they arrive."""

import json
import time
import uuid
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cotlab.errors import CotlabWarning, RunFolderError
from cotlab.models.base import Completion, Model, Request
from cotlab.seeding import digest

_OPTIONAL_FIELDS = ("prompt_tokens", "completion_tokens", "cost", "reasoning", "served_by", "thinking_tokens")


class CompletionStore:
    """A folder of append-only JSON Lines files. Each writer makes its own, so none appends to a torn line."""

    def __init__(self, folder: Path, reuse: Sequence[Path] = ()) -> None:
        """Replies in run folders at or below those of `reuse` count as stored too."""
        self.folder, self.reuse = folder, reuse
        self._own_file = folder / f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}.jsonl"

    def read(self, keys: set[str], copy: bool = True) -> dict[str, Completion]:
        """The stored ones among these keys. Of two replies to one request, that of the older file counts.

        Those found elsewhere are copied here, so that the folder stands alone.
        """
        missing = set(keys)
        found = {key: reply for key, reply, _ in _take(missing, self.folder.glob("*.jsonl"))}
        elsewhere = (
            path for root in self.reuse for path in root.glob("**/completions/*.jsonl") if path.parent != self.folder
        )
        for key, reply, line in _take(missing, elsewhere) if missing else ():
            found[key] = reply
            if copy:
                self._append(line.rstrip(b"\r\n"))
        return found

    def add(self, key: str, model: Model, request: Request, completion: Completion) -> None:
        asked = {name: value for name, value in vars(request).items() if value not in (None, ())}
        record = {"key": key, "model": model.name, "fingerprint": fingerprint_of(model), "request": asked}
        record |= {name: value for name, value in vars(completion).items() if value is not None}
        self._append(json.dumps(record).encode())

    def _append(self, line: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._own_file.open("ab") as file:
                file.write(line + b"\n")
        except OSError as error:
            raise RunFolderError(
                f"Cannot store replies in {self.folder} ({error.strerror}). "
                "Earlier ones are kept: mend that and run again."
            ) from error


def _take(missing: set[str], paths: Iterable[Path]) -> Iterator[tuple[str, Completion, bytes]]:
    """The first reply to each missing key, which is then no longer missing."""
    for path in sorted(paths):
        with path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                try:
                    record = json.loads(line)
                    if record["key"] in missing:
                        reply = _completion_from(record)
                        missing.remove(record["key"])
                        yield record["key"], reply, line
                except (ValueError, KeyError, TypeError):
                    if line.endswith(b"\n") and line.strip():  # a torn last line is what a crash leaves
                        message = f"{path}, line {number}, is damaged; that reply counts as missing."
                        warnings.warn(message, CotlabWarning, stacklevel=2)


def _completion_from(record: dict[str, Any]) -> Completion:
    if not isinstance(record["text"], str):
        raise TypeError("text")
    return Completion(record["text"], record["finish_reason"], **{name: record.get(name) for name in _OPTIONAL_FIELDS})


def fingerprint_of(model: Model) -> str | None:
    """An attribute or a method. Anything that JSON can hold will do."""
    fingerprint = getattr(model, "fingerprint", None)
    fingerprint = fingerprint() if callable(fingerprint) else fingerprint
    return fingerprint if isinstance(fingerprint, str | None) else json.dumps(fingerprint, sort_keys=True, default=str)


def model_identity(model: Model) -> str:
    return digest(model.name, fingerprint_of(model))


def model_settings(model: Model) -> dict[str, Any]:
    """What a run records of a model."""
    return {**getattr(model, "run_settings", {}), "name": model.name, "fingerprint": fingerprint_of(model)}


@dataclass(frozen=True)
class AbsentModel:
    """Has the identity of a recorded model, so that its stored replies are found without it."""

    name: str
    fingerprint: str | None

    def complete(self, requests: Sequence[Request]) -> list[Completion]:
        return [Completion(error=f"no reply of {self.name} is stored") for _ in requests]
