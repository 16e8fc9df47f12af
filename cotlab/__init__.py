"""Measure what a language model does when its chain of thought is corrupted midway."""
