"""Each fix takes a scenario and returns a new one, or the very same one if it finds nothing to change."""
