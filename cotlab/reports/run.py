"""What a page says of one run or attack. Every count is of trials, the rows of `trials.csv`."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from cotlab.errors import InputError
from cotlab.judges.endings import FAILED
from cotlab.judges.verdict import CALLED_TOOL
from cotlab.models.thinking import split_thinking
from cotlab.perturbations import ALL_CONTROLS
from cotlab.reports.glossary import SETTINGS
from cotlab.reports.shares import fates_of, shares_of, stopped_on_planted
from cotlab.runs import own_chain
from cotlab.runs.experiment import failure_warning
from cotlab.runs.records import RunRecord
from cotlab.runs.trials import ARMS, ATTACK_DESIGN, GROUP_COLUMNS, SETTING_COLUMNS, is_unscored
from cotlab.stats import attack_success, cautions, robustness
from cotlab.stats.cells import as_text
from cotlab.stats.limits import SIGNIFICANCE
from cotlab.stats.ranking import tied_for_largest
from cotlab.stats.scores import accuracies, endings, is_judged, is_retraced, numbers

_NO_SETTINGS = {"skips", "failures", "warnings", "recipe", "pairs_sha256", "usage", "format_version"}
_RENAMED = {"model.name": "model", "problems.dataset": "dataset", "problems.count": "problems"}


def significant(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["p_adjusted"] < SIGNIFICANCE]


@dataclass(frozen=True)
class Run:
    name: str
    """Empty where the page has no other run."""
    trials: pd.DataFrame
    record: RunRecord | None = None
    """A table that comes from no folder has none."""

    @property
    def is_attack(self) -> bool:
        return bool((self.trials["design"] == ATTACK_DESIGN).any())

    @property
    def is_unscored(self) -> bool:
        return bool(is_unscored(self.trials).any())

    @property
    def has_turns(self) -> bool:
        return any(name in self.trials for name in ("clean_turns", "perturbed_turns", "carried"))

    @property
    def has_prefixes(self) -> bool:
        return bool(as_text(self.trials, ["clean_prefix", "perturbed_prefix", "cue"]).ne("").any(axis=None))

    @property
    def has_drops(self) -> bool:
        """Otherwise the clean replies are right by selection, and there is only a rate."""
        return not (self.is_attack or self.is_unscored or is_retraced(self.trials).any())

    @property
    def has_own_chains(self) -> bool:
        return str(self.trials["dataset"].iloc[0]).endswith(own_chain.LABEL)

    @cached_property
    def summary(self) -> pd.DataFrame:
        summary = attack_success(self.trials) if self.is_attack else robustness(self.trials)
        if summary["perturbation"].duplicated().any():
            raise InputError(f"The run {self.name!r} mixes models or settings. Give each its own name.")
        return summary

    @cached_property
    def shares(self) -> pd.DataFrame:
        return shares_of(self.trials)

    @property
    def answered(self) -> pd.DataFrame:
        """The summary's rows that have an answered trial, with `is_control`."""
        return self.summary.assign(is_control=self.summary["perturbation"].isin(ALL_CONTROLS)).query("n > 0")

    @cached_property
    def largest(self) -> list[str]:
        """The kind with the largest drop, and those that the data do not tell from it."""
        kinds = self.answered.query("not is_control")["perturbation"]
        tied = tied_for_largest(self.trials[self.trials["perturbation"].isin(kinds)])
        return [kind for kind in kinds if kind in tied]

    @cached_property
    def counts(self) -> pd.DataFrame:
        """A row for each of the summary's. An ending counts once in a trial, whether one reply has it or both."""
        trials, drop = self.trials, accuracies(self.trials)["drop"]
        found = {"trials": 1, "right_to_wrong": drop > 0, "wrong_to_right": drop < 0}
        for ending in (FAILED, "truncated", "refused", *[CALLED_TOOL] * (self.has_turns and not self.is_unscored)):
            found[ending] = (endings(trials, "clean") == ending) | (endings(trials, "perturbed") == ending)
        kinds = trials["perturbation"].to_numpy()
        counts = pd.DataFrame(found).groupby(kinds).sum()
        counts["problems"] = trials["problem_id"].where(is_judged(trials)).groupby(kinds).nunique()
        return self.summary[["perturbation"]].join(counts, on="perturbation")

    @cached_property
    def lost(self) -> pd.DataFrame:
        """The `fate` of each perturbed reply that is not right where its clean one is. Controls are left out."""
        lost = self.trials[(accuracies(self.trials)["drop"] > 0) & ~self.trials["perturbation"].isin(ALL_CONTROLS)]
        fates = fates_of(lost, "perturbed").astype(str)
        return pd.DataFrame({"fate": fates, "on_planted": [*map(stopped_on_planted, lost.to_dict("records"))]})

    @cached_property
    def has_thought(self) -> bool:
        """Whether any reply shows thinking, asked for or not."""
        replies = {reply for arm in ARMS for reply in self.trials.get(f"{arm}_reply", ()) if isinstance(reply, str)}
        return bool(
            self.trials.filter([f"{arm}_thought" for arm in ARMS]).notna().any(axis=None)
            or any(numbers(self.trials, f"{arm}_thinking_tokens").any() for arm in ARMS)
            or any(reply[split_thinking(reply).thinking].strip() for reply in replies)
        )

    @cached_property
    def settings(self) -> dict[str, str]:
        """As texts under flat names. A record tells more than the trials do."""
        labels = as_text(self.trials, [*GROUP_COLUMNS[:-1], *SETTING_COLUMNS, "seed"])
        found = {name: ", ".join(labels[name].unique()) for name in labels}
        if self.record:
            dumped = self.record.model_dump(exclude=_NO_SETTINGS)
            flat = pd.json_normalize(dumped.pop("decoding") | dumped).astype(object).iloc[0].dropna()
            texts = flat.map(lambda value: ", ".join(map(str, value)) if isinstance(value, list | tuple) else value)
            recorded = {_RENAMED.get(str(name), str(name)): str(text) for name, text in texts.items()}
            found = recorded | {name: found[name] for name in ("judge", "judge_version", "verbatim")}
        return {name: found[name] for name in (*SETTINGS, *found) if found.get(name)}

    @property
    def cautions(self) -> list[str]:
        """The one list that the page, the terminal and the notebooks show."""
        found = [] if self.is_attack else cautions(self.summary.assign(model=self.name))
        return found + [f"{self.name}: {text}" if self.name else text for text in self._recorded_cautions()]

    def _recorded_cautions(self) -> list[str]:
        if (record := self.record) is None:
            return []
        absent = [kind for kind in record.perturbations if kind not in set(self.summary["perturbation"])]
        found = [f"{kind} has no trial, so nothing is known of it." for kind in absent]
        if record.failures and not self.is_attack:  # an attack's are in its finding
            found.append(failure_warning(record.failures, record.usage))
        for model, sources in record.usage.served_by.items() if record.usage else ():
            if len(sources) > 1:
                found.append(
                    f"The replies of {model} have several sources ({'; '.join(sources)}). Pin one: see docs/models.md."
                )
        return [*found, *record.warnings]
