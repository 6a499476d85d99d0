"""Cutting a shorter window out of a trace that is already in memory."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from traceoverlap.core.schema import CallKind, SampleKind
from traceoverlap.core.trace import Array, Selection, Trace, column, labels, make_table


def overlaps(start: Array, end: Array, first_ns: int, last_ns: int) -> Array:
    """Which intervals share time with a window or, having no length, lie in it."""
    inside: Array = ((end > first_ns) | (start >= first_ns)) & ((start < last_ns) | (end <= last_ns))
    return inside


def _inside(table: pa.Table, first_ns: int, last_ns: int) -> Array:
    return overlaps(column(table, "start_ns"), column(table, "end_ns"), first_ns, last_ns)


def _rows(table: pa.Table, kept: Array, **new_columns: Array) -> pa.Table:
    """The kept rows of a table of numbers and names. Names that no row has any more are left out."""
    columns: dict[str, Any] = {name: new_columns.get(name, column(table, name))[kept] for name in table.schema.names}
    for key in columns.keys() & {"name", "full_name"}:
        names = labels(table, key)
        used = np.bincount(columns[key], minlength=len(names)) > 0
        codes = np.cumsum(used, dtype=np.int32) - 1
        columns[key] = codes[columns[key]], [names[code] for code in np.flatnonzero(used)]
    return make_table(table.schema, columns)


def _relevant_calls(trace: Trace, ops: Array, first_ns: int, last_ns: int) -> Array:
    """The calls that overlap the window, that issued or order its operations, or that its waits are bound to."""
    kept = np.append(_inside(trace.calls, first_ns, last_ns), False)  # the last entry answers for "no call"
    kept[column(trace.ops, "call")[ops]] = True
    ahead = slice(int(kept.argmax()), int(np.searchsorted(column(trace.calls, "start_ns"), first_ns)))
    kept[ahead] |= column(trace.calls, "kind")[ahead] == CallKind.STREAM_WAIT
    kept[column(trace.syncs, "record")[kept[column(trace.syncs, "call")]]] = True
    return kept[:-1]


def narrow(trace: Trace, selection: Selection, first_ns: int, last_ns: int) -> Trace:
    """The part of a trace between two instants, as if it had been read with that window."""
    ops = _inside(trace.ops, first_ns, last_ns)
    calls = _relevant_calls(trace, ops, first_ns, last_ns)
    new_row = np.append(np.cumsum(calls, dtype=np.int32) - 1, np.int32(-1))
    sync_calls, names = column(trace.syncs, "call"), labels(trace.ops)
    ran_before = np.bincount(column(trace.ops, "name")[column(trace.ops, "end_ns") <= first_ns])
    in_use = set(np.flatnonzero(np.bincount(column(trace.ops, "device")[ops])).tolist())
    devices = [row for row in trace.devices.to_pylist() if row["id"] in in_use]
    time = column(trace.samples, "time_ns")
    lasts = column(trace.samples, "kind") == SampleKind.FROM_HERE
    since_ns = column(trace.calls, "start_ns")[calls].min(initial=first_ns)
    return replace(
        trace,
        ops=_rows(trace.ops, ops, call=new_row[column(trace.ops, "call")]),
        calls=_rows(trace.calls, calls),
        syncs=_rows(
            trace.syncs, calls[sync_calls], call=new_row[sync_calls], record=new_row[column(trace.syncs, "record")]
        ),
        ranges=_rows(trace.ranges, _inside(trace.ranges, first_ns, last_ns)),
        overheads=_rows(trace.overheads, _inside(trace.overheads, first_ns, last_ns)),
        samples=_rows(trace.samples, ((since_ns <= time) | lasts) & (time <= last_ns)),
        devices=make_table(
            trace.devices.schema, {name: [row[name] for row in devices] for name in trace.devices.schema.names}
        ),
        start_ns=first_ns,
        end_ns=last_ns,
        selection=selection,
        ran_before=trace.ran_before | {names[code] for code in np.flatnonzero(ran_before)},
    )
