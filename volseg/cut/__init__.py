"""Minimum cuts and expansion moves on grids."""
