"""From a reply to a verdict."""

from collections.abc import Callable, Sequence

from cotlab.errors import check_choice
from cotlab.judges.baselines import last_number_judge, paper_judge
from cotlab.judges.llm import PREFIXES, LLMJudge
from cotlab.judges.numbers.rules import judge
from cotlab.judges.verdict import OUTCOMES, Reply, Verdict

__all__ = ["JUDGES", "OUTCOMES", "Judge", "LLMJudge", "Reply", "Verdict", "find_judge", "judge", "judge_all"]

Judge = Callable[..., Verdict]
JUDGES: dict[str, Judge] = {"audited": judge, "paper": paper_judge, "last_number": last_number_judge}


def find_judge(choice: str | Judge) -> tuple[str, Judge]:
    """The name and the function: from one of `JUDGES`, `llm:MODEL`, `llm-always:MODEL`, or a function like `judge`."""
    if callable(choice):
        known = [name for name, function in JUDGES.items() if function is choice]
        return known[0] if known else getattr(choice, "__name__", type(choice).__name__), choice
    for when, prefix in PREFIXES.items():
        if str(choice).startswith(prefix):
            return find_judge(LLMJudge(choice.removeprefix(prefix), when))
    check_choice("judge", choice, [*JUDGES, *(f"{prefix}MODEL" for prefix in PREFIXES.values())])
    return choice, JUDGES[choice]


def judge_all(judge: Judge, replies: Sequence[Reply]) -> Sequence[Verdict | None]:
    """An LLM judge takes them all at once, and may have no verdict."""
    if isinstance(judge, LLMJudge):
        return judge.judge_all(replies)
    return [judge(r.text, r.gold, question=r.question, prefix=r.prefix, finish_reason=r.finish_reason) for r in replies]
