"""From a plain JSON file of the PyTorch profiler to a `Trace`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from traceoverlap.core import schema
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Profiler, Selection, Trace, make_table
from traceoverlap.readers.counters import counter_doubts, counter_warnings
from traceoverlap.readers.frames import Frame
from traceoverlap.readers.gpu_model import Gpu, device_table
from traceoverlap.readers.kernel_names import name_columns
from traceoverlap.readers.kineto.activity import index_calls, read_ops, usable_calls
from traceoverlap.readers.kineto.annotations import marked_span, operator_names, timed_rows
from traceoverlap.readers.kineto.devices import read_gpus
from traceoverlap.readers.kineto.events import read_events
from traceoverlap.readers.kineto.json_file import JsonFile, open_json
from traceoverlap.readers.kineto.platform import platform
from traceoverlap.readers.kineto.python_frames import read_functions
from traceoverlap.readers.kineto.refusals import check_events
from traceoverlap.readers.kineto.stream_table import count_unnamed, join_syncs, resolve_streams
from traceoverlap.readers.limits import LATEST_NS
from traceoverlap.readers.matching import count_unmatched, drop_strays, keep_relevant_calls
from traceoverlap.readers.overruns import cut_overruns
from traceoverlap.readers.rows import Columns, Numbering, keep, occurring, renumber, size, sort_rows
from traceoverlap.readers.window import Span, asked_span, from_its_step, no_work_error, overlapping

PROFILER = Profiler(
    name="the PyTorch profiler",
    to_name_waits="Give the profiler experimental_config=_ExperimentalConfig(enable_cuda_sync_events=True).",
    to_get_lines="To see your functions, give the profiler with_stack=True.",
)
_ONLY_NSYS = "This PyTorch leaves them out even with enable_cuda_sync_events; 'traceoverlap record' has them."
_MERGED = (
    "The trace holds the calls of several processes, as a merged file does, but is analysed as one. "
    "Analyse the file of each rank, or their folder."
)


def _window(name: str, selection: Selection, marked: Span, ops: Columns, calls: Columns) -> Span:
    """Keep only the operations that a selection asks for, and return its window."""
    work = {
        device: Span(int(ops["start_ns"][here].min()), int(ops["end_ns"][here].max()))
        for device in np.unique(ops["device"]).tolist()
        for here in [ops["device"] == device]
    }
    if selection.device is not None:
        keep(ops, ops["device"] == min(max(selection.device, -1), 2**31 - 1))
    issued, asked = np.append(calls["start_ns"], LATEST_NS)[ops["call"]], asked_span(selection)
    issued_inside = (marked.start <= issued) & (issued < marked.end)
    span = Span(
        max(marked.start, asked.start), min(int(ops["end_ns"][issued_inside].max(initial=marked.end)), asked.end)
    )
    keep(ops, overlapping(ops, span))
    if size(ops):
        first = int(np.minimum(ops["start_ns"], np.append(calls["start_ns"], LATEST_NS)[ops["call"]]).min())
        window = Span(
            first if span.start == -LATEST_NS else span.start,
            int(ops["end_ns"].max()) if span.end == LATEST_NS else span.end,
        )
        if window.start < window.end:
            return window
    raise no_work_error(name, selection, span, work, "range")


def _cuda_version(file: JsonFile) -> tuple[int, int] | None:
    """A trace writes 12.4 as 12040."""
    number = file.fact("cuda_driver_version")
    return (number // 1000, number % 1000 // 10) if isinstance(number, int) and 1000 <= number <= 99_999 else None


def read_json(path: Path, name: str, selection: Selection, progress: Callable[[str], None] | None) -> Trace:
    """Read the selected part of a trace. Messages call it `name`."""
    file = open_json(path, name)
    events = read_events(file, progress or (lambda stage: None))
    check_events(file, events)
    tally, gpus, system = events.tally, read_gpus(file), platform(file, events)
    # The file was read on several threads. Numbers in a fixed order make the result the same each time.
    threads = renumber(
        events.threads.values, *(events.tables[one]["thread"] for one in ("calls", "ranges", "functions"))
    )
    ops, op_names = read_ops(events, gpus)
    raw_calls = usable_calls(events)
    drop_strays(ops, raw_calls, tally)
    if not size(ops):
        raise TraceOverlapError(
            f"{name} is damaged: none of its GPU events has a usable time and device. Record it again."
        )
    overruns = cut_overruns(ops, (ops["device"], ops["stream"]), op_names, tally)
    known = index_calls(events, raw_calls)
    calls = known.rows
    ops["call"] = known.find(ops["correlation"].astype(np.int64), ops["start_ns"])
    busy_calls = np.zeros(size(calls) + 1, np.bool_)
    busy_calls[ops["call"]] = True

    lines = Numbering[Frame]()
    callers = occurring(calls["thread"], len(threads))
    samples = read_functions(events, callers, lines)
    sort_rows(samples, "time_ns", "thread")
    ranges, overheads = timed_rows(events, "ranges"), timed_rows(events, "overheads")
    marked = Span() if selection.nvtx is None else marked_span(name, selection.nvtx, ranges, events.texts.values)
    syncs = join_syncs(known, events.tables["syncs"])
    window = _window(name, selection, marked, ops, calls)
    window = from_its_step(window, selection, ranges, events.texts.values)
    missing = count_unmatched(ops, known, busy_calls[:-1], window, tally)
    keep_relevant_calls(ops, calls, syncs, window)
    count_unnamed(syncs, calls, tally)

    pids = sorted({threads[one][0] for one in callers})
    pid = min(pids, default=0)
    streams = resolve_streams(ops, syncs, calls, pid, tally)
    overheads["thread"] = np.full(size(overheads), len(threads), np.int32)  # Kineto does not say whose they are
    threads.append((pid, 0))
    texts = {}
    for table, rows in (("ranges", ranges), ("overheads", overheads)):
        keep(rows, overlapping(rows, window))
        texts[table] = renumber(events.texts.values, rows["name"])
        sort_rows(rows, "start_ns", "-end_ns", "thread", "name")
    used = renumber(threads, calls["thread"], ranges["thread"], overheads["thread"], samples["thread"])
    frames = renumber(lines.values, samples["line"])
    call_names = renumber([f.name for f in known.functions], calls["name"])
    warnings = [
        *counter_warnings(tally, size(ops), missing, "trace", "Record it again."),
        *overruns.warnings,
    ]
    if len(pids) > 1:
        warnings.append(_MERGED)
    return Trace(
        ops=make_table(schema.OPS, {**ops, **name_columns(ops["name"], op_names)}),
        calls=make_table(
            schema.CALLS, {**calls, "name": (calls["name"], call_names), "stack": np.full(size(calls), -1)}
        ),
        syncs=make_table(schema.SYNCS, syncs),
        ranges=make_table(schema.RANGES, {**ranges, "name": (ranges["name"], texts["ranges"])}),
        overheads=make_table(schema.OVERHEADS, {**overheads, "name": (overheads["name"], texts["overheads"])}),
        threads=make_table(schema.THREADS, {"pid": [one[0] for one in used], "tid": [one[1] for one in used]}),
        streams=streams,
        devices=device_table({device: gpus.get(device, Gpu()) for device in np.unique(ops["device"]).tolist()}),
        stacks=make_table(schema.STACKS),
        samples=make_table(schema.SAMPLES, samples),
        lines=make_table(schema.LINES, {key: [getattr(frame, key) for frame in frames] for key in Frame._fields}),
        start_ns=window.start,
        end_ns=window.end,
        selection=selection,
        marked_end_ns=None if selection.nvtx is None else marked.end,
        platform=system,
        cuda_version=_cuda_version(file),
        counters=tally.counters(),
        warnings=tuple(warnings),
        doubts=(*counter_doubts(tally), *overruns.doubts),
        profiler=replace(PROFILER, to_name_waits=_ONLY_NSYS) if size(events.tables["syncs"]) else PROFILER,
        operators=operator_names(ranges, texts["ranges"], events),
    )
