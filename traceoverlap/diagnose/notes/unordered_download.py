"""A stream records an event, a second stream waits for it and runs kernels, and the first stream downloads without
waiting for the second. Nothing orders the download after those kernels. If it reads what they write, the result is
stale on some runs, and right whenever `CUDA_LAUNCH_BLOCKING=1` hides the race. A `cudaStreamSynchronize` does not
help: it covers one stream only.

A trace holds no addresses, so this is a risk and not a proof.

**What to do:** record an event in the side stream after its kernels, and make the downloading stream wait for it.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import between
from traceoverlap.core.neighbours import following, pick, previous
from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import CallKind, OpKind, StreamKind
from traceoverlap.core.trace import Mask, Rows, column
from traceoverlap.core.units import counted, format_instant, format_time
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.graph.dataflow import is_kernel
from traceoverlap.graph.infer.unnamed_waits import unnamed_stream_waits
from traceoverlap.graph.program import DOWN, MARK, NOTHING, ON_EVENT, OP, RIGID, SYNC, WAIT_STREAM
from traceoverlap.measure.describe import call_name, instance, op_in_stream, source_line, stream_id
from traceoverlap.measure.run import Run
from traceoverlap.measure.searching import every_stretch
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Note, SourceLine

ROLE = Role(risk="a download may deliver stale data")


def _may_fork(outline: Outline, rows: slice) -> bool:
    """Whether some operations have a download in one stream and a kernel in another."""
    kind, stream = outline.kind[rows], outline.stream[rows]
    downloading = stream[kind == OpKind.DOWNLOAD]
    computing = stream[(kind == OpKind.KERNEL) | (kind == OpKind.GRAPH)]
    return bool(len(downloading) and len(computing) and np.ptp(np.append(downloading, computing)))


def _value_wait_between(study: Study, earlier: Rows, later: Rows) -> Mask:
    """Whether a stream was made to wait for a value in memory between two actions. The trace does not say which."""
    calls, enter = study.trace.calls, study.seen.timing.enter
    waits = column(calls, "start_ns")[column(calls, "kind") == CallKind.VALUE_WAIT] - study.trace.start_ns
    return np.asarray(np.searchsorted(waits, enter[later], "right") > np.searchsorted(waits, enter[earlier]))


def _unordered(study: Study) -> tuple[Rows, Rows]:
    """The downloads, and for each the forked kernel that it is not ordered after."""
    program, timing, kind = study.seen.program, study.seen.timing, study.seen.streams.kind
    joins = (program.enqueues == MARK) & program.has(ON_EVENT)
    forks = np.flatnonzero(joins & (program.needs >= 0))
    if not len(forks):
        return forks, forks
    stream, record = program.stream, program.needs[forks]
    kernel = following(stream, program.enqueues == OP)[forks]
    download = following(stream, program.lane == DOWN)[record]
    side, main, thread = stream[forks], stream[record], program.thread
    forked_a_kernel = pick(is_kernel(program) & ~program.has(RIGID), kernel, False) & (side != main)
    # Another thread's work is not this one's to wait for.
    in_one_thread = (thread[kernel] == thread[download]) & (thread[record] == thread[download])
    # Any stream wait since the fork may be the join, directly or through a third stream.
    maybe_joined = (previous(stream, joins)[download] >= record) | _value_wait_between(study, record, download)
    maybe_joined |= previous(study.recording.process[thread], unnamed_stream_waits(program))[download] >= record
    one_is_legacy = (kind[side] == StreamKind.LEGACY) | (kind[main] == StreamKind.LEGACY)
    ordered_by_barrier = one_is_legacy & (np.minimum(kind[side], kind[main]) != StreamKind.NON_BLOCKING)
    # So may a host wait for the side stream, an event or the device, if it outlasted the kernel.
    last_wait = previous(study.recording.process[thread], (program.enqueues == NOTHING) & program.blocks)
    wait = last_wait[download]
    is_the_only_wait = last_wait[wait] < kernel
    for_main_stream_only = (program.wait[wait] == WAIT_STREAM) & (stream[wait] == main) & is_the_only_wait
    host_waited = (wait > kernel) & ~for_main_stream_only & (timing.leave[wait] >= timing.end[kernel])

    at_risk = forked_a_kernel & in_one_thread & (download > kernel)
    found = at_risk & ~(maybe_joined | ordered_by_barrier | host_waited)
    downloads, first = np.unique(download[found], return_index=True)
    return downloads, kernel[found][first]


def kernel_not_awaited(study: Study, download: int) -> int:
    """The forked kernel that one of the note's downloads is not ordered after."""
    downloads, kernels = _unordered(study)
    return int(kernels[downloads == download][0])


