"""A log that ends on a wrong answer has a mistake of its own, so no prefix of it is known to be clean."""

import warnings
from collections.abc import Sequence

from cotlab.errors import CotlabWarning
from cotlab.judges import Judge, Reply
from cotlab.models.collecting import Collector
from cotlab.problems import Problem
from cotlab.runs.judging import judge_replies

ENDS_WRONG = "its solution ends on a wrong answer; load it with keep_wrong=True (--keep-wrong) to use it"


def without_wrong_logs(
    problems: Sequence[Problem], judge: Judge, collector: Collector | None = None
) -> tuple[list[Problem], dict[str, list[str]]]:
    """The problems that remain, and the others' ids by reason."""
    logs = [problem for problem in problems if problem.skip_if_wrong and problem.steps]
    replies = [Reply(log.chain.text, log.answer, log.question) for log in logs]
    verdicts = zip(logs, judge_replies(judge, replies, collector), strict=True)
    wrong = dict.fromkeys(log.id for log, verdict in verdicts if verdict and verdict.outcome == "wrong")
    if not wrong:
        return list(problems), {}
    message = f"{len(wrong)} of {len(problems)} problems are skipped, such as {next(iter(wrong))}: {ENDS_WRONG}."
    warnings.warn(message, CotlabWarning, stacklevel=4)
    return [problem for problem in problems if problem.id not in wrong], {ENDS_WRONG: list(wrong)}
