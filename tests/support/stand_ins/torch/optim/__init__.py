"""The optimizers of the stand-in."""
