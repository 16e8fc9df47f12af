"""One run or several, with their page. Each later run is set against the first."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from cotlab.errors import InputError, RunFolderError
from cotlab.judges import Judge
from cotlab.reports import contents, examples
from cotlab.reports.page import sentences, write_page
from cotlab.reports.run import Run
from cotlab.reports.tables import difference_table, result_table
from cotlab.runs.folder import RunFolder
from cotlab.runs.records import RunRecord
from cotlab.runs.stored import load_run
from cotlab.runs.trials import is_unscored
from cotlab.stats import compare
from cotlab.stats.cells import described, differences
from cotlab.stats.scores import refuse_attacks

LONGEST_NAME = 50
_VERSIONS = ["model_version", "model.fingerprint", "model.revision"]


@dataclass
class Runs:
    trials: dict[str, pd.DataFrame]
    """By the runs' names."""
    records: dict[str, RunRecord] = field(default_factory=dict)
    """Of those that come from folders."""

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
        by_settings = described(differing if len(differing.columns) else firsts[["model"]])
        options = ([name or "plain" for name in by_settings], [each.name for each in folders], [*map(str, folders)])
        names = next(names for names in options if len(set(names)) == len(names))
        records = {}
        with suppress(RunFolderError):  # the tables need not come from folders
            records = {name: RunFolder(folder).record() for name, folder in zip(names, folders, strict=True)}
        return cls(dict(zip(names, tables, strict=True)), records)

    @cached_property
    def each(self) -> list[Run]:
        """Each is summarised alone: two with the same labels are still not pooled."""
        several = len(self.trials) > 1
        for table in self.trials.values() if several else ():
            refuse_attacks(table)
        if len({is_unscored(table).any() for table in self.trials.values()}) > 1:
            raise InputError("Only some of these runs have problems with a right answer, so they cannot be compared.")
        return [
            Run(name if several else "", table.reset_index(drop=True), self.records.get(name))
            for name, table in self.trials.items()
        ]

    def settings_table(self) -> pd.DataFrame:
        """The settings in which the runs differ."""
        settings = pd.DataFrame([run.settings for run in self.each], pd.Index(self.trials, name="run")).fillna("none")
        versions = settings.filter(_VERSIONS).groupby(settings["model"]).nunique()
        # That other models have other files is no further difference.
        settings = settings.drop(columns=versions.columns[versions.max() == 1])
        return settings.loc[:, settings.nunique() > 1].reset_index()

    @cached_property
    def summary(self) -> pd.DataFrame:
        named = zip(self.trials, self.each, strict=True)
        return pd.concat([run.summary.assign(run=name) for name, run in named], ignore_index=True)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each later run against the first, where they share pairs."""
        first, *others = self.each
        tables = []
        for run in others:
            with suppress(InputError):  # the finding tells of it
                tables.append(compare(first.trials, run.trials).assign(run=run.name))
        empty = pd.DataFrame(columns=["run", "perturbation", "measure", "p_value", "p_adjusted"])
        return pd.concat(tables, ignore_index=True) if tables else empty

    @property
    def has_answers(self) -> bool:
        """Logs need no right answer, and then have no drops and no fates."""
        return not self.each[0].is_unscored

    @property
    def measure(self) -> str:
        """That by which the runs are compared."""
        return "drop" if all(run.has_drops for run in self.each) else "perturbed_accuracy"

    @property
    def cautions(self) -> list[str]:
        return [caution for run in self.each for caution in run.cautions]

    @property
    def finding(self) -> str:
        """What the page's opening says was found."""
        return sentences("found", self)

    def result_table(self) -> pd.DataFrame:
        tables = {name: result_table(run.summary) for name, run in zip(self.trials, self.each, strict=True)}
        return pd.concat(tables, names=["run"]).reset_index("run").reset_index(drop=True).fillna("–")

    def difference_table(self) -> pd.DataFrame:
        rows = self.differences[(self.differences["measure"] != "clean_accuracy") & self.differences["p_value"].notna()]
        return difference_table(rows) if len(rows) else pd.DataFrame()

    def write(self, path: str | PathLike[str]) -> None:
        """Writes the page, and beside it its tables and figures for a paper."""
        runs, first = self.each, next(iter(self.trials))
        if len(runs) > 1 and max(map(len, self.trials)) > LONGEST_NAME:  # a page repeats each name often
            brief = {name: f"run {number}" for number, name in enumerate(self.trials, start=1)}
            trials = {brief[name]: table for name, table in self.trials.items()}
            return Runs(trials, {brief[name]: record for name, record in self.records.items()}).write(path)
        shared = {
            name: text for name, text in runs[0].settings.items() if all(r.settings.get(name) == text for r in runs)
        }
        tables = contents.run_tables(runs) | contents.setting_tables(self.settings_table(), shared, len(runs) > 1)
        if not self.has_answers:
            charts, cases = contents.share_charts(runs), examples.log_examples(runs)
            return write_page(path, "logs", runs=self, **tables, share_charts=charts, cases=cases)
        write_page(
            path,
            "report",
            runs=self,
            **tables,
            differences=contents.difference_tables(self.differences, first),
            fate_charts=contents.fate_charts(runs),
            estimate_charts=contents.estimate_charts(runs),
            difference_charts=contents.difference_charts(self.differences, self.measure, first),
            kind_examples={kind: examples.kind_example(runs, kind) for kind in self.summary["perturbation"].unique()},
            fate_examples=examples.fate_examples(runs),
            changed=examples.changed_cases(runs[0]) if len(runs) == 1 else [],
        )
