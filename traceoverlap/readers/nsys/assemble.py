"""From a plain SQLite export to a `Trace`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from traceoverlap.core import schema
from traceoverlap.core.schema import CallKind, OpKind
from traceoverlap.core.trace import Selection, Trace, make_table
from traceoverlap.core.units import counted
from traceoverlap.readers.frames import Frame
from traceoverlap.readers.nsys.activity import Activity, read_activity
from traceoverlap.readers.nsys.annotations import read_overheads, read_ranges
from traceoverlap.readers.nsys.database import opened_database
from traceoverlap.readers.nsys.devices import Gpus
from traceoverlap.readers.nsys.diagnostics import MANY, check_export, cuda_version, platform, warnings
from traceoverlap.readers.nsys.ops import tidy_ops
from traceoverlap.readers.nsys.python_frames import read_samples, recorded_at
from traceoverlap.readers.nsys.reading import ID_BITS, ID_MASK, Reading
from traceoverlap.readers.nsys.stacks import read_stacks
from traceoverlap.readers.nsys.stream_table import resolve_streams
from traceoverlap.readers.nsys.syncs import join_syncs, number_events, one_of
from traceoverlap.readers.rows import Columns, Numbering, keep, occurring, renumber, size
from traceoverlap.readers.source import Progress
from traceoverlap.readers.window import Span, overlapping

_ISSUING = {
    "launch": (CallKind.LAUNCH, CallKind.GRAPH_LAUNCH),
    "copy": (CallKind.COPY, CallKind.COPY_ASYNC),
    "memset": (CallKind.MEMSET,),
}


def read_export(path: Path, name: str, selection: Selection, progress: Progress | None) -> Trace:
    """Read the selected part of an export. Messages call it `name`."""
    with opened_database(path, name, progress) as db:
        check_export(db)
        return _read(Reading(db), selection)


def _keep_relevant_calls(activity: Activity, syncs: Columns) -> None:
    """Keep the calls that overlap the window, that issued or order its operations, or that its waits are bound to."""
    ops, calls = activity.ops, activity.calls.rows
    kept = np.append(overlapping(calls, activity.window), False)
    kept[ops["call"]] = True
    first = int(kept.argmax())
    ahead = slice(first, int(np.searchsorted(calls["start_ns"], activity.window.start)))
    kept[ahead] |= calls["kind"][ahead] == CallKind.STREAM_WAIT
    kept[syncs["record"][kept[syncs["call"]]]] = True
    position = np.cumsum(kept, dtype=np.int32) - 1
    position[-1] = -1
    keep(syncs, kept[syncs["call"]])
    keep(calls, kept[:-1])
    ops["call"], syncs["call"], syncs["record"] = (position[c] for c in (ops["call"], syncs["call"], syncs["record"]))


def _count_unmatched(reading: Reading, activity: Activity) -> list[str]:
    """Count operations and calls that lack each other. Return the sorts of work of which much is missing."""
    ops, calls, tally = activity.ops, activity.calls.rows, reading.tally
    issued = ops["call"] >= 0
    tally.add("ops_without_call", ~issued & (ops["kind"] != OpKind.MIGRATION))
    tally.add("ops_before_call", ops["start_ns"][issued] < calls["start_ns"][ops["call"][issued]])
    inside, missing = overlapping(calls, activity.window), []
    for work, kinds in _ISSUING.items():
        issuing = inside & one_of(calls["kind"], kinds)
        tally.add("failed_calls", issuing & calls["failed"])
        idle = np.flatnonzero(issuing & ~calls["failed"] & ~activity.busy_calls)
        captured = activity.calls.capturing(idle)
        tally.add("captured_calls", captured)
        tally.add("calls_without_op", ~captured)
        # A capture loses its end. A call that later ones with work follow had nothing to do, as a copy of no bytes.
        last_with_work = np.flatnonzero(issuing & activity.busy_calls).max(initial=-1)
        if (lost := int((~captured & (idle > last_with_work)).sum())) > min(
            MANY * size(ops), np.count_nonzero(issuing) / 2
        ):
            missing.append(counted(lost, f"{work} call"))
    return missing


def _read_frames(reading: Reading, window: Span, calls: Columns) -> tuple[Columns, pa.Table, pa.Table]:
    """The Python samples, the table of native stacks, and the table of the user's lines that both refer to."""
    frames, known = Numbering[Frame](), reading.threads.values
    stacks, own = read_stacks(reading, calls, frames)
    span = Span(int(calls["start_ns"].min(initial=window.start)), window.end)
    samples = read_samples(reading, span, [known[one][0] for one in occurring(calls["thread"], len(known))], frames)
    # A lambda or a comprehension is a function of its own, but it is on the same line as the one around it.
    function_at = {frame[:2]: frame for frame in sorted(frames.values) if frame.number}
    lines = renumber([function_at.get(frame[:2], frame) for frame in frames.values], own, samples["line"])
    columns = {name: [getattr(line, name) for line in lines] for name in Frame._fields}
    return samples, make_table(schema.STACKS, {"frames": stacks, "line": own}), make_table(schema.LINES, columns)


def _read(reading: Reading, selection: Selection) -> Trace:
    gpus = Gpus(reading.db)
    activity = read_activity(reading, gpus, selection)
    window, ops, calls, functions = activity.window, activity.ops, activity.calls.rows, activity.calls.functions
    op_names, places = tidy_ops(reading, ops)
    syncs = join_syncs(reading, activity.calls, activity.syncs)
    missing = _count_unmatched(reading, activity)
    calls["per_thread"] = activity.calls.each("per_thread")
    _keep_relevant_calls(activity, syncs)
    overheads, overhead_names = read_overheads(reading, window, activity.calls)
    marked_end_ns = None if selection.nvtx is None else activity.marked.end
    del activity
    number_events(reading, syncs, calls)
    streams = resolve_streams(reading, ops, syncs, calls)
    ranges, range_names = read_ranges(reading, window)
    samples, stacks, lines = _read_frames(reading, window, calls)
    call_names = renumber([function.name for function in functions], calls["name"])
    threads = renumber(
        reading.threads.values, calls["thread"], ranges["thread"], overheads["thread"], samples["thread"]
    )
    pids, tids = [t >> ID_BITS & ID_MASK for (t,) in threads], [t & ID_MASK for (t,) in threads]
    used = {(place[0], place[1]) for place in places}
    return Trace(
        ops=make_table(schema.OPS, {**ops, "name": (ops["name"], op_names)}),
        calls=make_table(schema.CALLS, {**calls, "name": (calls["name"], call_names)}),
        syncs=make_table(schema.SYNCS, syncs),
        ranges=make_table(schema.RANGES, {**ranges, "name": (ranges["name"], range_names)}),
        overheads=make_table(schema.OVERHEADS, {**overheads, "name": (overheads["name"], overhead_names)}),
        threads=make_table(schema.THREADS, {"pid": pids, "tid": tids}),
        streams=streams,
        devices=gpus.table(used),
        stacks=stacks,
        samples=make_table(schema.SAMPLES, samples),
        lines=lines,
        recorded_at_ns=recorded_at(reading.db) if lines.num_rows else None,
        start_ns=window.start,
        end_ns=window.end,
        selection=selection,
        marked_end_ns=marked_end_ns,
        platform=platform(reading.db),
        cuda_version=cuda_version(reading.db),
        counters=reading.tally.counters(),
        warnings=warnings(reading.db, reading.tally, gpus, used, size(ops), missing),
    )
