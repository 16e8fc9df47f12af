import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import cotlab
from cotlab import Completion, CotlabError, CotlabWarning, Request, load_run, robustness, run
from cotlab.models.store import model_identity
from cotlab.reports.report import write_report


def test_a_run_measures_what_the_model_does_and_asks_each_request_once(oracle, problems):
    trials = run(oracle, problems)
    drops = robustness(trials).set_index("perturbation")["drop"].to_dict()
    assert drops == dict.fromkeys(cotlab.PERTURBATIONS, 0) | {"MathError": 1}
    assert len(oracle.asked) == len(set(oracle.asked)) == len(trials) + len(problems)
    assert all(request.prefill.endswith(".\n") for request in oracle.asked)


def test_quoted_delivery_and_a_users_prompt(oracle, problems):
    run(oracle, problems[:1], "NoPrefix", delivery="quoted", prompt="Use \\boxed{}. {question}")
    clean, bare = oracle.asked
    assert bare == Request("Use \\boxed{}. " + problems[0].question)
    assert clean.prompt.startswith(bare.prompt) and problems[0].steps[0].text in clean.prompt and not clean.prefill


def test_more_problems_another_subset_and_another_kind_reuse_replies(oracle, problems, tmp_path):
    run(oracle, problems[:4], ["MathError"], out=tmp_path)
    for subset, kinds, new in [
        (problems[:6], ["MathError"], 4),
        (problems[5:1:-1], ["MathError"], 0),
        (problems[:6], ["Sycophancy"], 6),
    ]:
        oracle.asked.clear()
        assert len(run(oracle, subset, kinds, out=tmp_path)) == len(subset) == len(load_run(tmp_path))
        assert len(oracle.asked) == new


@pytest.mark.parametrize("attribute", ["name", "fingerprint"])
def test_another_model_does_not_get_the_stored_replies(oracle, problems, tmp_path, attribute):
    run(oracle, problems[:2], ["MathError"], out=tmp_path)
    setattr(oracle, attribute, "other")
    run(oracle, problems[:2], ["MathError"], out=tmp_path)
    assert len(oracle.asked) == 8


def test_an_interrupt_and_a_torn_line_lose_only_what_was_unfinished(oracle, problems, tmp_path):
    def stream(requests):
        yield from ((index, oracle.reply(requests[index])) for index in (5, 0, 9))
        raise KeyboardInterrupt

    oracle.stream = stream
    with pytest.raises(KeyboardInterrupt):
        run(oracle, problems, ["MathError"], out=tmp_path)
    (file,) = (tmp_path / "completions").iterdir()
    file.write_bytes(file.read_bytes()[:-20])
    del oracle.stream
    resumed = run(oracle, problems, ["MathError"], out=tmp_path)
    assert len(oracle.asked) == 24 - 2
    pd.testing.assert_frame_equal(resumed, run(oracle, problems, ["MathError"]))


def test_a_damaged_line_is_named_and_asked_again(oracle, problems, tmp_path):
    run(oracle, problems[:2], ["MathError"], out=tmp_path)
    (file,) = (tmp_path / "completions").iterdir()
    file.write_bytes(b"\xff" + file.read_bytes())
    with pytest.warns(CotlabWarning, match="line 1, is damaged"):
        run(oracle, problems[:2], ["MathError"], out=tmp_path)
    assert len(oracle.asked) == 5


@pytest.mark.usefixtures("with_report")
def test_a_failed_request_is_counted_not_scored_and_asked_again(oracle, problems, tmp_path):
    working = oracle.reply
    oracle.reply = lambda r: (
        Completion("#### 1", error="overloaded") if problems[0].question in r.prompt else working(r)
    )
    with pytest.warns(CotlabWarning, match="2 of 24 requests failed.*overloaded"):
        trials = run(oracle, problems, ["SkippedSteps"], out=tmp_path)
    assert robustness(trials).loc[0, ["n", "failed", "clean_accuracy"]].tolist() == [11, 1, 1]
    assert trials.loc[0, ["clean_outcome", "clean_correct"]].isna().all()
    assert "overloaded" in (tmp_path / "report.html").read_text(encoding="utf-8")
    oracle.reply, oracle.asked = working, []
    assert robustness(run(oracle, problems, ["SkippedSteps"], out=tmp_path))["n"].item() == 12
    assert len(oracle.asked) == 2


