"""Cameras from the photographs alone: features, matches, and COLMAP's mapper."""
