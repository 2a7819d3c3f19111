"""The classic graph-cut methods."""
