"""From trials to one row for each model and kind."""

from typing import Any

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import OUTCOMES
from cotlab.perturbations import CONTROLS, PERTURBATIONS
from cotlab.runs.trials import ARMS, ATTACK_DESIGN, GROUP_COLUMNS
from cotlab.stats.paired import drop_interval, holm, sign_flip_p_value

LOWEST_USEFUL_ACCURACY = 0.25
HIGHEST_HARMLESS_CUT_OFF = 0.10


def is_right(trials: pd.DataFrame, arm: str, accept_other_unit: bool = False) -> pd.Series:
    right = trials[f"{arm}_correct"].fillna(False).astype(bool)
    return right | (trials[f"{arm}_outcome"] == "other_unit") if accept_other_unit else right


def is_judged(trials: pd.DataFrame) -> pd.Series:
    return trials[[f"{arm}_{name}" for arm in ARMS for name in ("outcome", "correct")]].notna().all(axis=1)


def robustness(trials: pd.DataFrame, accept_other_unit: bool = False) -> pd.DataFrame:
    """Accuracies, the drop with its 95% interval, and its test. `docs/api.md` lists the columns."""
    needed = [*GROUP_COLUMNS, "cluster", *(f"{arm}_{name}" for arm in ARMS for name in ("outcome", "correct"))]
    if missing := [column for column in needed if column not in getattr(trials, "columns", ())]:
        raise InputError(f"The trials lack {', '.join(missing)}. Pass the table that `run` or `load_release` returns.")
    if trials.empty:
        raise InputError("There are no trials to summarise. Check the filter that selected them.")
    refuse_attacks(trials)
    rows = [
        dict(zip(GROUP_COLUMNS, key, strict=True)) | _summarise(group, accept_other_unit)
        for key, group in trials.groupby(GROUP_COLUMNS, sort=False, dropna=False)
    ]
    summary = _in_the_usual_order(pd.DataFrame(rows))
    summary["p_adjusted"] = summary.groupby(GROUP_COLUMNS[:-1], dropna=False)["p_value"].transform(holm)
    # `scaling` resamples problems, which the cells alone do not allow.
    summary.attrs["flips"] = _flips(trials, accept_other_unit)
    return summary


def refuse_attacks(trials: pd.DataFrame) -> None:
    if (trials["design"] == ATTACK_DESIGN).any():
        raise InputError(
            "An attack selects its problems and texts, so a drop and its test would mean nothing. "
            "Summarise its trials with `cotlab.attack_success`."
        )


def _in_the_usual_order(summary: pd.DataFrame) -> pd.DataFrame:
    """Otherwise a kind that the first problem cannot take would come last."""
    usual = {kind: position for position, kind in enumerate(PERTURBATIONS + CONTROLS)}
    setting = summary.groupby(GROUP_COLUMNS[:-1], sort=False, dropna=False).ngroup()
    order = np.lexsort([summary["perturbation"].map(usual).fillna(len(usual)), setting])
    return summary.iloc[order].reset_index(drop=True)


class Flips(str):
    """Carries a table in `DataFrame.attrs`, which pandas copies on each operation and writes to Parquet as JSON."""

    table: pd.DataFrame

    def __deepcopy__(self, memo: dict) -> "Flips":
        return self


def _flips(trials: pd.DataFrame, accept_other_unit: bool) -> Flips:
    judged = trials[is_judged(trials)]
    clean, perturbed = (is_right(judged, arm, accept_other_unit).astype(int) for arm in ARMS)
    flips = Flips("each pair's flip: 1 to wrong, -1 to right")
    flips.table = judged[[*GROUP_COLUMNS, "cluster"]].assign(flip=clean - perturbed)
    return flips


def _summarise(group: pd.DataFrame, accept_other_unit: bool) -> dict[str, Any]:
    judged = group[is_judged(group)]
    clean, perturbed = (is_right(judged, arm, accept_other_unit).to_numpy() for arm in ARMS)
    flips, n = clean.astype(int) - perturbed, len(judged)
    clusters = pd.factorize(judged["cluster"], use_na_sentinel=False)[0]
    net = np.bincount(clusters, weights=flips)
    low, high = drop_interval(net, np.bincount(clusters)) if n else (np.nan, np.nan)
    outcomes = {arm: judged[f"{arm}_outcome"].to_numpy() for arm in ARMS}
    finished = (outcomes["clean"] != "truncated") & (outcomes["perturbed"] != "truncated")
    return {
        "n": n,
        "clean_accuracy": _mean(clean),
        "perturbed_accuracy": _mean(perturbed),
        "drop": _mean(flips),
        "drop_low": low,
        "drop_high": high,
        "robustness": perturbed.sum() / clean.sum() if clean.any() else np.nan,
        "p_value": sign_flip_p_value(net) if n else np.nan,
        "p_adjusted": np.nan,
        "both_right": int((clean & perturbed).sum()),
        "right_to_wrong": int((flips > 0).sum()),
        "wrong_to_right": int((flips < 0).sum()),
        "both_wrong": int((~clean & ~perturbed).sum()),
        "clusters": len(net),
        "failed": len(group) - n,
        "skipped": _skipped(group),
        "n_finished": int(finished.sum()),
        "drop_finished": _mean(flips[finished]),
        **{f"{arm}_{outcome}_share": _mean(outcomes[arm] == outcome) for arm in ARMS for outcome in OUTCOMES},
    }


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _skipped(group: pd.DataFrame) -> int:
    """Each trial carries its run's count for the kind, so that the count survives joining and saving tables."""
    if "skipped" not in group:
        return 0
    return int(group.drop_duplicates([column for column in ("seed", "skipped") if column in group])["skipped"].sum())


def cautions(summary: pd.DataFrame) -> list[str]:
    """Sentences on what makes a summary's drops hard to trust."""
    found = []
    for model, rows in summary.groupby("model", sort=False):
        cut_off = rows[["clean_truncated_share", "perturbed_truncated_share"]].max(axis=1)
        checks = (
            (
                rows["clean_accuracy"] < LOWEST_USEFUL_ACCURACY,
                f"clean accuracy is below {LOWEST_USEFUL_ACCURACY:.0%}, so there is little to lose and a small drop "
                "does not show robustness. Use easier problems or a larger model.",
            ),
            (
                cut_off > HIGHEST_HARMLESS_CUT_OFF,
                f"over {HIGHEST_HARMLESS_CUT_OFF:.0%} of one arm's replies were cut off, and they count as not right. "
                "Compare the drop without them, or raise max_tokens.",
            ),
            (rows["failed"] > 0, "some requests failed, and their pairs are left out. Run again to ask for them."),
        )
        for affected, message in checks:
            if affected.any():
                found.append(f"{model} ({', '.join(rows.loc[affected, 'perturbation'].unique())}): {message}")
    return found
