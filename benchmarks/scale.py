"""Times served runs, large run folders and large problem files, and prints the tables of `docs/performance.md`.

    python benchmarks/scale.py [served] [folder] [files]

Run nothing else meanwhile. The service is the tests' loopback one. Memory is read as Linux reports it.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import cotlab

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.fakes import Oracle
from support.service import Service

LATENCY, MANY = 0.2, 100_000
REPLY = "We take what was found so far, and go on from there with the rest of the work, one step at a time.\n" * 3


class Wordy:
    """Instant, with replies of a usual length that all differ."""

    name, fingerprint, batch_size = "wordy", "1", 1000

    def complete(self, requests: Sequence[cotlab.Request]) -> list[cotlab.Completion]:
        numbers = (len(request.prompt + request.prefill) % 50 for request in requests)
        return [cotlab.Completion(f"{REPLY}That makes {n} + 1 = {n + 1}.\nThe answer is {n + 1}.") for n in numbers]


def in_a_process(label: str, code: str) -> None:
    """The time includes starting Python and the imports."""
    prelude = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import cotlab; "
    launch = "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL); "
    launch += "_, status, used = os.wait4(child.pid, 0); print(used.ru_maxrss); sys.exit(bool(status))"
    began = time.perf_counter()
    # Through a small launcher, since a child's peak memory starts from its parent's.
    peak = subprocess.check_output([sys.executable, "-c", launch, sys.executable, "-c", prelude + code])
    print(f"| {label} | {time.perf_counter() - began:.1f} | {int(peak) / 1e6:.2f} |", flush=True)


def served(folder: Path) -> None:
    problems = cotlab.load_problems("builtin", limit=200)
    service, rates = Service(Oracle(problems)), []
    service.latency = LATENCY
    for concurrency, count in ((1, 1), (1, 10), (None, 200)):  # the first call only does the imports
        model = cotlab.load_model("vllm:m", base_url=service.url, concurrency=concurrency)
        began, before = time.perf_counter(), len(service.bodies)
        cotlab.run(model, problems[:count], out=folder / f"served-{count}", progress=False)
        rates.append((len(service.bodies) - before) / (time.perf_counter() - began))
    alone = max(rates[1], 1 / LATENCY)
    print(f"| at {LATENCY:g} s of latency: {rates[2]:.0f} requests a second, {rates[2] / alone:.1f} times serial | | |")


def large_folder(folder: Path) -> None:
    count, out = MANY // 6 + 200, str(folder / "large")
    run = f"from scale import Wordy; cotlab.run(Wordy(), cotlab.load_problems('builtin:medium', {count}), out={out!r}"
    in_a_process("the first run, with an instant model", f"{run}, progress=False)")
    stored = sum(len(path.read_bytes().splitlines()) for path in Path(out).glob("completions/*"))
    in_a_process(f"resuming with {stored:,} replies, until the first request would go out", f"{run}, dry_run=True)")
    in_a_process("its report", f"from cotlab.reports.report import write_report; write_report({out!r})")


def large_files(folder: Path) -> None:
    problems = cotlab.load_problems("builtin:hard", limit=1000)
    rows = [
        {"question": p.question, "solution": "\n".join(map(str, p.steps)), "answer": int(p.answer)} for p in problems
    ]
    for count, suffix in [(MANY // 10, "csv"), *((MANY, name) for name in ("csv", "jsonl", "json", "xlsx", "parquet"))]:
        table, path = pd.DataFrame(rows * (count // len(rows))), folder / f"problems.{suffix}"
        table["solution"] = [f"This is number {i}.\n{text}" for i, text in enumerate(table["solution"])]
        if "json" in suffix:
            table.to_json(path, orient="records", lines=suffix == "jsonl")
        else:
            {"csv": table.to_csv, "xlsx": table.to_excel, "parquet": table.to_parquet}[suffix](path, index=False)
        in_a_process(f"{count:,} problems from {suffix}", f"assert len(cotlab.load_problems({str(path)!r})) == {count}")


if __name__ == "__main__":
    parts = {"served": served, "folder": large_folder, "files": large_files}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"Unknown part {unknown.pop()!r}. Choose from: {', '.join(parts)}.")
    print(f"{os.cpu_count()} cores\n\n| work | seconds | peak memory, GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
