"""From a trace to its diagnosis."""
