"""One writer at a time in a folder, so that two runs never pay for the same reply."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cotlab.errors import RunFolderError

SILENT_WAIT_SECONDS = 1


@contextmanager
def locked(folder: Path, writer: str = "run", file: str = ".lock") -> Iterator[None]:
    """Waits until no other thread or process holds the folder. The system frees the lock of one that is killed."""
    lock = FileLock(folder.resolve() / file, is_singleton=True)  # so that a thread never waits for itself
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=SILENT_WAIT_SECONDS)
        except Timeout:
            print(f"Another {writer} is writing to {folder}. Waiting for it.", file=sys.stderr)
            lock.acquire()
    except OSError as error:
        raise RunFolderError(f"Cannot write to {folder} ({error.strerror}). Mend that and run again.") from error
    try:
        yield
    finally:
        lock.release()
