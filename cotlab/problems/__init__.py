"""Problems and their worked solutions, from the generators, the public sets and users' files."""

from cotlab.problems.problem import Problem, Step
from cotlab.problems.sources import SOURCES, load_problems

__all__ = ["SOURCES", "Problem", "Step", "load_problems"]
