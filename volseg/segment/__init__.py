"""Segmentation from seeds."""
