"""Whole jobs, from files to files and a report, as the command and the batch runner do them."""
