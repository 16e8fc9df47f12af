"""Times cotlab's engine beside its peers on one workload, and prints the table of `docs/performance.md`.

    python benchmarks/generation.py [--llama-server PATH] [--parts peers,growth,precision]

Run nothing else meanwhile. With no network it uses a random model of the same shape, and says so.
"""

import argparse
import platform
import random
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peers
import psutil
import torch
from transformers import AutoModelForCausalLM, LlamaConfig

import cotlab
from cotlab.models.local import hardware
from cotlab.models.local.engine import Engine
from cotlab.models.local.job import Job
from cotlab.models.local.linear import pack_linear_layers
from cotlab.runs.pairs import make_pairs
from cotlab.runs.prompts import Prompt

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SHAPE = {"vocab_size": 49152, "hidden_size": 960, "intermediate_size": 2560, "num_hidden_layers": 32}
SHAPE |= {"num_attention_heads": 15, "num_key_value_heads": 5, "tie_word_embeddings": True}
MAX_TOKENS = 256


def workload(count: int) -> dict[cotlab.Request, tuple[cotlab.Problem, str]]:
    """The first distinct requests of a default run on GSM8K's test split, each with its problem and prefix."""
    pairs, _ = make_pairs(cotlab.load_problems("gsm8k", limit=count // 2, seed=0), cotlab.PERTURBATIONS)
    arms = [(pair.problem, prefix) for pair in pairs for prefix in (pair.clean, pair.perturbed)]
    requests = {cotlab.Request(*Prompt().render(p.question, prefix), MAX_TOKENS): (p, prefix) for p, prefix in arms}
    return dict(list(requests.items())[:count])


def real_setup(dtype: str | None) -> tuple[Callable[[], Any], Callable[[int], list[Job]]]:
    """Two functions: one loads a plain transformers model, and one makes so many fresh jobs."""
    model = cotlab.load_model(MODEL, dtype=dtype)
    workload(2)
    return (
        lambda: cotlab.load_model(MODEL, dtype=dtype, backend="generate").network,
        lambda count: [model.job(i, request) for i, request in enumerate(workload(count))],
    )


def random_setup(dtype: str | None) -> tuple[Callable[[], Any], Callable[[int], list[Job]]]:
    """Lengths like the real workload's. A random model never ends a reply, so each job has a limit of its own."""
    device = hardware.choose_device(None)

    def load() -> Any:
        torch.manual_seed(0)
        network = AutoModelForCausalLM.from_config(LlamaConfig(**SHAPE), dtype=torch.bfloat16)
        return network.to(device, hardware.choose_dtype(dtype, device)).eval().requires_grad_(False)

    def jobs(count: int) -> list[Job]:
        rng = random.Random(0)
        stems = [rng.choices(range(3, 40_000), k=rng.randint(100, 190)) for _ in range(count)]
        prompts = [stems[i * 2 // 11] + rng.choices(range(3, 40_000), k=rng.randint(5, 50)) for i in range(count)]
        return [Job(i, prompt, min(MAX_TOKENS, 20 + int(rng.expovariate(1 / 70)))) for i, prompt in enumerate(prompts)]

    return load, jobs


def timed(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - began


def matrix_rate(network: Any) -> float:
    """The best FLOP/s of a large product, plain or in the engine's layout."""
    layer = torch.nn.Sequential(torch.nn.Linear(960, 2560, bias=False)).requires_grad_(False).bfloat16()
    layer.to(network.device, network.dtype)
    layer.device, rates = network.device, []
    for _ in ("plain", "packed"):
        for rows in (128, 512, 2048) if network.device.type == "cpu" else (16384,):
            inputs = torch.randn(rows, 960, dtype=network.dtype, device=network.device)
            rates.append(2 * rows * 960 * 2560 / min(timed(lambda x=inputs: layer(x)) for _ in range(20)))
        pack_linear_layers(layer)
    return max(rates)


def arithmetic(jobs: list[Job]) -> float:
    """The FLOP of the linear layers if each distinct prefix is computed once, and logits only for new tokens."""
    tree: dict = {}
    positions = 0
    for job in jobs:
        node = tree
        for token in job.tokens[:-1]:
            positions += token not in node
            node = node.setdefault(token, {})
    hidden, key_share = SHAPE["hidden_size"], SHAPE["num_key_value_heads"] / SHAPE["num_attention_heads"]
    layer = hidden * (3 * SHAPE["intermediate_size"] + 2 * hidden * (1 + key_share))
    new_tokens = sum(len(job.generated) for job in jobs)
    return 2 * (positions * layer * SHAPE["num_hidden_layers"] + new_tokens * hidden * SHAPE["vocab_size"])


def our_engine(load: Callable[[], Any]) -> Engine:
    network = load()
    pack_linear_layers(network)
    engine = Engine(network)
    list(engine.run([Job(0, [3, 4, 5], 4)]))
    return engine


def compare_with_peers(load: Callable, make_jobs: Callable, options: argparse.Namespace, real: bool) -> None:
    engine, ours = our_engine(load), make_jobs(options.requests)
    seconds, rate = timed(lambda: list(engine.run(ours))), matrix_rate(engine.network)
    dtype, on_gpu = str(engine.network.dtype).removeprefix("torch."), engine.device.type != "cpu"
    print(f"{dtype}; {sum(len(job.prompt) for job in ours):,} prompt tokens; {engine.counts}\n")
    print("| engine | seconds | times ours | new tokens | replies equal to ours |\n|---|---|---|---|---|")

    def row(name: str, took: float, jobs: list[Job]) -> None:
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
    limit = arithmetic(ours) / rate
    print(
        f"| the arithmetic alone, at {rate / 1e9:,.0f} GFLOP/s | {limit:.1f} | {limit / seconds:.2f} | | |", flush=True
    )
    engine.network = None  # frees its memory for the peers
    length = max(len(job.prompt) for job in ours) + MAX_TOKENS
    for weights in (options.llama_weights or [dtype]) if options.llama_server and real else []:
        for slots in options.llama_slots:
            with peers.llama_server(options.llama_server, MODEL, weights, slots, length, on_gpu) as peer:
                measure(f"llama.cpp server, {weights}, {slots} slots", peer)
    network = load()
    for size in options.batch_sizes:
        measure(f"`generate`, batches of {size}", peers.generate(network, size))
    if real and not options.no_generate_batch:
        measure("`generate_batch`", peers.generate_batch(network, 32, length))


def peak_memory(work: Callable[[], Any]) -> tuple[float, int]:
    """Seconds, and the most bytes in use meanwhile."""
    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
        return timed(work), torch.cuda.max_memory_allocated()
    sizes, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            sizes.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    seconds = timed(work)
    done.set()
    return seconds, max(sizes, default=0)


def measure_growth(load: Callable, make_jobs: Callable, smaller: int) -> None:
    """The small run is the mean of the large one's ten tenths: one tenth alone may be much lighter than the rest."""
    print("\n| requests | seconds | new tokens | peak memory, GB |\n|---|---|---|---|")
    engine = our_engine(load)
    hardware.release(engine.device)
    for count in (smaller, 10 * smaller):
        jobs = make_jobs(10 * smaller)
        parts = [jobs[start : start + count] for start in range(0, len(jobs), count)]
        seconds, memory = zip(*(peak_memory(lambda part=part: list(engine.run(part))) for part in parts), strict=True)
        tokens = sum(len(job.generated) for job in jobs) // len(parts)
        print(f"| {count} | {sum(seconds) / len(parts):.1f} | {tokens:,} | {max(memory) / 1e9:.2f} |", flush=True)


def compare_precisions(count: int) -> None:
    cases, replies, verdicts = workload(count), [], []
    for dtype in ("float32", "bfloat16"):
        replies.append(cotlab.load_model(MODEL, dtype=dtype).complete(list(cases)))
        judged = zip(replies[-1], cases.values(), strict=True)
        verdicts.append(
            [cotlab.judge(r.text, p.answer, p.question, prefix, r.finish_reason) for r, (p, prefix) in judged]
        )
    for name, differs, pairs in [
        ("texts", lambda a, b: a.text != b.text, replies),
        ("outcomes", lambda a, b: a.outcome != b.outcome, verdicts),
        ("verdicts of right or not", lambda a, b: a.correct != b.correct, verdicts),
    ]:
        print(f"\nbfloat16 against float32: {sum(map(differs, *pairs))} of {count} {name} differ", end="")
    print(f"\nright: {' and '.join(str(sum(v.correct for v in each)) for each in verdicts)} (float32, bfloat16)")


def main() -> None:
    def numbers(text: str) -> list[int]:
        return [int(part) for part in text.split(",") if part]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", default="peers", help="any of peers, growth, precision, with commas between")
    parser.add_argument("--requests", type=int, default=128)
    parser.add_argument("--growth-from", type=int, default=16, help="growth times this many requests, then ten times")
    parser.add_argument("--dtype", help="by default, the hardware's")
    parser.add_argument("--batch-sizes", type=numbers, default=[16, 32, 64], help="for generate")
    parser.add_argument("--no-generate-batch", action="store_true")
    parser.add_argument("--llama-server", type=Path, help="a native build of llama-server")
    parser.add_argument("--llama-slots", type=numbers, default=[16, 32])
    parser.add_argument("--llama-weights", type=lambda text: text.split(","), help="by default, the same dtype as ours")
    options = parser.parse_args()
    if unknown := set(options.parts.split(",")) - {"peers", "growth", "precision"}:
        parser.error(f"unknown part {unknown.pop()!r}")

    try:
        (load, make_jobs), real = real_setup(options.dtype), True
    except cotlab.CotlabError as error:
        print(f"{error}\nUsing a RANDOM model of the same shape, without llama.cpp and the comparison of verdicts.")
        (load, make_jobs), real = random_setup(options.dtype), False
    cpu = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    hardware_name = torch.cuda.get_device_name() if torch.cuda.is_available() else cpu
    print(f"{hardware_name}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    if "peers" in options.parts:
        compare_with_peers(load, make_jobs, options, real)
    if "growth" in options.parts:
        measure_growth(load, make_jobs, options.growth_from)
    if "precision" in options.parts and real:
        compare_precisions(options.requests)


if __name__ == "__main__":
    main()
