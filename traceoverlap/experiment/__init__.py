"""Running the user's program to learn what no trace can tell: whether a change is faster, and whether it is right."""
