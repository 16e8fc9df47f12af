"""Numbers, units and equations, read from text and worked out exactly."""

from cotlab.arithmetic.numerals import format_number, values_in
from cotlab.arithmetic.workings import calculations, redoes, stated_results

__all__ = ["calculations", "format_number", "redoes", "stated_results", "values_in"]
