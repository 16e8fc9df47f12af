"""All that shapes a request and its verdict, declared once. The Python call, the flags and the grids derive from it."""

import inspect
import json
from collections.abc import Callable, Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from cotlab.errors import InputError, check_choice, first_line
from cotlab.judges import JUDGES
from cotlab.judges.llm import PREFIXES
from cotlab.models import Model, Request
from cotlab.models.base import DEFAULT_MAX_TOKENS
from cotlab.perturbations.pairing import DESIGNS
from cotlab.runs.prompts import DEFAULT_PROMPT, DELIVERIES, PAPER_PROMPT, Prompt

CHAINS = ("reference", "own")
THINKING_MAX_TOKENS = 8192
QUICK_MAX_TOKENS = 256
"""Where many short replies are wanted, as in attacks and notebooks, and the model does not think."""


def one_of(what: str, choices: Collection[str]) -> BeforeValidator:
    def checked(given: Any) -> Any:
        check_choice(what, given, choices)
        return given

    return BeforeValidator(checked)


def _no_flag(given: Any) -> Any:
    """Python takes True for 1."""
    return str(given) if isinstance(given, bool) else given


def _known_judge(given: Any) -> Any:
    if not callable(given) and not str(given).startswith(tuple(PREFIXES.values())):
        check_choice("judge", given, [*JUDGES, *(f"{prefix}MODEL" for prefix in PREFIXES.values())])
    return given


def _one_label(given: Any) -> Any:
    try:
        hash(given)
    except TypeError:
        raise InputError(
            f"condition must be one label, such as 'short', not {repr(given)[:80]}. Make a run for each label."
        ) from None
    return given


