"""The rules for answers that are not numbers: expressions, choices, yes or no, and short texts."""
