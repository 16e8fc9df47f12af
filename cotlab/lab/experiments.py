"""The calls that a user starts with: each goes the whole way, to a report or to the viewer."""

from os import PathLike

import pandas as pd

from cotlab.errors import InputError
from cotlab.judges import Judge
from cotlab.papers.release import load_release
from cotlab.reports.viewer import CaseViewer
from cotlab.runs.folder import load_run


def view_cases(source: str | PathLike[str] | pd.DataFrame, judge: str | Judge | None = None) -> CaseViewer:
    """Browses a run folder, "release", or trials that were loaded with `texts=True`."""
    if not isinstance(source, pd.DataFrame):
        is_release = source == "release"
        source = load_release(judge or "audited", texts=True) if is_release else load_run(source, judge, texts=True)
    if "clean_reply" not in source:
        raise InputError(
            "These trials have no texts. Pass the run's folder or 'release', or load them with texts=True."
        )
    return CaseViewer(source)
