"""Compares candidate prompts on the clean arm alone, which is how the default was chosen.

    python benchmarks/default_prompt.py

The problems have a seed of their own, so that no reported result was used for the choice. It resumes if stopped.
"""

from pathlib import Path

import pandas as pd

import cotlab
from cotlab.models.collecting import Collector
from cotlab.models.store import CompletionStore
from cotlab.perturbations import choose_site
from cotlab.runs.prompts import Prompt

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CANDIDATES = (
    "{question}",
    "{question}\nSolve the problem step by step.",
    'Solve this problem step by step, then end with "The answer is" and the number.\n\n{question}',
    "{question}\nReason step by step, and end with #### and the final number.",
)


def main() -> None:
    folder = Path("runs/default_prompt")
    folder.mkdir(parents=True, exist_ok=True)
    model, problems = cotlab.load_model(MODEL), cotlab.load_problems("builtin", limit=72, seed=100)
    cases = [(template, problem, choose_site(problem).clean) for template in CANDIDATES for problem in problems]
    requests = [
        cotlab.Request(*Prompt(t).render(problem.question, prefix), max_tokens=256) for t, problem, prefix in cases
    ]
    rows = []
    for (template, problem, prefix), reply in zip(
        cases, Collector(CompletionStore(folder)).collect(model, requests), strict=True
    ):
        verdict = cotlab.judge(reply.text, problem.answer, problem.question, prefix, reply.finish_reason)
        rows.append(
            {
                "prompt": repr(template),
                "right": verdict.correct,
                "cut off": verdict.outcome == "truncated",
                "no equation": "=" not in reply.text,
            }
        )
    print(f"{MODEL}, {model.run_settings['dtype']}, counts of {len(problems)}")
    print(pd.DataFrame(rows).groupby("prompt", sort=False).sum().to_string())


if __name__ == "__main__":
    main()
