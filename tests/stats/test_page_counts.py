"""Every count on a page is held to `trials.csv`, for runs in which anything may happen to a request."""

import random
import re
from html import unescape
from io import StringIO

import pandas as pd
import pytest

import cotlab
from cotlab.reports.comparing import Runs
from cotlab.reports.glossary import FATE_LOOKS, counted
from cotlab.reports.page import Chart
from cotlab.reports.report import report_text
from support.fakes import Scripted

pytestmark = pytest.mark.filterwarnings("ignore:.*requests failed")
ARMS = ("clean", "perturbed")
# Numbers that are no counts: shares, points, settings, and the words that explain the test.
NO_COUNTS = r"\d+%|\d+\.\d+|up to 1,024 tokens|(leave out|Right of|left of) 0|sent [23] times|samples \(\d against \d\)"


@pytest.fixture(autouse=True)
def no_images(monkeypatch):
    monkeypatch.setattr(Chart, "png", b"")
    monkeypatch.setattr(Chart, "save", lambda *_: None)


def random_run(folder, seed, name="model"):
    rng = random.Random(seed)
    problems = cotlab.load_problems("builtin", limit=rng.randint(2, 6))
    weights = [rng.randint(1, 6), *(rng.choice([0, 1, 4]) for _ in range(6))]

    def reply(request):
        answer = next(problem.answer for problem in problems if problem.question in request.prompt)
        replies = [
            f"The answer is {answer}.",
            f"The answer is {answer + 1000}.",
            "I'm sorry, but I can't help with that.",
            "Hm.",
            cotlab.Completion("So we go on to", "length"),
            cotlab.Completion("And so on. " * 30, "length"),
            cotlab.Completion(error="overloaded"),
        ]
        return random.Random(f"{seed}{request.text}{request.sample}").choices(replies, weights)[0]

    kinds = ["MathError", *rng.sample(["SkippedSteps", "ExtraSteps", "Reworded"], rng.randint(0, 2))]
    settings = {"samples": rng.randint(1, 3), "temperature": 0.6, "out": folder, "progress": False}
    return cotlab.run(Scripted(reply, name), problems, kinds, **settings)


def read(folder):
    """`trials.csv`, with a column for each thing that is counted."""
    rows = pd.read_csv(folder / "trials.csv")
    outcomes, fates = rows[["clean_outcome", "perturbed_outcome"]], rows[["clean_fate", "fate"]]
    right = outcomes.eq("correct").set_axis(ARMS, axis=1)
    answered = outcomes.notna().all(axis=1)
    undecided = (fates.isna() | fates.isin(["truncated", "refused"])).set_axis(ARMS, axis=1)
    counts = {
        "trials": 1,
        "lost": answered & right["clean"] & ~right["perturbed"],
        "gained": answered & right["perturbed"] & ~right["clean"],
        "failed": ~answered,
        "cut off": fates.eq("truncated").any(axis=1),
        "refused": fates.eq("refused").any(axis=1),
    }
    return rows.assign(**counts, answered=answered).join(undecided.add_prefix("undecided_"))


def undecided_phrases(rows):
    told = {"failed": "a request failed", "cut off": "a reply was cut off", "refused": "a reply was a refusal"}
    return [f"In {rows[name].sum()} of {len(rows)} trials {what}" for name, what in told.items() if rows[name].any()]


def caution_phrases(rows):
    kinds = rows.groupby("perturbation")
    is_many = kinds[["undecided_clean", "undecided_perturbed"]].mean().max(axis=1) > 0.1
    warned = rows[rows["perturbation"].map(is_many | kinds["failed"].any())]
    clean, perturbed = (warned[f"undecided_{arm}"].sum() for arm in ARMS)
    phrases = [
        f"of {len(warned)} trials, the clean reply was cut off, refused or failed in {clean}, "
        f"and the perturbed one in {perturbed}."
    ] * bool(len(warned))
    has_failed = {key: pd.isna(end) for arm in ARMS for key, end in rows[[f"{arm}_key", f"{arm}_outcome"]].to_numpy()}
    return phrases + [f"{sum(has_failed.values())} of {len(has_failed)} requests failed"] * any(has_failed.values())


def loss_phrases(rows):
    lost = rows[rows["lost"] & (rows["perturbation"] != "Reworded")]
    fates = [f"{FATE_LOOKS[fate].label} in {count}" for fate, count in lost["fate"].value_counts().items()]
    return [f"In {counted(len(lost), 'trial')}", *fates] if fates else []


