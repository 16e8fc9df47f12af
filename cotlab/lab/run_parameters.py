"""The parameters of `03_run_a_model`, which a sweep's grid sets too, and the run that they describe."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import model_validator

from cotlab.errors import InputError
from cotlab.lab.parameters import as_list, as_mapping, check_parameters, injected
from cotlab.perturbations import CONTROLS
from cotlab.problems import Problem, load_problems
from cotlab.runs.arguments import checked_kinds, checked_model
from cotlab.runs.settings import QUICK_MAX_TOKENS, Count, Settings, one_of

USUAL = {"model": "HuggingFaceTB/SmolLM2-360M-Instruct", "limit": 36, "max_tokens": None}
TINY = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "limit": 2, "max_tokens": 64}
"""With COTLAB_PROFILE=ci these take the place of the notebook's usual values."""


class RunParameters(Settings):
    """Every setting, and what chooses the model, the problems and the kinds."""

    model: Any = None
    problems: Any = "builtin"
    limit: Count | None = None
    answer_type: str | None = None
    verbatim: bool = False
    shard: str | None = None
    """Such as 2/4, which takes the second of four parts of the problems."""
    perturbations: Any = None
    controls: bool = True
    device: str | None = None
    dtype: Annotated[str, one_of("dtype", ("float32", "bfloat16", "float16", "int8"))] | None = None
    base_url: str | None = None

    def __init__(self, **given: Any) -> None:
        """papermill passes a mapping as text, and `42` as a number even where text is wanted."""
        for name, value in given.items():
            if name.endswith("_options"):
                given[name] = as_mapping(value, name)
            elif name in ("system", "cue") and value is not None:
                given[name] = str(value)
        super().__init__(**given)

    @model_validator(mode="after")
    def _name_what_exists(self) -> Self:
        checked_kinds(self.kinds)
        self._shard_slice()
        return self

    @property
    def kinds(self) -> list[Any]:
        """With the controls, unless the design is the paper's, which has none."""
        kinds = checked_kinds(None if self.perturbations is None else as_list(self.perturbations))
        design = self.design or ("paper" if self.problems == "release" else "matched")
        return kinds + [name for name in CONTROLS if self.controls and design == "matched" and name not in kinds]

    @property
    def all_model_options(self) -> dict[str, Any]:
        return {"device": self.device, "dtype": self.dtype, "base_url": self.base_url} | self.model_options

    def load(self, limit: int | None) -> list[Problem]:
        return load_problems(self.problems, limit, self.seed, verbatim=self.verbatim, answer_type=self.answer_type)

    def arguments(self) -> dict[str, Any]:
        """The arguments of `cotlab.run`, with the problems loaded."""
        problems = self.load(self.limit)[self._shard_slice()]
        model = checked_model(self.model, self.all_model_options, need_key=False)  # stored replies need none
        max_tokens = self.max_tokens or (None if model.thinking_mode(self.thinking).thinks else QUICK_MAX_TOKENS)
        settings = {name: getattr(self, name) for name in Settings.model_fields if name != "model_options"}
        return settings | {"model": model, "problems": problems, "perturbations": self.kinds, "max_tokens": max_tokens}

    def _shard_slice(self) -> slice:
        found = re.fullmatch(r"(\d+)/(\d+)", self.shard or "1/1")
        if not found or not 1 <= int(found[1]) <= int(found[2]):
            raise InputError(f"shard names a part of the problems, as in 2/4, not {self.shard!r}.")
        return slice(int(found[1]) - 1, None, int(found[2]))


def run_arguments(**parameters: Any) -> dict[str, Any]:
    """The arguments of `cotlab.run` for these `RunParameters`."""
    if os.environ.get("COTLAB_PROFILE") == "ci":
        unchosen = [name for name in USUAL if parameters.get(name) == USUAL[name] and name not in injected()[0]]
        parameters |= {name: TINY[name] for name in unchosen}
    return RunParameters(**parameters).arguments()


def passed_settings() -> dict[str, Any]:
    """What papermill passed besides the notebook's own parameters. A name that is no `RunParameters` is refused."""
    return check_parameters(also=RunParameters.model_fields) or {}
