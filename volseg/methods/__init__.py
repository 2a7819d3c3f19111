"""The classic graph-cut methods, for pictures and volumes of any number of channels."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
