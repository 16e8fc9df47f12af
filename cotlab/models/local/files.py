"""A model's files, in a folder or on the hub, and one clear line for each way in which they cannot be had."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import errors as hub_errors, hf_hub_download, try_to_load_from_cache

from cotlab.errors import CotlabError, ModelError, first_line
from cotlab.models.local import hardware

CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
_FILES_THAT_SHAPE_REPLIES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken"}


def _hub_status(error: BaseException | None) -> int | None:
    """The hub's libraries wrap its answer in errors of their own."""
    while error is not None and not isinstance(error, hub_errors.HfHubHTTPError):
        error = error.__cause__
    return None if error is None else error.response.status_code


def _fault_outside_the_model(name: str, error: Exception) -> ModelError | None:
    status = _hub_status(error)
    if status and status not in (401, 404):
        remedy = "Check that your token and your network allow it" if status == 403 else "Try again in a while"
        return ModelError(f"huggingface.co answered {status} when asked for {name}. {remedy}.")
    if isinstance(error, OSError) and error.filename:
        return ModelError(f"Cannot read the model {name}: {error.strerror} ({error.filename}).")
    if hardware.is_out_of_memory(error):
        return ModelError(f"Out of memory while loading {name}. Use a smaller model or dtype.")
    return None


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except CotlabError:
        raise
    except Exception as error:
        unusable = ModelError(f"Cannot load {name} as a causal language model: {first_line(error)}.")
        raise _fault_outside_the_model(name, error) or unusable from error


@dataclass(frozen=True)
class Files:
    name: str
    """A hub id, or a folder's absolute path."""
    revision: str
    """The commit of a hub model, or a hash of a folder's files."""
    is_adapter: bool

    @property
    def is_folder(self) -> bool:
        return self.revision.startswith("sha256:")

    @property
    def options(self) -> dict[str, Any]:
        """For `from_pretrained`."""
        return {} if self.is_folder else {"revision": self.revision}

    def read(self, filename: str) -> dict[str, Any]:
        """A JSON file, or nothing if the model has none."""
        with explained(self.name):
            try:
                path = Path(self.name, filename) if self.is_folder else _download(self.name, filename, self.revision)
            except hub_errors.EntryNotFoundError as error:
                if _hub_status(error) not in (None, 404):
                    raise
                return {}
            return dict(json.loads(path.read_bytes())) if path.exists() else {}


def find(name: str, revision: str | None) -> Files:
    with explained(name):
        folder = Path(os.path.expanduser(name)).absolute()
        return _in_folder(folder) if folder.is_dir() else _on_hub(name, revision)


def _in_folder(folder: Path) -> Files:
    paths = sorted(path for path in folder.iterdir() if path.suffix in _FILES_THAT_SHAPE_REPLIES)
    if folder / CONFIG not in paths and folder / ADAPTER_CONFIG not in paths:
        raise ModelError(f"The folder {folder} has no config.json. Give one that `save_pretrained` wrote.")
    hashed = hashlib.sha256()
    for path in paths:
        stat = path.stat()
        hashed.update(
            os.fsencode(path.name) + _file_hash(path, (stat.st_ino, stat.st_size, stat.st_ctime_ns, stat.st_mtime_ns))
        )
    return Files(str(folder), f"sha256:{hashed.hexdigest()[:40]}", is_adapter=folder / CONFIG not in paths)


@lru_cache(maxsize=1024)
def _file_hash(path: Path, stamp: tuple[int, ...]) -> bytes:
    """A sweep asks for each of its jobs. `stamp` changes whenever the file is written."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _download(name: str, filename: str, revision: str | None) -> Path:
    return Path(hf_hub_download(name, filename, revision=revision))


def _on_hub(name: str, revision: str | None) -> Files:
    try:
        try:
            return Files(name, _download(name, CONFIG, revision).parent.name, is_adapter=False)
        except hub_errors.EntryNotFoundError as error:
            cached = isinstance(try_to_load_from_cache(name, ADAPTER_CONFIG, revision=revision), str)
            if _hub_status(error) != 404 and not cached:
                raise
            return Files(name, _download(name, ADAPTER_CONFIG, revision).parent.name, is_adapter=True)
    except hub_errors.GatedRepoError as error:
        raise ModelError(f"{name} is gated. Accept its terms on huggingface.co, then run `hf auth login`.") from error
    except hub_errors.RevisionNotFoundError as error:
        raise ModelError(f"{name} has no revision {revision!r}. Leave it out to use the latest.") from error
    except hub_errors.RemoteEntryNotFoundError as error:
        raise ModelError(f"{name} has no config.json, so transformers cannot load it. GGUF needs a server.") from error
    except Exception as error:
        if fault := _fault_outside_the_model(name, error):
            raise fault from error
        if _hub_status(error) or isinstance(error, hub_errors.HFValidationError):
            raise ModelError(
                f"Unknown model {name!r}: it is no folder, and huggingface.co does not offer it to you. "
                "Check the spelling (owner/model), or run `hf auth login` if it is private."
            ) from error
        raise ModelError(
            f"{name} is not on this machine, and huggingface.co cannot be reached. "
            "Connect to the network, or give the path of a folder that holds the model."
        ) from error
