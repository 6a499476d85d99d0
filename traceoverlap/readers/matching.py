"""Operations and their calls: which belong to a window, and which lack each other."""

import numpy as np

from traceoverlap.core.schema import CallKind, OpKind
from traceoverlap.core.trace import Array
from traceoverlap.core.units import counted
from traceoverlap.readers.call_index import Calls
from traceoverlap.readers.call_kinds import one_of
from traceoverlap.readers.counters import MANY, Tally
from traceoverlap.readers.limits import LONGEST_CAPTURE_NS
from traceoverlap.readers.rows import Columns, keep, size
from traceoverlap.readers.window import Span, overlapping

_ISSUING = {
    "launch": (CallKind.LAUNCH, CallKind.GRAPH_LAUNCH),
    "copy": (CallKind.COPY, CallKind.COPY_ASYNC),
    "memset": (CallKind.MEMSET,),
}


def drop_strays(ops: Columns, calls: Columns, tally: Tally) -> None:
    """One damaged time would stretch the window over years."""
    starts = np.concatenate([rows["start_ns"][:: size(rows) // 1000 + 1] for rows in (ops, calls)])
    if len(starts):
        middle = int(np.sort(starts)[(len(starts) - 1) // 2])
        for rows, counter in ((ops, "unusable_ops"), (calls, "unusable_calls")):
            sane = (rows["start_ns"] > middle - LONGEST_CAPTURE_NS) & (rows["end_ns"] < middle + LONGEST_CAPTURE_NS)
            tally.add(counter, ~sane)
            keep(rows, sane)


def keep_relevant_calls(ops: Columns, calls: Columns, syncs: Columns, window: Span) -> None:
    """Keep the calls that overlap the window, that issued or order its operations, or that its waits are bound to."""
    kept = np.append(overlapping(calls, window), False)
    kept[ops["call"]] = True
    first = int(kept.argmax())
    ahead = slice(first, int(np.searchsorted(calls["start_ns"], window.start)))
    kept[ahead] |= calls["kind"][ahead] == CallKind.STREAM_WAIT
    kept[syncs["record"][kept[syncs["call"]]]] = True
    position = np.cumsum(kept, dtype=np.int32) - 1
    position[-1] = -1
    keep(syncs, kept[syncs["call"]])
    keep(calls, kept[:-1])
    ops["call"], syncs["call"], syncs["record"] = (position[c] for c in (ops["call"], syncs["call"], syncs["record"]))


def count_unmatched(ops: Columns, known: Calls, busy_calls: Array, window: Span, tally: Tally) -> list[str]:
    """Count operations and calls that lack each other. Return the sorts of work of which much is missing.

    `busy_calls` are those that issued an operation, inside the window or not, or may have.
    """
    calls = known.rows
    issued = ops["call"] >= 0
    tally.add("ops_without_call", ~issued & (ops["kind"] != OpKind.MIGRATION))
    tally.add("ops_before_call", ops["start_ns"][issued] < calls["start_ns"][ops["call"][issued]])
    inside, missing = overlapping(calls, window), []
    last_of_all = ops["call"].max(initial=-1)
    for work, kinds in _ISSUING.items():
        issuing = inside & one_of(calls["kind"], kinds)
        tally.add("failed_calls", issuing & calls["failed"])
        idle = np.flatnonzero(issuing & ~calls["failed"] & ~busy_calls)
        captured = known.capturing(idle)
        tally.add("captured_calls", captured)
        is_empty = ~captured & (idle < last_of_all) & (work == "memset")  # PyTorch clears buffers of no bytes
        tally.add("empty_memsets", is_empty)
        unexplained = idle[~captured & ~is_empty]
        tally.add("calls_without_op", len(unexplained))
        # A capture loses its end. A call that later ones with work follow had nothing to do, as a copy of no bytes.
        last_with_work = np.flatnonzero(issuing & busy_calls).max(initial=-1)
        lost = int(np.count_nonzero(unexplained > last_with_work))
        if lost > min(MANY * size(ops), np.count_nonzero(issuing) / 2):
            missing.append(counted(lost, f"{work} call"))
    return missing
