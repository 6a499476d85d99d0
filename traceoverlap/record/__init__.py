"""Finding nsys, recording a program with it, and converting its reports."""

from traceoverlap.record.job import record

__all__ = ["record"]
