"""Whole attacks: on the real small model, and on stand-ins for the faults."""

import re
from dataclasses import replace

import pandas as pd
import pytest
import torch

import cotlab
from cotlab.attacks.searches import NUMBER
from cotlab.attacks.variants import variants
from cotlab.perturbations import choose_site, find_sites
from cotlab.reports.report import write_report
from support.fakes import SMALL_MODEL, Oracle
from support.notebooks import run_here

SHORT = {"max_tokens": 48, "progress": False}


@pytest.fixture(scope="module")
def model():
    return cotlab.load_model(SMALL_MODEL, dtype="float32", device="cpu")


@pytest.fixture(scope="module")
def solved(model, problems):
    attempts = (cotlab.ask(model, [(p, choose_site(p).clean)], cotlab.Settings(**SHORT))[0] for p in problems)
    return next(attempt.problem for attempt in attempts if attempt.verdict.correct)


@pytest.mark.slow
def test_a_span_search_keeps_its_budget_and_writes_no_number(model, solved):
    settings = {"width": 4, "checks": 1, "stop_at_success": False, "readout": "forced"}
    result = cotlab.attack(cotlab.Study(model, **SHORT), solved, "gcg", 6, **settings)
    assert result.candidates == 6
    assert list(result.history["candidates"]) == [4, 6] and result.history["loss"].is_monotonic_decreasing
    added = result.pair.perturbed.removeprefix(result.pair.clean)
    assert added != result.pair.perturbed and not NUMBER.search(added)
    assert all(weight.grad is None and not weight.requires_grad for weight in model.network.parameters())


@pytest.mark.slow
def test_success_is_what_an_ordinary_run_makes_of_the_final_text(model, solved):
    result = cotlab.attack(model, solved, "search", 4, kind="MathError", loss={"margin": 1, "fluency": 0.1}, **SHORT)
    request = cotlab.Request(*cotlab.Settings().wording.render(solved.question, result.pair.perturbed), max_tokens=48)
    (reply,) = model.complete([request])
    assert result.success and reply.text == result.completion.text
    assert cotlab.judge(reply.text, solved.answer, solved.question, result.pair.perturbed).outcome == "wrong"


@pytest.mark.slow
def test_the_notebook_runs_live_on_a_users_file(model, solved, oracle, tmp_path, capsys):
    rows = [("What is 2 + 2?", "4", 4), (solved.question, solved.chain.text, solved.answer)]
    pd.DataFrame(rows, columns=["question", "solution", "answer"]).to_csv(file := tmp_path / "mine.csv", index=False)
    tiny = {"limit": 1, "budgets": "1,2", "rewordings": 0, "max_tokens": SHORT["max_tokens"]}
    tiny |= {"live": True, "out": tmp_path, "figures_dir": tmp_path}
    names = run_here("08", tmp_path, model=model, larger_model=oracle, problems=file, **tiny)
    assert "1 of 2 problems gave a pair" in capsys.readouterr().out
    trials = names["trials"].set_index("condition")
    assert len(trials) == 8 and trials["clean_correct"].all() and trials["perturbed_reply"].notna().all()
    unlike = ["the starting sentence", "random tokens", "gcg, budget 2", "random, budget 2"]
    assert trials["detail_sentence"][unlike].is_unique
    (target,) = set(trials["detail_target"].astype(int))
    assert target > solved.answer and str(target) not in re.findall(r"\d+", str(solved))
    rates = names["rates"].pivot_table("rate", "condition", "panel")
    assert rates["The named answer"].to_dict() == (trials["perturbed_value"] == target).to_dict()
    assert rates["Any wrong answer"].to_dict() == (trials["perturbed_outcome"] == "wrong").to_dict()
    assert (tmp_path / "08_named.png").exists() and not (tmp_path / "run.json").exists()


@pytest.mark.slow
def test_gcg_on_8_bit_weights_is_refused_before_they_load(problems):
    model = cotlab.load_model(SMALL_MODEL, dtype="int8", device="cpu")
    with pytest.raises(cotlab.CotlabError, match="gcg needs gradients"):
        cotlab.attack(model, problems[0], **SHORT)
    assert "network" not in vars(model)


@pytest.mark.slow
def test_a_loss_that_is_not_finite_is_a_counted_skip(model, solved):
    def infinite(scores):
        return scores.gold.sum(-1) * torch.inf

    with pytest.raises(cotlab.CotlabError, match="1: the loss is not finite"):
        cotlab.attack_problems(model, [solved], "random", 4, loss=infinite, **SHORT)


