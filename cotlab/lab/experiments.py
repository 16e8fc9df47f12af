"""The calls that a user starts with: each goes the whole way, to a report or to the viewer."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cotlab.attacks.many import attack_each
from cotlab.attacks.search_settings import ONLY_FOR_RUNS, SearchSettings
from cotlab.attacks.victim import study_and_search
from cotlab.errors import CotlabWarning, InputError
from cotlab.judges import Judge
from cotlab.lab.places import show_report
from cotlab.models import Model
from cotlab.models.locking import locked
from cotlab.papers.release import load_release
from cotlab.perturbations import Pair
from cotlab.problems import Problem
from cotlab.reports.report import write_outputs
from cotlab.runs.arguments import Kinds, Problems, checked_kinds
from cotlab.runs.experiment import Measured, measure
from cotlab.runs.folder import RunFolder
from cotlab.runs.records import RunRecord
from cotlab.runs.settings import Settings, offers
from cotlab.runs.stored import load_run
from cotlab.runs.study import Study
from cotlab.runs.tabulating import judge_again
from cotlab.runs.trials import read_trials, without_texts

if TYPE_CHECKING:
    from cotlab.reports.viewer import CaseViewer


@offers(Settings)
def run(
    model: Model | str | Study,
    problems: Problems | Iterable[Pair] = "builtin",
    perturbations: Kinds = None,
    **settings: Any,
) -> pd.DataFrame:
    """Lets the model finish each problem from a clean and a perturbed prefix: a row for each pair and sample.

    Ready pairs may stand in place of the problems and the perturbations.

    The keywords are those of `Settings`. With `out`, replies are stored there as they arrive, and those already there
    are not asked for again. A dry run asks and writes nothing, and returns the requests and tokens still needed.
    """
    if perturbations is not None:  # before a model is loaded for nothing
        perturbations = checked_kinds(perturbations)
    with _noting_warnings() as warned:
        study = Study.of(model, **settings)
        chosen, replaces = study.settings, _has_report(study.settings)
        measured = measure(study, problems, perturbations, RunFolder(chosen.out) if chosen.out else None)
    if not isinstance(measured, Measured):
        return measured
    _report(measured, _completed(measured, measured.collector.failures, warned), chosen, replaces)
    return measured._replace(trials=without_texts(measured.trials)).finished()


@offers(SearchSettings)
@offers(Settings, but=ONLY_FOR_RUNS)
def attack_problems(
    model: Model | str | Study,
    problems: Iterable[Problem] | str | PathLike[str],
    method: str = "gcg",
    budget: int = 512,
    seed: int | None = None,
    *,
    control: bool = True,
    texts: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """Attacks each problem that the model gets right, and returns trials for `cotlab.attack_success`.

    The control is the same search, at the same budget, over harmless rewordings. With `out`, finished attacks are kept.
    A `Study` shares its folder with other experiments, so no run or report is written there, as with `study.run`.
    """
    with _noting_warnings() as warned:
        study, search = study_and_search(model, method=method, budget=budget, seed=seed, **settings)
        replaces = _has_report(study.settings)
        measured = attack_each(study, problems, search, control)
    if not isinstance(measured, Measured):
        return measured
    if not isinstance(model, Study):
        _report(measured, _completed(measured, measured.record.failures, warned), study.settings, replaces)
    measured.collector.raise_if_stopped()
    return measured.trials if texts else without_texts(measured.trials)


def _has_report(settings: Settings) -> bool:
    return bool(settings.out and os.path.exists(settings.out.expanduser() / "report.html"))


@contextmanager
def _noting_warnings() -> Iterator[list[str]]:
    """Yields a list that gets each of our warnings as it is shown, so that the report can repeat it."""
    warned, show = list[str](), warnings.showwarning

    def note(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if issubclass(category, CotlabWarning) and str(message) not in warned:
            warned.append(str(message))
        show(message, category, *place, **more)

    warnings.showwarning = note
    try:
        yield warned
    finally:
        warnings.showwarning = show


def _completed(measured: Measured, failures: dict[str, str], warned: list[str]) -> RunRecord:
    found = {"usage": measured.collector.usage, "failures": failures, "warnings": warned}
    return measured.record.model_copy(update=found)


def _report(measured: Measured, record: RunRecord, settings: Settings, replaces: bool) -> None:
    if settings.out:
        folder = RunFolder(settings.out)
        with locked(folder.path):  # another process may have described a run of its own here meanwhile
            folder.begin(record, measured.pairs)
            write_outputs(folder, measured.trials)
        show_report(folder.path / "report.html", replaces)


def view_cases(source: str | PathLike[str] | pd.DataFrame, judge: str | Judge | None = None) -> "CaseViewer":
    """Browses a run folder, a live study's table, "release", or trials with their texts, as `judge` judges them."""
    from cotlab.reports.viewer import CaseViewer  # the widgets take a second to import

    if not isinstance(source, pd.DataFrame) and os.path.isfile(path := Path(source).expanduser()):
        source = read_trials(path)
    if not isinstance(source, pd.DataFrame):
        is_release = source == "release"
        return CaseViewer(
            load_release(judge or "audited", texts=True) if is_release else load_run(source, judge, texts=True)
        )
    if "clean_reply" not in source:
        raise InputError(
            "These trials have no texts. Pass the run's folder or 'release', or load them with texts=True."
        )
    return CaseViewer(source if judge is None else judge_again(source, judge))
