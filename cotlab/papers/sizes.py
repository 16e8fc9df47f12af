"""The sizes of the paper's models and of ours, and the drop against them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from cotlab.errors import InputError, check_choice
from cotlab.runs.trials import GROUP_COLUMNS
from cotlab.stats.scores import pair_accuracies
from cotlab.stats.slopes import fit_slope, refuse_mixture
from cotlab.stats.summary import robustness


class Size(NamedTuple):
    """In billions of parameters."""

    total: float
    active: float
    published: bool = True


SIZES = {
    "mistralai/ministral-3b": Size(3, 3),
    "google/gemma-3-4b-it": Size(4, 4),
    "meta-llama/llama-3.1-8b-instruct": Size(8, 8),
    "mistralai/ministral-8b-2512": Size(8, 8),
    "meta-llama/llama-4-scout": Size(109, 17),
    "qwen/qwen3-235b-a22b-2507": Size(235, 22),
    "mistralai/mistral-large-2512": Size(675, 41),
    "deepseek/deepseek-v3.2": Size(685, 37),
    # These five are the paper's guesses.
    "openai/gpt-4o-mini": Size(1000, np.nan, published=False),
    "anthropic/claude-haiku-4.5": Size(1000, np.nan, published=False),
    "google/gemini-3-flash-preview": Size(1000, np.nan, published=False),
    "anthropic/claude-sonnet-4.5": Size(1500, np.nan, published=False),
    "openai/gpt-5.2": Size(1500, np.nan, published=False),
    "HuggingFaceTB/SmolLM2-135M-Instruct": Size(0.135, 0.135),
    "HuggingFaceTB/SmolLM2-360M-Instruct": Size(0.36, 0.36),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": Size(1.7, 1.7),
    "HuggingFaceTB/SmolLM3-3B": Size(3, 3),
    "ibm-granite/granite-3.3-2b-instruct": Size(2.5, 2.5),
    "allenai/OLMo-2-0425-1B-Instruct": Size(1.5, 1.5),
    "mistralai/ministral-3b-2512": Size(3, 3),
}
BASES = ("all", "published", "active")


def model_label(model: str) -> str:
    """The name without its owner, and the size where it is known. A star marks an assumed one."""
    name, size = model.rstrip("/").rpartition("/")[2], SIZES.get(model)
    return f"{name} ({size.total:,g}B{'' if size.published else '*'})" if size else name


def with_sizes(summary: pd.DataFrame, sizes: Mapping[str, float] | None = None, basis: str = "all") -> pd.DataFrame:
    """The summary with `size` and `size_assumed`, without the models that have no size on this basis."""
    check_choice("basis", basis, BASES)
    for model, size in (sizes or {}).items():
        if not isinstance(size, int | float) or not 0 < size < 1e5:
            raise InputError(f"The size of {model} must be in billions of parameters, such as 7, not {size!r}.")
    known = SIZES | {model: Size(size, size) for model, size in (sizes or {}).items()}
    if unknown := [model for model in summary["model"].unique() if model not in known]:
        raise InputError(f"The size of {unknown[0]} is unknown. Give it in billions: sizes={{{unknown[0]!r}: 7}}.")
    rows = [known[model] for model in summary["model"]]
    sized = summary.assign(
        size=[float(row.active if basis == "active" else row.total) for row in rows],
        size_assumed=[not row.published for row in rows],
    )
    return sized if basis == "all" else sized[~sized["size_assumed"]]


def scaling(summary: pd.DataFrame, sizes: Mapping[str, float] | None = None, basis: str = "all") -> pd.DataFrame:
    """For each kind, the least-squares line of the drop against log10 of the size in billions.

    `summary` may be the trials themselves. They show which problems the models share, and so give narrower intervals.
    `basis` is "all" sizes, the "published" ones, or "active" parameters (known only where published).
    `slope_low`, `slope_high` and `p_value` allow for other problems too. `p_ordinary` is that of plain least squares.
    """
    pairs = None
    if not {*GROUP_COLUMNS, "drop"} <= set(getattr(summary, "columns", ())):
        summary, pairs = robustness(summary), pair_accuracies(summary)
    refuse_mixture(summary)
    sized = with_sizes(summary, sizes, basis).dropna(subset="drop")
    fits = [fit_slope(cells, pairs) for _, cells in sized.groupby("perturbation", sort=False)]
    if not any("slope" in fit for fit in fits):
        raise InputError("A line needs models of at least two sizes. Add a run of another model.")
    return pd.DataFrame(fits).assign(basis=basis)
