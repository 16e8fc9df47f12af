"""Other people's data: read from `COTLAB_DATA`, or downloaded once, checked and cached."""

import os
from collections.abc import Callable
from pathlib import Path

from cotlab.errors import DataError, first_line

TIMEOUT_SECONDS = 30
_FAILURES = {
    "ChunkedEncodingError": "is partial: its download broke off. Try again",
    **dict.fromkeys(
        ["ConnectionError", "ConnectTimeout", "ProxyError"], "is missing and could not be downloaded (no connection)"
    ),
}


def fetch(name: str, url: str, find_fault: Callable[[Path], str | None]) -> Path:
    """The file `name`, once `find_fault` has nothing against it. A download that fails the check is not kept."""
    by_hand = f"To supply it by hand, save {url} as FOLDER/{name} and set COTLAB_DATA=FOLDER."
    if supplied := os.environ.get("COTLAB_DATA"):
        path = Path(os.path.expanduser(supplied), name).absolute()
        try:
            fault = find_fault(path) if path.is_file() else "is missing"
        except OSError as error:
            raise DataError(f"Cannot read {path} ({error.strerror}). Mend that, or unset COTLAB_DATA.") from error
        if fault:
            raise DataError(f"{path} {fault}. Save {url} there, or unset COTLAB_DATA to download it.")
        return path

    import pooch

    def download(url: str, arriving: str, _: object) -> None:
        try:
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, arriving, None)
        except OSError as error:  # the errors of `requests` are OSErrors too
            state = _FAILURES.get(type(error).__name__, f"is missing and could not be downloaded ({first_line(error)})")
            raise DataError(f"{name} {state}. {by_hand}") from error
        if fault := find_fault(Path(arriving)):
            raise DataError(f"The download of {name} {fault}, and was not kept. {by_hand}")

    path = Path(os.environ.get("COTLAB_CACHE") or pooch.os_cache("cotlab"), name)
    pooch.get_logger().setLevel("WARNING")  # or it advises a checksum of the bytes, which a zip file does not keep
    try:
        if path.is_file() and find_fault(path):
            path.unlink()
        return Path(pooch.retrieve(url, None, path.name, path.parent, downloader=download))
    except OSError as error:
        cause = error.strerror or "Permission denied"
        raise DataError(f"Cannot use {path} ({cause}). Set COTLAB_CACHE to another folder.") from error
