"""The pairs of all the steps of a chain take work in proportion to its length."""

import sys

import pytest

from cotlab import Chain, Problem
from cotlab.lab.step_effects import _false_steps


def calls_for(steps, form, first):
    """Of Python functions. Each chain has numbers of its own, so that no cache helps."""
    lines = [f"Then {n} + 3 = {n + 3} coins are in the jar." for n in range(first, first + 3 * steps, 3)]
    problem, calls = Problem("p", "How many coins?", form(lines), first + 3 * steps), 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        pairs = _false_steps(problem, 0)
    finally:
        sys.setprofile(None)
    assert list(pairs)[: steps - 1] == list(range(steps - 1))
    return calls


@pytest.mark.parametrize(("form", "first"), [(list, 10_000), (lambda lines: Chain(" ".join(lines)), 20_000)])
def test_a_chain_three_times_as_long_takes_about_three_times_the_calls(form, first):
    assert calls_for(90, form, first + 1_000) < 4.5 * calls_for(30, form, first)
