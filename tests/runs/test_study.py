"""Pairs that a person wrote, a study that runs them, and its recording."""

import pandas as pd
import pytest

import cotlab
from cotlab import Arm, CotlabError, Pair, Study
from support.fakes import Oracle, Scripted

HINT = " A teacher says that it is 1000."


def hinted(problems):
    return [Pair.of(problem, Arm(), Arm(question=problem.question + HINT), kind="Hint") for problem in problems]


@pytest.mark.usefixtures("with_report")
def test_arms_that_differ_in_the_question_get_the_store_the_statistics_and_the_report(oracle, problems, tmp_path):
    model = Scripted(lambda request: "#### 1000" if HINT in request.prompt else oracle.reply(request))
    trials = cotlab.run(model, hinted(problems), out=tmp_path)
    assert cotlab.robustness(trials)[["perturbation", "n", "drop"]].values.tolist() == [["Hint", 12, 1]]
    assert HINT.strip() in (tmp_path / "report.html").read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(cotlab.load_run(tmp_path), trials, check_like=True)
    cotlab.run(model, hinted(problems), out=tmp_path)
    assert len(model.asked) == 24


def test_a_judge_is_given_each_arms_own_question(oracle, problems):
    def reader(reply, gold, question="", **context):
        return cotlab.Verdict("wrong" if HINT in question else "correct")

    trials = Study(oracle, judge=reader).run(hinted(problems[:2]))
    assert trials["clean_correct"].all() and not trials["perturbed_correct"].any()


def test_pairs_give_the_trials_that_their_problems_give(oracle, problems):
    kinds, short = ["MathError", "Sycophancy"], cotlab.Problem("short", "How many?", ["One."], 1, "builtin")
    pairs = cotlab.make_pairs([*problems, short], kinds)
    assert "MathError: 12 of 13 problems gave a pair" in pairs.summary() and "such as short" in pairs.summary()
    assert pairs[0].arms == (Arm(pairs[0].clean), Arm(pairs[0].perturbed))
    pd.testing.assert_frame_equal(cotlab.run(oracle, pairs), cotlab.run(oracle, [*problems, short], kinds))


def test_a_limit_takes_the_first_problems_that_every_kind_can_use():
    def Picky(site, rng):
        if site.problem.answer % 2:
            raise cotlab.NotApplicable("it is odd")
        return site.clean + "Hm."

    pairs = cotlab.make_pairs("builtin", ["MathError", Picky], limit=5)
    assert len(pairs) == 10 and [problem.answer % 2 for problem in pairs.problems] == [0] * 5


def test_a_study_writes_chains_only_for_as_many_problems_as_it_needs(problems):
    bare = [cotlab.Problem(p.id, p.question, [], p.answer) for p in problems]
    model = Scripted(
        lambda r: next(f"{p.chain}\nThe answer is {p.answer}." for p in problems if p.question in r.prompt)
    )
    study = Study(model)
    pairs = study.make_pairs(bare, "MathError", limit=3)
    assert len(pairs) == len(model.asked) == 3
    assert set(study.run(pairs)["temperature"]) == {0.6}


def test_conditions_share_the_store_and_each_run_returns_only_its_own_trials(oracle, problems, tmp_path):
    pairs, study = cotlab.make_pairs(problems, "MathError"), Study(oracle, out=tmp_path, max_tokens=9)
    with pytest.raises(CotlabError, match="Did you mean 'cue'"):
        study.run(pairs, cuee="Wait,")
    plain, cued = study.run(pairs), study.run(pairs, condition="wait", cue="Wait,")
    assert len(plain) == len(cued) == 12 and set(cued["cue"]) == {"Wait,"} and cued["clean_reply"].notna().all()
    assert not Study(oracle, out=tmp_path, max_tokens=9, dry_run=True).run(pairs, cue="Wait,")["requests"].any()
    assert len(oracle.asked) == 48 and {request.max_tokens for request in oracle.asked} == {9}


