"""Surfaces from CT, MRI and calibrated photographs, by graph cuts."""

import sys

import lazy_loader

# The public names stand in __init__.pyi and load on first use, so that the command starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    from volseg.viewer.notebook import show_pictures as _show_pictures

    _show_pictures(_shell)
