"""Which calls held the host, and for what. The recorded times decide: CUDA promises little about blocking."""

from dataclasses import replace

import numpy as np

from traceoverlap.graph.blockers import Blockers, find_blockers
from traceoverlap.graph.neighbours import count_earlier, earlier_peak, following, pick, previous
from traceoverlap.graph.program import (
    ALLOC,
    BLOCKING_COPY,
    BLOCKING_LAUNCH,
    DOWN,
    FINISH,
    FREE,
    HOST,
    LOADING,
    MARK,
    NO_HOLD,
    NO_WAIT,
    ON_EVENT,
    OP,
    PAGEABLE,
    QUEUE_FULL,
    SYNC,
    UNTIL_END,
    UNTIL_START,
    WAIT_DEVICE,
    WAIT_STREAM,
    Program,
    Timing,
)
from traceoverlap.graph.rules import EVENT, build_graph
from traceoverlap.graph.steps import Recording
from traceoverlap.intervals import union
from traceoverlap.schema import OpKind, StreamKind
from traceoverlap.trace import Array, column, labels

SKEW_NS = 5_000  # host and GPU times come from two clocks
INLINE_BYTES = 65_536  # an upload of up to this size travels inside the command queue
_WAKE_NS = 50_000  # a wait returns within this time of the work that it waited for
_LOAD_NS = 150_000  # a kernel's first launch that takes longer is loading it
_DEEP_QUEUE = 128  # fewer pending operations never fill a queue


def _process_of(recording: Recording) -> Array:
    program = recording.program
    return pick(recording.streams.process, program.stream, recording.process[program.thread])


def outstanding(recording: Recording) -> Array:
    """Per step, the last to end of the operations that were issued before it in its context, or -1."""
    program = recording.program
    context = pick(recording.streams.context, program.stream)
    return earlier_peak(context, np.where(program.action == OP, recording.timing.end, -1))


def _ended_during(recording: Recording, steps: Array) -> Array:
    """For each of the steps, the earlier operation of its process that ended last while its call ran, or -1."""
    found = np.full(len(steps), -1, np.int32)
    if not len(steps):
        return found
    timing, process = recording.timing, _process_of(recording)
    for one in np.unique(process[steps]):
        ops = np.flatnonzero((process == one) & (recording.program.action == OP))
        ops = ops[np.argsort(timing.end[ops], kind="stable")]
        mine = process[steps] == one
        found[mine] = pick(ops, np.searchsorted(timing.end[ops], timing.leave[steps[mine]], "right") - 1)
    return np.where((found < steps) & (pick(timing.end, found) > timing.enter[steps]), found, -1)


def _believe_streams(recording: Recording) -> Recording:
    """A stream that ran beside its context's legacy stream is non-blocking, whatever the export says."""
    program, streams, timing = recording.program, recording.streams, recording.timing
    kind = streams.kind.copy()
    doubtful = (kind == StreamKind.UNKNOWN) | (kind == StreamKind.BLOCKING)
    for legacy in np.flatnonzero(kind == StreamKind.LEGACY):
        beside = np.append(doubtful & (streams.context == streams.context[legacy]), False)
        if not beside.any():
            continue
        ops = (program.action == OP) & (program.kind != OpKind.MIGRATION)
        own, others = ops & (program.stream == legacy), np.flatnonzero(ops & beside[program.stream])
        shared = union(timing.start[own], timing.end[own]).within(timing.start[others], timing.end[others])
        kind[program.stream[others[shared > SKEW_NS]]] = StreamKind.NON_BLOCKING
    return replace(recording, streams=streams.replace(kind=kind))


def _copy_holds(program: Program, timing: Timing) -> Program:
    """Synchronous and pageable copies hold the host; a pageable upload returns once its data is staged."""
    rows = np.flatnonzero(program.has(PAGEABLE | BLOCKING_COPY))
    leave, start, end = timing.leave[rows], timing.start[rows], timing.end[rows]
    upload, flags = program.kind[rows] == OpKind.UPLOAD, program.flags[rows]
    staged = upload & (flags & PAGEABLE != 0)
    large = program.bytes[rows] > INLINE_BYTES
    hold = np.where(staged, np.where(large & (leave > start), UNTIL_START, NO_HOLD), UNTIL_END)
    hold[~staged & (leave + SKEW_NS < end)] = NO_HOLD
    drains = staged & ((hold != NO_HOLD) | (flags & BLOCKING_COPY != 0))
    return program.edit(rows, hold=hold, wait=np.where(drains, WAIT_STREAM, NO_WAIT))


