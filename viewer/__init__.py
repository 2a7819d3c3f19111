"""Looking at results, and drawing seeds."""

from volseg.viewer.window import show

__all__ = ["show"]
