"""What every job that learns shares: evaluation with whole groups held out, and model files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
