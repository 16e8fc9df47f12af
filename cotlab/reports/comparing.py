"""Several run folders side by side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from cotlab.errors import InputError, RunFolderError
from cotlab.judges import Judge
from cotlab.reports import comparison_page
from cotlab.reports.comparison_findings import comparison_finding
from cotlab.reports.examples import candidates
from cotlab.reports.explained import recorded_settings
from cotlab.reports.page import render, write_page
from cotlab.reports.tables import interval_text, p_text, points, result_table
from cotlab.runs.folder import RunFolder
from cotlab.runs.stored import load_run
from cotlab.runs.trials import GROUP_COLUMNS, SETTING_COLUMNS, without_texts
from cotlab.stats import cautions, compare, robustness
from cotlab.stats.cells import as_text, described, differences, names_in

LONGEST_NAME = 50
_SETTINGS = GROUP_COLUMNS[:-1]
_VERSIONS = ["model_version", "model.fingerprint", "model.revision"]


@dataclass
class Runs:
    trials: dict[str, pd.DataFrame]
    """By the runs' names."""
    recorded: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each run's settings, as its folder has them. They tell more than its trials do."""
    cases: pd.DataFrame | None = None
    """A few trials with their texts, for examples."""

    @classmethod
    def load(cls, folders: Sequence[str | PathLike[str]], judge: str | Judge | None = None) -> "Runs":
        return cls.named([Path(each) for each in folders], [load_run(each, judge, texts=True) for each in folders])

    @classmethod
    def named(cls, folders: Sequence[Path], tables: Sequence[pd.DataFrame]) -> "Runs":
        """A run is named by the settings in which the runs differ, or else by its folder."""
        if not folders or len({folder.resolve() for folder in folders}) < len(folders):
            raise InputError("A comparison needs one or more run folders, each given once.")
        firsts = pd.concat([table.head(1) for table in tables], ignore_index=True)
        firsts["model"] = firsts["model"].str.rpartition("/")[2]
        differing = differences(firsts)
        if firsts["seed"].nunique() > 1:
            differing["seed"] = firsts["seed"].astype(str)
        by_settings = [
            name or "plain" for name in described(differing if len(differing.columns) else firsts[["model"]])
        ]
        options = (by_settings, [folder.name for folder in folders], [str(folder) for folder in folders])
        names = next(names for names in options if len(set(names)) == len(names))
        recorded = {}
        with suppress(RunFolderError):  # the tables need not come from folders
            records = [recorded_settings(RunFolder(folder).record()) for folder in folders]
            recorded = dict(zip(names, records, strict=True))
        cases = [
            candidates(table).assign(run=name)
            for name, table in zip(names, tables, strict=True)
            if "clean_reply" in table
        ]
        trials = dict(zip(names, map(without_texts, tables), strict=True))
        return cls(trials, recorded, pd.concat(cases, ignore_index=True) if cases else None)

    @cached_property
    def settings(self) -> pd.DataFrame:
        """A row for each run, and a column for each setting that any of them has, as text."""
        rows = []
        for name, table in self.trials.items():
            labels = as_text(table, [*_SETTINGS, *SETTING_COLUMNS, "seed"])
            told = {column: ", ".join(labels[column].unique()) for column in labels}
            if recorded := self.recorded.get(name):
                told = recorded | {column: told[column] for column in ("judge", "judge_version", "verbatim")}
            rows.append(told)
        settings = pd.DataFrame(rows, index=pd.Index(self.trials, name="run")).fillna("")
        if settings["model"].nunique() > 1:  # that other models have other files is no further difference
            versions = settings.filter(_VERSIONS).groupby(settings["model"]).nunique()
            settings = settings.drop(columns=versions.columns[versions.max() == 1])
        return settings.loc[:, (settings != "").any()]

    def settings_table(self) -> pd.DataFrame:
        """The settings in which the runs differ."""
        return self.settings.loc[:, self.settings.nunique() > 1].replace("", "(none)").reset_index()

    @cached_property
    def summaries(self) -> dict[str, pd.DataFrame]:
        """Each run is summarised alone: two with the same labels are still not pooled."""
        return {name: robustness(table) for name, table in self.trials.items()}

    @cached_property
    def summary(self) -> pd.DataFrame:
        return pd.concat([rows.assign(run=name) for name, rows in self.summaries.items()], ignore_index=True)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each later run against the first, where they share pairs."""
        (_, first), *others = self.trials.items()
        tables = []
        for name, table in others:
            with suppress(InputError):  # `cautions` tells of it
                tables.append(compare(first, table).assign(run=name))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["run", "p_adjusted"])

    @property
    def cautions(self) -> list[str]:
        first, *others = self.trials
        apart = [name for name in others if name not in set(self.differences["run"])]
        has_ids = all("pair" in table for table in self.trials.values())
        why = "shares no pair with" if has_ids else "cannot be matched, without the column `pair`, with"
        unpaired = [f"{name} {why} {first}, so there is no paired test of the two." for name in apart]
        return cautions(self.summary.assign(model=self.summary["run"])) + unpaired

    @property
    def finding(self) -> str:
        return comparison_finding(self.summaries, self.differences)

    def result_table(self) -> pd.DataFrame:
        table = result_table(self.summary).drop(columns=_SETTINGS + SETTING_COLUMNS, errors="ignore")
        return pd.concat([names_in(self.summary, "run"), table], axis=1)

    def difference_table(self) -> pd.DataFrame:
        if self.differences.empty:
            return pd.DataFrame()
        rows = self.differences[self.differences["measure"] != "clean_accuracy"]
        texts = {name: rows[name].map(points) for name in ("first", "second", "difference")}
        texts |= {"95% interval": interval_text(rows["low"], rows["high"]), "p (Holm)": rows["p_adjusted"].map(p_text)}
        table = rows[["run", "perturbation", "measure", "n"]].assign(**texts)
        return table.rename(columns={"n": "pairs", "first": "the first", "second": "this run"})

    def _briefly_named(self) -> "Runs":
        """A page repeats each name often, and its table of settings says which run is which."""
        if max(map(len, self.trials)) <= LONGEST_NAME:
            return self
        brief = {name: f"run {number}" for number, name in enumerate(self.trials, start=1)}
        trials = {brief[name]: table for name, table in self.trials.items()}
        cases = None if self.cases is None else self.cases.assign(run=self.cases["run"].map(brief))
        return Runs(trials, {brief[name]: settings for name, settings in self.recorded.items()}, cases)

    def html(self) -> str:
        """One self-contained page."""
        return render("comparison", **comparison_page.contents(self._briefly_named()))

    def write(self, path: str | PathLike[str]) -> None:
        """The page, and beside it its tables and figures for a paper."""
        write_page(path, "comparison", **comparison_page.contents(self._briefly_named()))
