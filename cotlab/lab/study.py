"""What the study notebooks share: they draw from recorded tables, or ask a model and draw from its trials."""

import gc
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd

from cotlab.attacks.many import attack_each
from cotlab.attacks.search_settings import Search
from cotlab.errors import InputError, ModelError, check_choice, check_integer
from cotlab.judges import find_judge
from cotlab.lab.notebook import data_folder, end_dry_run, folder_for, output_folder, recorded_file, say
from cotlab.lab.parameters import (
    NEEDED_BY_A_STUDY,
    SETTINGS_OF_A_STUDY,
    STUDY,
    as_flag,
    as_list,
    require,
    settings_from,
)
from cotlab.lab.places import tell_output
from cotlab.models import Model, Request
from cotlab.models.collecting import Collector
from cotlab.models.store import CompletionStore, model_settings
from cotlab.models.thinking import mode_of
from cotlab.perturbations import PERTURBATIONS, Kind, Pair
from cotlab.problems import Problem, load_problems
from cotlab.reports.tables import as_markdown, save_table
from cotlab.runs.arguments import checked_model
from cotlab.runs.ask import Attempt, Start, ask, plan
from cotlab.runs.experiment import Measured, as_judged, needs_table, plan_pairs
from cotlab.runs.own_chain import solve_unaided
from cotlab.runs.pairs import make_pairs
from cotlab.runs.prompts import Prompt
from cotlab.runs.records import PairRecord, RunRecord, versions
from cotlab.runs.settings import Settings
from cotlab.runs.trials import ARMS, TEXT_COLUMNS, read_trials, trials_table
from cotlab.stats import compare, sample_size

Alter = Callable[[Request, Pair, str], Request]
"""Changes the request of one pair's arm."""
_OF_A_CONDITION = "delivery system examples cue thinking max_tokens temperature top_p samples seed".split()
"""The settings that end in a request. Any other would be written in the trials and never applied."""


