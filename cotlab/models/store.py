"""Completions on disk, written as they arrive."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from cotlab.models.acceptance import accepted
from cotlab.models.base import Completion, Model, Request
from cotlab.models.journal import Journal
from cotlab.models.served.services import service_of
from cotlab.seeding import digest

_COMPLETION_FIELDS = [entry.name for entry in fields(Completion)]


class _Entry(NamedTuple):
    key: str
    completion: Completion
    run: str | None


def _entry(record: Any) -> _Entry:
    if not (isinstance(record["key"], str) and isinstance(record["text"], str) and "finish_reason" in record):
        raise ValueError("it is no completion")
    completion = Completion(**{name: record.get(name) for name in _COMPLETION_FIELDS})
    is_served = service_of(record.get("model")) is not None
    return _Entry(record["key"], accepted(completion, is_served), record.get("run"))


class CompletionStore:
    """A folder of replies. Failed attempts that were billed lie in a folder beside it, so none passes for a reply."""

    def __init__(self, folder: Path, reuse: Sequence[Path] = ()) -> None:
        """Replies in run folders at or below those of `reuse` count as stored too."""
        self.folder, self.reuse = folder, reuse
        self._replies, self._bills = Journal(folder), Journal(folder.with_name(f"{folder.name}-billed"))
        self._by_key: defaultdict[str, list[_Entry]] = defaultdict(list)

    def read(self, keys: Collection[str], copy: bool = True) -> dict[str, Completion]:
        """The stored ones among these keys. Of two replies to one request, that of the older file counts.

        Those found elsewhere are copied here, so that the folder stands alone.
        """
        found: dict[str, Completion] = {}
        for key, completion, _ in self._entries(keys):
            if completion.error is None:
                found.setdefault(key, completion)
        elsewhere = (folder for root in self.reuse for folder in root.glob("**/completions") if folder != self.folder)
        for folder in sorted(elsewhere) if len(found) < len(keys) else ():
            for record, (key, completion, _) in Journal(folder).unread(lambda record: (record, _entry(record))):
                if key in keys and key not in found and completion.error is None:
                    found[key] = completion
                    if copy:
                        self._replies.append(record)
        return found

    def bills(self, keys: Collection[str]) -> list[tuple[str, Completion]]:
        """The billed attempts at these requests that gave no reply, each with its key."""
        return [(key, completion) for key, completion, _ in self._entries(keys) if completion.error is not None]

    def paid_by(self, run: str) -> list[tuple[str, Completion]]:
        """The replies and bills that bear this run's mark, each with its key."""
        return [(entry.key, entry.completion) for entry in self._entries() if entry.run == run]

    def add(self, key: str, model: Model, request: Request, completion: Completion, run: str | None = None) -> None:
        """A completion with an error is kept as a bill."""
        record: dict[str, Any] = {"key": key, "model": model.name, "fingerprint": model.fingerprint}
        if completion.error is None:
            record["request"] = {name: value for name, value in vars(request).items() if value not in (None, ())}
        record |= {name: value for name, value in (vars(completion) | {"run": run}).items() if value is not None}
        (self._replies if completion.error is None else self._bills).append(record)

    def _entries(self, keys: Collection[str] | None = None) -> list[_Entry]:
        for journal in (self._replies, self._bills):
            for entry in journal.unread(_entry):
                self._by_key[entry.key].append(entry)
        return [entry for key in (self._by_key if keys is None else keys) for entry in self._by_key.get(key, ())]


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
