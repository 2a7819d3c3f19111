"""The demonstration scan and its seeds."""
