"""Lets runs that share a folder ask side by side, and never for the same reply."""

import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cotlab.errors import RunFolderError


@contextmanager
def claim(folder: Path, keys: Collection[str]) -> Iterator[set[str]]:
    """Gives those of the keys that no living process has claimed, and keeps them from the others meanwhile.

    A claim is a file of keys beside a lock. The system frees the lock of a process that is killed.
    """
    own = folder / f"{uuid.uuid4().hex}.keys"
    with ExitStack() as held:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / ".lock"):
                free = set(keys).difference(*map(_keys_if_alive, list(folder.glob("*.keys"))))
                if free:
                    held.callback(_remove, own)
                    held.enter_context(FileLock(own.with_suffix(".lock")))
                    own.write_text("\n".join(free), encoding="utf-8")
        except OSError as error:
            raise RunFolderError(f"Cannot write to {folder} ({error.strerror}). Mend that and run again.") from error
        yield free


def _keys_if_alive(path: Path) -> list[str]:
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0):
            pass
    except Timeout:
        with suppress(FileNotFoundError):  # its owner has just finished
            return path.read_text(encoding="utf-8").splitlines()
    _remove(path)
    return []


def _remove(path: Path) -> None:
    for file in (path, path.with_suffix(".lock")):
        with suppress(OSError):
            file.unlink()
