"""Problems and their worked solutions, from the generators, the public sets and users' files."""

from cotlab.problems.chain import Chain, Step
from cotlab.problems.problem import Problem
from cotlab.problems.sources import SOURCES, load_problems

__all__ = ["SOURCES", "Chain", "Problem", "Step", "load_problems"]
