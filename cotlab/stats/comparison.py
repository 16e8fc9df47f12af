"""Two runs on the same pairs, with a paired test."""

from typing import Any

import pandas as pd

from cotlab.errors import InputError
from cotlab.runs import own_chain
from cotlab.stats.cells import as_text, cells_of, labels_of
from cotlab.stats.paired import Inference, by_cluster, drop_inference, holm
from cotlab.stats.scores import (
    bounded_accuracies,
    check_trials,
    is_retraced,
    part_of_problem,
    refuse_unscored,
    with_other_units_right,
)
from cotlab.stats.summary import usual_place

MEASURES = ("clean_accuracy", "perturbed_accuracy", "drop")
_OF_A_REPLY = ["model_version", "seed", "sample"]


def compare(first: pd.DataFrame, second: pd.DataFrame, accept_other_unit: bool = False) -> pd.DataFrame:
    """For each kind and measure: both runs' values on the pairs that they share, and second minus first.

    Two pairs are the same if their question and both prefixes are; in two own-chain runs, if their problem is.
    A pair's rows are averaged. Holm's rule goes across the kinds of a measure.
    """
    for trials in (first, second):
        check_trials(trials, also=["problem_id", "pair"])
        refuse_unscored(trials)
        labels = labels_of(cells_of(trials)[1]).drop(columns="perturbation")
        if mixed := [name for name in labels if labels[name].nunique() > 1]:
            raise InputError(
                f"Each side of a comparison must be one model in one setting, and one mixes {', '.join(mixed)}. "
                "Select its trials first."
            )
    if accept_other_unit:
        first, second = with_other_units_right(first), with_other_units_right(second)
    dataset, *others = {*first["dataset"], *second["dataset"]}
    key = ["perturbation", "problem_id", *([] if not others and str(dataset).endswith(own_chain.LABEL) else ["pair"])]
    # Read from CSV, the id 007 is the number 7.
    as_numbers = any(pd.api.types.is_numeric_dtype(trials["problem_id"]) for trials in (first, second))
    one, other = (_by_key(trials, key, as_numbers) for trials in (first, second))
    both = one.merge(other, on=key, suffixes=("", "_2"))
    is_judged = both[["drop", "drop_2"]].notna().all(axis=1)
    both = both[is_judged.groupby(both["perturbation"]).transform("any")]
    if both.empty:
        raise InputError("The two runs share no judged pair. Run both on the same problems, kinds, design and seed.")
    both = both.sort_values("perturbation", key=usual_place, kind="stable")
    retraced = is_retraced(first).any() or is_retraced(second).any()
    tested = ["perturbed_accuracy"] if retraced else MEASURES
    table = pd.DataFrame(
        {"perturbation": kind, "measure": measure} | _difference(pairs, measure, measure in tested)
        for kind, pairs in both.groupby("perturbation", sort=False)
        for measure in MEASURES
    )
    return table.assign(p_adjusted=table.groupby("measure")["p_value"].transform(holm))


def _by_key(trials: pd.DataFrame, key: list[str], as_numbers: bool) -> pd.DataFrame:
    trials = trials.reset_index(drop=True)
    ids = as_text(trials, [*key, "cluster", *_OF_A_REPLY])
    if as_numbers:
        read = pd.to_numeric(ids["problem_id"], errors="coerce").to_frame()
        ids["problem_id"] = as_text(read, ["problem_id"]).where(read.notna(), ids)["problem_id"]
    scores = bounded_accuracies(trials)
    scores["part"] = part_of_problem(trials, pd.factorize(ids["perturbation"])[0], scores["drop"])
    rows = ids.join(scores).sort_values("cluster")
    means = {"cluster": "first"} | dict.fromkeys(scores, "mean")
    once_each = rows.groupby([*key, *_OF_A_REPLY], as_index=False).agg(means)
    return once_each.sort_values("cluster").groupby(key, as_index=False).agg(means)


def _difference(pairs: pd.DataFrame, measure: str, is_tested: bool) -> dict[str, Any]:
    judged = pairs.dropna(subset=["drop", "drop_2"])
    first, second = judged[measure].mean(), judged[f"{measure}_2"].mean()
    least, sizes = by_cluster(pairs[f"{measure}_least_2"] - pairs[f"{measure}_most"], pairs["cluster"])
    most, _ = by_cluster(pairs[f"{measure}_most_2"] - pairs[f"{measure}_least"], pairs["cluster"])
    bound, repeats = 2 if measure == "drop" else 1, 1 / pairs[["part", "part_2"]].mean().max()
    found = drop_inference(least, most, sizes, bound, repeats).around(second - first) if is_tested else Inference()
    return {"n": len(judged), "first": first, "second": second, "difference": second - first} | found._asdict()