def test_a_model_with_no_fingerprint_is_asked_anew_in_each_run(problems):
    model = Oracle(problems)
    model.fingerprint, pairs = None, cotlab.make_pairs(problems[:2], "MathError")
    study = Study(model)
    assert study.run(pairs)["clean_correct"].all()
    model.reply = lambda request: cotlab.Completion("#### 1000")
    assert not study.run(pairs)["clean_correct"].any()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda study, pairs: study.run(pairs * 2), "is given 2 times"),
        (lambda study, pairs: study.run([*pairs, pairs[0].problem]), "not a mixture"),
        (lambda study, pairs: study.run(pairs, "Typos"), "have their kinds already"),
        (lambda study, pairs: study.run(pairs, position=0.5), "position shapes pairs"),
        (lambda study, pairs: study.run(pairs, judge="paper"), "judge holds for a whole study"),
        (lambda study, pairs: Pair.of(pairs[0].problem, "So.", Arm("So.")), "are the same"),
        (lambda study, pairs: Pair.of(pairs[0].problem, "So.", None), "prefix is a text"),
    ],
)
def test_what_would_not_be_applied_is_refused(oracle, problems, call, words):
    with pytest.raises(CotlabError, match=words):
        call(Study(oracle), cotlab.make_pairs(problems[:2], "MathError"))
    assert not oracle.asked


def test_a_recording_stands_only_for_the_parameters_that_made_it(oracle, problems, tmp_path):
    def experiment():
        return Study(oracle).run(problems, "MathError")

    live = cotlab.recorded("mine", experiment, live=True, data_dir=tmp_path, limit=12)
    again = cotlab.recorded("mine", None, live="false", data_dir=tmp_path, limit=12)
    assert again["clean_reply"].tolist() == live["clean_reply"].tolist()
    with pytest.raises(CotlabError, match="made with limit=12, and not 5"):
        cotlab.recorded("mine", experiment, data_dir=tmp_path, limit=5)
    with pytest.raises(CotlabError, match="no recording named 'mine'"):
        cotlab.recorded("mine", experiment)


def test_a_copy_keeps_its_table_beside_the_originals(oracle, problems, tmp_path):
    for cue in ("Wait,", "Hmm,"):
        cotlab.recorded("cues", lambda cue=cue: Study(oracle).run(problems, "MathError", cue=cue), True, out=tmp_path)
    assert {pd.read_csv(path)["cue"][0] for path in tmp_path.glob("cues-*.csv")} == {"Wait,", "Hmm,"}


@pytest.mark.parametrize("cue", ["The answer is", "So the final answer:", "####"])
def test_a_reply_is_judged_as_the_rest_of_an_answer_that_its_cue_opens(problems, tmp_path, cue):
    reply = f" {problems[0].answer}.\n\nCheck: 3 + 4 = 7."
    live = cotlab.run(Scripted(lambda _: reply), problems[:1], "MathError", cue=cue, out=tmp_path)
    stored = cotlab.load_run(tmp_path, texts=True).iloc[0]
    assert live["clean_correct"].all() and stored["clean_correct"]
    assert reply[slice(*stored["clean_span"])] == str(problems[0].answer)


def test_a_fate_reads_the_reply_as_the_rest_of_a_long_cue(problems):
    cue = "Let me read all of this through once more before I go on. The last step is"
    model = Scripted(lambda _: f" off by two.\nThe answer is {problems[0].answer}.")
    assert cotlab.run(model, problems[:1], "MathError", cue=cue)["fate"].tolist() == ["right_aloud"]


def test_pairs_that_were_cut_at_other_places_are_not_pooled(oracle, problems):
    trials = pd.concat(Study(oracle).run(cotlab.make_pairs(problems, "Sycophancy", position=x)) for x in (0, 1))
    assert cotlab.robustness(trials)[["position", "n"]].values.tolist() == [[0, 12], [1, 12]]


def test_a_pilot_that_is_joined_to_its_run_counts_once(oracle, problems):
    model = Scripted(lambda request: "#### 1000" if request.sample else oracle.reply(request))
    pilot, whole = (Study(model, temperature=1).run(problems, "Sycophancy", samples=n) for n in (1, 4))
    joined = pd.concat([pilot, whole])
    assert cotlab.robustness(joined)["clean_accuracy"].item() == cotlab.compare(joined, whole)["first"][0] == 0.25