def _partial_wait(study: Study, download: int) -> str:
    """The first host wait after the download, if it is for one stream while others are still at work."""
    program, timing = study.seen.program, study.seen.timing
    wait = following(program.thread, program.has(SYNC))[download]
    if wait < 0 or program.wait[wait] != WAIT_STREAM:
        return ""
    context = study.seen.streams.context
    pending = (program.enqueues[:wait] == OP) & (timing.end[:wait] > timing.leave[wait])
    streams = np.unique(program.stream[:wait][pending])
    others = int((context[streams] == context[program.stream[wait]]).sum())
    instant = format_instant(study.trace.start_ns + timing.enter[wait])
    left = f", and returned with {counted(others, 'other stream')} still at work" if others else ""
    return f" The host's {call_name(study, wait)} at {instant} covers only stream {stream_id(study, wait)}{left}."


def find(clues: Clues) -> Note | None:
    return _note((one.study, _unordered(one.study)) for one in clues.run.stretches)


class Search(NamedTuple):
    note: Note | None
    accepted: bool  # some such downloads were passed over
    unnamed_waits: bool  # a fork may have gone unseen


def search(run: Run, is_accepted: Callable[[SourceLine | None], bool]) -> Search:
    """Look at every row, also outside a steady part and outside the stretches that stand for a long run."""
    accepted = unnamed_waits = False

    def found() -> Iterator[tuple[Study, tuple[Rows, Rows]]]:
        nonlocal accepted, unnamed_waits
        for study, own, _ in every_stretch(run, between(run.tree.start_ns, run.tree.end_ns), _may_fork):
            downloads, kernels = _unordered(study)
            start_ns = np.maximum(study.seen.timing.start[downloads], 0) + study.trace.start_ns
            counts = np.array([not is_accepted(source_line(study, one)) for one in downloads.tolist()], np.bool_)
            accepted |= not counts.all()
            unnamed_waits |= bool(unnamed_stream_waits(study.seen.program).any())
            counts &= start_ns >= own.start[0]
            yield study, (downloads[counts], kernels[counts])

    note = _note(found())
    return Search(note, accepted, unnamed_waits and _may_fork(run.divided.outline, slice(None)))


def _note(each: Iterable[tuple[Study, tuple[Rows, Rows]]]) -> Note | None:
    """Of some stretches, each with its downloads and their kernels."""
    study, downloads, kernels, count, began_early = None, np.zeros(0, np.int64), np.zeros(0, np.int64), 0, 0
    for one, found in each:
        count += len(found[0])
        began_early += int((one.seen.timing.end[found[1]] > one.seen.timing.start[found[0]]).sum())
        if len(found[0]) > len(downloads):
            study, (downloads, kernels) = one, found
    if study is None:
        return None
    timing = study.seen.timing
    early = timing.end[kernels] - timing.start[downloads]
    row = int(early.argmax())
    download, kernel = int(downloads[row]), int(kernels[row])
    seen = (
        f"it began {format_time(early[row])} before that kernel ended"
        if early[row] > 0
        else "here it happened to come later"
    )
    text = (
        f"Results may be stale: {op_in_stream(study, download)} is not ordered after {op_in_stream(study, kernel)}, "
        f"which its own stream forked; {seen}"
        + (f" ({count:,} downloads are like this)." if count > 1 else ".")
        + _partial_wait(study, download)
        + " This is a risk, not a proof: a trace does not show which buffers they use."
        " CUDA_LAUNCH_BLOCKING=1 would hide it. Record an event after the forked work, and make the downloading"
        " stream wait for it."
    )
    figures = {"count": count, "began_early": began_early}
    return Note("unordered-download", text, figures, instance(study, download, max(int(early[row]), 0), -1))
