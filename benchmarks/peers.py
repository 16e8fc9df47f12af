"""The engines that the benchmarks compare ours with. Each gets the same tokens, stop rule and threads."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch
from transformers import ContinuousBatchingConfig, GenerationConfig

from cotlab.models.local import fallback
from cotlab.models.local.job import TokenJob

CONVERTER = Path(__file__).parents[1] / "tests/support/smollm2_to_gguf.py"
Peer = Callable[[list[TokenJob]], Any]
"""Fills in each job's tokens."""
LLAMA_WEIGHTS = {"float32": "float16", "int8": "Q8_0"}
"""What people run in llama.cpp where cotlab has this precision. Any other is the same on both sides."""


def generate(network: Any, batch_size: int) -> Peer:
    """Left-padded batches, sorted by length."""
    return lambda jobs: list(fallback.generate(network, jobs, batch_size, pad_token=0))


def generate_batch(network: Any, slots: int, slot_length: int) -> Peer:
    """transformers' continuous batching. It takes no stop rule, so a reply is cut afterwards."""

    def run(jobs: list[TokenJob]) -> None:
        settings = GenerationConfig(
            do_sample=False, max_new_tokens=jobs[0].max_tokens, eos_token_id=[*jobs[0].end_tokens]
        )
        cache = ContinuousBatchingConfig(page_size=32, num_blocks=slots * slot_length // 32, max_batch_tokens=256)
        outputs = network.generate_batch([job.prompt for job in jobs], settings, cache, progress_bar=False)
        by_prompt = {tuple(output.prompt_ids): output.generated_tokens for output in outputs.values()}
        for job in jobs:
            for token in by_prompt[tuple(job.prompt)]:
                if not job.finish_reason:
                    job.add(token)

    return run


def llama_setting(text: str) -> tuple[int, list[str]]:
    """The slots and the further flags of a setting such as `32 --kv-unified`."""
    slots, *flags = text.split()
    return int(slots), flags


@contextmanager
def converted(model: str, dtype: str) -> Iterator[Path]:
    """A SmolLM2 model as a file that llama.cpp reads."""
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder) / "model.gguf"
        subprocess.run([sys.executable, CONVERTER, model, weights, dtype], check=True, capture_output=True)
        yield weights


@contextmanager
def llama_server(program: Path, weights: Path, slots: int, slot_length: int, more: Sequence[str] = ()) -> Iterator[str]:
    """The address of a fresh server on loopback, with parallel slots and its prompt cache."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = {"--model": weights, "--host": "127.0.0.1", "--port": port, "--threads": torch.get_num_threads()}
    options |= {"--parallel": slots, "--ctx-size": slots * slot_length, "--threads-http": slots + 2}
    options |= {"--gpu-layers": 999 if torch.cuda.is_available() else 0}
    command = [str(part) for part in (program, *sum(options.items(), ()), *more)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        _wait_until_ready(server, url := f"http://127.0.0.1:{port}")
        yield url
    finally:
        server.kill()
        server.wait()


def _wait_until_ready(server: subprocess.Popen, url: str) -> None:
    for _ in range(1500):
        if server.poll() is not None:
            break
        try:
            return urlopen(f"{url}/health", timeout=5).close()
        except OSError:
            time.sleep(0.2)
    raise RuntimeError(f"The server did not start: {' '.join(server.args)}")


def ask_greedily(url: str, jobs: list[TokenJob], slots: int) -> None:
    """Sorted, with one run of neighbours for each slot's worker, which is what its prompt cache rewards."""
    ordered = sorted(jobs, key=lambda job: job.prompt)
    queues = [ordered[len(jobs) * i // slots : len(jobs) * (i + 1) // slots] for i in range(slots)]

    def work(slot: int) -> None:
        while True:
            own = bool(queues[slot])
            try:
                job = queues[slot].pop(0) if own else max(queues, key=len).pop()
            except IndexError:
                return
            _ask(url, job, slot)

    with ThreadPoolExecutor(slots) as pool:
        list(pool.map(work, range(slots)))


def _ask(url: str, job: TokenJob, slot: int) -> None:
    body = {"prompt": job.prompt, "n_predict": job.max_tokens, "temperature": 0, "samplers": ["top_k"], "top_k": 1}
    body |= {"id_slot": slot, "cache_prompt": True, "stream": True, "return_tokens": True}
    request = Request(f"{url}/completion", json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urlopen(request, timeout=3600) as events:
        for line in events:
            for token in json.loads(line[6:]).get("tokens", []) if line.startswith(b"data: ") else []:
                job.add(token)
                if job.finish_reason:
                    return  # closing the stream stops the generation


def ask_for_samples(url: str, jobs: list[TokenJob], slots: int, samples: int) -> None:
    """`samples` neighbouring jobs have one prompt. With a slot for each job, the server reads a prompt once and copies
    it to the others' slots. With fewer, each prompt has one slot, whose cache serves its samples in turn."""

    def post(own: list[TokenJob]) -> None:
        body = {"prompt": own[0].prompt, "n_predict": own[0].max_tokens, "n_cmpl": len(own), "return_tokens": True}
        body |= {"temperature": own[0].temperature, "top_p": own[0].top_p, "top_k": 40, "min_p": 0}
        body |= {"samplers": ["top_k", "temperature", "top_p"], "cache_prompt": True}
        request = Request(f"{url}/completion", json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urlopen(request, timeout=3600) as response:
            replies = json.load(response)
        for job, reply in zip(own, replies if len(own) > 1 else [replies], strict=True):
            job.generated = reply["tokens"]

    def work(first: int) -> None:
        own = jobs[first : first + samples]
        for part in [own] if slots >= len(jobs) else [[job] for job in own]:
            post(part)

    with ThreadPoolExecutor(slots) as pool:
        list(pool.map(work, range(0, len(jobs), samples)))
