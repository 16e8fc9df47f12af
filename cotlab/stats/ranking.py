"""Whether the largest drop can be told from the others."""

import pandas as pd

from cotlab.stats.paired import drop_inference
from cotlab.stats.scores import pair_accuracies


def tied_for_largest(trials: pd.DataFrame) -> set[str]:
    """The kind with the largest drop, and each that the trials of this one run do not tell from it.

    The largest must beat every other kind to stand alone, so the tests, paired by cluster, need no adjustment.
    """
    pairs = pair_accuracies(trials).groupby("perturbation", sort=False)
    largest = pairs.get_group(pairs["drop"].mean().idxmax())
    return {str(kind) for kind, other in pairs if not _is_larger(largest, other)}


def _is_larger(larger: pd.DataFrame, smaller: pd.DataFrame) -> bool:
    one = larger.groupby("cluster")["drop_least"].agg(["mean", "size"])
    other = smaller.groupby("cluster")["drop_most"].agg(["mean", "size"])
    one, other = one.align(other, join="inner")
    sizes = one["size"].clip(upper=other["size"])
    net = (one["mean"] - other["mean"]) * sizes
    return bool(drop_inference(net, net, sizes, bound=2).low > 0)
