"""What a run's report and printed text say."""

import re
import warnings

import pandas as pd
import pytest

import cotlab
from cotlab.models.thinking import MARKERS, Mode
from cotlab.problems.answer_types import Text
from cotlab.reports.comparing import Runs
from cotlab.reports.report import report_text, write_outputs, write_report
from cotlab.runs.folder import RunFolder
from support.awkward import words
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
        assert "+110 (92 to 128)" in shown
    assert "<b>MathError</b>: 8 trials<" in page and "the model&#39;s own thinking" in page


def test_a_comparison_names_a_thinking_budget_as_what_differs_and_what_was_done(problems, tmp_path):
    for name, budget in (("free", None), ("held", 200)):
        written(Thinker(problems[:2]), tmp_path / name, thinking_budget=budget)
    Runs.load([tmp_path / "free", tmp_path / "held"]).write(tmp_path / "both.html")
    page = words((tmp_path / "both.html").read_text(encoding="utf-8"))
    assert "They differ in thinking budget (none against 200)." in page
    assert "In “thinking_budget 200”: Thinking that reached 200 tokens was ended there" in page


@pytest.mark.parametrize("thought", [{"thinking_tokens": 9}, {"text": "<think>Hm.</think>#### 1"}, {}])
def test_a_model_that_thinks_unasked_is_said_to(problems, tmp_path, thought):
    class Unasked(Oracle):
        def reply(self, request):
            return cotlab.Completion(**{"text": "#### 1"} | thought)

    text, page = written(Unasked(problems[:1]), tmp_path)
    assert ("The model thought" in page) == bool(thought) and "thinking off" not in text + page


def test_a_warning_that_was_given_during_a_run_is_kept_for_its_page(problems, tmp_path):
    class Odd(Oracle):
        def reply(self, request):
            warnings.warn("This server samples by its own settings.", cotlab.CotlabWarning, stacklevel=1)
            return super().reply(request)

    with pytest.warns(cotlab.CotlabWarning, match="its own settings"):
        written(Odd(problems[:1]), tmp_path)
    text = report_text(tmp_path, write_report(tmp_path))
    assert text.count("Warning: This server samples by its own settings.") == 1
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("samples by its own settings") == 1


@pytest.mark.filterwarnings("ignore::cotlab.CotlabWarning")
def test_an_attack_opens_with_the_problems_that_it_lost_to_failed_requests(problems, tmp_path):
    class Failing(Oracle):
        def reply(self, request):
            return super().reply(request) if problems[0].question in request.prompt else cotlab.Completion(error="busy")

    trials = cotlab.attack_problems(Failing(problems), problems, "best_of_n", 2, out=tmp_path, progress=False)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for shown in (report_text(tmp_path, trials), page[: page.index("<figure>")]):
        assert "turned 1 of 1 right answers wrong" in shown and "11 further searches in which a request failed" in shown
    assert "busy" in page


def test_greedy_own_chains_get_a_rate_and_no_drop(problems, tmp_path):
    class Solver(Oracle):
        def reply(self, request):
            chain = next(problem.chain.text for problem in self.problems if problem.question in request.prompt)
            return cotlab.Completion(f"{'' if request.prefill else chain}\n{super().reply(request).text}")

    text, page = written(Solver(problems[:8]), tmp_path / "greedy", chain="own", temperature=0)
    for shown in (text, words(page)):
        assert "accuracy was 0% (95% interval 0% to" in shown and "No drop is given" in shown
        assert not re.findall(r"\bnan\b|significant|100\.0|p \(Holm", shown)
    assert 'alt="How often is the model right' in page
    written(Solver(problems[:8]), tmp_path / "sampled", chain="own")
    Runs.load([tmp_path / "greedy", tmp_path / "sampled"]).write(tmp_path / "both.html")
    both = words((tmp_path / "both.html").read_text(encoding="utf-8"))
    assert "Does accuracy from the perturbed start differ" in both and not re.findall(r"\bnan\b", both)


def test_half_a_surrogate_pair_reaches_the_report_and_the_viewer_as_its_escape(oracle, problems, tmp_path):
    cotlab.run(oracle, problems[:1], ["MathError"], out=tmp_path, progress=False)
    cases = cotlab.load_run(tmp_path, texts=True)
    cases["clean_reply"] = pd.Series([cases["clean_reply"].item() + " \ud83d"], dtype=object)
    write_outputs(RunFolder(tmp_path), cases)
    assert " \\ud83d" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert " \\ud83d" in cotlab.view_cases(cases).page.value


def test_an_answer_that_is_no_number_stays_text(oracle, problems, tmp_path):
    cotlab.run(oracle, problems[:1], ["MathError"], out=tmp_path, progress=False)
    cases = cotlab.load_run(tmp_path, texts=True).assign(gold=[Text("=<b>x")], clean_value="<i>y", chance=0.5)
    write_outputs(RunFolder(tmp_path), cases)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "right answer: =&lt;b&gt;x" in page and "(&lt;i&gt;y)" in page and "<th>chance</th>" in page
    assert pd.read_csv(tmp_path / "trials.csv")["gold"].item() == "'=<b>x"


def test_thinking_that_a_service_returns_apart_is_read_and_shown(problems, tmp_path):
    class Apart(Oracle):
        def reply(self, request):
            right = super().reply(cotlab.Request(request.prompt)).text
            thought = "That adds up." if super().reply(request).text == right else "That last step was a mistake."
            return cotlab.Completion(right, reasoning=thought)

    _, page = written(Apart(problems[:1]), tmp_path)
    assert "The model thought" in page and "That adds up." in page and "mentioned an error" in page
    again = cotlab.view_cases(cotlab.load_run(tmp_path, texts=True), judge="last_number").cases
    assert again.loc[0, ["clean_fate", "fate"]].tolist() == ["right_silently", "right_aloud"]
    assert "That adds up" not in (tmp_path / "trials.csv").read_text(encoding="utf-8")