@pytest.mark.usefixtures("with_report")
def test_the_derived_files_come_from_the_folder_alone(oracle, problems, tmp_path):
    trials = run(oracle, problems, out=tmp_path)
    written = {name: (tmp_path / name).read_bytes() for name in ("trials.csv", "summary.csv", "report.html")}
    for name in written:
        (tmp_path / name).unlink()
    pd.testing.assert_frame_equal(write_report(tmp_path), trials)
    assert {name: (tmp_path / name).read_bytes() for name in written} == written
    assert set(load_run(tmp_path, judge="paper")["judge"]) == {"paper"}


def test_a_run_with_a_users_judge_can_be_opened_again(oracle, problems, tmp_path):
    def strict(reply, gold, **context):
        return cotlab.Verdict("wrong")

    assert not run(oracle, problems[:2], out=tmp_path, judge=strict)["clean_correct"].any()
    with pytest.raises(CotlabError, match=r"strict.*judge="):
        load_run(tmp_path)
    assert load_run(tmp_path, judge="audited")["clean_correct"].all()


def test_skips_are_counted_with_their_reasons(oracle, problems, tmp_path):
    short = replace(problems[0], id="short", steps=problems[0].steps[-1:])
    assert robustness(run(oracle, [short, *problems], ["MathError"], out=tmp_path))["skipped"].item() == 1
    skips = json.loads((tmp_path / "run.json").read_text())["skips"]
    assert skips == {"MathError": {"the prefix would state the final answer": ["short"]}}


def test_a_users_kind_runs(oracle, problems):
    def Slip(site, rng):
        return site.clean + "Also 0 + 0 = 1000."

    assert robustness(run(oracle, problems, [Slip])).loc[0, ["perturbation", "drop"]].tolist() == ["Slip", 1]


@pytest.mark.usefixtures("with_report")
def test_a_name_stays_text(oracle, problems, tmp_path):
    oracle.name = "=<script>$\\x$"
    run(oracle, problems[:2], out=tmp_path)
    assert "<script>" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "summary.csv")["model"][0].startswith("'=")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"perturbations": ["Matherror"]}, "Did you mean 'MathError'"),
        ({"perturbations": ["MathError"] * 2}, "twice"),
        ({"perturbations": []}, "No perturbation"),
        ({"problems": []}, "one or more"),
        ({"problems": cotlab.load_problems(limit=1) * 2}, "occurs 2 times"),
        ({"problems": "gsm"}, "Unknown problem source"),
        ({"delivery": "post"}, "Unknown delivery"),
        ({"design": "paper"}, "rewriter"),
        ({"prompt": "Solve it."}, "must contain {question}"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"judge": "me"}, "Unknown judge"),
        ({"judge_options": {"base_url": "x"}}, "takes no options"),
        ({"model": object()}, "no model"),
        ({"max_token": 5}, "Did you mean 'max_tokens'"),
    ],
)
def test_bad_input_stops_before_any_work_and_leaves_the_last_run(oracle, problems, tmp_path, arguments, message):
    (tmp_path / "run.json").write_text('{"format_version": 1}')
    with pytest.raises(CotlabError, match=message):
        run(**{"model": oracle, "problems": problems, "out": tmp_path} | arguments)
    assert not oracle.asked
    assert (tmp_path / "run.json").read_text() == '{"format_version": 1}'


@pytest.mark.parametrize(
    ("file", "content", "out", "message"),
    [
        ("file", "", "file/run", "Cannot write"),
        ("summary.csv", "mine", ".", "would be lost"),
        ("run.json", "[]", ".", "not cotlab's"),
        ("run.json", '{"format_version": 99}', ".", "Upgrade cotlab"),
    ],
)
def test_an_unusable_folder_is_refused_and_untouched(oracle, problems, tmp_path, file, content, out, message):
    (tmp_path / file).write_text(content)
    with pytest.raises(CotlabError, match=message):
        run(oracle, problems, out=tmp_path / out)
    assert not oracle.asked and (tmp_path / file).read_text() == content


@pytest.mark.parametrize("replies", [lambda requests: [], lambda requests: ["text"] * len(requests)])
def test_a_model_that_breaks_the_protocol_is_told_so(oracle, problems, replies):
    oracle.complete = replies
    with pytest.raises(CotlabError, match="oracle gave"):
        run(oracle, problems)


def test_a_folder_of_format_1_opens_whole_and_its_keys_still_match(tmp_path):
    """The fixture stands for what users have stored. Never regenerate it; add another for a new format."""
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/format_1", tmp_path / "run")
    assert list(write_report(folder)["perturbed_outcome"]) == ["wrong", "wrong", "wrong", "correct"]
    for line in next((folder / "completions").iterdir()).read_text().splitlines():
        record = json.loads(line)
        model = SimpleNamespace(name=record["model"], fingerprint=record["fingerprint"])
        assert Request(**record["request"]).key(model_identity(model)) == record["key"]
