"""The device, the precision and the memory that this machine offers."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch

from cotlab.errors import InputError, ModelError, check_choice

DTYPES = ("float32", "bfloat16", "float16")
ONE_REQUEST_TOO_LARGE = "Out of memory on a single request. Lower max_tokens, or use a smaller model or dtype."
CPU_CACHE_BYTES = 1_800_000_000
"""The cache may take this much on a CPU, or as much as the weights if that is more. Wider batches gain little."""


def choose_device(name: str | torch.device | None) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name is None or name == "auto":
        name = next(kind for kind, present in available.items() if present)
    kind, _, index = str(name).partition(":")
    check_choice("device", kind, available)
    if index and not index.isdigit():
        raise InputError(f"Unknown device {name!r}. Write it like 'cuda:0'.")
    if not available[kind] or (kind == "cuda" and int(index or 0) >= torch.cuda.device_count()):
        raise ModelError(f"This machine's torch has no device '{name}'. Use 'cpu', or see the README for a CUDA build.")
    return torch.device(name)


def visible_gpus() -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` would name each."""
    count, named = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def choose_dtype(name: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware really has it. Where it is emulated it is several times slower than float32."""
    if name is not None and name != "auto":
        name = str(name).removeprefix("torch.")
        check_choice("dtype", name, DTYPES)
        return getattr(torch, name)
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        features = torch.cpu.get_capabilities()
        native = device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + idle
    return min(psutil.virtual_memory().available, _container_room())


def _container_room(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """A container's limit is invisible to psutil, and passing it kills the process with no message."""
    try:
        used = dict(line.split() for line in (cgroup / "memory.stat").read_text().splitlines())["anon"]
        return int((cgroup / "memory.max").read_text()) - int(used)
    except (OSError, ValueError, KeyError):  # no container, or "max"
        return 2**63


def is_spread(network: Any) -> bool:
    """Whether its weights are on several devices, or offloaded."""
    devices = {parameter.device for parameter in network.parameters()}
    return len(devices) > 1 or torch.device("meta") in devices


def cache_budget(network: Any) -> int:
    free = free_bytes(network.device)
    if network.device.type == "cuda":
        return int(0.7 * free)
    config = network.config.get_text_config()
    weights = 12 * config.num_hidden_layers * config.hidden_size**2 * network.dtype.itemsize  # roughly
    return min(free // 2, max(CPU_CACHE_BYTES, weights))


def is_out_of_memory(error: BaseException) -> bool:
    message = str(error).lower()
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        sign in message for sign in ("out of memory", "can't allocate memory", "cannot allocate memory")
    )


@contextmanager
def surviving_out_of_memory(can_shrink: bool) -> Iterator[None]:
    """The caller goes on after the block, where the failed work's tensors are gone, and tries with less."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        if not can_shrink:
            raise ModelError(ONE_REQUEST_TOO_LARGE) from None


def release(device: torch.device) -> None:
    gc.collect()
    if device.type != "cpu":
        torch.accelerator.empty_cache()
    elif platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # it would keep the holes that freed weights leave