class Study:
    """Made from a notebook's `globals()`, whose parameters it reads. All its requests share one store and one limit.

    A notebook with several experiments names them as `parts`. Its parameter `part` says to which of them the other
    parameters apply, and the rest are shown as they were recorded.
    """

    def __init__(self, parameters: Mapping[str, Any], parts: Sequence[str] = ()) -> None:
        require(parameters, [*NEEDED_BY_A_STUDY, *(["part"] if parts else [])], STUDY)
        self.part = parameters["part"] if parts else None
        if parts:
            check_choice("part", parameters["part"], parts)
        self._parameters = parameters
        self.rebuild = as_flag("rebuild", parameters["rebuild"])
        self.out, self.data = folder_for(parameters["out"], "studies"), data_folder(parameters["data_dir"])
        self.settings = given = settings_from(parameters, SETTINGS_OF_A_STUDY).changed(out=self.out)
        self.live = as_flag("live", parameters["live"]) or self.rebuild or given.dry_run
        self.limit = check_integer("limit", parameters["limit"], minimum=1)
        self.figures = output_folder(parameters["figures_dir"], "figures")
        if self.live:
            output_folder(self.out, "studies")
        if self.rebuild:
            tell_output("The new recorded tables", self.data)
        store = CompletionStore(self.out / "completions")
        self.collector = Collector(store, True, given.max_cost, given.max_total_tokens, given.dry_run)
        self.judge_name, self.judge = find_judge(given.judge, given.judge_options)
        self._name = parameters["model"]
        self._model: Model | None = None
        self._waiting: list[tuple[list[PairRecord], list[Start], dict[str, Any]]] = []
        self._used: dict[str, dict[str, Any]] = {}

    @property
    def model(self) -> Any:
        return self._model or self.use(self._name)

    def use(self, name: str) -> Model:
        """From now on, asks this model. The last one's memory is freed."""
        self._model = checked_model(name, self.settings.model_options, need_key=not self.settings.dry_run)
        self._used[self._model.name] = model_settings(self._model)
        gc.collect()
        return self._model

    def varied(self, **changes: Any) -> Settings:
        """The study's settings for its model, with these changes."""
        return self.settings.changed(model_options={}, **changes).for_model(self.model)

    @property
    def decoding(self) -> Request:
        return self.varied().decoding

    @decoding.setter
    def decoding(self, request: Request) -> None:
        self.settings = self.settings.changed(**{n: v for n, v in vars(request).items() if n in _OF_A_CONDITION})

    def prompt(self, template: str | None = None, delivery: str | None = None) -> Prompt:
        return self.varied(prompt=template, delivery=delivery).wording

    def thinking_modes(self) -> dict[str, bool]:
        """The value of `thinking` for each mode that the model has, by its name."""
        modes = {}
        for name, thinking in (("thinking off", False), ("thinking on", True)):
            try:
                mode_of(self.model, thinking)
                modes[name] = thinking
            except ModelError as lacking:
                say(f"{name.capitalize()} is left out. {as_markdown(lacking)}")
        return modes

    def problems(self, source: str = "builtin", kinds: Iterable[str | Kind] = PERTURBATIONS) -> list[Problem]:
        """The first problems that can take each of these kinds, so that the kinds are compared on the same ones."""
        kinds = list(kinds)
        usable = (p for p in load_problems(source, limit=20 * self.limit) if not make_pairs([p], kinds)[1])
        return list(islice(usable, self.limit))

    def ask(self, starts: Sequence[Start | tuple[Problem, str]]) -> list[Attempt]:
        attempts = ask(self.model, starts, self.varied(), self.collector, self.judge)
        self.check_answered(starts)
        return attempts

    def own_chains(self, problems: Sequence[Problem], **changes: Any) -> list[Problem]:
        """Those that the model solves unaided, each with its solution as the chain."""
        solved, _ = solve_unaided(self.model, problems, self.varied(**changes), self.collector, self.judge)
        self.check_answered()
        return solved

    def attack(self, problems: Sequence[Problem], **search: Any) -> pd.DataFrame:
        """The trials of `attack_problems`, with their texts and with no control."""
        self.collector.progress = False  # the attack has a bar of its own
        measured = attack_each(self.model, problems, Search(**search), self.varied(), False, self.collector)
        self.collector.progress = True
        self.check_answered()
        return measured.trials if isinstance(measured, Measured) else end_dry_run(measured)

    def check_answered(self, starts: Sequence[Start | tuple[Problem, str]] = ()) -> None:
        """Stops at a limit; and, in a dry run, at the first replies that are not stored."""
        self.collector.raise_if_stopped()
        if self.settings.dry_run and self.collector.failures:
            end_dry_run(needs_table(self.collector, self.model, plan(self.model, starts[-1:], self.varied()), True))

    def add(
        self,
        pairs: Iterable[Pair],
        condition: str = "",
        prompt: str | None = None,
        alter: Alter | None = None,
        **changes: Any,
    ) -> None:
        """Puts pairs in line, with any changes to the settings. `trials` then asks for all at once."""
        for name in changes:
            check_choice("setting of a condition", name, _OF_A_CONDITION)
        settings, pairs = self.varied(condition=condition, prompt=prompt, **changes), list(pairs)
        arms = [Start(pair.problem, getattr(pair, arm)) for pair in pairs for arm in ARMS]
        if alter and pairs:
            usual = plan(self.model, arms, settings.changed(samples=1))
            own = [alter(start.request, pairs[i // 2], ARMS[i % 2]) for i, start in enumerate(usual) if start.request]
            arms = [start._replace(request=request) for start, request in zip(arms, own, strict=True)]
            for name in vars(own[0]).keys() & _OF_A_CONDITION:  # the trials say what all the requests were changed to
                if len(values := {getattr(request, name) for request in own}) == 1:
                    settings = settings.changed(**{name: values.pop()})
        if pairs:
            labels = RunRecord.of(self.model, settings, self.judge).labels()
            self._waiting.append((*plan_pairs(self.model, list(map(PairRecord.of, pairs)), arms, settings), labels))

    def trials(self) -> pd.DataFrame:
        """With their texts. Replies are stored, and shared by all studies."""
        waiting, self._waiting = self._waiting, []
        if not waiting:
            raise InputError("No problem gave a pair for this study. Raise limit, or use a stronger model.")
        attempts = self.ask([start for _, starts, _ in waiting for start in starts])
        arms = iter(as_judged(attempts))
        tables = [
            trials_table(pairs, list(islice(arms, 2 * len(pairs))), self.judge, labels) for pairs, _, labels in waiting
        ]
        read = [attempt.completion.prompt_tokens for attempt in attempts[1::2]]
        return pd.concat(tables, ignore_index=True).assign(perturbed_prompt_tokens=read)

    def say_size(self, drop: float, noise: float) -> None:
        own = f"A condition has up to {self.limit}, and those" if self.live else "Those"  # a recording has its own
        say(
            f"To find a difference of {100 * drop:.0f} points, when a further {noise:.0%} of the pairs flip either "
            f"way, takes {sample_size(drop, noise)} independent pairs. {own} "
            "of one story are not independent, so smaller differences may well go unseen."
        )

    def fixed_table(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """One that needs no model, and so is made again only on `rebuild`."""
        if self.rebuild and not self.settings.dry_run:
            save_table(make(), name, self.data)
        return read_trials(self._recorded(f"{name}.csv"))

    def table(
        self,
        name: str,
        make: Callable[[], pd.DataFrame],
        recorded_with: Mapping[str, Any] | None = None,
        part: str | None = None,
    ) -> pd.DataFrame:
        """The recorded table of this name; or, live, what `make` gives. Either way it is read from a file.

        `recorded_with` has the notebook's own parameters that shape the table, with their values in the recording.
        """
        own = dict(recorded_with or {})
        if part not in (None, self.part):
            return self._of_another_part(name, part)
        if self.live:
            table, path = _publishable(make()), (self.data if self.rebuild else self.out) / f"{name}.json"
            if self.settings.dry_run:
                end_dry_run(needs_table(self.collector, self.model, [], False))
            save_table(table, name, path.parent)
            used = {"models": list(self._used.values()), "limit": self.limit, "seed": 0, "judge": self.judge_name}
            used |= {"max_tokens": self.decoding.max_tokens, "prompt": Prompt().template, "versions": versions()}
            used |= {"parameters": {each: self._parameters[each] for each in own}} if own else {}
            path.write_text(json.dumps(used, indent=2, default=str) + "\n", encoding="utf-8")
        else:
            path = self._recorded(f"{name}.json")
        settings = json.loads(path.read_bytes())
        models = [model["name"] for model in settings["models"]]
        if not self.live and (others := [str(each) for each in as_list(self._name) if each not in models]):
            raise InputError(
                f"The recorded table is of {', '.join(models)}, not of {others[0]}. Set live=True to ask that model."
            )
        if not self.live and (self.judge_name != settings.get("judge", "audited") or self.settings.thinking):
            raise InputError("The recorded table was made with another judge, or with no thinking. Set live=True.")
        listed = _models_of(settings)
        if self.live:
            say(f"**Live:** {listed}; at most {settings['max_tokens']} new tokens.")
        else:
            sizes = {each: settings[each] for each in ("limit", "max_tokens")}
            self._say_recorded(listed, sizes | own | settings.get("parameters", {}))
        return read_trials(path.with_suffix(".csv"))

    def _of_another_part(self, name: str, part: str | None) -> pd.DataFrame:
        path = self._recorded(f"{name}.json")
        settings = json.loads(path.read_bytes())
        made_with = {each: settings[each] for each in ("limit", "max_tokens")} | settings.get("parameters", {})
        say(
            f"**Recorded:** {_models_of(settings)}, with {_listed(made_with)}. The parameters do not apply here. To "
            f"run this on `model`, set `part = {part!r}` and `live = True`."
        )
        return read_trials(path.with_suffix(".csv"))

    def _say_recorded(self, models: str, made_with: dict[str, Any]) -> None:
        say(
            f"**Recorded:** {models}, with {_listed(made_with)}. This is a recording, and no model was asked for it "
            "now. To run it live, set `live = True` in the parameters cell, and run that cell and those after it."
        )
        given = {name: self._parameters.get(name, value) for name, value in made_with.items()}
        if changed := {name: value for name, value in given.items() if str(value) != str(made_with[name])}:
            say(f"**Warning.** Your {_listed(changed)} has no effect on a recording. Set `live = True` to use it.")

    def _recorded(self, file: str) -> Path:
        """A folder of the user's may hold only some of the tables."""
        is_ours = not (self.data / file).is_file() and (data_folder() / file).is_file()
        return recorded_file(data_folder() if is_ours else self.data, file)


def contrast(first: pd.DataFrame, second: pd.DataFrame, measure: str = "drop", on: str = "problem_id") -> pd.Series:
    """Second minus first, for two conditions whose trials are matched by the column `on`. A row of `compare`."""
    if not set(first[on]) & set(second[on]):
        return pd.Series({"n": 0} | dict.fromkeys(["first", "second", "difference", "low", "high", "p_value"], nan))
    matched = (table.assign(perturbation="", problem_id=table[on], pair="") for table in (first, second))
    return compare(*matched).set_index("measure").loc[measure].drop(["perturbation", "p_adjusted"])


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"`{name} = {value!r}`" for name, value in values.items())


def _models_of(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{as_markdown(model['name'])} ({model.get('dtype', 'served')})" for model in settings["models"])


def _publishable(table: pd.DataFrame) -> pd.DataFrame:
    """No text but the perturbed replies to built-in problems: any other may quote a data set."""
    kept = table.drop(columns=[*TEXT_COLUMNS, "clean_key", "perturbed_key", "detail_wording"], errors="ignore")
    for column in ("perturbed_reply", "fate_evidence"):
        if column in table:
            kept[column] = table[column].where(table["dataset"].str.startswith("builtin"))
    return kept
