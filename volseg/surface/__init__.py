"""Closed triangle surfaces of labels and fields."""

from volseg.surface.extract import extract_surface, isosurface
from volseg.surface.simplification import simplify

__all__ = ["extract_surface", "isosurface", "simplify"]
