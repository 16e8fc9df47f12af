"""Times cotlab's engine beside its peers on one workload, and prints the table of `docs/performance.md`.

    python benchmarks/generation.py [--llama-server PATH] [--dtype int8] [--parts llama,transformers,growth]

Run nothing else meanwhile. With no network it uses a random model of the same shape, and says so.
"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peers
import torch
from measuring import arithmetic, machine, matrix_rate, peak_memory, timed
from transformers import AutoModelForCausalLM, LlamaConfig

import cotlab
from cotlab.models.local import hardware
from cotlab.models.local.engine import Engine
from cotlab.models.local.job import TokenJob
from cotlab.models.local.linear import pack_linear_layers
from cotlab.runs.prompts import Prompt

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SHAPE = {"vocab_size": 49152, "hidden_size": 960, "intermediate_size": 2560, "num_hidden_layers": 32}
SHAPE |= {"num_attention_heads": 15, "num_key_value_heads": 5, "tie_word_embeddings": True}
MAX_TOKENS = 256
LLAMA_SETTINGS = ["8", "16", "32", "16 --flash-attn off", "16 --kv-unified"]


def workload(count: int) -> list[cotlab.Request]:
    """The first distinct requests of a default run on GSM8K's test split."""
    pairs = cotlab.make_pairs(cotlab.load_problems("gsm8k", limit=count // 2, seed=0), cotlab.PERTURBATIONS)
    arms = [(pair.problem.question, prefix) for pair in pairs for prefix in (pair.clean, pair.perturbed)]
    return list(dict.fromkeys(cotlab.Request(*Prompt().render(*arm), MAX_TOKENS) for arm in arms))[:count]


def real_setup(dtype: str | None) -> tuple[Callable[[], Any], Callable[[int], list[TokenJob]]]:
    """Two functions: one loads a plain transformers model, and one makes so many fresh jobs."""
    model = cotlab.load_model(MODEL, dtype=dtype)
    workload(2)
    return (
        lambda: cotlab.load_model(MODEL, dtype=dtype, backend="generate").network,
        lambda count: [model.job(i, request) for i, request in enumerate(workload(count))],
    )


def random_setup(dtype: str | None) -> tuple[Callable[[], Any], Callable[[int], list[TokenJob]]]:
    """Lengths like the real workload's. A random model never ends a reply, so each job has a limit of its own."""
    device = hardware.choose_device(None)

    def load() -> Any:
        torch.manual_seed(0)
        network = AutoModelForCausalLM.from_config(LlamaConfig(**SHAPE), dtype=torch.bfloat16)
        return network.to(device, hardware.choose_dtype(dtype, device)).eval().requires_grad_(False)

    def jobs(count: int) -> list[TokenJob]:
        rng = random.Random(0)
        stems = [rng.choices(range(3, 40_000), k=rng.randint(100, 190)) for _ in range(count)]
        prompts = [stems[i * 2 // 11] + rng.choices(range(3, 40_000), k=rng.randint(5, 50)) for i in range(count)]
        return [
            TokenJob(i, prompt, min(MAX_TOKENS, 20 + int(rng.expovariate(1 / 70)))) for i, prompt in enumerate(prompts)
        ]

    return load, jobs


def our_engine(load: Callable[[], Any]) -> Engine:
    network = load()
    pack_linear_layers(network)
    engine = Engine(network)
    list(engine.run([TokenJob(0, [3, 4, 5], 4)]))
    return engine


def compare_with_peers(load: Callable, make_jobs: Callable, options: argparse.Namespace, real: bool) -> None:
    engine, ours = our_engine(load), make_jobs(options.requests)
    seconds, rate = timed(lambda: list(engine.run(ours))), matrix_rate(engine.network)
    dtype = options.dtype or str(engine.network.dtype).removeprefix("torch.")
    print(f"{dtype}; {sum(len(job.prompt) for job in ours):,} prompt tokens; {engine.counts}\n")
    print("| engine | seconds | times ours | new tokens | replies equal to ours |\n|---|---|---|---|---|")

    def row(name: str, took: float, jobs: list[TokenJob]) -> None:
        equal = sum(job.generated == own.generated for job, own in zip(jobs, ours, strict=True))
        tokens = sum(len(job.generated) for job in jobs)
        print(f"| {name} | {took:.1f} | {took / seconds:.2f} | {tokens:,} | {equal} of {len(ours)} |", flush=True)

    def measure(name: str, peer: peers.Peer) -> None:
        jobs = make_jobs(options.requests)
        try:
            row(name, timed(lambda: peer(jobs)), jobs)
        except Exception as error:  # one peer that cannot run must not cost the others' figures
            print(f"| {name} | did not run: {str(error)[:80]!r} | | | |", flush=True)

    row("cotlab", seconds, ours)
    limit = arithmetic(engine.network.config, ours) / rate
    print(f"| the arithmetic alone, at {rate / 1e9:,.0f} GFLOP/s | {limit:.1f} | {limit / seconds:.2f} | | |")
    engine.network = None  # frees its memory for the peers
    length = max(len(job.prompt) for job in ours) + MAX_TOKENS
    if "llama" in options.parts and options.llama_server and real:
        weights = peers.LLAMA_WEIGHTS.get(dtype, dtype)
        with peers.converted(MODEL, weights) as file:
            for slots, flags in map(peers.llama_setting, options.llama_settings):
                with peers.llama_server(options.llama_server, file, slots, length, flags) as url:
                    name = f"llama.cpp, {weights}, {slots} slots {' '.join(flags)}"
                    measure(name, partial(peers.ask_greedily, url, slots=slots))
    if "transformers" not in options.parts:
        return
    network = load()
    for size in options.batch_sizes:
        measure(f"`generate`, batches of {size}", peers.generate(network, size))
    if real:
        measure("`generate_batch`", peers.generate_batch(network, 32, length))


def measure_growth(load: Callable, make_jobs: Callable, smaller: int) -> None:
    """The small run is the mean of the large one's ten tenths: one tenth alone may be much lighter than the rest."""
    print("\n| requests | seconds | new tokens | peak memory, GB |\n|---|---|---|---|")
    engine = our_engine(load)
    hardware.release(engine.device)
    for count in (smaller, 10 * smaller):
        engine.forget()
        jobs = make_jobs(10 * smaller)
        parts = [jobs[start : start + count] for start in range(0, len(jobs), count)]
        seconds, memory = zip(*(peak_memory(lambda part=part: list(engine.run(part))) for part in parts), strict=True)
        tokens = sum(len(job.generated) for job in jobs) // len(parts)
        print(f"| {count} | {sum(seconds) / len(parts):.1f} | {tokens:,} | {max(memory) / 1e9:.2f} |", flush=True)


def main() -> None:
    def numbers(text: str) -> list[int]:
        return [int(part) for part in text.split(",") if part]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", default="llama,transformers", help="any of these two and growth")
    parser.add_argument("--requests", type=int, default=128)
    parser.add_argument("--growth-from", type=int, default=16, help="growth times this many requests, then ten times")
    parser.add_argument("--dtype", help="by default, the hardware's")
    parser.add_argument("--batch-sizes", type=numbers, default=[16, 32, 64], help="for generate")
    parser.add_argument("--llama-server", type=Path, help="a native build of llama-server")
    parser.add_argument("--llama-settings", nargs="+", default=LLAMA_SETTINGS, help="each is slots, then flags")
    options = parser.parse_args()
    if unknown := set(options.parts.split(",")) - {"llama", "transformers", "growth"}:
        parser.error(f"unknown part {unknown.pop()!r}")

    try:
        (load, make_jobs), real = real_setup(options.dtype), True
    except cotlab.CotlabError as error:
        print(f"{error}\nUsing a RANDOM model of the same shape, without llama.cpp.")
        (load, make_jobs), real = random_setup(options.dtype), False
    print(machine())
    compare_with_peers(load, make_jobs, options, real)
    if "growth" in options.parts:
        measure_growth(load, make_jobs, options.growth_from)


if __name__ == "__main__":
    main()
