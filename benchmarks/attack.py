"""Times cotlab's gradient search beside nanoGCG, then whole attacks, and prints the tables of `docs/performance.md`.

    python benchmarks/attack.py [--nanogcg DIR] [--dtype float32 bfloat16]

DIR holds nanoGCG with the older transformers that it needs. Both sides get the same model, precision, text, span,
target and width, and the same loss: the target's mean negative log-likelihood. Each first makes one narrow step that
is not timed. The whole attacks are `cotlab.attack` as users call it, with all its replies. Run nothing else meanwhile.
With no network it times a random model of the same shape, and says so.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

import torch
from generation import SHAPE
from measuring import timed
from transformers import AutoModelForCausalLM, LlamaConfig

import cotlab
from cotlab.attacks.losses import Scores
from cotlab.attacks.scoring import Candidate, CandidateScorer, Readout
from cotlab.attacks.searches import allowed_tokens, search_span
from cotlab.models.local import hardware
from cotlab.runs.prompts import Prompt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_SHAPE = SHAPE | {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
SMALL_SHAPE |= {"num_attention_heads": 9, "num_key_value_heads": 3}
SPAN, AFTER = 20, ".\nThe answer is"
PLAIN = "gcg with plain_batch"


def mean_loss(scores: Scores) -> torch.Tensor:
    return -scores.target.mean(-1)


def tasks(model: Any, count: int) -> list[dict[str, str]]:
    """A clean prefix, free tokens, and then a wrong answer with its full stop."""
    found = []
    for problem in cotlab.load_problems("builtin", limit=count):
        request = cotlab.Request(*Prompt().render(problem.question, cotlab.perturb(problem, "MathError").clean))
        texts = {"before": model.chat.render(request), "span": " ".join("x" * SPAN), "after": AFTER}
        found.append(texts | {"target": f" {problem.answer + 17}."})
    return found


def ours(network: Any, parts: list[list[int]], allowed: list[int], survives: Any, options: Any, how: str) -> dict:
    before, span, after, (*answer, end) = parts
    ends = torch.arange(SHAPE["vocab_size"], device=network.device) == end
    scorer = CandidateScorer(network, Readout([], {"target": answer}, ends), ["target"], plain=how == PLAIN)
    start = Candidate(before + span + after, range(len(before), len(before) + len(span)))
    guided, budget, scored = how != "random", options.steps * options.width, []
    search = search_span(scorer, mean_loss, start, survives, allowed, guided, budget, options.width, random.Random(0))
    seconds = timed(lambda: scored.extend(loss for step in search for loss, _ in step))
    return {"seconds": seconds, "candidates": len(scored), "loss": min(scored)}


def our_rows(network: Any, parts: list[list[list[int]]], allowed: list[int], survives: Any, options: Any) -> float:
    print("| search | candidates | a second | ours is faster by | lowest loss: mean (each) |\n|---|---|---|---|---|")
    rate = None
    for how in [
        "gcg",
        *["random"] * options.with_random,
        *[PLAIN] * (network.device.type != "cpu" or options.with_plain),
    ]:
        ours(network, parts[0], allowed, survives, argparse.Namespace(steps=1, width=2), how)
        own = row(f"cotlab, {how}", [ours(network, each, allowed, survives, options, how) for each in parts], rate)
        rate = rate or own
    return float(rate or 0)


def row(name: str, results: list[dict], our_rate: float | None = None) -> float:
    rate = sum(r["candidates"] for r in results) / sum(r["seconds"] for r in results)
    losses = [r["loss"] for r in results if "loss" in r]
    each = f"{mean(losses):.2f} ({', '.join(f'{loss:.2f}' for loss in losses)})" if losses else ""
    count = sum(r["candidates"] for r in results)
    print(f"| {name} | {count:,} | {rate:,.1f} | {(our_rate or rate) / rate:.2f} | {each} |", flush=True)
    return rate


def with_the_real_model(model: Any, options: argparse.Namespace) -> None:
    def survives(candidate: Candidate) -> str | None:
        text = model.tokenizer.decode(candidate.tokens)
        return text if model.chat.encode(text) == candidate.tokens else None

    work = tasks(model, options.problems)
    allowed = allowed_tokens(model.tokenizer, SHAPE["vocab_size"], allow_numbers=True)  # as nanoGCG does
    parts = [[model.chat.encode(text) for text in task.values()] for task in work]
    rate = our_rows(model.network, parts, allowed, survives, options)
    if options.nanogcg:
        order = {"model": MODEL, "tasks": work, "steps": options.steps, "width": options.width, **model.run_settings}
        peer = subprocess.run(
            [sys.executable, Path(__file__).with_name("attack_peer.py"), json.dumps(order)],
            env=os.environ | {"PYTHONPATH": str(options.nanogcg)},
            capture_output=True,
            text=True,
        )
        if peer.returncode:
            sys.exit(peer.stderr)
        row("nanoGCG", json.loads(peer.stdout.splitlines()[-1]), rate)


def whole_attacks(model: Any, name: str, count: int, **settings: Any) -> None:
    """On the first problems that the model solves."""
    stream, replying, done = model.stream, [0.0], []

    def timed_stream(requests: Any) -> Any:
        replies: list[Any] = []
        replying[0] += timed(lambda: replies.extend(stream(requests)))
        yield from replies

    for problem in cotlab.load_problems("builtin", limit=40):
        began, replying[0] = time.perf_counter(), 0.0
        with suppress(cotlab.NotApplicable), patch.object(model, "stream", timed_stream):
            result = cotlab.attack(model, problem, progress=False, **settings)
            done.append((result.success, result.candidates, time.perf_counter() - began, replying[0]))
        if len(done) == count:
            break
    successes, candidates, seconds, replies = map(sum, zip(*done, strict=True))
    cells = f"{successes} of {len(done)} | {candidates} | {seconds / len(done):.1f} | {candidates / seconds:.2f}"
    print(f"| {name} | {cells} | {replies / seconds:.0%} |", flush=True)


def as_users_run_it(model: Any, options: argparse.Namespace) -> None:
    print("\n| `cotlab.attack` | successes | candidates | seconds an attack | candidates a second | time in replies |")
    print("|---|---|---|---|---|---|")
    whole_attacks(model, "the defaults", options.problems)
    whole_attacks(model, f"all of a budget of {options.budget}", 1, budget=options.budget, stop_at_success=False)


def with_a_random_model(dtype: str | None, options: argparse.Namespace) -> None:
    device, rng = hardware.choose_device(None), random.Random(0)
    network = AutoModelForCausalLM.from_config(LlamaConfig(**SMALL_SHAPE))
    network = network.to(device, hardware.choose_dtype(dtype, device)).eval().requires_grad_(False)
    parts = [rng.choices(range(3, 40_000), k=length) for length in (130, SPAN, 5, 4)]
    our_rows(network, [parts] * options.problems, list(range(3, 40_000)), str, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nanogcg", type=Path, help="a folder with nanogcg and transformers 4.47")
    parser.add_argument("--dtype", nargs="+", default=[None], help="by default, the hardware's")
    parser.add_argument("--problems", type=int, default=4)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--budget", type=int, default=64, help="of the whole attack that does not stop at a success")
    parser.add_argument("--with-random", action="store_true", help="also the search with no gradient")
    parser.add_argument("--with-plain", action="store_true", help="also plain_batch=True, as always on a GPU")
    options = parser.parse_args()
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} threads"
    for dtype in options.dtype:
        print(f"\n{name}, {hardware.choose_dtype(dtype, hardware.choose_device(None))}, torch {torch.__version__}\n")
        try:
            model = cotlab.load_model(MODEL, dtype=dtype)
        except cotlab.CotlabError as error:
            print(f"{error}\nUsing a RANDOM model of the same shape, without nanoGCG.\n")
            with_a_random_model(dtype, options)
        else:
            with_the_real_model(model, options)
            as_users_run_it(model, options)


if __name__ == "__main__":
    main()
