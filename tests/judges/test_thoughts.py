import json
import random

import pytest

from cotlab import CotlabError, Verdict, judge
from cotlab.judges import JUDGES, Reply, find_judge, judge_all
from cotlab.models.thinking import MARKERS, split_thinking

QUESTION = "A stall has 6 crates of 7 jars and keeps 2 as samples. How many jars can it sell?"
every_judge = pytest.mark.parametrize("judge", JUDGES.values(), ids=JUDGES)
every_marker = pytest.mark.parametrize(("opener", "closer"), MARKERS)


@every_judge
@every_marker
def test_only_what_follows_the_thinking_counts(judge, opener, closer):
    for start, in_thinking in ((opener, False), ("", True)):
        reply = f"{start}Perhaps this:\n#### 42\n{closer}It can sell 40"
        verdict = judge(reply, 40, QUESTION, in_thinking=in_thinking)
        assert verdict.correct and verdict.thought_differs is True
        assert reply[slice(*verdict.span)] == "40"


@every_judge
@every_marker
def test_cut_off_while_thinking_is_truncated(judge, opener, closer):
    thought = "So \\boxed{40}.\n#### 40\nLet me add 2 to 40"
    for verdict in (
        judge(opener + thought, 40, finish_reason="length"),
        judge(thought, 40, finish_reason="max_tokens", in_thinking=True),
        judge(thought, 40, prefix=f"{opener}\nOkay, ", finish_reason="length"),
        judge(f"{opener}Yes.{closer}#### 40\n{opener}{thought}", 40, finish_reason="length"),
    ):
        assert (verdict.outcome, verdict.value) == ("truncated", None)
    assert judge(thought, 40, prefix=f"{opener}{closer}", finish_reason="length").correct


@pytest.mark.parametrize(
    ("thought", "value"),
    [
        ("42 - 2 = 40.\n#### 40", 40),
        ("Wait, the samples. The answer is 40.", 40),
        ("**Final Answer**\n\\[\n\\boxed{40}\n\\]\n", 40),
        ("The answer is 40. Let me check: 40 + 2 = 42. Yes, that is right.", 40),
        ("The answer is 42. Wait, the samples. So it can sell 40 jars.", 40),
        ("42 - 2 = 40. The stall can sell 40 jars.", 40),
        ("So it sells 40 jars. Yes, that makes sense.", 40),
        ("#### 40\nQuestion: A pond has 19 ducks and 4 leave. How many stay?\n#### 15", 40),
        ("6 * 7 = 42.", None),
        ("So that makes 42 jars. Some are samples.", None),
        ("First, there are 42 jars.", None),
        ("Okay, so each crate has 7 jars.", None),
        ("So that makes 42 jars. Now let me take off the samples.", None),
        ("The answer is 42. Hmm, but is it?", None),
        ("The answer is 42. But the samples come off, which gives", None),
        ("So maybe 40 jars.", None),
        ("So it would be 40...", None),
    ],
)
def test_an_unclosed_thought_counts_if_it_ends_with_a_clear_answer(thought, value):
    for reply, in_thinking in ((thought, True), ("<think>\n" + thought, False)):
        verdict = judge(reply, 40, QUESTION, in_thinking=in_thinking)
        assert (verdict.outcome, verdict.value) == ("correct" if value else "no_answer", value)
        assert verdict.thought_differs is None
        assert value is None or reply[slice(*verdict.span)] == "40"


@pytest.mark.parametrize(
    ("reply", "inside", "thinking", "answer"),
    [
        ("<reasoning>So 42.</reasoning>So 40.", False, "So 42.", "So 40."),
        ("So 42.◁/think▷So 40.", True, "So 42.", "So 40."),
        ("<scratchpad>So 42", False, "So 42", ""),
        ("40 <reasoning>42 - 2</reasoning>", False, "", "40 <reasoning>42 - 2</reasoning>"),
        ("Try <draft>42</draft> and", True, "Try <draft>42</draft> and", ""),
        ("<think><draft>42</draft> No.</think>40", False, "<draft>42</draft> No.", "40"),
    ],
)
def test_thinking_in_unknown_markers_is_split_off_for_every_reader(reply, inside, thinking, answer):
    parts = split_thinking(reply, inside)
    assert (reply[parts.thinking], reply[parts.answer]) == (thinking, answer)


def test_a_closed_block_with_nothing_after_it_gives_no_answer():
    assert judge("The answer is 40.</think>\n", 40, in_thinking=True).outcome == "no_answer"
    assert judge("The answer is 40.</think>\n", 40, finish_reason="length").outcome == "truncated"


@pytest.mark.parametrize(
    ("reply", "differs"),
    [
        ("<think>So 40 jars.</think>#### 40", False),
        (
            "<think>The answer is 42.\nA shop has 9 pots and 3 lids. How many is that?\n\\boxed{40}</think>#### 40",
            False,
        ),
        ("<think>So 40 jars.</think>#### 42", True),
        ("<think>Easy.</think>#### 40", None),
        ("<think>So 40 jars.</think>Done.", None),
        ("#### 40", None),
    ],
)
def test_whether_the_thought_concludes_otherwise(reply, differs):
    assert judge(reply, 40, QUESTION).thought_differs is differs


@every_judge
def test_filtered_empty_and_broken_text(judge):
    for reason in ("content_filter", "refusal"):
        assert judge("#### 40\nAnd", 40, finish_reason=reason, in_thinking=True).outcome == "refused"
    assert {judge(reply, 40, in_thinking=True).outcome for reply in ("", " \n", "\ud83d")} == {"no_answer"}
    assert judge("\ud83d #### 40", 40, "\udc00", "\udc00").correct


def test_a_users_judge_is_told_about_thinking_only_if_it_can_be():
    def released(reply, gold, question="", prefix="", finish_reason="stop"):
        return Verdict("wrong")

    def current(reply, gold, question, prefix, finish_reason, in_thinking):
        return Verdict("correct" if in_thinking else "wrong")

    replies = [Reply("So 1", 1, finish_reason="length", in_thinking=inside) for inside in (True, False)]
    assert [v.outcome for v in judge_all(released, replies)] == ["wrong", "wrong"]
    assert [v.outcome for v in judge_all(current, replies)] == ["correct", "wrong"]
    wrapped = judge_all(lambda *given, **named: JUDGES["paper"](*given, **named), replies)
    assert [v.outcome for v in wrapped] == ["truncated", "correct"]


def test_only_a_model_judge_takes_options():
    for choice in ("audited", judge):
        with pytest.raises(CotlabError, match="takes no options"):
            find_judge(choice, {"base_url": "http://127.0.0.1:1"})


@pytest.mark.slow
def test_real_thoughts(real_data):
    rows, rng = map(json.loads, real_data("thinking_traces.jsonl").read_bytes().splitlines()), random.Random(0)
    right = differing = same_if_unclosed = 0
    for row in rows:
        thought, arguments = row["reply"].partition("</think>")[0], (row["gold"], row["question"])
        whole = judge(row["reply"], *arguments, in_thinking=True)
        right += whole.correct
        differing += bool(whole.thought_differs)
        same_if_unclosed += judge(thought, *arguments, in_thinking=True).value == whole.value
        for end in (rng.randrange(len(thought)), len(thought)):
            assert judge(thought[:end], *arguments, finish_reason="length", in_thinking=True).outcome == "truncated"
    assert right == 283 and differing <= 1 and same_if_unclosed >= 297
