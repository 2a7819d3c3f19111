"""Clean-up and measurements of label images."""
