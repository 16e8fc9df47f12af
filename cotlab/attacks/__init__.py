"""Searches for the worst perturbation. This is cotlab's extension: the paper tries one at random."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported on first use, since the searches import torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
