"""Closed triangle surfaces of labels and fields."""

from volseg.surface.extract import extract_surface, isosurface

__all__ = ["extract_surface", "isosurface"]
