"""Detect and identify things in radio recordings, at the false-alarm rate you ask for."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
