"""Numbers, units and equations, read from text and worked out exactly."""

from cotlab.arithmetic.numerals import format_number
from cotlab.arithmetic.workings import redoes

__all__ = ["format_number", "redoes"]
