"""From trials to numbers, and from a pair's samples to their mean."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.judges.endings import FAILED, UNDECIDED
from cotlab.judges.verdict import CALLED_TOOL
from cotlab.runs.own_chain import LABEL
from cotlab.runs.trials import ARMS, ATTACK_DESIGN, FATE_OF, GROUP_COLUMNS, is_unscored
from cotlab.stats.cells import as_text, cells_of, numbered

_FLAGS = {"true": 1.0, "1": 1.0, "false": 0.0, "0": 0.0}


def check_columns(table: pd.DataFrame, needed: Sequence[str], maker: str = "`run` or `load_run`") -> None:
    if missing := [column for column in needed if column not in getattr(table, "columns", ())]:
        raise InputError(f"The trials lack {', '.join(missing)}. Pass a table as {maker} returns it.")
    if table.empty:
        raise InputError("There are no trials to summarise. Check the filter that selected them.")


def check_trials(trials: pd.DataFrame, also: Sequence[str] = ()) -> None:
    verdicts = [f"{arm}_{name}" for arm in ARMS for name in ("outcome", "correct")]
    check_columns(trials, [*GROUP_COLUMNS, "cluster", *also, *verdicts])
    refuse_attacks(trials)


def refuse_attacks(trials: pd.DataFrame) -> None:
    if (trials["design"] == ATTACK_DESIGN).any():
        raise InputError(
            "An attack selects its problems and texts, so a drop and its test would mean nothing. "
            "Summarise its trials with `cotlab.attack_success`."
        )


def refuse_unscored(table: pd.DataFrame) -> None:
    if is_unscored(table).any():
        raise InputError(
            "These problems have no right answer, so they have no accuracy, drop or fates. "
            "`cotlab.robustness` gives the shares of replies that noticed, and that carried the planted value."
        )


def flags(trials: pd.DataFrame, column: str) -> pd.Series:
    """1, 0 or missing. Read from CSV, False may be text, which Python would take for true."""
    texts = as_text(trials, [column])[column]
    return texts.map({text: _FLAGS.get(text.lower().removesuffix(".0")) for text in texts.unique()}).astype(float)


def numbers(trials: pd.DataFrame, column: str) -> pd.Series:
    given = trials.get(column, pd.Series(np.nan, index=trials.index))
    return pd.to_numeric(given, errors="coerce").astype(float)


def has_outcome(trials: pd.DataFrame, arm: str, outcome: str) -> pd.Series:
    return trials[f"{arm}_outcome"].isin([outcome])


def is_right(trials: pd.DataFrame, arm: str) -> pd.Series:
    return flags(trials, f"{arm}_correct") == 1


def with_other_units_right(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials as if the right quantity in another unit had been judged correct."""
    other = {f"{arm}_correct": has_outcome(trials, arm, "other_unit") for arm in ARMS}
    return trials.assign(**{name: flags(trials, name).mask(is_other, 1) for name, is_other in other.items()})


def is_answered(trials: pd.DataFrame, arm: str) -> pd.Series:
    has_a_verdict = flags(trials, f"{arm}_correct").notna() | is_unscored(trials)
    return trials[f"{arm}_outcome"].notna() & ~has_outcome(trials, arm, "") & has_a_verdict


def is_judged(trials: pd.DataFrame) -> pd.Series:
    return is_answered(trials, "clean") & is_answered(trials, "perturbed")


def accuracies(trials: pd.DataFrame) -> pd.DataFrame:
    """Of each trial; missing where either request failed, or no answer is the right one."""
    clean, perturbed = (is_right(trials, arm).astype(float) for arm in ARMS)
    scores = pd.DataFrame({"clean_accuracy": clean, "perturbed_accuracy": perturbed, "drop": clean - perturbed})
    return scores.where(is_judged(trials) & ~is_unscored(trials), axis=0)


