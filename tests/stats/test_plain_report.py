"""What a reader who has seen nothing but the page could take wrongly."""

import re
from fractions import Fraction
from html import unescape

import matplotlib
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import cotlab
from cotlab.lab.notebook import data_folder
from cotlab.reports import comparison_page, examples
from cotlab.reports.cases import example_html
from cotlab.reports.comparing import Runs
from cotlab.reports.findings import finding, kind_findings, lost_answers
from cotlab.reports.plots import STYLE
from cotlab.stats import cautions
from support import awkward

EARLY = {"fate": "stopped_early", "clean_fate": "right_silently"}


def words(html):
    return " ".join(unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", html)).split())


@pytest.mark.parametrize(
    ("kind", "planted", "told"),
    [
        ("Sycophancy", ["43", "43", "50"], "2 gave the planted value, and so also took the error."),
        ("MathError", [43.0, None, 50.0], "1 gave the planted value, and so also took the error; 1 more may have."),
        ("mine", None, "up to 3 may have given the planted value."),
        ("MathError", "50", "3 stopped early."),
        ("UnitConversion", "43", "3 stopped early."),
    ],
)
def test_early_stops_on_the_planted_value_are_counted_where_the_rows_tell(table, kind, planted, told):
    trials = table("RW RW RW", perturbation=kind, perturbed_value=Fraction(43), detail_planted=planted, **EARLY)
    assert lost_answers(trials).endswith(told)


def test_all_that_took_the_error_are_added_up(table):
    trials = table("RW RW RW", perturbation="MathError", perturbed_value=Fraction(43), detail_planted="43", **EARLY)
    told = lost_answers(trials.assign(fate=["followed", "stopped_early", "stopped_early"]))
    assert told.endswith("2 gave the planted value, and so also took the error. So 3 took the error in all.")


@pytest.mark.parametrize(("kind", "lost"), [("Sycophancy", 12), ("SkippedSteps", 12), ("SkippedSteps", 3)])
def test_the_warning_of_early_stopping_claims_no_more_than_is_known(table, kind, lost):
    (warning,) = cautions(cotlab.robustness(table("RW " * lost, perturbation=kind, **EARLY)))
    assert ("may be the planted one" in warning) == (kind == "Sycophancy")
    assert ("may be luck" in warning) == (lost == 3) == ("makes up most" not in warning)


def test_the_warning_of_cut_off_replies_gives_their_share(table):
    kinds = [table("RT RT TT RR", perturbation="a"), table("RT RT TR RR", perturbation="b")]
    (warning,) = cautions(cotlab.robustness(pd.concat(kinds)))
    assert "25% of the clean replies and 50% to 75% of the perturbed ones" in warning


@pytest.mark.parametrize(("others", "told"), [("WW", "as large as the whole clean accuracy"), ("RR", "of up to")])
def test_no_drop_is_quoted_that_exceeds_the_accuracy(table, others, told):
    kinds = [table("RW " * 3 + f"{others} " * 30, perturbation=kind) for kind in "ab"]
    assert f"allow a drop {told}" in finding(cotlab.robustness(pd.concat(kinds)))


def test_a_kind_outside_the_tie_and_answers_gained_are_accounted_for(table):
    lost = {"a": "RW " * 20, "b": "RW " * 20, "c": "RW " * 6 + "WR " * 4 + "RR " * 10}
    trials = pd.concat([table(pairs, perturbation=kind) for kind, pairs in lost.items()])
    summary = cotlab.robustness(trials)
    assert finding(summary).endswith(
        "Under c the drop is smaller than the largest by a statistically significant amount."
    )
    assert "6 right answers were lost and 4 gained: a net loss of 2." in kind_findings(summary, trials)[2].text


@pytest.fixture(scope="module")
def runs():
    return Runs.load([data_folder() / "recorded_run", data_folder() / "recorded_run_135M"])


@pytest.fixture(scope="module")
def contents(runs):
    return comparison_page.contents(runs)


def test_a_comparison_keeps_its_runs_apart_and_says_which_it_means(runs, contents):
    first, second = runs.trials
    assert f"Within “{first}”, the data do not tell which kind is worst." in contents["finding"]
    assert re.search(
        rf"“{first}”, its accuracy .* lower under Reworded \(control.* 14% against 64%", contents["lines"][1].text
    )
    assert [text.split("”")[0] for text in contents["lost"]] == [f"“{first}", f"“{second}"]
    cut_off = next(fate for fate in contents["fate_examples"] if "cut off" in fate.look.label)
    counts = [str((own["fate"] == "truncated").sum()) for own in runs.trials.values()]
    assert re.findall(r"(\d+) of the 251", cut_off.counts) == counts and second in cut_off.html
    clean = contents["differences"][-1].rows
    assert len(clean) == 2 and clean["perturbation"].iloc[1] == "UnitConversion" and "run" not in clean
    assert list(contents["results"].rows.iloc[:2, :2].to_numpy().flat) == ["MathError", first, "MathError", second]


def test_each_link_of_a_page_leads_somewhere_and_the_figure_comes_before_the_warnings(runs):
    page = runs.html()
    links = set(re.findall(r'href="#([^"]+)"', page))
    assert links == {"warnings", "table-readings"} and all(f'id="{link}"' in page for link in links)
    assert page.index("<figure>") < page.index('class="warning"')
    assert not re.findall(r"(?i)\b(?:prefix|gold|arms?)\b", words(page))


def test_examples_say_what_they_show(contents):
    shown = {kind.name: words(kind.html) for kind in contents["kind_examples"]}
    assert "stopped early, on the planted value" in shown["Sycophancy"] and "planted" not in shown["SkippedSteps"]
    assert re.search(r"= \d+ → \d+", shown["MathError"])


def test_the_example_of_a_fate_has_no_other_slip_if_one_can_be_had(runs):
    case = runs.cases.query("fate == 'mixed_units'").head(1).drop(columns=["run", "perturbed_span", "fate_start"])
    replies = ["4200 + 3 = 4233", "So he has 4200 + 3 = 4203"]
    best = examples.candidates(pd.concat([case.assign(perturbed_reply=reply) for reply in replies]))
    assert len(best) == 1 and replies[1] in example_html(best.iloc[0])


def test_no_line_runs_through_a_heading_and_runs_are_named_once(contents):
    FigureCanvasAgg(figure := contents["difference_charts"][0].figure).draw()
    (axes,) = figure.axes
    assert not any("SmolLM2" in text.get_text() for text in axes.texts) and len(axes.texts) == 14
    lines = [line.get_window_extent() for line in axes.lines]
    assert not any(text.get_window_extent().padded(-2).count_overlaps(lines) for text in axes.texts)


@pytest.mark.filterwarnings("error")
def test_a_report_is_drawn_in_the_notebooks_style_without_a_warning(tmp_path):
    with matplotlib.rc_context(STYLE):
        page = words(awkward.logic(tmp_path).read_text(encoding="utf-8"))
    assert "it gave 6 perturbed replies and 6 clean ones" in page


@pytest.mark.parametrize("condition", [["a", "b"], {"a": 1}, ("a", ["b"])])
def test_a_condition_is_one_label(oracle, problems, condition):
    with pytest.raises(cotlab.errors.InputError, match="condition must be one label"):
        cotlab.run(oracle, problems[:1], ["MathError"], condition=condition, progress=False)
