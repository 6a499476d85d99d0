"""From a plain SQLite export to a `Trace`."""

from pathlib import Path

import pyarrow as pa

from traceoverlap.core import schema
from traceoverlap.core.trace import Profiler, Selection, Trace, make_table
from traceoverlap.readers.frames import Frame
from traceoverlap.readers.kernel_names import name_columns
from traceoverlap.readers.matching import count_unmatched, keep_relevant_calls
from traceoverlap.readers.nsys.activity import read_activity
from traceoverlap.readers.nsys.additions import calibration, source_files
from traceoverlap.readers.nsys.annotations import read_overheads, read_ranges
from traceoverlap.readers.nsys.database import opened_database
from traceoverlap.readers.nsys.devices import Gpus
from traceoverlap.readers.nsys.diagnostics import (
    EXPORTER_VERSION,
    check_export,
    cuda_version,
    platform,
    versions,
    warnings,
)
from traceoverlap.readers.nsys.no_frames import how_to_get_frames
from traceoverlap.readers.nsys.ops import tidy_ops
from traceoverlap.readers.nsys.python_frames import read_samples, recorded_at
from traceoverlap.readers.nsys.reading import ID_BITS, ID_MASK, Reading
from traceoverlap.readers.nsys.stacks import read_stacks
from traceoverlap.readers.nsys.stream_table import resolve_streams
from traceoverlap.readers.nsys.syncs import join_syncs, number_events
from traceoverlap.readers.overruns import cut_overruns
from traceoverlap.readers.rows import Columns, Numbering, occurring, renumber, size
from traceoverlap.readers.source import Progress
from traceoverlap.readers.window import Span


def read_export(path: Path, name: str, selection: Selection, progress: Progress | None) -> Trace:
    """Read the selected part of an export. Messages call it `name`."""
    with opened_database(path, name, progress) as db:
        check_export(db)
        return _read(Reading(db), selection)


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
    overruns = cut_overruns(ops, (ops["place"],), op_names, reading.tally)
    if overruns.warnings and selection.end_ns is None:  # the window may have ended with one of them
        marked_end = window.start if selection.nvtx is None else activity.marked.end
        window = Span(window.start, min(window.end, max(int(ops["end_ns"].max()), marked_end, window.start + 1)))
    syncs = join_syncs(reading, activity.calls, activity.syncs)
    missing = count_unmatched(ops, activity.calls, activity.busy_calls, window, reading.tally)
    calls["per_thread"] = activity.calls.each("per_thread")
    keep_relevant_calls(ops, calls, syncs, window)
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
        ops=make_table(schema.OPS, {**ops, **name_columns(ops["name"], op_names)}),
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
        source_files=source_files(reading.db),
        start_ns=window.start,
        end_ns=window.end,
        selection=selection,
        marked_end_ns=marked_end_ns,
        platform=platform(reading.db),
        cuda_version=cuda_version(reading.db),
        profiler=Profiler(
            version=versions(reading.db).get(EXPORTER_VERSION),
            to_get_lines=how_to_get_frames(reading.db),
            calibration=calibration(reading.db),
        ),
        counters=reading.tally.counters(),
        warnings=(*warnings(reading.db, reading.tally, gpus, used, size(ops), missing), *overruns.warnings),
        doubts=overruns.doubts,
    )
