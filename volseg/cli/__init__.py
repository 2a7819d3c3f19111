"""The volseg command."""
