"""Numbers, units and equations, read from text and worked out exactly."""

from cotlab.arithmetic.numerals import format_number
from cotlab.arithmetic.workings import workings as calculations

__all__ = ["calculations", "format_number"]
