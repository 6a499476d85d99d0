"""The Python interface: the same answers as the command line, as objects."""

from traceoverlap.api.functions import Analysis, Options, analyze, read, sweep, whatif, why

__all__ = ["Analysis", "Options", "analyze", "read", "sweep", "whatif", "why"]
