"""Problems, their steps and their equations."""

from cotlab.problems.calculator import check_arithmetic
from cotlab.problems.equations import Equation, parse_equations
from cotlab.problems.problem import Problem, Step
from cotlab.problems.sources import SOURCES, load_problems

__all__ = ["SOURCES", "Equation", "Problem", "Step", "check_arithmetic", "load_problems", "parse_equations"]
