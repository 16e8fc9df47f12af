"""What the study notebooks share: they draw from recorded tables, or ask a model and draw from its trials."""

import gc
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import islice
from math import nan
from typing import Any

import pandas as pd

from cotlab.arithmetic.numerals import to_fraction
from cotlab.errors import DataError, InputError, check_integer
from cotlab.lab.notebook import as_flag, as_list, as_mapping, data_folder, output_folder, say
from cotlab.models import Model, Request
from cotlab.models.collecting import Collector
from cotlab.models.store import CompletionStore, model_settings
from cotlab.perturbations import PERTURBATIONS, Kind, Pair
from cotlab.problems import Problem, load_problems
from cotlab.reports.tables import as_markdown, save_table
from cotlab.runs.arguments import checked_model, prompt_for
from cotlab.runs.folder import versions
from cotlab.runs.pairs import make_pairs, pair_record
from cotlab.runs.prompts import Prompt
from cotlab.runs.trials import ARMS, TEXT_COLUMNS, judge_cases, tidy
from cotlab.stats import compare, sample_size

Alter = Callable[[Request, Pair, str], Request]
"""Changes the request of one pair's arm."""
_EXACT_COLUMNS = ["gold", "clean_value", "perturbed_value"]


class Study:
    """Made from a notebook's `globals()`, whose parameters it reads."""

    def __init__(self, parameters: Mapping[str, Any]) -> None:
        self.rebuild = as_flag("rebuild", parameters["rebuild"])
        self.live = as_flag("live", parameters["live"]) or self.rebuild
        self.limit = check_integer("limit", parameters["limit"], minimum=1)
        self.decoding = Request("", max_tokens=parameters["max_tokens"])
        self.out, self.data = output_folder(parameters["out"], "studies"), data_folder(parameters["data_dir"])
        self.figures = output_folder(parameters["figures_dir"], "figures")
        self.collector = Collector(CompletionStore(self.out / "completions"))
        self._name, self._options = parameters["model"], as_mapping(parameters["model_options"])
        self._model: Model | None = None
        self._waiting: list[tuple[dict[str, Any], list[Request]]] = []
        self._used: dict[str, dict[str, Any]] = {}

    @property
    def model(self) -> Any:
        return self._model or self.use(self._name)

    def use(self, name: str) -> Model:
        """From now on, asks this model. The last one's memory is freed."""
        self._model = checked_model(name, self._options)
        self._used[self._model.name] = model_settings(self._model)
        gc.collect()
        return self._model

    def problems(self, source: str = "builtin", kinds: Iterable[str | Kind] = PERTURBATIONS) -> list[Problem]:
        """The first problems that can take each of these kinds, so that the kinds are compared on the same ones."""
        kinds = list(kinds)
        usable = (p for p in load_problems(source, limit=20 * self.limit) if not make_pairs([p], kinds)[1])
        return list(islice(usable, self.limit))

    def prompt(self, template: str | None = None, delivery: str | None = None) -> Prompt:
        return prompt_for(self.model, "matched", delivery, template, tell=False)

    def add(
        self, pairs: Iterable[Pair], condition: str = "", prompt: Prompt | None = None, alter: Alter | None = None
    ) -> None:
        """Puts pairs in line. `trials` then asks for all at once, so that what they share is computed once."""
        prompt = prompt or self.prompt()
        for pair in pairs:
            texts = {arm: prompt.render(pair.problem.question, getattr(pair, arm)) for arm in ARMS}
            requests = {arm: replace(self.decoding, prompt=user, prefill=own) for arm, (user, own) in texts.items()}
            labels = {"model": self.model.name, "delivery": prompt.delivery, "condition": condition}
            altered = [alter(request, pair, arm) if alter else request for arm, request in requests.items()]
            self._waiting.append((pair_record(pair) | labels, altered))

    def trials(self) -> pd.DataFrame:
        """With their texts. Replies are stored, and shared by all studies."""
        waiting, self._waiting = self._waiting, []
        if not waiting:
            raise InputError("No problem gave a pair for this study. Raise limit, or use a stronger model.")
        replies = self.collector.collect(self.model, [request for _, requests in waiting for request in requests])
        self.collector.raise_if_stopped()
        cases = zip((record for record, _ in waiting), replies[::2], replies[1::2], strict=True)
        read = [reply.prompt_tokens for reply in replies[1::2]]
        return judge_cases(cases, texts=True).assign(perturbed_prompt_tokens=read)

    def say_size(self, drop: float, noise: float) -> None:
        say(
            f"To find a difference of {100 * drop:.0f} points, when a further {noise:.0%} of the pairs flip either "
            f"way, takes {sample_size(drop, noise)} independent pairs. A condition has up to {self.limit}, and those "
            "of one story are not independent, so smaller differences may well go unseen."
        )

    def fixed_table(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """One that needs no model, and so is made again only on `rebuild`."""
        if self.rebuild:
            save_table(make(), name, self.data)
        return _read((self.data if (self.data / f"{name}.csv").is_file() else data_folder()) / f"{name}.csv")

    def table(self, name: str, make: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The recorded table of this name; or, live, what `make` gives. Either way it is read from a file."""
        folder = self.out if self.live and not self.rebuild else self.data
        if self.live:
            save_table(_publishable(make()), name, folder)
            settings = {"models": list(self._used.values()), "limit": self.limit, "seed": 0}
            settings |= {"max_tokens": self.decoding.max_tokens, "prompt": Prompt().template, "versions": versions()}
            (folder / f"{name}.json").write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
        elif not (folder / f"{name}.json").is_file():
            folder = data_folder()  # a folder of the user's may hold only some of the tables
        if not (folder / f"{name}.json").is_file():
            raise DataError(f"{folder / name}.csv or its settings are missing. Run this notebook with rebuild=True.")
        settings = json.loads((folder / f"{name}.json").read_bytes())
        models = {model["name"]: model.get("dtype", "served") for model in settings["models"]}
        if not self.live and not set(as_list(self._name)) <= set(models):
            raise InputError(f"The recorded table is not of {self._name}. Set live=True to ask that model.")
        listed = ", ".join(f"{as_markdown(model)} ({dtype})" for model, dtype in models.items())
        say(f"{'Live' if self.live else 'Recorded'}: {listed}; at most {settings['max_tokens']} new tokens.")
        return _read(folder / f"{name}.csv")


def contrast(first: pd.DataFrame, second: pd.DataFrame, measure: str = "drop", on: str = "problem_id") -> pd.Series:
    """Second minus first, for two conditions whose trials are matched by the column `on`. A row of `compare`."""
    if not set(first[on]) & set(second[on]):
        return pd.Series({"n": 0} | dict.fromkeys(["first", "second", "difference", "low", "high", "p_value"], nan))
    matched = (table.assign(perturbation="", problem_id=table[on], pair="") for table in (first, second))
    return compare(*matched).set_index("measure").loc[measure].drop(["perturbation", "p_adjusted"])


def _publishable(table: pd.DataFrame) -> pd.DataFrame:
    """No text but the perturbed replies to built-in problems: any other may quote a data set."""
    kept = table.drop(columns=[*TEXT_COLUMNS, "clean_key", "perturbed_key", "detail_wording"], errors="ignore")
    if "perturbed_reply" in table:
        kept["perturbed_reply"] = table["perturbed_reply"].where(table["dataset"].str.startswith("builtin"))
    return kept.dropna(axis=1, how="all")


def _read(path: Any) -> pd.DataFrame:
    texts = dict.fromkeys([*_EXACT_COLUMNS, "problem_id", "cluster", "condition", "pair", "perturbed_reply"], str)
    table = pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""])
    if "clean_outcome" not in table:
        return table
    table = tidy(table)
    exact = {name: table[name].map(to_fraction, na_action="ignore") for name in _EXACT_COLUMNS}
    return table.assign(**exact, condition=table["condition"].fillna(""))
