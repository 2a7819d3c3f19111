"""The seed editor."""
