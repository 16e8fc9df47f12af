"""Measure what a language model does when its chain of thought is corrupted midway."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported on first use, since pandas, scipy and matplotlib take seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
