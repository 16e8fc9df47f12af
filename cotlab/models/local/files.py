"""A model's files, in a folder or on the hub, and one clear line when they cannot be had."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import errors as hub_errors, hf_hub_download

from cotlab.errors import CotlabError, ModelError, first_line

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
_FILES_THAT_SHAPE_REPLIES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken"}


@dataclass(frozen=True)
class Files:
    name: str
    """A hub id, or a folder's absolute path."""
    revision: str
    """The commit of a hub model, or a hash of a folder's files. `from_pretrained` ignores the latter."""
    is_adapter: bool

    def read(self, filename: str) -> dict[str, Any]:
        """A JSON file, or nothing if the model has none."""
        with explained(self.name):
            is_folder = self.revision.startswith("sha256:")
            path = Path(self.name, filename) if is_folder else _download(self.name, filename, self.revision)
            return dict(json.loads(path.read_bytes())) if path and path.exists() else {}


def find(name: str, revision: str | None) -> Files:
    """The folder of this name if there is one, or else the model on the hub."""
    with explained(name):
        folder = Path(os.path.expanduser(name)).absolute()
        if folder.is_dir():
            return _in_folder(folder)
        for filename in (CONFIG, ADAPTER_CONFIG):
            if path := _download(name, filename, revision):
                return Files(name, path.parent.name, is_adapter=filename == ADAPTER_CONFIG)
    raise ModelError(
        f"Unknown model {name!r}: it is no folder, and huggingface.co cannot be reached or has no config.json for it. "
        "Check the network. GGUF needs a server."
    )


def _in_folder(folder: Path) -> Files:
    paths = sorted(path for path in folder.iterdir() if path.suffix in _FILES_THAT_SHAPE_REPLIES)
    if folder / CONFIG not in paths and folder / ADAPTER_CONFIG not in paths:
        raise ModelError(f"The folder {folder} has no config.json. Give one that `save_pretrained` wrote.")
    hashed = hashlib.sha256()
    for path in paths:
        stat = path.stat()
        stamp = (stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns)
        hashed.update(os.fsencode(path.name) + _file_hash(path, stamp))
    return Files(str(folder), f"sha256:{hashed.hexdigest()[:40]}", is_adapter=folder / CONFIG not in paths)


@lru_cache(maxsize=1024)
def _file_hash(path: Path, stamp: tuple[int, ...]) -> bytes:
    """A sweep asks for each of its jobs. `stamp` changes whenever the file is written."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _download(name: str, filename: str, revision: str | None) -> Path | None:
    """None if the hub has no such file, or if it is not cached and there is no network."""
    try:
        return Path(hf_hub_download(name, filename, revision=revision))
    except hub_errors.EntryNotFoundError as error:
        if _hub_status(error) not in (None, 404):
            raise
        return None


def _hub_status(error: BaseException | None) -> int | None:
    """The hub's answer, which its libraries wrap in errors of their own."""
    while error is not None and not isinstance(error, hub_errors.HfHubHTTPError):
        error = error.__cause__
    return None if error is None else error.response.status_code


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turns whatever the libraries raise into a `ModelError`."""
    try:
        yield
    except CotlabError:
        raise
    except Exception as error:
        raise ModelError(_explanation(name, error)) from error


def _explanation(name: str, error: Exception) -> str:
    status = _hub_status(error)
    if isinstance(error, hub_errors.GatedRepoError):
        return f"{name} is gated. Accept its terms on huggingface.co, then run `hf auth login`."
    if status in (401, 404) or isinstance(error, hub_errors.HFValidationError):
        return (
            f"Unknown model {name!r}: it is no folder, and huggingface.co does not offer it to you. "
            "Check the spelling (owner/model) and any revision, or run `hf auth login` if it is private."
        )
    if status:
        return f"huggingface.co answered {status} when asked for {name}. Check your token, or try again in a while."
    return f"Cannot load {name} as a causal language model: {first_line(error)}."
