"""Times many samples from cuts of long thoughts, and prints the tables of `docs/performance.md`.

    python benchmarks/resampling.py [--parts cuts,long,score,sampling] [--traces FILE] [--llama-server PATH --gguf FILE]

Run nothing else meanwhile.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import peers
from measuring import arithmetic, machine, matrix_rate, peak_memory, timed

import cotlab
from cotlab.models.local import hardware
from cotlab.models.local.job import TokenJob
from cotlab.runs.prompts import Prompt

LARGE, SMALL = "HuggingFaceTB/SmolLM3-3B", "HuggingFaceTB/SmolLM2-135M-Instruct"
CUTS, SAMPLES = 4, 4
SAMPLING = {"temperature": 0.6, "top_p": 0.95}
LLAMA_SETTINGS = ["32", "32 --kv-unified", "8"]
PARTS = ("cuts", "long", "score", "sampling")


def thoughts(traces: Path | None) -> list[tuple[str, str]]:
    """Two questions, each with a long thought: DeepSeek-R1's from the file, or else built-in solutions in a row."""
    if traces:
        rows = [row for row in map(json.loads, traces.read_bytes().splitlines()) if "R1" in row["model"]]
        return [(row["question"], row["reply"].partition("</think>")[0]) for row in rows[:2]]
    problems = cotlab.load_problems("builtin", limit=16)
    return [(problems[i].question, "\n".join(p.chain.text for p in problems[i : i + 8])) for i in (0, 8)]


def request(question: str, prefix: str, tokens: int) -> cotlab.Request:
    return cotlab.Request(*Prompt().render(question, prefix), tokens, thinking=True, **SAMPLING)


