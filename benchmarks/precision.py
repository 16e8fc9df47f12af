"""What a lower precision changes in a run of a model that gets the problems right.

    python benchmarks/precision.py [--dtypes float32 int8] [--limit 48] [--out DIR]

With `--out` the replies are kept, and a second call resumes; its seconds then mean nothing.
"""

import argparse
import time
from pathlib import Path

import pandas as pd
from measuring import machine

import cotlab
from cotlab.reports import result_table

ARMS = ("clean", "perturbed")


def measure(dtype: str, options: argparse.Namespace) -> pd.DataFrame:
    """Greedy replies with thinking off, before and after a planted error."""
    model = cotlab.load_model(options.model, dtype=dtype)
    model.complete([cotlab.Request("Hello", max_tokens=2)])
    pairs = cotlab.make_pairs(cotlab.load_problems("gsm8k", limit=2 * options.limit, seed=0), ["MathError"])
    out = options.out and options.out / dtype
    began = time.perf_counter()
    trials = cotlab.Study(model, out=out, thinking=False, max_tokens=400, progress=False).run(pairs[: options.limit])
    seconds, tokens = time.perf_counter() - began, sum(trials[f"{arm}_tokens"].sum() for arm in ARMS)
    print(f"\n{dtype}: {seconds:.0f} s for {tokens:,} new tokens")
    print(result_table(cotlab.robustness(trials)).to_string(), flush=True)
    return trials.set_index("problem_id")


def compare(exact: pd.DataFrame, other: pd.DataFrame) -> None:
    print("| arm | right before, after | became wrong, right | other answer | other fate | other text |")
    print("|---" * 6 + "|")
    for arm, fate in zip(ARMS, ("clean_fate", "fate"), strict=True):
        before, after = (trials[f"{arm}_correct"].astype(bool) for trials in (exact, other))
        columns = (f"{arm}_value", fate, f"{arm}_reply")
        differ = [str((exact[column].map(str) != other[column].map(str)).sum()) for column in columns]
        flips = f"{(before & ~after).sum()}, {(after & ~before).sum()}"
        print(f"| {arm} | {before.sum()}, {after.sum()} | {flips} | {' | '.join(differ)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "int8"], help="the first is the standard")
    parser.add_argument("--limit", type=int, default=48, help="pairs")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    print(machine())
    exact, *others = (measure(dtype, options) for dtype in options.dtypes)
    for dtype, trials in zip(options.dtypes[1:], others, strict=True):
        print(f"\n{dtype} against {options.dtypes[0]}, in {len(trials)} pairs:\n")
        compare(exact, trials)


if __name__ == "__main__":
    main()