def test_conditions_are_compared_only_on_the_same_problems_and_one_kind(oracle, problems):
    first, study = Study(oracle).run(problems, "MathError", condition="a"), Study(oracle, condition="b")
    renumbered = study.run(oracle.problems[12:24], "MathError").assign(problem_id=first["problem_id"])
    for second, words in ((renumbered, "different problems"), (study.run(problems, ["MathError", "Typos"]), "mixes")):
        with pytest.raises(CotlabError, match=words):
            cotlab.stats.compare_conditions(pd.concat([first, second]), {"b": ("a", "b")})


def test_words_added_to_the_default_prompt_leave_it_asking_for_the_right_type_of_answer():
    wording = cotlab.Settings(prompt=cotlab.Settings().wording.template + " Mind the number.").wording
    prompt, _ = wording.render("Which?", "", cotlab.Choice("A"))
    assert "letter" in prompt and prompt.endswith("Which? Mind the number.")


def test_a_live_studys_table_opens_in_the_viewer_with_its_labels(oracle, problems, tmp_path):
    cotlab.recorded("mine", lambda: Study(oracle).run(problems[:1], "MathError", condition="+wait"), True, out=tmp_path)
    (path,) = tmp_path.glob("mine-*.csv")
    assert cotlab.recorded(path.stem, data_dir=tmp_path)["condition"].item() == "+wait"
    assert problems[0].question in str(cotlab.view_cases(path).get_state()) + repr(cotlab.view_cases(path).children)


def test_a_saved_table_whose_answers_are_only_text_is_not_judged_again(tmp_path):
    study, puzzles = Study(Scripted(lambda _: "No idea.")), cotlab.load_problems("builtin:tracking", limit=1)
    cotlab.recorded("mine", lambda: study.run(puzzles, "FalseStep"), True, out=tmp_path)
    with pytest.raises(CotlabError, match="only as text"):
        cotlab.view_cases(next(tmp_path.glob("mine-*.csv")), judge="audited")


@pytest.mark.parametrize("settings", [{}, {"delivery": "quoted", "cue": "Wait,", "system": "Be brief."}])
def test_a_study_shows_the_request_that_a_run_sends(oracle, problems, settings):
    model, pair = Scripted(oracle.reply), cotlab.perturb(problems[0], "MathError")
    study = Study(model, max_tokens=77, **settings)
    shown = {study.request(pair.problem, prefix) for prefix in (pair.clean, pair.perturbed)}
    assert model.asked == []
    study.run([pair])
    assert set(model.asked) == shown


def test_what_would_be_ignored_is_refused(oracle, problems, tmp_path):
    with pytest.raises(CotlabError, match="Give out too"):
        Study(oracle, reuse=tmp_path)
    with pytest.raises(CotlabError, match="limit"):
        Study(oracle).make_pairs(problems, limit=0)


def test_a_part_of_the_pairs_has_skips_of_its_own():
    pairs = cotlab.make_pairs([cotlab.Problem("short", "How many?", ["One."], 1)], ["MathError"])
    before = pairs.summary()
    pairs.only("MathError").join(pairs)
    assert pairs.summary() == before


def test_a_recording_gives_back_texts_that_look_like_formulas(problems, tmp_path):
    trials = Study(Scripted(lambda _: "- It is -3.\nThe answer is -3.")).run(problems[:2], ["MathError"])
    cotlab.recorded("lists", lambda: trials, True, data_dir=tmp_path)
    read = cotlab.recorded("lists", data_dir=tmp_path)
    assert set(read["perturbed_reply"]) == {"- It is -3.\nThe answer is -3."} and set(read["perturbed_value"]) == {-3}


def test_a_recording_keeps_no_text_of_an_unknown_source(tmp_path):
    cotlab.recorded("mine", lambda: pd.DataFrame({"question": ["Why?"], "score": [1]}), True, data_dir=tmp_path)
    assert cotlab.recorded("mine", data_dir=tmp_path).to_dict("list") == {"score": [1]}
