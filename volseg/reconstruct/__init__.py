"""Surfaces from calibrated photographs."""
