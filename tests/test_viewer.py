import re

import pytest

import cotlab
from cotlab.reports.cases import reply_html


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