def endings(trials: pd.DataFrame, arm: str) -> pd.Series:
    """How each reply ended, as `ending_of` says it."""
    found = trials[f"{arm}_outcome"].astype(object).where(is_answered(trials, arm), FAILED)
    if (fates := trials.get(FATE_OF[arm])) is not None:
        found = found.mask(fates.isin(["looped", "flagged", CALLED_TOOL]) & (found != FAILED), fates)
    return found


def bounded_accuracies(trials: pd.DataFrame) -> pd.DataFrame:
    """The `accuracies`, each with the `_least` and `_most` that it can be, had undecided replies ended otherwise."""
    scores = accuracies(trials)
    for arm in ARMS:
        right, is_open = is_right(trials, arm), endings(trials, arm).isin(UNDECIDED)
        scores[f"{arm}_accuracy_least"] = (right & ~is_open).astype(float)
        scores[f"{arm}_accuracy_most"] = (right | is_open).astype(float)
    return scores.assign(
        drop_least=scores["clean_accuracy_least"] - scores["perturbed_accuracy_most"],
        drop_most=scores["clean_accuracy_most"] - scores["perturbed_accuracy_least"],
    )


def is_retraced(trials: pd.DataFrame) -> pd.Series:
    """Whether the chain is the model's own, and decoding greedy.

    The chain was kept for being right, and the clean arm only writes it again. So any change looks harmful.
    """
    return trials["dataset"].astype(str).str.endswith(LABEL) & (numbers(trials, "temperature") == 0)


def part_of_problem(trials: pd.DataFrame, cell: np.ndarray, drop: pd.Series) -> pd.Series:
    """1/13 for each trial of 13 pooled models. Repeats that never disagree may be copies, and are taken as such."""
    ids = as_text(trials, ["cluster", "problem_id", "sample"]).assign(cell=cell)
    repeats = drop.where(ids["problem_id"] != "").groupby(numbered(ids))
    is_pooled = (repeats.transform("max") > repeats.transform("min")).groupby(cell).transform("any")
    return 1 / repeats.transform("count").clip(lower=1).where(is_pooled, 1)


def pair_numbers(trials: pd.DataFrame, cell: np.ndarray) -> np.ndarray:
    """A pair's samples get one number, and so do copies of a row. Each pooled model and each seed has its own."""
    ids = as_text(trials, ["cluster", "problem_id", "pair", "seed", "model_version", "sample"]).assign(cell=cell)
    # Where the table does not say whose reply a row is, a repeat may be another model's, and is no sample.
    is_known = (ids["model_version"] != "") & (ids["problem_id"] != "")
    turn = ids.groupby(list(ids), sort=False).cumcount().mask(is_known, 0)
    return numbered(ids.drop(columns="sample").assign(turn=turn))


def by_pair(trials: pd.DataFrame, cell: np.ndarray, scores: pd.DataFrame) -> pd.DataFrame:
    """A row a pair: its `cell` and `cluster`, and the mean of each score over the samples that have it."""
    pair = pair_numbers(trials, cell)
    firsts = np.unique(pair, return_index=True)[1]
    cluster = as_text(trials.iloc[firsts], ["cluster"])["cluster"].to_numpy()
    sample = as_text(trials, ["sample"])["sample"].to_numpy()
    once_each = scores.astype(float).groupby([pair, sample]).mean()  # joined runs may share some of their samples
    return once_each.groupby(level=0).mean().assign(cell=cell[firsts], cluster=cluster)


def pair_accuracies(trials: pd.DataFrame) -> pd.DataFrame:
    """A row a pair: its model, kind and cluster, and its `bounded_accuracies`."""
    refuse_unscored(trials)
    trials = trials.reset_index(drop=True)
    cell, labels = cells_of(trials)
    return by_pair(trials, cell, bounded_accuracies(trials)).join(labels[["model", "perturbation"]], on="cell")


def count(shares: pd.Series) -> float:
    """Of pairs. With samples, a pair may count in part."""
    total = round(float(shares.sum()), 9)
    return int(total) if total.is_integer() else total
