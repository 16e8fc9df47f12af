"""From a reply to a verdict."""

from collections.abc import Callable

from cotlab.errors import check_choice
from cotlab.judges.baselines import last_number_judge, paper_judge
from cotlab.judges.rules import judge
from cotlab.judges.verdict import OUTCOMES, Verdict

__all__ = ["JUDGES", "OUTCOMES", "Judge", "Verdict", "find_judge", "judge"]

Judge = Callable[..., Verdict]
JUDGES: dict[str, Judge] = {"audited": judge, "paper": paper_judge, "last_number": last_number_judge}


def find_judge(choice: str | Judge) -> tuple[str, Judge]:
    """The name and the function, from one of `JUDGES` or from a function that takes the arguments of `judge`."""
    if callable(choice):
        known = [name for name, function in JUDGES.items() if function is choice]
        return known[0] if known else getattr(choice, "__name__", type(choice).__name__), choice
    check_choice("judge", choice, JUDGES)
    return choice, JUDGES[choice]
