"""Other people's data: read from `COTLAB_DATA`, or downloaded once, checked and cached."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from cotlab.errors import DataError, first_line

TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("COTLAB_CACHE") or pooch.os_cache("cotlab"))


def fetch(name: str, url: str, find_fault: Callable[[Path], str | None]) -> Path:
    """The file `name`, once `find_fault` has nothing against it. A download that fails the check is not kept."""
    by_hand = f"To supply it by hand, save {url} as FOLDER/{name} and set COTLAB_DATA=FOLDER."
    if supplied := os.environ.get("COTLAB_DATA"):
        path = Path(supplied).expanduser() / name
        if not path.is_file():
            raise DataError(f"{path.absolute()} is missing. Save {url} there, or unset COTLAB_DATA to download it.")
        if fault := find_fault(path):
            raise DataError(f"{path} {fault}. Replace it with {url}, or unset COTLAB_DATA to download it.")
        return path

    import pooch

    path = cache_folder() / name
    if path.is_file() and not find_fault(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=path.parent)
    except OSError as error:
        raise DataError(
            f"Cannot write to {path.parent} ({error.strerror}). Set COTLAB_CACHE to another folder."
        ) from error
    with scratch:
        arriving = Path(scratch.name) / path.name
        try:
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, str(arriving), None)
        except OSError as error:  # the errors of `requests` are OSErrors too
            if arriving.exists() and (arriving.stat().st_size or "IncompleteRead" in str(error)):
                raise DataError(f"The download of {name} is partial: it broke off. Try again. {by_hand}") from error
            unreachable = type(error).__name__ in ("ConnectionError", "ConnectTimeout", "ProxyError")
            cause = "no connection" if unreachable else first_line(error)
            raise DataError(f"{name} is missing and could not be downloaded ({cause}). {by_hand}") from error
        if fault := find_fault(arriving):
            raise DataError(f"The download of {name} {fault}, and was not kept. {by_hand}")
        arriving.replace(path)
    return path
