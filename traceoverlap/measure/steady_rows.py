"""A table's rows without those in a steady part's gaps, so that their times count over the steps alone."""

import numpy as np
import pyarrow as pa

from traceoverlap.core.intervals import Intervals, between
from traceoverlap.core.schema import NAME
from traceoverlap.core.trace import column
from traceoverlap.measure.run import Run


def _gaps(run: Run) -> Intervals:
    return between(run.window.start_ns, run.window.end_ns).without(run.spans)


def operations_outside_gaps(operations: pa.Table, run: Run) -> pa.Table:
    gaps = _gaps(run)
    if not gaps.length:
        return operations
    kept = operations.filter(~gaps.holds(column(operations, "start_ns")))
    # Encoded anew, so that pandas lists no names that only the gaps had.
    columns = [one.cast(pa.string()).dictionary_encode() if one.type == NAME else one for one in kept.columns]
    return pa.table(columns, schema=kept.schema)


def path_outside_gaps(path: pa.Table, run: Run) -> pa.Table:
    """A row of the critical path that reaches into a gap is cut at its edge."""
    gaps = _gaps(run)
    if not gaps.length:
        return path
    starts, last_ns = column(path, "start_ns"), column(path, "end_ns")[-1]
    cuts = np.unique(np.concatenate([starts, gaps.start, gaps.end, [last_ns]]).clip(starts[0], last_ns))
    counts = ~gaps.holds(cuts[:-1])
    times = {"start_ns": cuts[:-1][counts], "end_ns": cuts[1:][counts]}
    path = path.take(np.searchsorted(starts, times["start_ns"], side="right") - 1)
    for name, values in times.items():
        path = path.set_column(path.column_names.index(name), path.field(name), pa.array(values))
    return path
