"""The user's source lines: which one made a call, and where the host was during a stretch of time."""

from traceoverlap.measure.lines.index import line_index, lines_of_actions

__all__ = ["line_index", "lines_of_actions"]
