"""The tables of a run's report, each with the meaning of its columns."""

from typing import Any

import pandas as pd

from cotlab.reports.glossary import FATE_LOOKS, SETTINGS, kind_label
from cotlab.reports.page import Table
from cotlab.reports.shares import RIGHT
from cotlab.reports.tables import attack_table, count_text, percent, points, result_table, token_table
from cotlab.runs.records import RunRecord
from cotlab.runs.trials import ARMS
from cotlab.stats import robustness

_EXTRA = "perturbed minus clean, on average, with the 95% interval. A token is a word or part of one"
MEANINGS = {
    "run": "One of the runs compared",
    "perturbation": "The kind of change",
    "pairs": "Problems answered from both starts",
    "chance": "What blind guesses would score",
    "clean": "Right answers from the clean start",
    "perturbed": "Right answers from the perturbed start",
    "drop": "Clean minus perturbed, in percentage points",
    "95% interval": "Where the true value plausibly lies",
    "p (Holm)": "Below 0.05 is significant; raised for testing several kinds",
    "lost": "Pairs right from the clean start only",
    "gained": "Pairs right from the perturbed start only",
    "robustness": "Perturbed accuracy divided by clean; 1 is no loss",
    "skipped": "Problems that were left out; the reasons are below",
    "failed": "Pairs left out because a request failed",
    "accepting other units": "The drop, if the right amount in another unit (300 cents for 3 dollars) counted as right",
    "without cut-off pairs": "The drop, leaving out pairs in which a reply was cut off",
    "cut-off pairs": "Pairs in which a reply hit the length limit",
    "right in both": "Pairs right from both starts; only these are measured",
    "extra tokens": f"Length of the reply, {_EXTRA}",
    "extra thinking tokens": "The same for the thinking alone",
    "forced": "Clean / perturbed replies whose thinking was ended by the budget",
    "thought differs": "Clean / perturbed replies whose answer is not what their thinking concluded",
    "fate": "What the reply did",
    "clean replies": "Share with this fate, and its 95% interval",
    "perturbed replies": "The same, from the perturbed start",
    "reason": "Why a problem was left out",
    "problems": "How many",
}
_OF_ATTACKS = {
    "attack": "The method of search, and the most tries for one problem",
    "over": "The kind of change that was searched",
    "problems": "Problems attacked; each was right from the clean start",
    "success": "Share whose answer turned wrong",
    "cut off": "Replies that hit the length limit; no success",
    "garbled": "Replies with no answer; no success",
    "other": "Refusals, and right answers in another unit; no success",
}
RESULT_COLUMNS = ["perturbation", "pairs", "chance", "clean", "perturbed", "drop", "95% interval", "p (Holm)"]


def table(name: str, caption: str, rows: pd.DataFrame, data: pd.DataFrame | None = None, **more: str) -> Table:
    if "perturbation" in rows:
        rows = rows.assign(perturbation=rows["perturbation"].map(kind_label))
    return Table(name, caption, rows, MEANINGS | more, data)


def results(summary: pd.DataFrame) -> Table:
    rows = result_table(summary).filter(RESULT_COLUMNS)
    return table("results", "Accuracy under each kind of perturbation", rows, summary)


def flips(summary: pd.DataFrame) -> Table:
    rows = summary[["perturbation"]].assign(
        lost=summary["right_to_wrong"].map(count_text), gained=summary["wrong_to_right"].map(count_text)
    )
    rows = rows.join(result_table(summary).filter(["robustness", "skipped", "failed"]))
    data = summary[["perturbation", "right_to_wrong", "wrong_to_right", "robustness", "skipped", "failed"]]
    return table("flips", "How many pairs changed, and how many were left out", rows, data)


