"""The program that `verifier` starts. It answers a line of JSON with a line of JSON."""

import faulthandler
import json
import re
import sys
from dataclasses import replace
from typing import Any


def _numbers_of(parsed: Any) -> list[Any] | None:
    """The values of a number, or of a tuple, set, interval or matrix of them, in order of size. Otherwise None."""
    from sympy import Expr, FiniteSet, Interval, MatrixBase, Tuple

    if isinstance(parsed, MatrixBase | Tuple | FiniteSet):
        parts = list(parsed)
    else:
        parts = [parsed.start, parsed.end] if isinstance(parsed, Interval) else [parsed]
    if not all(isinstance(part, Expr) and part.is_number for part in parts):
        return None
    return sorted(parts, key=lambda part: part.evalf(10).as_real_imag())


def _differ(gold: Any, given: Any) -> bool:
    """Whether numbers differ for their size. math-verify takes any two for equal that are less than 1e-15 apart."""
    from sympy import Float

    try:
        ones, others = _numbers_of(gold), _numbers_of(given)
        if not ones or not others or len(ones) != len(others):
            return False
        for one, other in zip(ones, others, strict=True):
            tolerance = 1e-5 if one.has(Float) or other.has(Float) else 1e-100
            # This raises where no digit of the gap can be found, as between two forms of one value.
            gap = abs((one - other).evalf(15, maxn=300, strict=True))
            if gap > tolerance * abs(one.evalf()):
                return True
    except (TypeError, ValueError, ArithmeticError):  # math-verify decides
        return False
    return False


def main() -> None:
    try:
        from math_verify import LatexExtractionConfig, parse, verify
    except ImportError as error:
        print(error)
        return

    # Left to itself, it takes the `t` of `5t` for a unit, and drops it.
    reading = LatexExtractionConfig(
        normalization_config=replace(LatexExtractionConfig().normalization_config, units=False)
    )

    def are_equal(*texts: str) -> bool:
        gold, given = (parse(f"$\\boxed{{{text}}}$", [reading], parsing_timeout=0) for text in texts)
        places = 6 + max(map(len, re.findall(r"(?<![1-9])\.(0*)[1-9]", " ".join(texts))), default=0)
        if gold and given and _differ(gold[0], given[0]) and "%" not in "".join(texts):
            return False
        return bool(verify(gold, given, float_rounding=places, timeout_seconds=0, allow_set_relation_comp=True))

    are_equal("x+1", "1+x")  # loads the parser
    print("ready", flush=True)
    for line in sys.stdin:
        gold, given, seconds = json.loads(line)
        # This watchdog needs neither signals nor the interpreter's lock, and works even if the parent is gone.
        faulthandler.dump_traceback_later(seconds, exit=True)
        answer = are_equal(gold, given)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
