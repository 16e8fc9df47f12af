"""Runs a notebook for each combination of a grid, here or on a Ray cluster."""

from cotlab.lab.sweep.grid import load_grid
from cotlab.lab.sweep.running import sweep

__all__ = ["load_grid", "sweep"]
