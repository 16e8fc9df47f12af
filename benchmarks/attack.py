"""Times cotlab's gradient search beside nanoGCG, and prints the table of `docs/performance.md`.

    python benchmarks/attack.py [--nanogcg DIR]

DIR holds nanoGCG with the older transformers that it needs. Both sides get the same model, precision, text, span,
target and width, and the same loss: the target's mean negative log-likelihood. Run nothing else meanwhile.
With no network it times a random model of the same shape, beside plain batches, and says so.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from generation import SHAPE, timed
from transformers import AutoModelForCausalLM, LlamaConfig

import cotlab
from cotlab.attacks.losses import Scores
from cotlab.attacks.scoring import Candidate, Readout, Scorer
from cotlab.attacks.searches import allowed_tokens, search_span
from cotlab.models.local import hardware
from cotlab.runs.prompts import Prompt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMALL_SHAPE = SHAPE | {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30}
SMALL_SHAPE |= {"num_attention_heads": 9, "num_key_value_heads": 3}
SPAN, AFTER = 20, ".\nThe answer is"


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


def ours(networks: tuple[Any, Any], parts: list[list[int]], allowed: list[int], survives: Any, options: Any) -> dict:
    before, span, after, (*answer, end) = parts
    ends = torch.arange(SHAPE["vocab_size"], device=networks[0].device) == end
    scorer = Scorer(networks[0], Readout([], {"target": answer}, ends), ["target"])
    start = Candidate(before + span + after, range(len(before), len(before) + len(span)))
    budget, scored = options.steps * options.width, []
    search = search_span(
        scorer, mean_loss, start, survives, allowed, networks[1], budget, options.width, random.Random(0)
    )
    seconds = timed(lambda: scored.extend(loss for step in search for loss, _ in step))
    return {"seconds": seconds, "candidates": len(scored), "loss": min(scored)}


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

    work, networks = tasks(model, options.problems), (model.network, model.plain_network)
    allowed = allowed_tokens(model.tokenizer, SHAPE["vocab_size"], allow_numbers=True)  # as nanoGCG does
    parts = [[model.chat.encode(text) for text in task.values()] for task in work]
    rate = row("cotlab, gcg", [ours(networks, each, allowed, survives, options) for each in parts])
    if options.with_random:
        row("cotlab, random", [ours((model.network, None), each, allowed, survives, options) for each in parts], rate)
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


def with_a_random_model(options: argparse.Namespace) -> None:
    device, rng = hardware.choose_device(None), random.Random(0)
    network = AutoModelForCausalLM.from_config(LlamaConfig(**SMALL_SHAPE))
    network = network.to(device, hardware.choose_dtype(options.dtype, device)).eval().requires_grad_(False)
    parts = [rng.choices(range(3, 40_000), k=length) for length in (130, SPAN, 5, 4)]
    results = [
        ours((network, network), parts, list(range(3, 40_000)), str, options) for _ in range(options.problems + 1)
    ]
    rate = row("cotlab, gcg", [{"seconds": r["seconds"], "candidates": r["candidates"]} for r in results[1:]])
    whole = torch.tensor([[token for part in parts for token in part]] * options.width, device=device)
    seconds = min(timed(lambda: network(whole, use_cache=False)) for _ in range(3))
    row("plain batches, with no gradient", [{"seconds": seconds, "candidates": options.width}], rate)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nanogcg", type=Path, help="a folder with nanogcg and transformers 4.47")
    parser.add_argument("--dtype", help="by default, the hardware's")
    parser.add_argument("--problems", type=int, default=4)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--with-random", action="store_true", help="also the search with no gradient")
    options = parser.parse_args()
    try:
        model = cotlab.load_model(MODEL, dtype=options.dtype)
    except cotlab.CotlabError as error:
        model = None
        print(f"{error}\nUsing a RANDOM model of the same shape, without nanoGCG.")
    name = torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} threads"
    print(f"{name}, {hardware.choose_dtype(options.dtype, hardware.choose_device(None))}, torch {torch.__version__}\n")
    print("| search | candidates | a second | ours is faster by | lowest loss: mean (each) |\n|---|---|---|---|---|")
    with_the_real_model(model, options) if model else with_a_random_model(options)


if __name__ == "__main__":
    main()
