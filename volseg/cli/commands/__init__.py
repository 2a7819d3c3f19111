"""One module a command; each defines `command`, and imports the library only inside it."""
