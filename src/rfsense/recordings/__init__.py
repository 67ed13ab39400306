"""Files to arrays plus metadata, in blocks; recordings and annotations out."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
