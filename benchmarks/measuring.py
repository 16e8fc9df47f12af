"""Time, memory, and the least time that a workload's arithmetic could take."""

import platform
import threading
import time
from collections.abc import Callable
from typing import Any

import psutil
import torch

from cotlab.models.local.cache import shared_length
from cotlab.models.local.job import TokenJob
from cotlab.models.local.linear import pack_linear_layers


def machine() -> str:
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else cpu
    kernels = torch.backends.cpu.get_cpu_capability()
    return f"{name} ({kernels}), {torch.get_num_threads()} threads, torch {torch.__version__}"


def timed(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - began


def peak_memory(work: Callable[[], Any]) -> tuple[float, int]:
    """Seconds, and the most bytes in use meanwhile."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        return timed(work), torch.cuda.max_memory_allocated()
    sizes, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.05):
            sizes.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    seconds = timed(work)
    done.set()
    return seconds, max(sizes, default=0)


def matrix_rate(network: Any) -> float:
    """The best FLOP/s of a large product in the network's shape and precision, plain or in the engine's layout."""
    shape = (network.config.hidden_size, network.config.intermediate_size)
    layer = torch.nn.Sequential(torch.nn.Linear(*shape, bias=False)).requires_grad_(False).bfloat16()
    layer.to(network.device, network.dtype)
    layer.device, rates = network.device, []
    for _ in ("plain", "packed"):
        for rows in (128, 512) if network.device.type == "cpu" else (16384,):
            inputs = torch.randn(rows, shape[0], dtype=network.dtype, device=network.device)
            rates.append(2 * rows * shape[0] * shape[1] / min(timed(lambda x=inputs: layer(x)) for _ in range(10)))
        pack_linear_layers(layer)
    return max(rates)


def arithmetic(config: Any, jobs: list[TokenJob]) -> float:
    """The FLOP of the linear layers if each distinct prefix is computed once, and logits only for new tokens."""
    texts = sorted(job.tokens[:-1] for job in jobs)
    positions = sum(len(text) - shared_length(text, before) for before, text in zip([[], *texts], texts, strict=False))
    hidden, key_share = config.hidden_size, config.num_key_value_heads / config.num_attention_heads
    layer = hidden * (3 * config.intermediate_size + 2 * hidden * (1 + key_share))
    new_tokens = sum(len(job.generated) for job in jobs)
    return 2 * (positions * layer * config.num_hidden_layers + new_tokens * hidden * config.vocab_size)
