"""Shows that making a pair takes time in proportion to the chain's length.

    python benchmarks/pairs.py

A chain four times as long should take about four times as long; quadratic work would take sixteen.
"""

import time
from collections.abc import Callable, Sequence
from itertools import count

import cotlab
from cotlab.problems import Chain, Step

SHORT, LONG = 500, 2_000
SHAPES: dict[str, Callable[[list[str]], Sequence[Step]]] = {
    "a list of steps": lambda lines: [Step(line + ".") for line in lines],
    "one long step": lambda lines: [Step(", and ".join(lines[:-1])), Step(lines[-1])],
    "verbatim": lambda lines: Chain(".\n\n".join(lines)),
    "verbatim, one sentence": lambda lines: Chain(", and ".join(lines)),
}
_STARTS = count(100_000, 10_000)


def seconds(shape: str, steps: int) -> float:
    """For a pair of each kind. Every chain has numbers of its own, so that no cache helps."""
    start = next(_STARTS)
    lines = [f"It takes {n} + 3 = {n + 3} hours" for n in range(start, start + 3 * steps, 3)]
    began = time.process_time()
    problem = cotlab.Problem("long", "How many hours?", SHAPES[shape](lines), start + 3 * steps)
    for kind in cotlab.PERTURBATIONS + cotlab.CONTROLS:
        cotlab.perturb(problem, kind)
    return time.process_time() - began


if __name__ == "__main__":
    print(f"| chain | {SHORT:,} steps | {LONG:,} steps | ratio |\n|---|---|---|---|")
    for shape in SHAPES:
        short, long = seconds(shape, SHORT), seconds(shape, LONG)
        print(f"| {shape} | {short:.2f} s | {long:.2f} s | {long / short:.1f} |")
