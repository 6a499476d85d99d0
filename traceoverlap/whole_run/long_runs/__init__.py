"""A run with too many rows to hold. Its busy, overlap and idle times are measured over all of it, and the rest of its
diagnosis comes from a stretch of each of its phases."""
