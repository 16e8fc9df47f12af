"""From a reply to a verdict."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cotlab.errors import InputError, check_choice
from cotlab.judges.baselines import last_number_judge, paper_judge
from cotlab.judges.extraction import judge
from cotlab.judges.llm import PREFIXES, LLMJudge
from cotlab.judges.verdict import CUT_OFF_REASONS, OUTCOMES, Reply, Verdict, unless_undecided

__all__ = ["CUT_OFF_REASONS", "OUTCOMES", "LLMJudge", "Reply", "Verdict", "judge"]

Judge = Callable[..., Verdict]
JUDGES: dict[str, Judge] = {"audited": judge, "paper": paper_judge, "last_number": last_number_judge}


def find_judge(choice: str | Judge, options: Mapping[str, Any] | None = None) -> tuple[str, Judge]:
    """The name and the function: from one of `JUDGES`, `llm:MODEL`, `llm-always:MODEL`, or a function like `judge`.

    `options` are those of `load_model` for that MODEL, such as `base_url`.
    """
    for when, prefix in PREFIXES.items():
        if isinstance(choice, str) and choice.startswith(prefix):
            return find_judge(LLMJudge(choice.removeprefix(prefix), when, model_options=options))
    if callable(choice):
        known = [name for name, function in JUDGES.items() if function is choice]
        name = known[0] if known else getattr(choice, "__name__", type(choice).__name__)
    else:
        check_choice("judge", choice, [*JUDGES, *(f"{prefix}MODEL" for prefix in PREFIXES.values())])
        name, choice = choice, JUDGES[choice]
    if options:
        raise InputError(f"The judge {name!r} takes no options. They are for a judge that is named as llm:MODEL.")
    return name, choice


def judge_all(judge: Judge, replies: Sequence[Reply]) -> Sequence[Verdict | None]:
    """A verdict for each reply, or None where the judge has none. A user's judge need not take `in_thinking`."""
    if isinstance(judge, LLMJudge):
        return judge.judge_all(replies)
    parameters = inspect.signature(judge).parameters.values()
    names_it = any(p.name == "in_thinking" for p in parameters)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    verdicts = []
    for r in replies:
        told = {"in_thinking": r.in_thinking} if names_it or (takes_any and r.in_thinking) else {}
        context = {"question": r.question, "prefix": r.prefix, "finish_reason": r.finish_reason}
        verdicts.append(unless_undecided(judge, r.text, r.gold, **context, **told))
    return verdicts
