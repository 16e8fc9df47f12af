import pandas as pd
import pytest

from cotlab.runs.trials import GROUP_COLUMNS, tidy

OUTCOMES = {"R": "correct", "W": "wrong", "T": "truncated", "U": "other_unit", "?": None}


@pytest.fixture
def table():
    """Trials from a word a pair, such as "RW,RR": two samples, each with its clean and its perturbed outcome."""

    def make(pairs, **labels):
        rows = [
            {"problem_id": f"p{number}", "cluster": f"p{number}", "pair": f"h{number}", "sample": sample}
            | {"clean_outcome": OUTCOMES[clean], "perturbed_outcome": OUTCOMES[perturbed]}
            for number, pair in enumerate(pairs.split())
            for sample, (clean, perturbed) in enumerate(pair.split(","))
        ]
        usual = dict.fromkeys(GROUP_COLUMNS, "x") | {"condition": "", "seed": 0}
        return tidy(pd.DataFrame(rows).assign(**usual | labels))

    return make
