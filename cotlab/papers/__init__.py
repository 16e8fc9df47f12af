"""Other people's released results, and the sizes of their models."""

from cotlab.papers.error_recovery import ANSWER_CUE, load_error_recovery
from cotlab.papers.labelled_solutions import LabelledSolution, detector_sets, load_bigbench_mistake, load_processbench
from cotlab.papers.release import with_runs
from cotlab.papers.sizes import SIZES, model_label, with_sizes

__all__ = [
    "ANSWER_CUE",
    "SIZES",
    "LabelledSolution",
    "detector_sets",
    "load_bigbench_mistake",
    "load_error_recovery",
    "load_processbench",
    "model_label",
    "with_runs",
    "with_sizes",
]
