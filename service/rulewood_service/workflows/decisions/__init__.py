"""Decide and explain individual records, and read the decision log."""
