"""The program that `verifier` starts. It answers a line of JSON with a line of JSON."""

import faulthandler
import json
import sys


def main() -> None:
    try:
        from math_verify import LatexExtractionConfig, parse, verify
    except ImportError as error:
        print(error)
        return

    def are_equal(*texts: str) -> bool:
        gold, given = (parse(f"$\\boxed{{{text}}}$", [LatexExtractionConfig()], parsing_timeout=0) for text in texts)
        return bool(verify(gold, given, timeout_seconds=0, allow_set_relation_comp=True))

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