def _blocking_launches(recording: Recording) -> Program:
    """In a process where nearly every launch call spans its own kernel, launches block."""
    program, timing = recording.program, recording.timing
    launches = np.flatnonzero((program.kind == OpKind.KERNEL) & (recording.call >= 0))
    process = recording.process[program.thread[launches]]
    spans = timing.leave[launches] >= timing.end[launches]
    count = np.bincount(process)
    # One short kernel can end within a slow first launch, so few launches must also have spent their time waiting.
    waiting = spans & (timing.end - timing.start >= (timing.leave - timing.enter) // 4)[launches]
    blocking = (np.bincount(process, spans) >= 0.9 * count) & ((count >= 8) | (np.bincount(process, waiting) == count))
    rows = launches[spans & blocking[process]]
    return program.edit(rows, hold=UNTIL_END, flags=program.flags[rows] | BLOCKING_LAUNCH)


def _first_launches(recording: Recording, launches: Array) -> Array:
    """Which launches are a kernel's first: by its name, or because the runtime looked it up just before."""
    trace, process = recording.trace, recording.process[recording.program.thread[launches]]
    name = column(trace.ops, "name")[recording.op[launches]]
    first = previous(name * (recording.process.max() + 1) + process) < 0
    first &= ~np.array([label in trace.ran_before for label in labels(trace.ops)])[name]
    if "cuLibraryGetKernel" in (functions := labels(trace.calls)):
        before = previous(column(trace.calls, "thread"))[recording.call[launches]]
        first |= pick(column(trace.calls, "name"), before) == functions.index("cuLibraryGetKernel")
    return first


def _loading_launches(recording: Recording) -> Program:
    """A first launch loads its kernel. That may take the host long, and keep the kernel until the GPU is idle."""
    program, timing, trace = recording.program, recording.timing, recording.trace
    launches = np.flatnonzero((program.kind == OpKind.KERNEL) & (recording.call >= 0) & (program.hold == NO_HOLD))
    if not len(launches):
        return program
    took = np.minimum(timing.leave[launches], timing.start[launches]) - timing.enter[launches]
    slow = took > max(_LOAD_NS, 10 * int(np.quantile(took[:10_000], 0.25)) if len(took) >= 8 else 0)
    first = _first_launches(recording, launches)
    is_loading = np.array(["load" in name.lower() for name in labels(trace.overheads)], np.bool_)
    told = is_loading[column(trace.overheads, "name")]
    began, ended = (column(trace.overheads, name)[told] - trace.start_ns for name in ("start_ns", "end_ns"))
    loads = union(began, ended)
    first[slow] |= loads.within(timing.enter[launches[slow]], timing.leave[launches[slow]]) > 0
    rows, slow = launches[first], slow[first]
    last = outstanding(recording)[rows]
    idle_at, own = pick(timing.end, last, 0), previous(program.stream, program.action != HOST)[rows]
    kept = (idle_at > np.maximum(timing.leave[rows], pick(timing.end, own, 0)) + SKEW_NS) & (program.lane[last] <= DOWN)
    kept &= (pick(program.action, own) != MARK) & (recording.streams.kind[program.stream[rows]] != StreamKind.LEGACY)
    kept &= (idle_at <= timing.start[rows]) & (timing.start[rows] < idle_at + _WAKE_NS) & (trace.platform == "linux")
    kept &= recording.streams.kind[program.stream[last]] != StreamKind.LEGACY
    program = program.edit(rows[kept], needs=last[kept])
    return program.edit(rows[slow | kept], flags=program.flags[rows[slow | kept]] | LOADING)


def _implicit_waits(recording: Recording) -> Program:
    """Freeing, loading and any other long call may wait for the whole device."""
    program, timing = recording.program, recording.timing
    rows = np.flatnonzero(((program.action == HOST) & ~program.has(SYNC | FINISH)) | program.has(LOADING))
    busy_until = pick(timing.end, outstanding(recording)[rows], 0) if len(rows) else rows
    enter, leave, flags = timing.enter[rows], timing.leave[rows], program.flags[rows]
    spans = (enter < busy_until) & (busy_until <= leave)
    promptly = leave - busy_until <= np.maximum(_WAKE_NS, (leave - enter) // np.where(flags & ALLOC, 10, 3))
    frees = flags & FREE != 0
    # A free that met an idle GPU would wait for a busy one, unless this driver was seen not to.
    would_wait = frees & (busy_until <= leave) & (not (frees & (busy_until > leave + SKEW_NS)).any())
    return program.edit(rows[(spans & (promptly | frees)) | would_wait], wait=WAIT_DEVICE)


def _full_queues(recording: Recording) -> Program:
    """A slow call to a stream with a long backlog waits for room in the queue."""
    program, timing = recording.program, recording.timing
    took = timing.leave - timing.enter
    issuing = (program.action != HOST) & (took > 0) & ~program.blocks
    if issuing.sum() < _DEEP_QUEUE:
        return program
    slow = np.flatnonzero(issuing & (took > 3 * np.quantile(took[issuing][:50_000], 0.25) + SKEW_NS))
    context = pick(recording.streams.context, program.stream)
    issued = count_earlier(context, program.action == OP)[slow]
    pending = np.zeros(len(slow), np.int64)
    for one in np.unique(context[slow]):
        ends = np.sort(timing.end[(context == one) & (program.action == OP)], kind="stable")
        mine = context[slow] == one
        pending[mine] = issued[mine] - np.searchsorted(ends, timing.enter[slow[mine]])
    slow = slow[pending >= _DEEP_QUEUE]
    freed_by = _ended_during(recording, slow)
    slow, freed_by = slow[freed_by >= 0], freed_by[freed_by >= 0]
    return program.edit(slow, awaits=freed_by, flags=program.flags[slow] & ~LOADING | QUEUE_FULL)


def _check_against_times(recording: Recording, blockers: Blockers) -> Program:
    """Drop each wait that the recording contradicts. A sync without a fitting target gets one by its timing."""
    program, timing = recording.program, recording.timing
    broken = np.flatnonzero((blockers.rule == EVENT) & (program.action == OP))
    broken = broken[timing.end[blockers.gpu[broken]] > timing.start[broken] + SKEW_NS]
    program = program.edit(_marks_before(program, blockers, broken), needs=-1)
    rows = np.flatnonzero((blockers.host >= 0) & (program.hold == NO_HOLD) | program.has(SYNC))
    waited, enter, leave = pick(timing.end, blockers.host[rows]), timing.enter[rows], timing.leave[rows]
    at_edge = leave >= recording.trace.end_ns - recording.trace.start_ns
    early = waited > leave + SKEW_NS
    program = program.edit(rows[early], wait=NO_WAIT, awaits=-1)
    unexplained = np.where(early, leave - enter, leave - np.maximum(waited, enter))
    unbound = early | ~program.blocks[rows]
    doubtful = program.has(SYNC)[rows] & ~at_edge & (unbound | (unexplained > _WAKE_NS))
    rows, waited, unbound = rows[doubtful], waited[doubtful], unbound[doubtful]
    target = _ended_during(recording, rows)
    ended = pick(timing.end, target)
    fits = (target >= 0) & (unbound | ((ended > waited) & (timing.leave[rows] - ended < _WAKE_NS)))
    return program.edit(rows[fits], awaits=target[fits])


def _bind_stream_waits(recording: Recording) -> Program:
    """Some exports lack the event records. A stream wait then gets the operation that its next one started behind."""
    program, timing = recording.program, recording.timing
    marks = np.flatnonzero((program.action == MARK) & program.has(ON_EVENT) & (program.needs < 0))
    if not len(marks):
        return program
    ops = np.flatnonzero(program.action == OP)
    ops = ops[np.argsort(timing.end[ops], kind="stable")]
    held = following(program.stream, program.action == OP)[marks]
    marks, held = marks[held >= 0], held[held >= 0]
    free = np.maximum(timing.leave[held], pick(timing.end, previous(program.stream, program.action == OP)[held], 0))
    source = pick(ops, np.searchsorted(timing.end[ops], timing.start[held], "right") - 1)
    ended, process = pick(timing.end, source), _process_of(recording)
    fits = (
        (source < marks)
        & (ended > free)
        & (timing.start[held] - ended < _WAKE_NS)
        & (process[source] == process[marks])
    )
    return program.edit(marks[fits], needs=source[fits])


def _marks_before(program: Program, blockers: Blockers, ops: Array) -> Array:
    """The stream waits that tie the given operations to their blockers."""
    if not len(ops):
        return ops
    marks = np.flatnonzero((program.action == MARK) & (program.needs >= 0))
    ties = np.stack([program.stream[ops], blockers.gpu[ops]]).astype(np.int64)
    keys = program.stream[marks].astype(np.int64) * program.size + blockers.gpu[marks]
    found: Array = marks[np.isin(keys, ties[0] * program.size + ties[1])]
    return found


def infer_waits(recording: Recording) -> Recording:
    """Add the waits that no call's name promises, and take out those that did not happen."""
    recording = _believe_streams(recording)
    recording = replace(recording, program=_copy_holds(recording.program, recording.timing))
    for infer in (_blocking_launches, _loading_launches, _implicit_waits, _full_queues, _bind_stream_waits):
        recording = replace(recording, program=infer(recording))
    program, no_engine = recording.program, np.full(recording.program.size, -1, np.int16)
    blockers = find_blockers(program, build_graph(program, recording.streams, no_engine), recording.timing, no_engine)
    return replace(recording, program=_check_against_times(recording, blockers))
