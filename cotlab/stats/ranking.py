"""Whether the largest drop can be told from the others."""

import pandas as pd

from cotlab.stats.cells import labels_of
from cotlab.stats.paired import drop_inference
from cotlab.stats.slopes import Flips


def tied_for_largest(summary: pd.DataFrame) -> pd.DataFrame:
    """The row with the largest drop, and each row that the data do not tell from it. Every row must have a drop.

    The largest must beat every other row to stand alone, so the tests need no adjustment. They are paired by cluster
    where the summary still carries its pairs. Otherwise two drops differ only if their intervals do not meet.
    """
    flips = summary.attrs.get("flips")
    known = flips.pairs if isinstance(flips, Flips) else {}
    pairs = [known.get(frozenset(labels.items())) for labels in labels_of(summary).to_dict("records")]
    top = int(summary["drop"].argmax())

    def is_smaller(row: int) -> bool:
        larger, smaller = pairs[top], pairs[row]
        if larger is None or smaller is None:
            return bool(summary["drop_high"].iloc[row] < summary["drop_low"].iloc[top])
        one = larger.groupby("cluster")["drop_least"].agg(["mean", "size"])
        other = smaller.groupby("cluster")["drop_most"].agg(["mean", "size"])
        one, other = one.align(other, join="inner")
        sizes = one["size"].clip(upper=other["size"])
        net = (one["mean"] - other["mean"]) * sizes
        return bool(drop_inference(net, net, sizes, bound=2).low > 0)

    return summary[[not is_smaller(row) for row in range(len(summary))]]
