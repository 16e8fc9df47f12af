"""What it costs to score every result of a chain, beside one pass over it.

Run `python benchmarks/scoring.py [--llama-server PATH]`. It prints the table of docs/performance.md.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from measuring import machine, timed
from peers import converted, llama_server

import cotlab
from cotlab.arithmetic import stated_results
from cotlab.papers import LabelledSolution, load_processbench

Texts = list[tuple[cotlab.Request, str]]
Fresh = Callable[[], AbstractContextManager[cotlab.Model]]
"""Gives a model that is loaded, and has read none of the chains."""


def results_of(solution: LabelledSolution) -> Texts:
    question, chain = solution.problem.question, "\n\n".join(solution.steps)
    return [
        (cotlab.Request(question, chain[:start]), chain[start:end]) for start, end in stated_results(chain, question)
    ]


def seconds(fresh: Fresh, chains: list[Texts]) -> float:
    with fresh() as model:
        model.score([cotlab.Request("Warm up. " * 50)], ["Yes"])
        return sum(timed(partial(model.score, *zip(*texts, strict=True))) for texts in chains)


def row(name: str, fresh: Fresh, chains: list[Texts]) -> str:
    """One pass is what the last result alone takes. Each time is the better of two, taken in turns."""
    runs = [(seconds(fresh, [texts[-1:] for texts in chains]), seconds(fresh, chains)) for _ in range(2)]
    one_pass, every = map(min, zip(*runs, strict=True))
    return f"| {name} | {one_pass:.1f} s | {every:.1f} s | {every / one_pass:.2f} |"


@contextmanager
def on_the_engine(model: str, dtype: str) -> Iterator[cotlab.Model]:
    yield cotlab.load_model(model, dtype=dtype)


@contextmanager
def on_llama(program: Path, weights: Path) -> Iterator[cotlab.Model]:
    with llama_server(program, weights, slots=4, slot_length=2048) as url:
        yield cotlab.load_model("llamacpp:m", base_url=f"{url}/v1")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--chains", type=int, default=8)
    parser.add_argument("--llama-server", type=Path)
    given = parser.parse_args()
    scored = [texts for texts in map(results_of, load_processbench()) if texts][: given.chains]
    lengths = [[len(request.prompt + request.prefill + text) for request, text in texts] for texts in scored]
    unshared = sum(map(sum, lengths)) / sum(map(max, lengths))
    print(f"{machine()}\n{len(scored)} chains with {sum(map(len, scored))} results")
    print(f"With nothing shared they would be {unshared:.1f} passes of text.\n")
    print("| where | one pass | every result | ratio |\n|---|---|---|---|")
    print(row("The engine", partial(on_the_engine, given.model, given.dtype), scored))
    if given.llama_server:
        with converted(given.model, given.dtype) as gguf:
            print(row("llama.cpp", partial(on_llama, given.llama_server, gguf), scored))
