"""A run's tree of loops, and the stretches of it that stand for the rest."""
