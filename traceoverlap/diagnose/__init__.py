"""Causes, notes, their shares of the lost time, and how far to trust a prediction."""
