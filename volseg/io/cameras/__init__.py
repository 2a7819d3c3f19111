"""Camera files, a module a format."""
