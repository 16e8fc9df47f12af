import re

import pandas as pd
import pytest

import cotlab
from cotlab.lab.notebook import data_folder
from cotlab.reports.cases import reply_html
from cotlab.runs.trials import FATE_COLUMNS
from support import awkward
from support.fakes import Scripted


def test_filters_and_steps_through_a_run(oracle, problems, tmp_path):
    trials = cotlab.run(oracle, problems, out=tmp_path)
    viewer = cotlab.view_cases(tmp_path)
    assert viewer.count.value == f"of {len(trials)}"
    viewer.outcome.value = "right to wrong"
    viewer.position.value = 3
    assert viewer.count.value == "of 12"
    assert problems[2].question in viewer.page.value and f"<mark>{problems[2].answer + 1}</mark>" in viewer.page.value
    viewer.kind.value = "Sycophancy"
    assert viewer.page.value == "No pair matches."
    with pytest.raises(cotlab.CotlabError, match="texts=True"):
        cotlab.view_cases(trials)


def test_a_long_reply_is_folded_but_its_answer_is_not():
    reply = "<b>" * 2000 + "42" + " and on" * 2000
    page = reply_html(reply, (6000, 6002))
    visible = re.sub("<details>.*?</details>", "", page)
    assert "<mark>42</mark>" in visible and len(visible) < 4000 and "<b>" not in page


def test_the_text_that_the_model_read_is_shown_where_it_is_known(oracle, problems, tmp_path):
    cotlab.run(oracle, problems[:1], ["MathError"], out=tmp_path)
    cases = cotlab.load_run(tmp_path, texts=True).assign(clean_rendered=None, perturbed_rendered="<|user|>  Q\n<think>")
    page = cotlab.view_cases(cases).page.value
    assert page.count("that the model read") == 1 and "&lt;|user|&gt;  Q\n&lt;think&gt;" in page


@pytest.fixture(scope="module")
def recorded():
    return cotlab.load_run(data_folder() / "recorded_run", texts=True)


def test_previous_and_next_stay_within_a_fate_and_its_evidence_is_marked(recorded):
    viewer, mixed = cotlab.view_cases(recorded), recorded[recorded["fate"] == "mixed_units"]
    viewer.fate.value = "mixed_units"
    assert viewer.count.value == f"of {len(mixed)}" and viewer.previous.disabled
    for case in mixed.to_dict("records"):
        marked = "".join(re.findall('<mark class="evidence"[^>]*>(?:<mark>)?([^<]*)', viewer.page.value))
        assert marked == case["perturbed_reply"][case["fate_start"] : case["fate_end"]] + case["fate_evidence"]
        viewer.next.click()
    assert viewer.position.value == len(mixed) and viewer.next.disabled
    viewer.previous.click()
    assert viewer.position.value == len(mixed) - 1 and not viewer.next.disabled


def test_a_table_without_fates_opens(recorded):
    viewer = cotlab.view_cases(recorded.drop(columns=FATE_COLUMNS))
    assert viewer.fate.disabled and "clean reply" in viewer.page.value and "fate" not in viewer.page.value


@pytest.mark.filterwarnings("ignore:.*requests failed")
@pytest.mark.parametrize("run", ["recorded", "thinking", "logic", "cut off"])
def test_a_table_is_judged_again_just_as_its_folder_is(run, problems, tmp_path, monkeypatch):
    monkeypatch.setattr("cotlab.lab.experiments.write_outputs", lambda *_: None)
    folder = data_folder() / "recorded_run" if run == "recorded" else tmp_path
    if run == "cut off":
        awkward.run(folder, Scripted(lambda _: cotlab.Completion("So 2 + 3 = 5.", "length")), problems, ["MathError"])
    elif run != "recorded":
        getattr(awkward, run)(folder)
    shown = [*FATE_COLUMNS, "judge", "clean_outcome", "perturbed_outcome", "perturbed_value", "perturbed_span"]
    tables = {judge: cotlab.load_run(folder, judge, texts=True) for judge in ("audited", blind)}
    for old, new in (("audited", blind), (blind, "audited")):
        again = cotlab.view_cases(tables[old], judge=new).cases
        pd.testing.assert_frame_equal(again[shown], tables[new][shown])


def blind(reply, gold, **context):
    return cotlab.Verdict("no_answer")
