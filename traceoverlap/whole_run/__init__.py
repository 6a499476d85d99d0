"""Combines the stretches of a run into one result, and answers further questions about it."""
