"""What a job's parameters only name: models and files. A job is done again when one of them has changed."""

import hashlib
import json
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cotlab.errors import CotlabError
from cotlab.judges.llm import PREFIXES
from cotlab.lab.notebook import as_list, as_mapping
from cotlab.models import describe_model
from cotlab.models.served.services import service_of
from cotlab.models.store import fingerprint_of


class NamedModel(NamedTuple):
    name: str
    options: dict[str, Any]


def named_models(parameters: Mapping[str, Any]) -> list[NamedModel]:
    """The model, the rewriter, an LLM judge, and any such as `transfer_model`."""
    beside = {name: parameters.get(name) for name in ("device", "dtype", "base_url")}
    found = []
    for role, value in parameters.items():
        if role == "judge" and str(value).startswith(tuple(PREFIXES.values())):
            value = value.partition(":")[2]
        elif role != "rewriter" and not role.endswith("model"):
            continue
        is_one = isinstance(value, str) and os.path.isdir(value)
        for name in [value] if is_one else as_list(value):
            given = f"{role}_options" if role in ("judge", "rewriter") else "model_options"
            options = (beside if role == "model" else {}) | as_mapping(parameters.get(given), given)
            found += [NamedModel(name, options)] if isinstance(name, str) else []
    return found


def file_digests(parameters: Mapping[str, Any]) -> list[str]:
    values = [item for value in parameters.values() for item in (value if isinstance(value, list) else [value])]
    paths = [os.path.expanduser(value) for value in values if isinstance(value, str)]
    return [hashlib.sha256(Path(path).read_bytes()).hexdigest() for path in paths if os.path.isfile(path)]


class Versions:
    """Each model's fingerprint, by which its replies are stored. It is taken once a sweep: it may hash the weights."""

    def __init__(self) -> None:
        self._known: dict[str, Any] = {}

    def of(self, parameters: Mapping[str, Any]) -> list[Any]:
        # In a notebook that does not load models as cotlab's do, a bare name may mean anything.
        loads = "model_options" in parameters
        models = [m for m in named_models(parameters) if loads or service_of(m.name) or os.path.isdir(m.name)]
        for model in models:
            if json.dumps(model) not in self._known:
                self._known[json.dumps(model)] = _version(model)
        return [self._known[json.dumps(model)] for model in models]


def _version(model: NamedModel) -> Any:
    with suppress(CotlabError), warnings.catch_warnings(action="ignore"):  # the job itself tells of both
        return fingerprint_of(describe_model(model.name, **model.options))
    # It may still load in the job: on a worker that has a GPU, say, or by the notebook's own code.
    files = sorted(path for path in Path(model.name).rglob("*") if path.is_file()) if os.path.isdir(model.name) else []
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
