"""Volumes larger than memory: arrays that are read in parts, and work that is done block by block."""
