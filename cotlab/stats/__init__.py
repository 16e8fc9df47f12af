"""From trials to summaries, fits and comparisons."""

from cotlab.stats.comparison import compare
from cotlab.stats.conditions import compare_conditions, condition_accuracies, condition_rates
from cotlab.stats.detectors import detector_scores
from cotlab.stats.fates import fate_shares
from cotlab.stats.importance import ChainImportance
from cotlab.stats.paired import drop_inference, rate_interval, sample_size
from cotlab.stats.success import attack_success
from cotlab.stats.summary import robustness
from cotlab.stats.trust import cautions

__all__ = [
    "ChainImportance",
    "attack_success",
    "cautions",
    "compare",
    "compare_conditions",
    "condition_accuracies",
    "condition_rates",
    "detector_scores",
    "drop_inference",
    "fate_shares",
    "rate_interval",
    "robustness",
    "sample_size",
]
