"""What labels a run: the ranges of ``record_function`` and of the profiler's steps, operators, and overheads."""

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.readers.kineto.events import Events
from traceoverlap.readers.kineto.fields import Category
from traceoverlap.readers.limits import LONGEST_CAPTURE_NS
from traceoverlap.readers.range_names import matching_ranges, unknown_range
from traceoverlap.readers.rows import NULL, Columns, keep, occurring, size
from traceoverlap.readers.window import Span

UNSORTED_OPERATOR = "Operator"  # the category that early traces give both operators and the user's ranges


def timed_rows(events: Events, table: str) -> Columns:
    """The usable rows of `ranges` or `overheads`."""
    rows = events.tables.pop(table)
    length = rows["end_ns"] - rows["start_ns"]
    usable = (rows["start_ns"] != NULL) & (length >= 0) & (length <= LONGEST_CAPTURE_NS) & (rows["name"] >= 0)
    events.tally.add("unusable_ranges", ~usable)
    keep(rows, usable)
    return rows


def operator_names(ranges: Columns, labels: list[str], events: Events) -> frozenset[str]:
    """The labels that the trace says are operators', whatever they look like."""
    if UNSORTED_OPERATOR in events.spellings:
        return frozenset()
    of_operators = set(occurring(ranges["name"][ranges["category"] == Category.CPU_OP], len(labels)))
    of_the_user = set(occurring(ranges["name"][ranges["category"] == Category.USER_ANNOTATION], len(labels)))
    return frozenset(labels[code] for code in of_operators - of_the_user if not labels[code].startswith("ProfilerStep"))


def marked_span(file: str, wanted: str, ranges: Columns, texts: list[str]) -> Span:
    """From the start of the first range that `wanted` means to the end of the last."""
    if not size(ranges):
        raise TraceOverlapError(
            f"{file} has no ranges, so none is named '{printable(wanted, 80)}'. Leave out --nvtx, or mark the range "
            "with torch.profiler.record_function and record ProfilerActivity.CPU too."
        )
    # The choices in a message are the user's own ranges first, and then those that take the most time.
    took = np.bincount(ranges["name"], ranges["end_ns"] - ranges["start_ns"])
    own = set(occurring(ranges["name"][ranges["category"] == Category.USER_ANNOTATION], len(texts)))
    codes = sorted(occurring(ranges["name"], len(texts)), key=lambda code: (code not in own, -took[code], texts[code]))
    labels = [texts[code] for code in codes]
    if not (places := matching_ranges(wanted, labels)):
        raise unknown_range(file, wanted, labels, noun="range")
    chosen = np.isin(ranges["name"], [codes[place] for place in places])
    return Span(int(ranges["start_ns"][chosen].min()), int(ranges["end_ns"][chosen].max()))
