"""A folder of append-only JSON Lines files, which survives a crash and which several runs may share."""

import json
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from cotlab.errors import CotlabWarning, RunFolderError

Entry = TypeVar("Entry")


class Journal:
    """Each writer makes a file of its own, so none appends to a torn line."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own_file: Path | None = None
        self._bytes_read: Counter[Path] = Counter()
        self._lines_read: Counter[Path] = Counter()

    def append(self, record: dict[str, Any]) -> None:
        now = time.strftime("%Y%m%dT%H%M%S", time.gmtime())
        path = self._own_file or self.folder / f"{now}-{uuid.uuid4().hex[:8]}.jsonl"
        self._own_file = None  # a write that fails may leave a torn line
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(json.dumps(record).encode() + b"\n")
        except OSError as error:
            advice = "Earlier ones are kept: mend that and run again."
            raise RunFolderError(f"Cannot store results in {self.folder} ({error.strerror}). {advice}") from error
        self._own_file = path

    def unread(self, parse: Callable[[Any], Entry]) -> Iterator[Entry]:
        """What was appended since the last call, older files first. A record at which `parse` raises is damaged."""
        try:
            for path in sorted(self.folder.iterdir()) if self.folder.is_dir() else ():
                if path.suffix == ".jsonl" and path.stat().st_size > self._bytes_read[path]:
                    yield from self._unread_in(path, parse)
        except OSError as error:  # going on would pay again for what the file holds
            raise RunFolderError(f"Cannot read {error.filename} ({error.strerror}). Mend or remove it.") from error

    def _unread_in(self, path: Path, parse: Callable[[Any], Entry]) -> Iterator[Entry]:
        with path.open("rb") as file:
            file.seek(self._bytes_read[path])
            for line in file:
                try:
                    yield parse(json.loads(line))
                except (ValueError, KeyError, TypeError, AttributeError):
                    if not line.endswith(b"\n"):  # a crash left it, or another run is still writing it
                        return
                    if line.strip():
                        message = f"{path}, line {self._lines_read[path] + 1}, is damaged, and counts as missing."
                        warnings.warn(message, CotlabWarning, stacklevel=2)
                self._bytes_read[path] += len(line)
                self._lines_read[path] += line.endswith(b"\n")
