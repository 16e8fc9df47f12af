"""What a user gets back: tables, figures, HTML pages and the case viewer."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported on first use, since matplotlib takes a second.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
