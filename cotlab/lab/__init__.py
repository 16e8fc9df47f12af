"""Whole experiments with their reports, and what runs the notebooks."""
