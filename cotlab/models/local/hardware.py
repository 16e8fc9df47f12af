"""The device, the precision and the memory that this machine offers."""

import ctypes
import gc
import math
import mmap
import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch

from cotlab.errors import InputError, ModelError, check_choice

DTYPES = ("float32", "bfloat16", "float16", "int8")
ONE_REQUEST_TOO_LARGE = "Out of memory on a single request. Lower max_tokens, or use a smaller model or dtype."
MADV_PAGEOUT = 21
LOOK_EVERY = 0.3
"""Seconds between looks at the other processes. The system counts their time in hundredths."""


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


def processor_has(feature: str) -> bool:
    """Whether a feature newer than AVX2 is there, and torch has not been told to do without."""
    limits = (os.environ.get(name, "").lower() for name in ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA"))
    return "avx2" not in limits and bool(torch.cpu.get_capabilities().get(feature))


def choose_dtype(name: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware really has it. Where it is emulated it is several times slower than float32."""
    if name is not None and name != "auto":
        name = str(name).removeprefix("torch.")
        check_choice("dtype", name, DTYPES)
        return getattr(torch, name)
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    elif device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = device.type == "cpu" and (processor_has("avx512_bf16") or processor_has("amx_bf16"))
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


def page_out(weights: torch.Tensor) -> None:
    """Lets go of the pages of a mapped file. That loses nothing: they are read again if they are ever needed."""
    if platform.system() == "Linux":
        before = weights.data_ptr() % mmap.PAGESIZE  # the range must start where a page does
        start, length = ctypes.c_void_p(weights.data_ptr() - before), ctypes.c_size_t(before + weights.nbytes)
        ctypes.CDLL(None).madvise(start, length, MADV_PAGEOUT)


def release(device: torch.device) -> None:
    gc.collect()
    if device.type != "cpu":
        torch.accelerator.empty_cache()
    elif platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # it would keep the holes that freed weights leave


class _Cores:
    """How many cores other processes have left to this one lately. It outlasts a call, so the next starts well."""

    def __init__(self) -> None:
        self._last, self._free = self._look(), math.inf

    @staticmethod
    def _look() -> tuple[float, float]:
        """The time, and how much of the cores' time was either ours or unused."""
        process, times = psutil.Process(), psutil.cpu_times(percpu=True)
        cores = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(times))
        # What a virtual machine's host takes is no reason for fewer threads.
        unused = sum(
            getattr(times[core], name, 0) for core in cores if core < len(times) for name in ("idle", "iowait", "steal")
        )
        return time.monotonic(), unused + time.process_time()

    def free(self) -> float:
        if time.monotonic() - self._last[0] >= LOOK_EVERY:
            before, self._last = self._last, self._look()
            self._free = (self._last[1] - before[1]) / (self._last[0] - before[0])
        return self._free


_cores = _Cores()


@contextmanager
def sharing_cores() -> Iterator[Callable[[], None]]:
    """Gives a function to call between steps, which leaves out the cores that other processes keep busy.

    torch's threads all wait for the slowest at each operation, so one that shares its core holds up the rest.
    """
    most = torch.get_num_threads()

    def use(threads: int) -> None:
        if threads != torch.get_num_threads():  # setting it empties the cache of compiled kernels
            torch.set_num_threads(threads)

    def adjust() -> None:
        # A busy neighbour of two threads on two cores gets only two thirds of one.
        use(max(1, int(min(most, _cores.free() + 0.5))))

    try:
        adjust()
        yield adjust
    finally:
        use(most)
