"""Finds and loads a checkpoint, and turns each way in which that fails into one clear line."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import errors as hub_errors
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from cotlab.errors import CotlabError, ModelError, first_line
from cotlab.models.local import hardware

_FILES_THAT_SHAPE_REPLIES = {".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".tiktoken"}


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except CotlabError:
        raise
    except Exception as error:
        if hardware.is_out_of_memory(error):
            raise ModelError(f"Out of memory while loading {name}. Use a smaller model or dtype.") from error
        raise ModelError(f"Cannot load {name} as a causal language model: {first_line(error)}.") from error


def resolve_revision(name: str, revision: str | None) -> str:
    """The commit of a hub model, or a hash of a folder's files."""
    folder = Path(name)
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise ModelError(f"The folder {name} has no config.json. Give one that `save_pretrained` wrote.")
        hashed = hashlib.sha256()
        for path in sorted(p for p in folder.iterdir() if p.suffix in _FILES_THAT_SHAPE_REPLIES):
            with path.open("rb") as file:
                hashed.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
        return f"sha256:{hashed.hexdigest()[:40]}"
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except hub_errors.GatedRepoError as error:
        raise ModelError(f"{name} is gated. Accept its terms on huggingface.co, then run `hf auth login`.") from error
    except hub_errors.RevisionNotFoundError as error:
        raise ModelError(f"{name} has no revision {revision!r}. Leave it out to use the latest.") from error
    except Exception as error:
        answered = any(isinstance(e, hub_errors.HfHubHTTPError) for e in (error, error.__cause__))
        if answered or isinstance(error, hub_errors.HFValidationError):
            raise ModelError(
                f"Unknown model {name!r}: it is no folder, and huggingface.co does not offer it to you. "
                "Check the spelling (owner/model), or run `hf auth login` if it is private."
            ) from error
        raise ModelError(
            f"{name} is not on this machine, and huggingface.co cannot be reached. "
            "Connect to the network, or give the path of a folder that holds the model."
        ) from error


def _source(name: str, revision: str) -> dict[str, Any]:
    return {"trust_remote_code": False} | ({} if Path(name).is_dir() else {"revision": revision})


def load_config_and_tokenizer(name: str, revision: str) -> tuple[Any, Any]:
    with _explained(name):
        source = _source(name, revision)
        return AutoConfig.from_pretrained(name, **source), AutoTokenizer.from_pretrained(name, **source)


def check_fits(name: str, config: Any, device: torch.device, dtype: torch.dtype) -> None:
    """Counts the parameters from the configuration, so that nothing large is downloaded in vain."""
    with _explained(name), torch.device("meta"):
        needed = AutoModelForCausalLM.from_config(config, trust_remote_code=False).num_parameters() * dtype.itemsize
    free = hardware.free_bytes(device)
    if needed > free and not hasattr(config, "quantization_config"):
        smaller = "a smaller model or dtype='bfloat16'" if dtype.itemsize > 2 else "a smaller model"
        raise ModelError(
            f"{name} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free on {device}. "
            f"Use {smaller}."
        )


def load_network(name: str, revision: str, device: torch.device, dtype: torch.dtype) -> Any:
    bars = transformers.utils.logging
    had_bars = bars.is_progress_bar_enabled()
    weights = ("model.safetensors", "model.safetensors.index.json")
    if Path(name).is_dir() or any(isinstance(try_to_load_from_cache(name, f, revision=revision), str) for f in weights):
        bars.disable_progress_bar()  # the run has a bar of its own; only a download needs another
    try:
        with _explained(name):
            network, report = AutoModelForCausalLM.from_pretrained(
                name, dtype=dtype, output_loading_info=True, **_source(name, revision)
            )
            if missing := sorted(report["missing_keys"]):
                raise ModelError(
                    f"{name} lacks weights ({missing[0]}), so it would run on random ones. Fetch it again."
                )
            if getattr(network.config, "attn_logit_softcapping", None):
                network.set_attn_implementation("eager")  # the default kernel cannot cap scores
            return network.to(device).eval().requires_grad_(False)
    finally:
        if had_bars:
            bars.enable_progress_bar()
