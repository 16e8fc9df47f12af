"""Our own judge. It finds the passage that counts, and leaves the reading to the rules for the gold answer's sort."""

from fractions import Fraction

from cotlab.judges.gold import typed
from cotlab.judges.numbers.rules import number_reader
from cotlab.judges.passages import judge_with
from cotlab.judges.verdict import Gold, Reply, Verdict
from cotlab.judges.written.rules import judge_written


def judge(
    reply: str,
    gold: Gold,
    question: str = "",
    prefix: str = "",
    finish_reason: str = "stop",
    in_thinking: bool = False,
) -> Verdict:
    """Judges one reply. The question and the prefix let it tell an answer from an echo, and a unit from a slip.

    `in_thinking` says that the reply starts inside a thinking block, which the chat template or the prefix opened.
    """
    answer = typed(gold, question)
    given = Reply(reply, answer, question or "", prefix or "", finish_reason, in_thinking)
    return (
        judge_with(number_reader(answer, given), given)
        if isinstance(answer, Fraction)
        else judge_written(answer, given)
    )
