"""Looking at results, and drawing seeds."""
