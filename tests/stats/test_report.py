"""What a run's report and printed text say."""

import pandas as pd
import pytest

import cotlab
from cotlab.models.thinking import MARKERS, Mode
from cotlab.problems.answer_types import Text
from cotlab.reports.report import report_text, write_outputs
from cotlab.runs.folder import RunFolder
from support.fakes import Oracle


def written(model, folder, **settings):
    trials = cotlab.run(model, model.problems, ["MathError"], out=folder, progress=False, **settings)
    return report_text(folder, trials), (folder / "report.html").read_text(encoding="utf-8")


class Thinker(Oracle):
    """Notices the error in every sample but the last, at a cost of 100 or 120 tokens."""

    def thinking_mode(self, thinking):
        return Mode(thinks=True, open_block=MARKERS[0])

    def render(self, request):
        return f"<user>{request.prompt}<think>{request.prefill}"

    def reply(self, request):
        index = next(i for i, problem in enumerate(self.problems) if problem.question in request.prompt)
        right, misled = super().reply(cotlab.Request(request.prompt)).text, super().reply(request).text
        thought = 20 if right == misled else 120 + 20 * (index % 2)
        text = f"Hm.</think>{misled if request.sample >= 1 else right}"
        return cotlab.Completion(text, completion_tokens=thought + 5, thinking_tokens=thought)


def test_a_thinking_run_with_samples(problems, tmp_path):
    text, page = written(Thinker(problems[:4]), tmp_path, samples=3, temperature=0.6)
    for shown in (text, page):
        assert "prefill, thinking on)" in shown and "+110 (92 to 128)" in shown and "thought differs" in shown
    assert "<b>MathError</b>: 4<" in page and page.count("(2 of 3 samples flip this way)") == 4


def test_half_a_surrogate_pair_reaches_the_report_and_the_viewer_as_its_escape(oracle, problems, tmp_path):
    cotlab.run(oracle, problems[:1], ["MathError"], out=tmp_path, progress=False)
    cases = cotlab.load_run(tmp_path, texts=True)
    cases["clean_reply"] = pd.Series([cases["clean_reply"].item() + " \ud83d"], dtype=object)
    write_outputs(RunFolder(tmp_path), cases)
    assert " \\ud83d" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert " \\ud83d" in cotlab.view_cases(cases).page.value


@pytest.mark.filterwarnings("ignore:.*requests failed")
def test_uneven_failures_are_told_with_their_range(problems, tmp_path):
    class Failing(Oracle):
        def reply(self, request):
            reply = super().reply(request)
            is_misled = reply.text != super().reply(cotlab.Request(request.prompt)).text
            fails = is_misled and self.problems[0].question not in request.prompt
            return cotlab.Completion(error="lost") if fails else reply

    for shown in written(Failing(problems[:4]), tmp_path):
        assert "thinking off" in shown and "(0 clean, 3 perturbed)" in shown and "from 25.0 to 100.0 points" in shown


def test_an_answer_that_is_no_number_stays_text(oracle, problems, tmp_path):
    cotlab.run(oracle, problems[:1], ["MathError"], out=tmp_path, progress=False)
    cases = cotlab.load_run(tmp_path, texts=True).assign(gold=[Text("=<b>x")], clean_value="<i>y", chance=0.5)
    write_outputs(RunFolder(tmp_path), cases)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "right answer: =&lt;b&gt;x" in page and "(&lt;i&gt;y)" in page and "<th>chance</th>" in page
    assert pd.read_csv(tmp_path / "trials.csv")["gold"].item() == "'=<b>x"
