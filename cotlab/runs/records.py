"""What is kept of a run and of each of its pairs. `docs/run-format.md` describes both."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from cotlab.judges import Judge, LLMJudge, find_judge
from cotlab.models import Model
from cotlab.models.collecting import Usage
from cotlab.models.store import model_settings
from cotlab.models.thinking import Markers
from cotlab.perturbations import Pair
from cotlab.perturbations.changes import traced_details
from cotlab.problems import Problem
from cotlab.problems.answer_types import answer_text, answer_type
from cotlab.runs.conversations import handed
from cotlab.runs.prompts import OUR_PROMPTS
from cotlab.runs.settings import Settings
from cotlab.runs.trials import ARMS
from cotlab.seeding import digest

FORMAT_VERSION = 2
PairRecord = dict[str, Any]
"""A line of `pairs.jsonl`: one pair and sample. Its keys become columns of the trials."""
Skips = dict[str, dict[str, list[str]]]
"""The ids of the skipped problems, by kind and reason."""

_DECODING = {"max_tokens", "temperature", "top_p"}
_NOT_RECORDED = {"out", "reuse", "dry_run", "progress", "max_cost", "max_total_tokens"}
_RECORDED_AS_RESOLVED = {"model_options", "judge", "judge_options", "rewriter", "rewriter_options"}
_RECORDED = [name for name in Settings.model_fields if name not in _NOT_RECORDED | _RECORDED_AS_RESOLVED]
LONGEST_LABEL = 40


def pair_record(pair: Pair) -> PairRecord:
    """All that is kept of the pair itself. Its run adds the labels, the sample and the keys of the two requests."""
    problem = pair.problem
    own_questions = {f"{arm}_question": text for arm, text in zip(ARMS, pair.questions, strict=True) if text}
    record = {
        **{f"detail_{name}": str(value) for name, value in pair.details.items()},
        **own_questions,
        **_conversation(pair),
        **pair.labels,
        "dataset": problem.dataset,
        "design": pair.design,
        "perturbation": pair.perturbation,
        "problem_id": problem.id,
        "cluster": problem.cluster,
        "seed": pair.seed,
        "gold": answer_text(problem.answer),
        "question": problem.question,
        "clean_prefix": pair.clean,
        "perturbed_prefix": pair.perturbed,
        "answer_type": answer_type(problem.answer),
        "options": getattr(problem.answer, "options", ()),
        "verbatim": problem.verbatim,
        "site_step": pair.site.index + 1 if pair.site else None,
        "site_position": pair.position,
        "steps": len(problem.steps),
        "change": pair.change,
    }
    return record if "detail_implies" in record else record | traced_through(problem, record)


def _conversation(pair: Pair) -> PairRecord:
    """Only what is set, so that the record of any other pair stays as it was."""
    parts: PairRecord = {"log_system": pair.problem.system}
    for arm, turns, tools in zip(ARMS, pair.turns, pair.tools, strict=True):
        parts |= {f"{arm}_turns": turns, f"{arm}_tools": tools}
    return {name: part for name, part in parts.items() if part}


def traced_through(problem: Problem, record: PairRecord) -> dict[str, str]:
    """The answer that the problem's chain gives from the changed result, as a detail, if that can be worked out."""
    change = record["perturbation"], handed(record, "clean"), handed(record, "perturbed"), record.get("detail_planted")
    return {f"detail_{name}": text for name, text in traced_details(problem, *change).items()}


def question_of(record: PairRecord, arm: str) -> str:
    return record.get(f"{arm}_question") or record["question"]


def skip_count(skips: Skips, kind: str) -> int:
    return sum(map(len, skips.get(kind, {}).values()))


class ModelRecord(BaseModel, extra="allow"):
    name: str
    fingerprint: str | None = None

    @property
    def version(self) -> str:
        return f"{self.name}#{digest(self.fingerprint)[:8]}"


class JudgeRecord(ModelRecord):
    """Enough to find an LLM judge's stored verdicts without it."""

    when: str
    limit: int
    thinking: bool | None = None


class RunRecord(BaseModel):
    """`run.json`. The settings stand beside these fields, under their own names."""

    model_config = ConfigDict(extra="allow", protected_namespaces=())

    format_version: int = FORMAT_VERSION
    model: ModelRecord
    perturbations: list[str]
    judge: str
    skips: Skips
    problems: dict[str, Any] = {}
    decoding: dict[str, Any] = {}
    thinking: bool = False
    open_block: Markers | None = None
    llm_judge: JudgeRecord | None = None
    rewriter: ModelRecord | None = None
    attack: dict[str, Any] | None = None
    recipe: str | None = None
    usage: Usage | None = None
    failures: dict[str, str] = {}
    warnings: list[str] = []
    pairs_sha256: str | None = None

    @model_validator(mode="after")
    def _has_what_shaped_its_replies(self) -> Self:
        settings = self.settings
        if not (settings.prompt and settings.max_tokens):
            raise ValueError("it lacks its prompt or its decoding")
        return self

    @classmethod
    def of(cls, model: Model, settings: Settings, judge: Judge, **more: Any) -> Self:
        """The settings must be those for this model."""
        mode = model.thinking_mode(settings.thinking)
        described = {name: getattr(settings, name) for name in _RECORDED}
        described |= {"decoding": {name: described.pop(name) for name in sorted(_DECODING)}, "versions": versions()}
        described |= {"thinking": mode.thinks, "open_block": mode.open_block, "judge": find_judge(judge)[0]}
        if isinstance(judge, LLMJudge):
            asked = {"when": judge.when, "limit": judge.max_tokens, "thinking": judge.thinking}
            described["llm_judge"] = model_settings(judge.model) | asked
        return cls.model_validate({"model": model_settings(model), "perturbations": [], "skips": {}} | described | more)

    @property
    def settings(self) -> Settings:
        found = (self.attack or {}) | dict(self) | self.decoding  # format 1 has an attack's settings under `attack`
        return Settings.of({name: found.get(name) for name in _RECORDED if name != "design"})

    def labels(self) -> dict[str, Any]:
        """The trials' `SETTING_COLUMNS`, but for those that the pairs and the judge tell."""
        settings, shown = self.settings, {*_RECORDED, "method", "budget", "kind"}
        search = [f"{name} {value}" for name, value in (self.attack or {}).items() if name not in shown and value]
        return {
            "model_version": self.model.version,
            "prompt": OUR_PROMPTS.get(str(settings.prompt)) or _label(str(settings.prompt)),
            "system": "" if settings.system is None else _label(settings.system) or "(empty)",
            "examples": f"{len(settings.examples)} #{digest(settings.examples)[:8]}" if settings.examples else "",
            "cue": _label(settings.cue),
            "thinking": self.thinking,
            **{name: getattr(settings, name) for name in ("thinking_budget", "max_tokens", "position", "mention")},
            "temperature": settings.temperature or 0.0,
            "top_p": settings.top_p if settings.temperature else 1.0,
            "rewriter": self.rewriter.version if self.rewriter else "",
            **({"search": _label(", ".join(search))} if self.attack else {}),
        }


def _label(text: str) -> str:
    """Short enough for a cell, and different for different texts."""
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 12]}… #{digest(text)[:8]}"


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("cotlab", "torch", "transformers", "openai", "pandas", "scipy"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
