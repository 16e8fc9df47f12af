"""Expected failures. Each message is one line that names the cause and says what to do."""

import difflib
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class CotlabError(Exception):
    """The base of every failure that cotlab expects."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback. `%debug` still reaches the frames."""
        return [f"{type(self).__name__}: {self}"]


class InputError(CotlabError, ValueError):
    """An argument or parameter that cannot be used."""


class NothingMeasured(InputError):
    """A run that has no judged pair."""


class DataError(CotlabError):
    """A data set that cannot be found, downloaded or trusted."""


class ModelError(CotlabError):
    """A model that cannot be loaded or run."""


class ServiceError(ModelError):
    """A service that will answer no further request: a bad key, spent credit, no connection."""


class LimitReached(CotlabError):
    """A run stopped at its limit on cost or tokens."""


class RunFolderError(CotlabError):
    """A run folder that cannot be read or written."""


class NotApplicable(CotlabError):
    """This problem cannot take this perturbation. The message is the reason, by which skips are counted."""


class CotlabWarning(UserWarning):
    """Something that does not stop the work but bears on how far its numbers can be trusted."""


def check_choice(what: str, given: object, choices: Collection[str]) -> None:
    """Refuse a name that is not among the choices, and suggest the nearest."""
    if not isinstance(given, str) or given not in choices:
        by_lower_case = {choice.lower(): choice for choice in choices}
        near = difflib.get_close_matches(str(given).lower(), by_lower_case, n=1)
        hint = f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
        raise InputError(f"Unknown {what} {given!r}.{hint} Choose from: {', '.join(choices)}.")


def check_integer(what: str, given: Any, minimum: int = 0) -> int:
    if type(given) is int and given >= minimum:  # the usual case, and several times quicker
        return given
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < minimum:
        raise InputError(f"{what} must be a whole number, {minimum} or more, not {given!r}.")
    return int(given)


def check_number(what: str, given: Any) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or not 0 < float(given) < float("inf"):
        raise InputError(f"{what} must be a number above 0, not {given!r}.")
    return float(given)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".") if lines else type(error).__name__
