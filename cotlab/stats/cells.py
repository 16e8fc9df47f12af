"""Which trials belong together. A cell is the trials of one model, setting and kind: a row of a summary.

Labels are compared as text, so that a table means the same after a trip through CSV.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cotlab.errors import InputError
from cotlab.runs.trials import GROUP_COLUMNS, SETTING_COLUMNS, unguarded
from cotlab.seeding import digest

LONGEST_LABEL = 30


def _text(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.10g}"
    return str(unguarded(value))


def as_text(table: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """A missing value or column is empty text."""
    texts = {}
    for name in columns:
        codes, values = pd.factorize(table[name]) if name in table else (np.full(len(table), -1), ())
        texts[name] = np.array([*map(_text, values), ""], dtype=object)[codes]
    return pd.DataFrame(texts, index=table.index, dtype=object)


def labels_of(table: pd.DataFrame) -> pd.DataFrame:
    """All that keeps rows apart. A model's version does not, once the model has been relabelled to pool several."""
    labels = as_text(table, [name for name in GROUP_COLUMNS + SETTING_COLUMNS if name in table])
    if "model_version" in labels:
        versions = zip(labels["model"], labels["model_version"], strict=True)
        labels.loc[[version.rpartition("#")[0] != model for model, version in versions], "model_version"] = ""
    return labels


def numbered(labels: pd.DataFrame) -> np.ndarray:
    """Equal rows get one number, in the order in which they first appear."""
    return labels.groupby(list(labels), sort=False).ngroup().to_numpy()


def cells_of(trials: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each trial's cell, and a row of labels for each cell."""
    labels = labels_of(trials)
    cell = numbered(labels)
    _refuse_namesakes(trials, cell)
    firsts = np.unique(cell, return_index=True)[1]
    heads = trials.iloc[firsts][list(labels)].map(unguarded).reset_index(drop=True)
    blank = [name for name in labels if name in (*GROUP_COLUMNS, "model_version")]
    heads[blank] = heads[blank].astype(object).mask(labels.iloc[firsts][blank].to_numpy() == "", "")
    return cell, heads.infer_objects()


def _refuse_namesakes(trials: pd.DataFrame, cell: np.ndarray) -> None:
    versions = as_text(trials, ["kind_version"])["kind_version"]
    is_mixed = versions.where(versions != "").groupby(cell).transform("nunique") > 1
    if is_mixed.any():
        raise InputError(
            f"The trials hold different kinds of one name, {trials.loc[is_mixed.to_numpy(), 'perturbation'].iloc[0]}. "
            "Give each its own name or `condition`. If they do the same, drop the column kind_version."
        )


def differences(table: pd.DataFrame, without: Sequence[str] = ("perturbation",)) -> pd.DataFrame:
    """The labels in which the rows differ, as short texts. A version is shown only where one model has several."""
    labels = as_text(table, [name for name in GROUP_COLUMNS + SETTING_COLUMNS if name not in without])
    versions = labels["model_version"].groupby(table["model"].to_numpy()).transform("nunique")
    labels["model_version"] = labels["model_version"].where(versions > 1, "").map(lambda v: v.rpartition("#")[2])
    labels = labels.loc[:, labels.nunique() > 1]
    return labels.assign(**{name: labels[name].map(_shortened) for name in labels if name in SETTING_COLUMNS})


def _shortened(text: str) -> str:
    """The digest keeps apart two that start alike."""
    line = " ".join(text.split())
    return text if line == text and len(text) <= LONGEST_LABEL else f"{line[: LONGEST_LABEL - 6]}…#{digest(text)[:4]}"


def described(labels: pd.DataFrame) -> list[str]:
    """Each row of `differences` in a few words, such as "quoted, temperature 0.6"."""
    rows = (zip(labels, row, strict=True) for row in labels.to_numpy())
    return [
        ", ".join(text if name in GROUP_COLUMNS else f"{name} {text}" for name, text in row if text) for row in rows
    ]


def names_in(summary: pd.DataFrame, column: str) -> pd.Series:
    """The column's values as names. One that stands for several settings is followed by what tells them apart."""
    names = as_text(summary, [column])[column]
    for name, rows in summary.groupby(names.to_numpy(), sort=False):
        settings = described(differences(rows, ["perturbation", column]))
        names[names == name] = [f"{name}, {setting}" if setting else name for setting in settings]
    return names
