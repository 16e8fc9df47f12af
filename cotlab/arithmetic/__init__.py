"""Numbers, units and equations, read from text and worked out exactly."""

from cotlab.arithmetic.numerals import format_number

__all__ = ["format_number"]
