"""Several run folders side by side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import Judge
from cotlab.reports.plots import plot_runs
from cotlab.reports.report import NO_FINDING, embedded, render, tested_rows
from cotlab.reports.tables import interval_text, p_text, points, result_table
from cotlab.runs.stored import load_run
from cotlab.runs.trials import GROUP_COLUMNS, SETTING_COLUMNS
from cotlab.stats import cautions, compare, robustness
from cotlab.stats.cells import described, differences, names_in

_SETTINGS = GROUP_COLUMNS[:-1]


@dataclass
class Runs:
    trials: dict[str, pd.DataFrame]
    """By the runs' names."""

    @classmethod
    def load(cls, folders: Sequence[str | PathLike[str]], judge: str | Judge | None = None) -> "Runs":
        return cls.named([Path(folder) for folder in folders], [load_run(folder, judge) for folder in folders])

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
        return cls(dict(zip(names, tables, strict=True)))

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each run is summarised alone: two with the same labels are still not pooled."""
        return pd.concat([robustness(table).assign(run=name) for name, table in self.trials.items()], ignore_index=True)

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
        unpaired = [f"{name} shares no pair with {first}, so there is no paired test of the two." for name in apart]
        return cautions(self.summary.assign(model=self.summary["run"])) + unpaired

    @property
    def finding(self) -> str:
        if (tested := tested_rows(self.summary)).empty:
            return NO_FINDING
        worst = tested.loc[tested["drop"].idxmax()]
        text = f"The largest drop is {points(worst['drop'])} points, for {worst['run']} under {worst['perturbation']}."
        if self.differences.empty:
            return text
        drops = self.differences[self.differences["measure"] == "drop"]
        clear = drops[drops["p_adjusted"] < 0.05].groupby("run", sort=False)["perturbation"].agg(", ".join)
        listed = "; ".join(f"{run} under {kinds}" for run, kinds in clear.items()) or "none"
        return f"{text} Drops that differ significantly from those of {next(iter(self.trials))}: {listed}."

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

    def html(self) -> str:
        """One self-contained page."""
        return render(
            "comparison",
            finding=self.finding,
            cautions=self.cautions,
            drops=embedded(plot_runs(self.summary)),
            results=self.result_table(),
            differences=self.difference_table(),
            first=next(iter(self.trials)),
            runs=self.summary[["run", *_SETTINGS]].join(differences(self.summary, GROUP_COLUMNS)).drop_duplicates(),
        )
