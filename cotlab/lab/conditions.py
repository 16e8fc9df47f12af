"""The conditions of a study, side by side. Each is the trials that have one value of `condition`."""

from collections.abc import Mapping

import pandas as pd

from cotlab.lab.study import contrast
from cotlab.reports.tables import p_text, percent, points_within
from cotlab.runs.trials import ARMS
from cotlab.stats import rate_interval
from cotlab.stats.paired import holm, mean_interval
from cotlab.stats.scores import by_cluster, is_judged


def share_text(hits: pd.Series, clusters: pd.Series) -> str:
    low, high = rate_interval(hits, clusters)
    return f"{percent(hits.mean())} ({percent(low)} to {percent(high)})"


def condition_table(trials: pd.DataFrame) -> pd.DataFrame:
    """As text, with 95% intervals. A reply that was cut off is not right, and is counted beside the accuracy."""
    rows = {
        name: {
            "pairs": len(own),
            **{f"right, {arm}": share_text(own[f"{arm}_correct"], own["cluster"]) for arm in ARMS},
            "cut off, clean / perturbed": " / ".join(str(_is_cut_off(own, arm).sum()) for arm in ARMS),
            "mean tokens, clean / perturbed": " / ".join(f"{own[f'{arm}_tokens'].mean():.0f}" for arm in ARMS),
        }
        for name, own in trials[is_judged(trials)].groupby("condition", sort=False)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("condition")


def compare_conditions(
    trials: pd.DataFrame, comparisons: Mapping[str, tuple[str, str]], arm: str = "perturbed"
) -> pd.DataFrame:
    """For each named pair of conditions, the second's accuracy in this arm minus the first's, problem by problem.

    `sign` is 1 or -1 where the difference is clear, and else 0. It is clear if its p-value, with Holm's adjustment over
    these comparisons, would stay below 0.05 even had all the cut-off replies of the worse condition been right.
    """
    rows, measure = {}, f"{arm}_accuracy"
    for name, names in comparisons.items():
        sides = [trials[trials["condition"] == each] for each in names]
        seen = contrast(sides[0], sides[1], measure)
        worse = int(seen["difference"] < 0)
        sides[worse] = _with_cut_offs_right(sides[worse], arm)
        wary = contrast(sides[0], sides[1], measure)
        rows[name] = dict(seen) | {"wary": wary["p_value"] if wary["difference"] * seen["difference"] > 0 else 1}
    table = pd.DataFrame.from_dict(rows, orient="index")
    is_clear = holm(table.pop("wary").tolist()) < 0.05
    return table.assign(
        p_adjusted=holm(table["p_value"].tolist()),
        sign=(2 * (table["difference"] > 0) - 1) * is_clear,
        text=[points_within(row["difference"], row["low"], row["high"]) for row in rows.values()],
    )


def verdicts(compared: pd.DataFrame, higher: str, lower: str) -> str:
    """A list in Markdown, with a line for each row of `compare_conditions`."""
    words = {1: higher, -1: lower, 0: "we cannot tell"}
    return "\n".join(
        f"- {name}: **{words[row['sign']]}**. It goes from {percent(row['first'])} to {percent(row['second'])} right, "
        f"a change of {row['text']}; p {p_text(row['p_adjusted'])}, on {row['n']:.0f} problems."
        + (" Cut-off replies could account for it." if row["p_adjusted"] < 0.05 and not row["sign"] else "")
        for name, row in compared.iterrows()
    )


def change_text(changes: pd.Series, clusters: pd.Series) -> str:
    """The mean of a change in a count, such as of tokens, with its 95% interval."""
    if changes.count() == 0:
        return "–"
    low, high = mean_interval(*by_cluster(changes.astype(float), clusters))
    return f"{changes.mean():+z.0f} ({'no interval' if pd.isna(low) else f'{low:z.0f} to {high:z.0f}'})"


def _is_cut_off(trials: pd.DataFrame, arm: str) -> pd.Series:
    return trials[f"{arm}_outcome"].isin(["truncated"])


def _with_cut_offs_right(trials: pd.DataFrame, arm: str) -> pd.DataFrame:
    is_cut, outcome, correct = _is_cut_off(trials, arm), f"{arm}_outcome", f"{arm}_correct"
    changed = {outcome: trials[outcome].astype(object).mask(is_cut, "correct"), correct: trials[correct] | is_cut}
    return trials.assign(**changed)