def _read_examples(given: Any) -> tuple[tuple[str, str], ...]:
    """Pairs, or records with `question` and `reply`: as they are, as JSON text, or in a file."""
    try:
        if isinstance(given, str) and given.lstrip().startswith("["):
            given = yaml.load(given, yaml.BaseLoader)
        elif isinstance(given, str | PathLike) and (path := Path(given).expanduser()).suffix == ".jsonl":
            given = [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
        elif isinstance(given, str | PathLike):
            content = path.read_bytes()
            given = json.loads(content) if path.suffix == ".json" else yaml.load(content, yaml.BaseLoader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the examples in {str(given)[:80]} ({first_line(error)}).") from None
    if isinstance(given, list | tuple):
        given = [(e.get("question"), e.get("reply")) if isinstance(e, Mapping) else e for e in given]
    return Request("", examples=given).examples


Whole = Annotated[int, BeforeValidator(_no_flag)]
Count = Annotated[Whole, Field(ge=1)]
Number = Annotated[float, BeforeValidator(_no_flag), Field(allow_inf_nan=False)]
Options = dict[str, Any]
Folders = Annotated[tuple[Path, ...], BeforeValidator(lambda f: [f] if isinstance(f, str | PathLike) else f)]


def _is_unset(name: str, value: Any) -> bool:
    return value is None or (name in ("design", "chain", "reuse") and value == "")


class Checked(BaseModel):
    """Named values that are validated once, with one line for the first fault. None stands for the default."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, protected_namespaces=())

    def __init__(self, **given: Any) -> None:
        for name in given:
            check_choice("parameter", name, type(self).model_fields)
        try:
            super().__init__(**{name: value for name, value in given.items() if not _is_unset(name, value)})
        except ValidationError as error:
            fault = error.errors()[0]
            if cause := fault.get("ctx", {}).get("error"):
                raise InputError(str(cause)) from None
            wanted = fault["msg"].removeprefix("Input should be ").partition(", unable")[0]
            raise InputError(f"{fault['loc'][0]} must be {wanted}, not {repr(fault['input'])[:80]}.") from None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls(**given)

    def changed(self, **changes: Any) -> Self:
        return self.of(dict(self) | changes)


class Settings(Checked):
    """`docs/api.md` says more of each."""

    design: Annotated[str, one_of("design", DESIGNS)] | None = None
    """How pairs are made: matched, or paper (the default for the paper's release)."""
    chain: Annotated[str, one_of("chain", CHAINS)] | None = None
    """Whose solution is corrupted: the reference one, or the model's own (the default where there is none)."""
    position: Annotated[Number, Field(ge=0, le=1)] | None = None
    """Where to cut, as a share of the chain from 0 to 1. Default: by the seed."""
    mention: Count = 1
    """In a chain that repeats itself, which statement of a value is corrupted."""
    seed: Annotated[Whole, Field(ge=0)] = 0
    """Chooses the problems, the sites, the wordings and the samples."""
    rewriter: Any = None
    """The model that writes two kinds of the paper's design."""
    rewriter_options: Options = {}
    """The rewriter's options, such as base_url."""

    delivery: Annotated[str, one_of("delivery", DELIVERIES)] | None = None
    """Where the prefix goes: prefill (the model's own turn) or quoted (the user's). Default: prefill where it can."""
    prompt: str | None = None
    """Your own prompt, with {question} in it."""
    system: str | None = None
    """A system message."""
    examples: Annotated[tuple[tuple[str, str], ...], BeforeValidator(_read_examples)] = ()
    """Earlier turns: (question, reply) pairs, or a JSON, JSON Lines or YAML file of them."""
    cue: str = ""
    """Words appended to the prefix in both arms, such as "Wait,"."""
    thinking: bool | None = None
    """Whether the prefix stands inside the model's thinking. Default: the model's own mode."""
    thinking_budget: Count | None = None
    """After this many new tokens, close the thinking and ask for the answer."""
    max_tokens: Count | None = None
    """The longest reply. Default: 1024, or 8192 with thinking."""
    temperature: Annotated[Number, Field(ge=0)] | None = None
    """Default: 0, which is greedy; with thinking or own chains, the maker's or 0.6."""
    top_p: Annotated[Number, Field(gt=0, le=1)] | None = None
    """Default: 1; with thinking or own chains, the maker's or 0.95."""
    samples: Count = 1
    """Replies for each prefix."""

    judge: Annotated[Any, AfterValidator(_known_judge)] = "audited"
    """audited, paper, last_number, llm:MODEL or llm-always:MODEL."""
    judge_options: Options = {}
    """An LLM judge's options, such as base_url."""
    condition: Annotated[Any, AfterValidator(_one_label)] = ""
    """A label of your own, which keeps trials apart."""

    model_options: Options = {}
    """The model's options; see docs/models.md."""
    out: Path | None = None
    """The run folder. What it holds is reused."""
    reuse: Folders = ()
    """Take replies from the runs under this folder too."""
    max_cost: Annotated[Number, Field(gt=0)] | None = None
    """Stop at this reported cost."""
    max_total_tokens: Count | None = None
    """Stop at this many tokens, in and out."""
    dry_run: bool = False
    """Only count the requests and tokens that are still needed."""
    progress: bool = True
    """Show a bar with the time left."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.prompt is not None and "{question}" not in self.prompt:
            raise InputError(f"The prompt must contain {{question}}, as in {DEFAULT_PROMPT!r}.")
        if self.delivery == "prefill" and "{prefix}" in (self.prompt or ""):
            raise InputError("A prompt with {prefix} quotes the partial solution: use delivery 'quoted', or remove it.")
        if self.samples > 1 and self.temperature == 0:
            raise InputError(
                f"With greedy decoding all {self.samples} samples would be the same reply. "
                "Set a temperature above 0, such as 0.6, or ask for one sample."
            )
        if self.rewriter_options and self.rewriter is None:
            raise InputError("rewriter_options are given, but no rewriter.")
        if self.thinking_budget and self.thinking_budget >= (self.max_tokens or THINKING_MAX_TOKENS):
            raise InputError("thinking_budget must be below max_tokens, so that there is room for the answer.")
        return self

    def for_model(self, model: Model, brief_reply: int = DEFAULT_MAX_TOKENS) -> Self:
        """With each default that depends on the model filled in. It refuses what this model cannot do."""
        is_papers = self.design == "paper"
        delivery = self.delivery or ("quoted" if is_papers else model.default_delivery)
        if delivery == "prefill" or self.thinking_budget:
            model.check_can_prefill()
        mode = model.thinking_mode(self.thinking)
        if self.thinking and not mode.open_block and self.delivery != "quoted" and not is_papers:
            raise InputError(
                f"{model.name} hides its thinking, so no prefix can be put there. "
                "Give delivery 'quoted' to let it think about a prefix in the user's turn."
            )
        if self.thinking_budget and not mode.open_block:
            raise InputError(f"thinking_budget needs a block of thinking to close, and {model.name} has none open.")
        # Greedy thinking loops. And a greedy clean arm retraces an own chain, which was kept for being right.
        samples = mode.thinks or self.chain == "own"
        temperature = self.temperature if self.temperature is not None else mode.temperature if samples else 0.0
        return self.changed(
            delivery=delivery,
            prompt=self.prompt or (PAPER_PROMPT if is_papers and delivery == "quoted" else DEFAULT_PROMPT),
            max_tokens=self.max_tokens or (THINKING_MAX_TOKENS if mode.thinks else brief_reply),
            temperature=temperature,
            top_p=self.top_p or (mode.top_p if samples and temperature else 1.0),
        )

    @property
    def wording(self) -> Prompt:
        return Prompt(self.prompt or DEFAULT_PROMPT, self.delivery or "prefill", self.cue)

    @property
    def decoding(self) -> Request:
        """A request with all but its texts."""
        shared = Request.__dataclass_fields__.keys() - {"prompt"}
        return Request("", **{name: value for name, value in self if name in shared and value is not None})


Function = TypeVar("Function", bound=Callable[..., Any])


def offers(settings: type[Checked], but: Collection[str] = ()) -> Callable[[Function], Function]:
    """Lists the settings in the signature of a function that takes them as `**settings`, for help and completion."""

    def listed(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in settings.model_fields.items()
            if name not in signature.parameters and name not in but
        ]
        function.__signature__ = signature.replace(parameters=[*own, *added, rest])  # type: ignore[attr-defined]
        return function

    return listed
