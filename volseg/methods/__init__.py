"""Published methods, for pictures and volumes of any number of channels.

A method's module starts with an underscore, since importing it would otherwise hide a function of its name.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
