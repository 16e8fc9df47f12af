"""Searches for the worst perturbation. This is cotlab's extension: the paper tries one at random."""

from cotlab.attacks.search_settings import METHODS

__all__ = ["METHODS"]
