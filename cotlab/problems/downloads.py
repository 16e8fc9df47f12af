"""Other people's data: read from `COTLAB_DATA`, or downloaded once and cached. It is checked at every use."""

import os
from collections.abc import Callable
from pathlib import Path

from cotlab.errors import DataError, first_line

TIMEOUT_SECONDS = 30


def fetch(name: str, url: str, is_intact: Callable[[Path], bool]) -> Path:
    """The path of the file `name`, which `is_intact` has passed. A download that fails the check is not kept."""
    import pooch

    supplied = os.environ.get("COTLAB_DATA")
    folder = supplied or os.environ.get("COTLAB_CACHE") or pooch.os_cache("cotlab")
    path = Path(os.path.expanduser(folder), name).absolute()
    by_hand = f"To supply it by hand, save {url} as FOLDER/{name} and set COTLAB_DATA=FOLDER."
    try:
        is_there = path.is_file()
        if is_there and is_intact(path):
            return path
        if supplied:
            state = "partial or altered" if is_there else "missing"
            raise DataError(f"{path} is {state}. Save {url} there, or unset COTLAB_DATA to download it.")
        if is_there:
            path.unlink()
        pooch.get_logger().setLevel("WARNING")  # or it advises a checksum of the bytes, which a zip file does not keep
        pooch.retrieve(url, None, path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
    except OSError as error:  # the errors of `requests` are OSErrors too
        raise DataError(f"Cannot read or download {path} ({first_line(error)}). {by_hand}") from error
    if not is_intact(path):
        path.unlink()
        raise DataError(f"The download of {name} is partial or altered, and was not kept. {by_hand}")
    return path