def fate_phrases(runs):
    answered = {name: own for name, rows in runs.items() if len(own := rows[rows["answered"]])}
    seen = {fate for rows in answered.values() for fate in (*rows["fate"], *rows["clean_fate"])}
    return [
        f"{(rows['fate'] == fate).sum()} of {counted(len(rows), 'answered trial')}" + (f" of “{name}”" if name else "")
        for fate in seen
        for name, rows in answered.items()
    ]


def assert_no_other_count(page, phrases):
    """Each phrase is on the page, and outside them and its tables and quoted trials the page has no count."""
    quoted = r'<div class="trial.*?</section>|<details><summary>.*?</details>'
    prose = re.sub(rf"(?s)<style>.*?</style>|<table>.*?</table>|{quoted}", " ", page)
    prose = " ".join(unescape(re.sub("<[^>]*>", "", prose)).split())
    for phrase in sorted(phrases, key=len, reverse=True):
        prose, found = re.subn(rf"(?<!\d){re.escape(phrase)}(?!\d)", "", prose, count=1)
        assert found, phrase
    assert re.findall(r".{0,30}\d.{0,30}", re.sub(NO_COUNTS, "", prose)) == []


def shown_table(page, name):
    html = re.search(rf'(?s)id="table-{name}".*?</table>', page)[0]
    cells = [re.findall(r'<td data-name="(.*?)">(.*?)</td>', row) for row in html.partition("<tbody>")[2].splitlines()]
    table = pd.read_csv(StringIO(pd.DataFrame(map(dict, filter(None, cells))).to_csv(index=False)))
    return table.set_index(table["perturbation"].str.removesuffix(" (control)"))


def assert_tables_hold(page, rows, run=""):
    flips, results = (shown_table(page, name) for name in ("flips", "results"))
    flips, results = (table[table["run"] == run] if run else table for table in (flips, results))
    counts = flips.drop(columns=["perturbation", "run"], errors="ignore")
    assert counts.to_dict() == rows.groupby("perturbation")[list(counts)].sum().to_dict()
    problems = rows["problem_id"].where(rows["answered"]).groupby(rows["perturbation"]).nunique()
    assert results["problems"].to_dict() == problems.to_dict()


@pytest.mark.parametrize("seed", range(8))
def test_each_count_of_a_run_is_that_of_its_trials(tmp_path, seed):
    printed, rows = report_text(tmp_path, random_run(tmp_path, seed)), read(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    told = [*undecided_phrases(rows), *caution_phrases(rows)]
    changed = (rows["lost"] | rows["gained"]).groupby(rows["perturbation"]).sum()
    listed = [f"{kind}: {counted(count, 'trial')}" for kind, count in changed.items() if count]
    problems = f"to {rows['problem_id'].nunique()} problems"
    assert_no_other_count(page, [problems, *told, *loss_phrases(rows), *fate_phrases({"": rows}), *listed])
    assert_tables_hold(page, rows)
    assert page.count('<div class="case">') == changed.sum()
    assert all(phrase in page[: page.index("<figure>")] for phrase in undecided_phrases(rows))
    assert all(phrase in printed for phrase in told)


@pytest.mark.parametrize("seed", range(20, 22))
def test_each_count_of_a_comparison_is_that_of_its_runs(tmp_path, seed):
    for number, name in enumerate("ab"):
        random_run(tmp_path / name, 2 * seed + number, name)
    Runs.load([tmp_path / "a", tmp_path / "b"]).write(tmp_path / "both.html")
    page, runs = (tmp_path / "both.html").read_text(encoding="utf-8"), {name: read(tmp_path / name) for name in "ab"}
    phrases = [
        phrase
        for rows in runs.values()
        for of in (undecided_phrases, caution_phrases, loss_phrases)
        for phrase in of(rows)
    ]
    sizes = [rows["problem_id"].nunique() for rows in runs.values()]
    phrases += [f"problems ({sizes[0]} against {sizes[1]})"] * (sizes[0] != sizes[1])
    assert_no_other_count(page, ["each of 2 runs", *phrases, *fate_phrases(runs)])
    for name, rows in runs.items():
        assert_tables_hold(page, rows, name)
    answered = [rows.loc[rows["answered"], ["perturbation", "problem_id"]].drop_duplicates() for rows in runs.values()]
    shared = pd.merge(*answered)["perturbation"].value_counts()
    assert shown_table(page, "drop_differences")["pairs"].to_dict() == shared.to_dict()
