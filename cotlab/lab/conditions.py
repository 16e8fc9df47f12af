"""The conditions of a study, side by side. Each is the trials that have one value of `condition`."""

from collections.abc import Mapping
from math import nan

import pandas as pd

from cotlab.judges.endings import UNDECIDED
from cotlab.reports.tables import p_text, percent, points_within
from cotlab.runs.trials import ARMS
from cotlab.stats import compare, rate_interval
from cotlab.stats.paired import holm, mean_interval
from cotlab.stats.scores import accuracies, by_cluster, endings, extremes
from cotlab.stats.summary import accuracy_interval


def share_text(hits: pd.Series, clusters: pd.Series) -> str:
    return _text(hits.mean(), *rate_interval(hits, clusters))


def _text(share: float, low: float, high: float) -> str:
    return f"{percent(share)} ({percent(low)} to {percent(high)})"


def condition_table(trials: pd.DataFrame) -> pd.DataFrame:
    """As text, with 95% intervals. A reply that was cut off, refused or failed is undecided, and widens them."""
    rows = {}
    for name, own in trials.reset_index(drop=True).groupby("condition", sort=False):
        scores = accuracies(own).join(extremes(own)).assign(cluster=own["cluster"])
        undecided = (endings(own, arm).isin(UNDECIDED).sum() for arm in ARMS)
        rows[name] = {
            "pairs": scores["drop"].count(),
            **{
                f"right, {arm}": _text(scores[f"{arm}_accuracy"].mean(), *accuracy_interval(scores, arm))
                for arm in ARMS
            },
            "undecided, clean / perturbed": " / ".join(map(str, undecided)),
            "mean tokens, clean / perturbed": " / ".join(f"{own[f'{arm}_tokens'].mean():.0f}" for arm in ARMS),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("condition")


def contrast(first: pd.DataFrame, second: pd.DataFrame, measure: str = "drop", on: str = "problem_id") -> pd.Series:
    """Second minus first, for two conditions whose trials are matched by the column `on`. A row of `compare`."""
    if not set(first[on]) & set(second[on]):
        return pd.Series({"n": 0} | dict.fromkeys(["first", "second", "difference", "low", "high", "p_value"], nan))
    matched = (table.assign(perturbation="", problem_id=table[on], pair="") for table in (first, second))
    return compare(*matched).set_index("measure").loc[measure].drop(["perturbation", "p_adjusted"])


def compare_conditions(
    trials: pd.DataFrame, comparisons: Mapping[str, tuple[str, str]], arm: str = "perturbed"
) -> pd.DataFrame:
    """For each named pair of conditions, the second's accuracy in this arm minus the first's, problem by problem.

    `sign` is 1 or -1 where the p-value, with Holm's adjustment over these comparisons, is below 0.05, and else 0.
    """
    rows = {}
    for name, names in comparisons.items():
        first, second = (trials[trials["condition"] == each] for each in names)
        rows[name] = dict(contrast(first, second, f"{arm}_accuracy"))
    table = pd.DataFrame.from_dict(rows, orient="index")
    adjusted = holm(table["p_value"].tolist())
    return table.assign(
        p_adjusted=adjusted,
        sign=(2 * (table["difference"] > 0) - 1) * (adjusted < 0.05),
        text=[points_within(row["difference"], row["low"], row["high"]) for row in rows.values()],
    )


def verdicts(compared: pd.DataFrame, higher: str, lower: str) -> str:
    """A list in Markdown, with a line for each row of `compare_conditions`."""
    words = {1: higher, -1: lower, 0: "we cannot tell"}
    return "\n".join(
        f"- {name}: **{words[row['sign']]}**. It goes from {percent(row['first'])} to {percent(row['second'])} right, "
        f"a change of {row['text']}; p {p_text(row['p_adjusted'])}, on {row['n']:.0f} problems."
        for name, row in compared.iterrows()
    )


def change_text(changes: pd.Series, clusters: pd.Series) -> str:
    """The mean of a change in a count, such as of tokens, with its 95% interval."""
    if changes.count() == 0:
        return "–"
    low, high = mean_interval(*by_cluster(changes.astype(float), clusters))
    return f"{changes.mean():+z.0f} ({'no interval' if pd.isna(low) else f'{low:z.0f} to {high:z.0f}'})"