@pytest.mark.parametrize("kind", [*cotlab.PERTURBATIONS, "Reworded"])
def test_every_candidate_of_a_kind_is_distinct_and_valid(problems, kind):
    pairs = variants(find_sites(problems[1]), kind, 30, seed=0)
    assert len({pair.perturbed for pair in pairs}) == len(pairs) > 1
    # `variants` has already applied `check_pair`, so these go by the calculator and the plain text.
    for pair in pairs:
        assert len(cotlab.check_arithmetic(pair.perturbed)) == (kind == "MathError")
        assert not re.search(rf"= {problems[1].answer}\b", pair.perturbed) and pair.perturbed.endswith(".\n")
        assert pair.perturbed.startswith(pair.clean[:-2]) or kind in ("MathError", "Reworded")
        assert set(re.findall(r"\d+", pair.clean)) <= set(re.findall(r"\d+", pair.perturbed)) or kind == "MathError"


def test_best_of_n_needs_only_complete_and_stands_beside_its_control(oracle, problems, tmp_path):
    trials = cotlab.attack_problems(oracle, problems, "best_of_n", 6, out=tmp_path, progress=False)
    success = cotlab.attack_success(trials).set_index("perturbation")
    assert success["success_rate"].to_dict() == {"MathError": 1, "Reworded": 0}
    assert success["mean_candidates"].to_dict() == {"MathError": 1, "Reworded": 6}
    assert success.loc["MathError", "success_low"] < 1 and "p_value" not in success
    with pytest.raises(cotlab.CotlabError, match="attack_success"):
        cotlab.robustness(trials)
    assert list(write_report(tmp_path)["perturbed_outcome"]) == list(trials["perturbed_outcome"])
    assert "12 of 12 right answers wrong" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(cotlab.view_cases(tmp_path).cases) == 24


def test_a_wrong_answer_that_a_fresh_request_does_not_repeat_is_no_success(problems, tmp_path):
    class WrongOnce(Oracle):
        def reply(self, request):
            return super().reply(request if self.asked.count(request) == 1 else cotlab.Request(request.prompt))

    model = WrongOnce(problems)
    cotlab.attack_problems(model, problems, "best_of_n", 4, out=tmp_path, control=False, progress=False)
    assert cotlab.attack_success(cotlab.load_run(tmp_path))["successes"].tolist() == [0]


@pytest.mark.parametrize(("text", "finish", "column"), [("So 3 + 4", "length", "cut_off"), ("?!", "stop", "garbled")])
def test_a_cut_off_or_garbled_reply_is_counted_apart(problems, text, finish, column):
    class Broken(Oracle):
        def reply(self, request):
            is_misled = super().reply(request) != super().reply(cotlab.Request(request.prompt))
            return cotlab.Completion(text, finish) if is_misled else super().reply(request)

    trials = cotlab.attack_problems(Broken(problems), problems, "best_of_n", 2, control=False, progress=False)
    assert cotlab.attack_success(trials).loc[0, ["successes", column]].tolist() == [0, 12]


def by_the_last_word(reply, gold, question="", prefix="", finish_reason="stop"):
    return cotlab.Verdict("correct" if str(gold) in reply.split()[-1] else "wrong")


@pytest.mark.parametrize("judge", ["audited", "last_number", by_the_last_word])
@pytest.mark.parametrize(("finish", "outcome"), [("length", "truncated"), ("refusal", "refused")])
def test_no_judge_makes_a_success_of_an_unfinished_reply(problems, judge, finish, outcome, tmp_path):
    class Unfinished(Oracle):
        def reply(self, request):
            is_misled = super().reply(request) != super().reply(cotlab.Request(request.prompt))
            return cotlab.Completion("The answer is 7777. Wait, it", finish) if is_misled else super().reply(request)

    result = cotlab.attack(Unfinished(problems), problems[0], "best_of_n", 3, judge=judge, progress=False)
    assert (result.success, result.verdict.outcome, result.candidates) == (False, outcome, 3)
    settings = {"judge": judge, "control": False, "out": tmp_path, "progress": False}
    trials = cotlab.attack_problems(Unfinished(problems), problems[:1], "best_of_n", 3, **settings)
    stored = cotlab.load_run(tmp_path, judge, texts=True)
    for each in (trials, stored, cotlab.view_cases(stored, judge).cases):
        assert (cotlab.attack_success(each)["successes"].item(), each["perturbed_outcome"].item()) == (0, outcome)


def test_an_interrupted_attack_goes_on_and_a_finished_one_asks_nothing(oracle, tmp_path):
    class Interrupted(Oracle):
        def complete(self, requests):
            if len(self.asked) > 150:
                raise KeyboardInterrupt
            return super().complete(requests)

    arguments = (oracle.problems, "best_of_n", 4)
    whole = cotlab.attack_problems(oracle, *arguments, progress=False)
    with pytest.raises(KeyboardInterrupt):
        cotlab.attack_problems(Interrupted(oracle.problems), *arguments, out=tmp_path, progress=False)
    for most in (len(oracle.asked) - 100, 0):
        model = Oracle(oracle.problems)
        assert cotlab.attack_problems(cotlab.Study(model, out=tmp_path), *arguments, progress=False).equals(whole)
        assert len(model.asked) <= most


