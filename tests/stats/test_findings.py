"""What a report claims, and what it saves for a paper."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import cotlab
from cotlab.judges.fates import FATES
from cotlab.lab.notebook import data_folder
from cotlab.perturbations import KINDS
from cotlab.reports.comparing import Runs
from cotlab.reports.glossary import FATE_LOOKS, kind_words
from cotlab.reports.plots import plot_drops, plot_fates
from cotlab.reports.report import report_text, write_report
from cotlab.reports.shares import RIGHT, shares_of
from cotlab.runs.folder import RunFolder
from cotlab.stats.ranking import tied_for_largest
from support import awkward
from support.awkward import words


@pytest.fixture
def losing(table):
    """Of 40 problems, each kind loses the first so many."""
    return lambda **lost: pd.concat(table("RW " * n + "RR " * (40 - n), perturbation=kind) for kind, n in lost.items())


@pytest.mark.parametrize(
    ("lost", "told", "worst"),
    [
        ({"A": 20, "B": 20, "C": 1}, "worst: A and B are too close to rank", None),
        ({"A": 20, "B": 17}, "do not tell which kind is worst.", None),
        ({"A": 8, "B": 20}, "a drop of 50.0 percentage points", "B"),
        ({"A": 20, "NoPrefix": 40, "B": 0}, "significant under A.", "A"),
        ({"A": 3, "B": 0}, "None of these kinds lowered it", None),
        ({"A": 20}, "Under A, accuracy was 100% from the clean start, and 50% from", None),
        ({"A": 0}, "not statistically significant", None),
        ({"Reworded": 0}, "(the control Reworded), accuracy was 100%", None),
        ({"A": 20, "Reworded": 18}, "Even a harmless change (Reworded)", None),
    ],
)
def test_a_worst_kind_is_named_only_if_it_is_told_from_every_other(losing, lost, told, worst):
    text = Runs({"x": losing(**lost)}).finding
    assert told in text and re.findall(r"worst kind is (\w+)", text) == [worst] * bool(worst)


def test_a_gain_is_called_one(table):
    text = Runs({"x": table("WR " * 10 + "RR " * 10)}).finding
    assert re.search(r"100% from the perturbed one: a gain of 50.0 percentage points \(95% interval \d", text)


def test_kinds_are_ranked_on_the_problems_that_they_share(table):
    few, many = table("RW " * 10, perturbation="A"), table("RW " * 10 + "RR " * 60, perturbation="B")
    assert len(tied_for_largest(pd.concat([few, many]))) == 2


def test_equal_kinds_seldom_have_a_winner(table):
    rng = np.random.default_rng(0)
    kinds = [table(" ".join(rng.choice(["RW", "RR"], 30)), perturbation=f"k{number}") for number in range(60)]
    assert sum(len(tied_for_largest(pd.concat(kinds[start : start + 2]))) == 1 for start in range(0, 60, 2)) <= 3


def test_every_fate_and_kind_has_plain_words():
    assert set(FATES) <= set(FATE_LOOKS) and kind_words("mine") not in map(kind_words, KINDS)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = shutil.copytree(data_folder() / "recorded_run", tmp_path_factory.mktemp("report") / "run")
    (folder / "report_files").mkdir(exist_ok=True)
    for name in ("table_stale.csv", "notes.txt"):
        (folder / "report_files" / name).touch()
    return folder, write_report(folder), (folder / "report.html").read_text(encoding="utf-8")


def test_the_report_opens_with_the_question_and_shows_each_kind_and_fate(recorded):
    folder, trials, page = recorded
    opening, lost = words(page[: page.index("<figure>")]), trials.query("clean_correct and not perturbed_correct")
    early = lost.query("fate == 'stopped_early' and perturbation not in ('Reworded', 'NoPrefix')")
    assert "SmolLM2-360M-Instruct had to finish half-written solutions to 36 problems" in opening
    assert "do not tell which kind is worst" in opening and f"stopped early in {len(early)};" in opening
    kinds, fates = (re.findall(rf'(?s)<section class="card {name}">(.*?)</section>', page) for name in ("kind", "fate"))
    assert len(kinds) == 7 and all(card.count(" reply: ") == 2 for card in kinds)
    labels = [FATE_LOOKS[fate].label for fate in FATES if fate in {*trials["fate"], *trials["clean_fate"]}]
    assert all(f"It {label}" in card for label, card in zip(labels, fates, strict=True))
    assert re.search(r"SkippedSteps +stopped early +6% \(.*\) +92% \(", report_text(folder, trials))
    assert "starts of its own" not in page


def test_each_table_and_figure_is_saved_for_a_paper(recorded):
    folder, trials, page = recorded
    files = folder / "report_files"
    counts = [len(list(files.glob(name))) for name in ("table_*.csv", "table_*.tex", "figure_*.pdf", "figure_*.csv")]
    assert counts == [page.count("<table>")] * 2 + [page.count("<img")] * 2 and (files / "notes.txt").exists()
    saved = pd.read_csv(files / "figure_fates.csv").query("fate == @RIGHT and arm == 'clean'")
    assert list(saved["share"]) == pytest.approx(list(cotlab.robustness(trials)["clean_accuracy"]))
    assert r"MathError & 36 & 69\% & 0\% & 69.4" in (files / "table_results.tex").read_text()


def test_no_pdf_has_a_type_3_font(recorded, need_program):
    for name in ("fates", "drops"):
        fonts = subprocess.check_output([need_program("pdffonts"), recorded[0] / f"report_files/figure_{name}.pdf"])
        assert b"TrueType" in fonts and b"Type 3" not in fonts


def test_a_new_run_leaves_no_file_of_the_last_report(recorded, tmp_path):
    run = RunFolder(shutil.copytree(recorded[0], tmp_path / "run"))
    run.begin(run.record(), run.pair_records(run.record()))
    assert [file.name for file in (run.path / "report_files").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", ["An-Organisation/Model_70B-" * 3, "$5 or $6 " * 12])
def test_no_text_leaves_the_figure_or_meets_another(table, name):
    labels = {"perturbation": name, "model": name, "clean_fate": "right_silently"}
    trials = table("RW " * len(FATES), fate=list(FATES), **labels)
    widest = table("RW RW", fate=["right_aloud", "right_silently"], **labels)
    for figure in (plot_fates(trials), plot_fates(widest), plot_drops(cotlab.robustness(trials), name, by="model")):
        FigureCanvasAgg(figure).draw()
        texts = [*figure.texts, *figure.axes[0].texts, *figure.legends]
        boxes = [text.get_window_extent().padded(-1) for text in texts]
        assert len(boxes) > 5 and all(
            figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes
        )
        assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_tables_without_fates_report_their_outcomes(table, tmp_path):
    old, new = table("RW RT RR R?"), table("RW RW RR RR", model="y", fate="followed", clean_fate="right_silently")
    shares = shares_of(old).query("arm == 'perturbed' and share > 0")
    assert dict(zip(shares["fate"], shares["count"], strict=True)) == {
        RIGHT: 1,
        "correct": 1,
        "wrong": 1,
        "truncated": 1,
    }
    Runs({"old": old, "new": new}).write(tmp_path / "page.html")
    page = words((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "The perturbed one was wrong in 1; and was cut off for length in 1." in page
    assert "The reply was wrong" in page and "The reply followed the error" in page


def test_a_comparison_lists_the_settings_that_differ_and_each_interval(tmp_path):
    page, files = words(awkward.comparison(tmp_path).read_text(encoding="utf-8")), tmp_path / "comparison_files"
    differing = pd.read_csv(files / "table_settings_that_differ.csv")
    assert set(differing) == {
        *("run", "model", "perturbations", "delivery", "system", "cue", "max_tokens", "temperature", "top_p", "samples")
    }
    assert list(differing["run"]) == ["run 1", "run 2"] and "Be exact. " * 29 in page
    for row in cotlab.compare(*(cotlab.load_run(tmp_path / name) for name in "ab")).itertuples():
        assert f"{100 * row.low:.1f} to {100 * row.high:.1f}" in page


def test_a_comparison_answers_its_question(table):
    tied = Runs({name: table("RW " * 20, model=name) for name in "ab"}).finding
    assert tied.startswith("The data do not tell: under no kind does the drop in “b” differ")
    apart = Runs({"a": table("RW " * 20), "b": table("RR " * 20), "c": table("RR", pair="other")}).finding
    assert apart.startswith("Yes: the drop is significantly smaller in “b” than in “a” under x (0.0 against 100.0")
    assert "“c” has no answered trial that can be matched" in apart
    assert "needs the column “pair”" in Runs({"a": table("RW"), "b": table("RW").drop(columns="pair")}).finding
    many = Runs({name: table(("RR " if name in "bc" else "RW ") * 20) for name in "abcde"}).finding
    assert many.startswith("2 of the 4 runs")


def test_a_table_of_several_models_is_no_run(table):
    with pytest.raises(cotlab.CotlabError, match="mixes models or settings"):
        assert Runs({"a": pd.concat([table("RW"), table("RW", model="y")])}).finding


def test_a_run_with_no_answered_pair_claims_nothing(tmp_path):
    page = words(awkward.unanswered(tmp_path).read_text(encoding="utf-8"))
    assert "there is no finding" in page and not re.search(r"\bnan\b", page, re.IGNORECASE)
    assert "In 2 of 2 trials a request failed" in page
