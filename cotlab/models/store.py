"""Completions on disk, written as they arrive, and the asking for those that are missing."""

import json
import sys
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tqdm import tqdm

from cotlab.errors import CotlabWarning, ModelError, RunFolderError
from cotlab.models.base import Completion, Model, Request
from cotlab.seeding import digest

BATCH_WITHOUT_STREAM = 8
"""A model with no `stream` is asked for this many replies at a time, unless it has a `batch_size` of its own."""


class CompletionStore:
    """A folder of append-only JSON Lines files. Each writer makes its own, so none appends to a torn line."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own_file = folder / f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}.jsonl"

    def read(self, keys: set[str]) -> dict[str, Completion]:
        """The stored ones among these keys. Of two replies to one request, that of the older file counts."""
        found: dict[str, Completion] = {}
        for path in sorted(self.folder.glob("*.jsonl")):
            with path.open("rb") as file:
                for number, line in enumerate(file, start=1):
                    try:
                        record = json.loads(line)
                        if record["key"] in keys and record["key"] not in found:
                            found[record["key"]] = _completion_from(record)
                    except (ValueError, KeyError, TypeError):
                        if line.endswith(b"\n") and line.strip():  # a torn last line is what a crash leaves
                            message = f"{path}, line {number}, is damaged; that reply counts as missing."
                            warnings.warn(message, CotlabWarning, stacklevel=2)
        return found

    def add(self, key: str, model: Model, request: Request, completion: Completion) -> None:
        record = {"key": key, "model": model.name, "fingerprint": fingerprint_of(model), "request": asdict(request)}
        record |= {name: value for name, value in asdict(completion).items() if name != "error"}
        try:
            self.folder.mkdir(exist_ok=True)
            with self._own_file.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")
        except OSError as error:
            raise RunFolderError(
                f"Cannot store replies in {self.folder} ({error.strerror}). "
                "Earlier ones are kept: mend that and run again."
            ) from error


def _completion_from(record: dict[str, Any]) -> Completion:
    if not isinstance(record["text"], str):
        raise TypeError("text")
    tokens = {name: record.get(name) for name in ("prompt_tokens", "completion_tokens")}
    return Completion(record["text"], record["finish_reason"], **tokens)


def fingerprint_of(model: Model) -> str | None:
    """An attribute or a method. Anything that JSON can hold will do."""
    fingerprint = getattr(model, "fingerprint", None)
    fingerprint = fingerprint() if callable(fingerprint) else fingerprint
    return fingerprint if isinstance(fingerprint, str | None) else json.dumps(fingerprint, sort_keys=True, default=str)


def model_identity(model: Model) -> str:
    return digest(model.name, fingerprint_of(model))


def _arrivals(model: Model, requests: list[Request]) -> Iterator[tuple[int, Completion]]:
    if callable(stream := getattr(model, "stream", None)):
        for position, item in enumerate(stream(requests)):
            yield item if isinstance(item, tuple) else (position, item)  # bare completions come in order
        return
    size = getattr(model, "batch_size", None) or BATCH_WITHOUT_STREAM
    for start in range(0, len(requests), size):
        batch = requests[start : start + size]
        completions = list(model.complete(batch))
        if len(completions) != len(batch):
            raise ModelError(f"{model.name} gave {len(completions)} replies to {len(batch)} requests; give one each.")
        yield from enumerate(completions, start)


def _checked(model: Model, completion: Completion) -> Completion:
    if not isinstance(completion, Completion):
        raise ModelError(f"{model.name} gave a {type(completion).__name__}; return cotlab.Completion(text=...).")
    if completion.error is None and (completion.finish_reason == "error" or not isinstance(completion.text, str)):
        return Completion(error="the reply has no text or ended in an error")
    return completion


def collect(
    model: Model, requests: Sequence[Request], store: CompletionStore | None = None, progress: bool = True
) -> list[Completion]:
    """A completion for each request, in order. The model sees each distinct request that is not stored, once."""
    identity = model_identity(model)
    keys = [request.key(identity) for request in requests]
    replies = store.read(set(keys)) if store else {}
    if replies and fingerprint_of(model) is None:
        warnings.warn(
            f"Reusing {len(replies)} stored replies of {model.name}, which has no `fingerprint`. "
            "If it has changed since, give it one or use another folder.",
            CotlabWarning,
            stacklevel=2,
        )
    missing = list({key: request for key, request in zip(keys, requests, strict=True) if key not in replies}.items())
    if missing:
        with tqdm(
            total=len(replies) + len(missing),
            initial=len(replies),
            bar_format="{n_fmt}/{total_fmt} replies |{bar:24}| {elapsed} gone, about {remaining} left",
            smoothing=0,  # replies come in bursts, so the overall rate predicts better than the latest
            mininterval=1 if sys.stderr.isatty() else 5,
            miniters=1,
            disable=not progress,
        ) as bar:
            for index, arrived in _arrivals(model, [request for _, request in missing]):
                key, request = missing[index]
                replies[key] = _checked(model, arrived)
                if store and replies[key].error is None:
                    store.add(key, model, request, replies[key])
                bar.update()
    return [replies.get(key) or Completion(error="the model gave no reply") for key in keys]