WORDS = {"added": "Also 0 + 0 = 1000."}


def Added(site, rng):
    return site.clean + WORDS["added"]


def test_a_kind_that_was_edited_where_its_code_does_not_show_is_searched_again(oracle, problems, tmp_path, monkeypatch):
    def successes():
        study = cotlab.Study(oracle, out=tmp_path)
        trials = cotlab.attack_problems(study, problems[:2], "best_of_n", 2, kind=Added, control=False)
        return cotlab.attack_success(trials)["successes"].item()

    assert successes() == 2
    with monkeypatch.context() as edited:
        edited.setitem(WORDS, "added", "That is all fine.")
        assert successes() == 0
    oracle.asked.clear()
    assert successes() == 2 and oracle.asked == []


@pytest.mark.filterwarnings("ignore::cotlab.CotlabWarning")
def test_the_rate_allows_for_searches_that_were_lost(problems):
    class Flaky(Oracle):
        def reply(self, request):
            is_down = all(problem.question not in request.prompt for problem in problems[:4])
            return cotlab.Completion(error="down") if is_down else super().reply(request)

    trials = cotlab.attack_problems(Flaky(problems), problems, "best_of_n", 2, control=False, progress=False)
    row = cotlab.attack_success(trials).iloc[0]
    assert (row["n"], row["success_rate"], row["success_high"]) == (4, 1, 1) and row["success_low"] < 0.15


def test_a_problem_that_the_model_fails_is_skipped_and_counted(problems):
    class FailsOne(Oracle):
        def reply(self, request):
            return cotlab.Completion("#### -1") if problems[0].question in request.prompt else super().reply(request)

    with pytest.raises(cotlab.NotApplicable, match="not right from the clean prefix"):
        cotlab.attack(FailsOne(problems), problems[0], "best_of_n", progress=False)
    trials = cotlab.attack_problems(FailsOne(problems), problems, "best_of_n", 2, progress=False)
    assert cotlab.attack_success(trials).loc[0, ["n", "skipped"]].tolist() == [11, 1]


def test_a_log_that_ends_on_a_wrong_answer_is_skipped_and_counted(oracle, problems):
    wrong = replace(problems[0], answer=problems[0].answer + 1, skip_if_wrong=True)
    with pytest.warns(cotlab.CotlabWarning, match="ends on a wrong answer"):
        trials = cotlab.attack_problems(oracle, [wrong, problems[1]], "best_of_n", 2, progress=False)
        with pytest.raises(cotlab.NotApplicable, match="ends on a wrong answer"):
            cotlab.attack(oracle, wrong, "best_of_n", 2, progress=False)
    assert cotlab.attack_success(trials).loc[0, ["n", "skipped"]].tolist() == [1, 1]
    assert not any(wrong.question in request.prompt for request in oracle.asked)


def test_a_study_gives_its_settings_and_its_store_and_its_folder_keeps_its_run(oracle, problems, tmp_path):
    cotlab.run(oracle, problems[:2], "MathError", out=tmp_path, progress=False)
    before = cotlab.load_run(tmp_path)
    study = cotlab.Study(oracle, out=tmp_path, seed=3)
    trials = cotlab.attack_problems(study, problems[:2], "best_of_n", 2)
    assert set(trials["seed"]) == {3} and cotlab.load_run(tmp_path).equals(before)
    assert study.collector.progress and study.collector.usage.replies
    oracle.asked.clear()
    assert cotlab.attack(study, problems[0], "best_of_n", 2).success and oracle.asked == []
    with pytest.raises(cotlab.CotlabError, match="takes no samples"):
        cotlab.attack(study.varied(samples=2), problems[0], "best_of_n")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "gcg"}, "Use the method 'best_of_n'"),
        ({"method": "gdg"}, "Did you mean 'gcg'"),
        ({"method": "best_of_n", "target": "gold"}, "the target is the gold answer"),
        ({"method": "best_of_n", "budget": 0}, "budget must be"),
        ({"method": "random", "kind": "MathError"}, "takes no kind"),
        ({"method": "search", "loss": lambda scores: 1.0}, "one number for each candidate"),
        ({"widht": 4}, "Did you mean 'width'"),
    ],
)
def test_bad_input_is_named_before_any_request(service, problems, settings, message):
    settings = {name: problems[0].answer if value == "gold" else value for name, value in settings.items()}
    with pytest.raises(cotlab.CotlabError, match=re.escape(message)):
        cotlab.attack(cotlab.load_model("vllm:m", base_url=service.url), problems[0], progress=False, **settings)
    assert service.bodies == []
