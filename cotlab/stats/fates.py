"""How often each fate occurs, and how much of a drop is early stopping."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from cotlab.errors import check_choice
from cotlab.judges.fates import FATES
from cotlab.runs.trials import FATE_OF, GROUP_COLUMNS
from cotlab.stats.cells import as_text, cells_of, numbered
from cotlab.stats.paired import rate_interval
from cotlab.stats.scores import by_pair, check_columns, count, is_judged, is_right, refuse_unscored


def fate_shares(trials: pd.DataFrame, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """A row for each group, `arm` and `fate`: its `count` of the `n` pairs, and its `share`, from `low` to `high`.

    The groups are the rows of a summary, unless `by` names columns. A pair with a failed request is left out.
    """
    check_columns(trials, [*FATE_OF.values(), "cluster", *GROUP_COLUMNS])
    refuse_unscored(trials)
    trials = trials.reset_index(drop=True)
    cell, labels = cells_of(trials)
    group = cell
    if by is not None:
        names = [by] if isinstance(by, str) else list(dict.fromkeys(by))
        for name in names:
            check_choice("column to group by", name, [column for column in trials if column != "fate"])
        group = numbered(as_text(trials, names)) if names else np.zeros(len(trials), int)
        labels = trials.iloc[np.unique(group, return_index=True)[1]][names].reset_index(drop=True)
    has_fates = trials[list(FATE_OF.values())].notna().all(axis=1)
    scores = pd.concat([_indicators(trials, arm) for arm in FATE_OF], axis=1).where(has_fates, axis=0)
    pairs = by_pair(trials, cell * len(labels) + group, scores)  # pooled cells still keep their pairs apart
    rows = []
    for number, found in pairs.groupby(pairs["cell"] % len(labels)):
        found = found.dropna()
        clusters = pd.factorize(found["cluster"])[0]
        for arm, fate in ((arm, fate) for arm in FATE_OF for fate in FATES):
            hits = found[f"{FATE_OF[arm]}_{fate}"]
            rows.append((number, arm, fate, count(hits), len(hits), hits.mean(), *rate_interval(hits, clusters)))
    shares = pd.DataFrame(rows, columns=["group", "arm", "fate", "count", "n", "share", "low", "high"])
    heads = labels.iloc[shares.pop("group")].reset_index(drop=True)
    return pd.concat([heads, shares], axis=1)


def _indicators(trials: pd.DataFrame, arm: str) -> pd.DataFrame:
    column = FATE_OF[arm]
    codes = pd.Index(list(FATES)).get_indexer(trials[column].astype(object))
    return pd.DataFrame(
        {f"{column}_{fate}": codes == code for code, fate in enumerate(FATES)}, trials.index, dtype=float
    )


def fate_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """Of each trial, for a summary. A table that was saved without fates gives no columns."""
    if not all(column in trials for column in FATE_OF.values()):
        return pd.DataFrame(index=trials.index)
    scores = _indicators(trials, "perturbed")
    scores["clean_fate_stopped_early"] = trials["clean_fate"].isin(["stopped_early"]).astype(float)
    lost = scores["fate_stopped_early"] * is_right(trials, "clean")
    won = scores["clean_fate_stopped_early"] * is_right(trials, "perturbed")
    has_fates = is_judged(trials) & trials[list(FATE_OF.values())].notna().all(axis=1)
    return scores.assign(drop_stopped_early=lost - won).where(has_fates, axis=0)


def fate_figures(pairs: pd.DataFrame) -> dict[str, float]:
    """A summary's columns, from the `fate_scores` of one cell's pairs."""
    if "drop_stopped_early" not in pairs:
        return {}
    pairs = pairs[pairs["drop_stopped_early"].notna()]
    figures, clusters = {"drop_stopped_early": pairs["drop_stopped_early"].mean()}, pd.factorize(pairs["cluster"])[0]
    for name in [*(f"fate_{fate}" for fate in FATES), "clean_fate_stopped_early"]:
        low, high = rate_interval(pairs[name], clusters)
        figures |= {name: pairs[name].mean(), f"{name}_low": low, f"{name}_high": high}
    return figures
