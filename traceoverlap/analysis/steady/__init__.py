"""Finding the part of a run that repeats, and what lies around it."""
