"""The program that `verifier` starts. It answers a line of JSON with a line of JSON."""

import faulthandler
import json
import re
import sys
from dataclasses import replace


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
