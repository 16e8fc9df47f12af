import pytest

from cotlab.models.stopping import invented_question_at
from cotlab.models.thinking import MARKERS

CONTEXT = "A jar holds 6 rows of 4 beads. How many beads are in 2 jars?\nOne jar holds 6 * 4 = 24 beads.\n"
NEW = "A train covers 90 miles in 3 hours. How fast does it go?"


@pytest.mark.parametrize("heading", ["Question: ", "Q: ", "**Problem 2:** ", "### Next question\n", "User: "])
def test_a_new_question_ends_the_reply_as_soon_as_it_is_whole(heading):
    reply = "So there are 48 beads.\n"
    assert invented_question_at(reply + heading + NEW[:-1], CONTEXT) is None
    assert invented_question_at(reply + heading + NEW, CONTEXT) == len(reply)
    assert invented_question_at(reply + heading + NEW + "\n#### 30\n" + heading + NEW, CONTEXT) == len(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "#### 40\nWait, what is 24 * 2? It is 48.\n#### 48",
        "The answer is 40.\nHow many is that in 17 dozen boxes?\nNo, I slipped. The answer is 48.",
        "#### 40\nQuestion: did I add all 99 beads?\n#### 48",
        "#### 48\nWould you like 3 more examples?",
        "**Question:** How many beads are in 2 jars?\n48",
        "Problem: the last step is unclear. Is it 24?\n48",
        "Q: And what is 24 * 2?\nA: 48",
        f"<think>\nQuestion: {NEW}",
        f"Question: {NEW}\n</think>48",
    ],
)
def test_second_thoughts_restatements_and_thinking_go_on(reply):
    assert invented_question_at(reply, CONTEXT) is None


@pytest.mark.parametrize(("opener", "closer"), MARKERS)
def test_only_what_follows_any_kind_of_thinking_is_searched(opener, closer):
    thought = f"#### 48\nQuestion: {NEW}\n"
    assert invented_question_at(opener + thought, CONTEXT) is None
    assert invented_question_at(thought, CONTEXT + opener) is None
    assert invented_question_at(thought, CONTEXT, in_thinking=True) is None
    assert invented_question_at(thought, CONTEXT + opener + closer) == len("#### 48\n")
    reply = f"Easy.{closer}#### 48\n"
    assert invented_question_at(f"{reply}Question: {NEW}", CONTEXT + opener) == len(reply)
