"""From trials to summaries and fits."""

from cotlab.stats.paired import detection_power, sample_size
from cotlab.stats.sizes import SIZES, scaling, with_sizes
from cotlab.stats.summary import cautions, robustness

__all__ = ["SIZES", "cautions", "detection_power", "robustness", "sample_size", "scaling", "with_sizes"]
