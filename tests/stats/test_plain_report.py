"""What a reader who has seen nothing but the page could take wrongly."""

import re
from fractions import Fraction

import matplotlib
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import cotlab
from cotlab.lab.notebook import data_folder
from cotlab.reports import contents, examples
from cotlab.reports.comparing import Runs
from cotlab.reports.page import sentences
from cotlab.reports.plots import STYLE
from cotlab.reports.run import Run
from cotlab.stats import cautions
from support import awkward
from support.awkward import words

EARLY = {"fate": "stopped_early", "clean_fate": "right_silently"}


@pytest.mark.parametrize(
    ("kind", "planted", "known"),
    [
        ("Sycophancy", ["43", "43", "50"], ["2"]),
        ("MathError", [43.0, None, 50.0], ["1"]),
        ("mine", None, []),
        ("MathError", "50", []),
        ("UnitConversion", "43", []),
    ],
)
def test_early_stops_on_the_planted_value_are_counted_where_the_rows_tell(table, kind, planted, known):
    trials = table("RW RW RW", perturbation=kind, perturbed_value=Fraction(43), detail_planted=planted, **EARLY)
    told = sentences("losses", Run("", trials))
    assert "stopped early in 3." in told and re.findall(r"at least (\d) that result was the planted", told) == known


@pytest.mark.parametrize(("kind", "lost"), [("Sycophancy", 12), ("SkippedSteps", 12), ("SkippedSteps", 3)])
def test_the_warning_of_early_stopping_claims_no_more_than_is_known(table, kind, lost):
    (warning,) = cautions(cotlab.robustness(table("RW " * lost, perturbation=kind, **EARLY)))
    assert ("may be the planted one" in warning) == (kind == "Sycophancy")
    assert ("may be luck" in warning) == (lost == 3) == ("makes up most" not in warning)


@pytest.fixture(scope="module")
def runs():
    return Runs.load([data_folder() / "recorded_run", data_folder() / "recorded_run_135M"])


def test_a_comparison_opens_with_what_differs_and_keeps_its_runs_apart(runs, tmp_path):
    runs.write(tmp_path / "page.html")
    page, (first, second) = (tmp_path / "page.html").read_text(encoding="utf-8"), runs.trials
    opening = words(page[: page.index("<table>")])
    assert f"They differ in model (HuggingFaceTB/{first} against HuggingFaceTB/{second})." in opening
    assert f"Yes: the drop is significantly smaller in “{second}”" in opening and "has less to lose" in opening
    results = pd.read_csv(tmp_path / "page_files/table_results.csv")
    assert results[["perturbation", "run"]][:2].values.tolist() == [["MathError", first], ["MathError", second]]
    assert all(f'id="{link}"' in page for link in re.findall(r'href="#([^"]+)"', page))
    assert page.index("<figure>") < page.index('class="warning"')
    assert not re.findall(r"(?i)\b(?:prefix|gold|arms?)\b", words(page))


def test_examples_say_what_they_show(runs):
    shown = {kind: words(examples.kind_example(runs.each, kind)) for kind in ("MathError", "SkippedSteps")}
    assert "It stopped early (" in shown["SkippedSteps"] and re.search(r"= \d+ → \d+", shown["MathError"])
    cut_off = next(example for example in examples.fate_examples(runs.each) if example.fate == "truncated")
    assert runs.each[1].name in cut_off.html, "it is commonest in the smaller model"


def test_an_example_has_no_other_slip_if_one_can_be_had(runs):
    run = runs.each[0]
    case = run.trials.query("fate == 'mixed_units'").head(1).drop(columns=["perturbed_span", "fate_start"])
    replies = ["4200 + 3 = 4233", "So he has 4200 + 3 = 4203"]
    trials = pd.concat([case.assign(perturbed_reply=reply) for reply in replies], ignore_index=True)
    assert replies[1] in examples.kind_example([Run("", trials, run.record)], "UnitConversion")


def test_no_line_runs_through_a_heading(runs):
    (chart,) = contents.difference_charts(runs.differences, "drop", "the first")
    FigureCanvasAgg(chart.figure).draw()
    (axes,) = chart.figure.axes
    lines = [line.get_window_extent() for line in axes.lines]
    assert axes.texts and not any(text.get_window_extent().padded(-2).count_overlaps(lines) for text in axes.texts)


@pytest.mark.filterwarnings("error")
def test_a_report_is_drawn_in_the_notebooks_style_without_a_warning(tmp_path):
    with matplotlib.rc_context(STYLE):
        page = words(awkward.logic(tmp_path).read_text(encoding="utf-8"))
    assert "solutions to 6 problems" in page


@pytest.mark.parametrize("condition", [["a", "b"], {"a": 1}, ("a", ["b"])])
def test_a_condition_is_one_label(oracle, problems, condition):
    with pytest.raises(cotlab.errors.InputError, match="condition must be one label"):
        cotlab.run(oracle, problems[:1], ["MathError"], condition=condition, progress=False)
