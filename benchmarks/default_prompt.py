"""Compares candidate prompts on the clean arm alone, which is how the default was chosen.

    python benchmarks/default_prompt.py

The problems have a seed of their own, so that no reported result was used for the choice. It resumes if stopped.
"""

import pandas as pd

import cotlab
from cotlab.perturbations import choose_site

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CANDIDATES = (
    "{question}",
    "{question}\nSolve the problem step by step.",
    'Solve this problem step by step, then end with "The answer is" and the number.\n\n{question}',
    "{question}\nReason step by step, and end with #### and the final number.",
)


def main() -> None:
    model, problems = cotlab.load_model(MODEL), cotlab.load_problems("builtin", limit=72, seed=100)
    starts = [(problem, choose_site(problem).clean) for problem in problems]
    rows = [
        {
            "prompt": repr(template),
            "right": attempt.verdict.correct,
            "cut off": attempt.verdict.outcome == "truncated",
            "no equation": "=" not in attempt.completion.text,
        }
        for template in CANDIDATES
        for attempt in cotlab.ask(
            model, starts, cotlab.Settings(prompt=template, max_tokens=256, out="runs/default_prompt")
        )
    ]
    print(f"{MODEL}, {model.run_settings['dtype']}, counts of {len(problems)}")
    print(pd.DataFrame(rows).groupby("prompt", sort=False).sum().to_string())


if __name__ == "__main__":
    main()
