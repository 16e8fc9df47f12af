"""Counts how often `check_arithmetic` objects to real replies that ended right.

    python benchmarks/calculator.py

They are the paper's 13 models' distinct replies from a clean prefix. A few do hold a false equation, so the count is an
upper bound on the false alarms.
"""

import cotlab

if __name__ == "__main__":
    right = cotlab.load_release("audited", texts=True).query("clean_correct")
    replies = right.drop_duplicates(["model", "problem_id", "clean_reply"])["clean_reply"]
    alarms = sum(bool(cotlab.check_arithmetic(reply)) for reply in replies)
    print(f"It objects to {alarms} of {len(replies):,} replies.")