def other_readings(trials: pd.DataFrame, summary: pd.DataFrame | None = None) -> pd.DataFrame:
    """How much the drops owe to two choices that a reader might make otherwise."""
    summary = robustness(trials) if summary is None else summary
    has_other_unit = summary.filter(like="other_unit_share").any(axis=None)
    lenient = robustness(trials, accept_other_unit=True) if has_other_unit else summary
    return pd.DataFrame(
        {
            "perturbation": summary["perturbation"],
            "drop": summary["drop"].map(points),
            "accepting other units": lenient["drop"].map(points),
            "without cut-off pairs": summary["drop_finished"].map(points),
            "cut-off pairs": summary["n"] - summary["n_finished"],
        }
    )


def readings(rows: pd.DataFrame) -> Table:
    """`rows` are those of `other_readings`."""
    return table("readings", "The drops under two other ways of marking", rows)


def tokens(summary: pd.DataFrame) -> Table:
    data = summary.filter(regex="^perturbation$|^extra_|_(forced|thought_differs)_share$")
    return table("tokens", "How the length of a right reply changes with the perturbation", token_table(summary), data)


def fate_table(shares: pd.DataFrame) -> pd.DataFrame:
    """Each fate that occurs under a kind, with its share in both arms. `shares` is as `shares_of` gives it."""
    keys = ["perturbation", *shares.columns.intersection(["run"]), "fate"]
    own = shares[(shares["fate"] != RIGHT) & (shares.groupby(keys)["share"].transform("max") > 0)]
    texts = [
        f"{percent(row['share'])} ({percent(row['low'])} to {percent(row['high'])})" for row in own.to_dict("records")
    ]
    clean, perturbed = (
        own.assign(**{f"{arm} replies": texts}).loc[own["arm"] == arm, [*keys, f"{arm} replies"]] for arm in ARMS
    )
    return clean.merge(perturbed, on=keys)


def fates(shares: pd.DataFrame) -> Table:
    rows = fate_table(shares)
    rows["fate"] = [FATE_LOOKS[fate].label for fate in rows["fate"]]
    return table("fates", "The share of each fate", rows, shares[shares["fate"] != RIGHT])


def attack_results(success: pd.DataFrame) -> Table:
    rows = attack_table(success).drop(columns="attack")
    return table("results", "How often the search succeeded", rows, success, **_OF_ATTACKS)


def skip_table(settings: RunRecord | dict[str, Any]) -> pd.DataFrame:
    skips = RunRecord.model_validate(settings).skips
    rows = [(kind, reason, len(ids)) for kind, reasons in skips.items() for reason, ids in reasons.items()]
    return pd.DataFrame(rows, columns=["perturbation", "reason", "problems"])


def skips(record: RunRecord) -> Table:
    return table("skipped", "Problems that were left out", skip_table(record))


def recorded_settings(record: RunRecord) -> dict[str, str]:
    """All that `run.json` says of how the run was made, as texts under flat names."""
    dumped = record.model_dump(exclude={"skips", "failures", "recipe", "pairs_sha256", "usage", "format_version"})
    dumped |= dumped.pop("decoding")
    renamed = {"model.name": "model", "problems.dataset": "dataset", "problems.count": "problems"}
    flat = pd.json_normalize(dumped).astype(object).iloc[0].to_dict()
    texts = {
        name: ", ".join(map(str, value)) if isinstance(value, list | tuple) else value for name, value in flat.items()
    }
    given = {renamed.get(name, name): str(text) for name, text in texts.items() if text not in (None, "")}
    return {name: given[name] for name in SETTINGS if name in given} | given


def settings_list(name: str, caption: str, settings: dict[str, str]) -> Table:
    rows = [
        (f"{key}\n({SETTINGS[key][0].lower()}{SETTINGS[key][1:]})" if key in SETTINGS else key, value)
        for key, value in settings.items()
    ]
    columns = ["setting", "value"]
    return Table(
        name, caption, pd.DataFrame(rows, columns=columns), data=pd.DataFrame(settings.items(), columns=columns)
    )