def cut_jobs(model: Any, traces: Path | None, tokens: int) -> list[TokenJob]:
    cuts = [
        request(question, thought[: thought.rindex(" ", 0, len(thought) * cut // (CUTS + 1))], tokens)
        for question, thought in thoughts(traces)
        for cut in range(1, CUTS + 1)
    ]
    return [model.job(0, replace(cut, sample=sample)) for cut in cuts for sample in range(SAMPLES)]


def to_the_limit(jobs: list[TokenJob]) -> list[TokenJob]:
    return [replace(job, end_tokens=frozenset(), should_stop=None) for job in jobs]


def time_the_large_model(options: argparse.Namespace) -> None:
    model = cotlab.load_model(LARGE, dtype=options.dtype)
    _, loading = peak_memory(lambda: list(model.engine.run([TokenJob(0, [3, 4, 5], 2)])))
    print(f"\n{model}: {loading / 1e9:.1f} GB at most while it loads")
    rate = matrix_rate(model.network)
    print(
        f"\n| work | seconds | times the arithmetic at {rate / 1e9:.0f} GFLOP/s | new tokens | tokens fed | peak GB |"
    )
    print("|---" * 6 + "|")

    def row(name: str, jobs: list[TokenJob]) -> float:
        model.engine.forget()
        seconds, memory = peak_memory(lambda: list(model.engine.run(jobs)))
        new, limit = sum(len(job.generated) for job in jobs), arithmetic(model.config, jobs) / rate
        fed = model.engine.counts.tokens
        print(
            f"| {name} | {seconds:.1f} | {seconds / limit:.2f} | {new:,} | {fed:,} | {memory / 1e9:.1f} |", flush=True
        )
        return seconds

    ours = row("32 replies of 64 tokens", cut_jobs(model, options.traces, 64)) if "cuts" in options.parts else 0
    if "long" in options.parts:
        row("32 replies of 600 tokens", to_the_limit(cut_jobs(model, options.traces, 600)))
    if "score" in options.parts:
        time_scores(model, *thoughts(options.traces)[0])
    if ours and options.llama_server:
        del model.engine, model.network
        hardware.release(model.device)
        for slots, flags in map(peers.llama_setting, options.llama_settings):
            jobs = cut_jobs(model, options.traces, 64)
            length = max(job.length for job in jobs) + 64
            with peers.llama_server(options.llama_server, options.gguf, slots, length, flags) as url:
                peers.ask_for_samples(url, [TokenJob(0, [3, 4, 5], 2)], slots, 1)  # brings its weights into memory
                seconds = timed(lambda: peers.ask_for_samples(url, jobs, slots, SAMPLES))  # noqa: B023
            new = sum(len(job.generated) for job in jobs)
            name = f"llama.cpp, {slots} slots {' '.join(flags)}"
            print(f"\n{name}: {seconds:.1f} s for {new:,} tokens, {seconds / ours:.2f} times ours", flush=True)


def time_scores(model: Any, question: str, thought: str) -> None:
    ends = [index + 1 for index in range(len(thought)) if thought[index : index + 2] in (". ", ".\n")]
    for cuts in (ends[-1:], ends):
        requests = [request(question, f"{thought[:end]}\n</think>\nThe answer is", 1) for end in cuts]
        model.engine.forget()
        seconds = timed(lambda requests=requests: model.score(requests, [" 42"] * len(requests)))
        print(f"| a score at {len(cuts)} of {len(ends)} cuts | {seconds:.1f} | | | {model.engine.counts.tokens:,} | |")


def time_sampling(dtype: str | None, rounds: int = 2) -> None:
    """32 samples of one prefix, 128 tokens each. Reading the prefix is part of the time."""
    model = cotlab.load_model(SMALL, dtype=dtype)
    problem, *others = sorted(cotlab.load_problems("gsm8k"), key=lambda problem: -len(problem.chain.text))[:7]
    long = tuple((other.question, other.chain.text) for other in others)

    def seconds_a_token(top_p: float, examples: tuple = ()) -> float:
        asked = cotlab.Request(*Prompt().render(problem.question, ""), 128, 0.6, top_p, examples=examples)
        jobs = to_the_limit([model.job(0, replace(asked, sample=sample)) for sample in range(32)])
        model.engine.forget()
        return timed(lambda: list(model.engine.run(jobs))) / (32 * 128)

    def beside_a_busy_core() -> float:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                return seconds_a_token(0.95)
            finally:
                neighbour.kill()

    seconds_a_token(1)
    runs = [
        (seconds_a_token(1), seconds_a_token(0.95), seconds_a_token(0.95, long), beside_a_busy_core())
        for _ in range(rounds)
    ]
    plain, top_p, after_long, busy = map(mean, zip(*runs, strict=True))
    shared = model.count_tokens(cotlab.Request(problem.question, examples=long))
    print(f"\n{model}: {1000 * plain:.2f} ms a token with plain sampling\n\n| time a token | ratio |\n|---|---|")
    print(f"| top-p 0.95, against plain sampling | {top_p / plain:.2f} |")
    print(f"| after a shared prefix of {shared:,} tokens, against a short one | {after_long / top_p:.2f} |")
    print(f"| beside a process that keeps one core busy | {busy / top_p:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", type=lambda text: text.split(","), default=PARTS)
    parser.add_argument("--dtype", help="by default, the hardware's")
    parser.add_argument("--traces", type=Path, help="JSON Lines with model, question and reply")
    parser.add_argument("--llama-server", type=Path, help="a native build of llama-server")
    parser.add_argument("--gguf", type=Path, help="SmolLM3-3B for llama.cpp, in the same precision, or Q8_0 for int8")
    parser.add_argument("--llama-settings", nargs="+", default=LLAMA_SETTINGS, help="each is slots, then flags")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}")
    if bool(options.llama_server) != bool(options.gguf):
        parser.error("--llama-server and --gguf go together")
    print(machine())
    if set(options.parts) - {"sampling"}:
        time_the_large_model(options)
    if "sampling" in options.parts:
        time_sampling(options.dtype)


if __name__ == "__main__":
    main()
