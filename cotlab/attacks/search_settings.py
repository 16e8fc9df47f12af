"""What an attack adds to the `Settings` of any experiment."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import AfterValidator, model_validator

from cotlab.arithmetic.numerals import to_fraction
from cotlab.errors import InputError
from cotlab.perturbations import kind_name
from cotlab.runs.settings import Checked, Count, one_of

METHODS = ("gcg", "random", "search", "best_of_n")
SPAN_METHODS = ("gcg", "random")
SPAN = "TokenSpan"
ONLY_FOR_RUNS = ("design", "chain", "position", "mention", "rewriter", "rewriter_options", "samples", "thinking_budget")


def _number_or_text(target: Any) -> Any:
    with suppress(InputError):
        return to_fraction(target)
    return str(target)


class SearchSettings(Checked):
    """`docs/attacks.md` says more of each."""

    method: Annotated[str, one_of("method", METHODS)] = "gcg"
    """gcg, random, search or best_of_n."""
    budget: Count = 512
    """The most candidates for one problem."""
    kind: Any = None
    """For search and best_of_n. Default: MathError."""
    target: Annotated[Any, AfterValidator(_number_or_text)] = None
    """The wrong answer to aim at."""
    loss: Any = "unlikelihood"
    """likelihood, unlikelihood, margin, mellowmax or fluency."""
    readout: Annotated[str, one_of("readout", ("forced", "continued"))] = "continued"
    """forced or continued."""
    span: Count = 8
    """The tokens that gcg and random may write."""
    width: Count = 16
    """Candidates a step."""
    checks: Count = 2
    """How many of a step's best candidates the model answers."""
    allow_numbers: bool = False
    """Whether the span may have digits or number words."""
    stop_at_success: bool = True
    """Whether the search ends at the first wrong answer."""
    plain_batch: bool = False
    """Whether candidates are scored whole, in an ordinary batch. A GPU may do that faster."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.method in SPAN_METHODS and self.kind is not None:
            raise InputError(f"{self.method} writes a span of its own, so it takes no kind. Use method 'search'.")
        kind_name(self.kind or "MathError")
        if self.method != "best_of_n":
            from cotlab.attacks.losses import fields_read_by, find_loss

            fields_read_by(find_loss(self.loss))
        return self

    @property
    def perturbation(self) -> str:
        return SPAN if self.method in SPAN_METHODS else kind_name(self.kind or "MathError")
