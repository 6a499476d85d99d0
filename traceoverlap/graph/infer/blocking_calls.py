"""Calls that made the host wait although their names do not say so. CUDA says little about blocking."""

import numpy as np

from traceoverlap.core.intervals import union
from traceoverlap.core.neighbours import count_earlier, earlier_peak, pick, previous
from traceoverlap.core.schema import OpKind, StreamKind
from traceoverlap.core.trace import Array, Mask, Rows, column, labels
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, ended_during, nothing, outstanding
from traceoverlap.graph.program import (
    ALLOC,
    BLOCKING_LAUNCH,
    COLD,
    DOWN,
    FINISH,
    FREE,
    IN_STREAM_ORDER,
    LOADING,
    MARK,
    NO_HOLD,
    NOTHING,
    OP,
    QUEUE_FULL,
    SYNC,
    UNTIL_END,
    WAIT_DEVICE,
    Program,
)
from traceoverlap.graph.recording import Recording


def _reported(recording: Recording, actions: Rows, phrase: str) -> Mask:
    """Which of the actions' calls overlap a profiler overhead with `phrase` in its name."""
    trace, timing = recording.trace, recording.timing
    named = np.array([phrase in name.lower() for name in labels(trace.overheads)], np.bool_)
    rows = named[column(trace.overheads, "name")]
    began, ended = (column(trace.overheads, name)[rows] - trace.start_ns for name in ("start_ns", "end_ns"))
    return union(began, ended).within(timing.enter[actions], timing.leave[actions]) > 0


def module_loads(recording: Recording) -> Mask:
    """The calls that load a module, and the first action after each load that only the profiler's overheads show."""
    trace, program = recording.trace, recording.program
    loads: Mask = program.has(LOADING) & (program.enqueues == NOTHING)
    if not loads.any():
        named = np.array(["load" in name.lower() for name in labels(trace.overheads)], np.bool_)
        began = column(trace.overheads, "start_ns")[named[column(trace.overheads, "name")]] - trace.start_ns
        later = np.searchsorted(np.maximum.accumulate(recording.timing.enter), began)
        before_a_call = pick(recording.timing.leave, later - 1, 0) <= began
        loads[later[before_a_call & (later < program.size)]] = True
    return loads


def _is_launch(recording: Recording) -> Mask:
    """The kernels whose calls the trace holds."""
    return np.asarray((recording.program.kind == OpKind.KERNEL) & (recording.call >= 0))


def blocking_launches(recording: Recording) -> Inferred:
    """In a process where nearly every launch call spans its own kernel, launches block."""
    program, timing = recording.program, recording.timing
    launches = np.flatnonzero(_is_launch(recording))
    process = recording.process[program.thread[launches]]
    spans = timing.leave[launches] >= timing.end[launches]
    count = np.bincount(process)
    # One short kernel can end within a slow first launch, so few launches must also have spent their time waiting.
    kernel_fills_call = timing.end - timing.start >= (timing.leave - timing.enter) // limit.KERNEL_IN_CALL
    all_waited = np.bincount(process, spans & kernel_fills_call[launches]) == count
    convincing = (count >= limit.ENOUGH_LAUNCHES) | all_waited
    nearly_all_span = np.bincount(process, spans) >= limit.BLOCKING_SHARE * count
    rows = launches[spans & (nearly_all_span & convincing)[process]]
    return edited(recording, rows, hold=UNTIL_END, flags=program.flags[rows] | BLOCKING_LAUNCH)


def _first_launches(recording: Recording, launches: Rows) -> Mask:
    """Which launches are a kernel's first: by its name, or because the runtime looked it up just before."""
    trace, process = recording.trace, recording.process[recording.program.thread[launches]]
    name = column(trace.ops, "name")[recording.op[launches]]
    name_and_process = name * (recording.process.max() + 1) + process
    ran_before = np.array([label in trace.ran_before for label in labels(trace.ops)])
    first: Mask = (previous(name_and_process) < 0) & ~ran_before[name]
    if "cuLibraryGetKernel" in (functions := labels(trace.calls)):
        before = previous(column(trace.calls, "thread"))[recording.call[launches]]
        first |= pick(column(trace.calls, "name"), before) == functions.index("cuLibraryGetKernel")
    return first


def _kept_until_idle(recording: Recording, launches: Rows, last: Rows) -> Mask:
    """Which kernels started only just after `last`, a copy of another stream that nothing else ties them to."""
    program, timing, stream_kind = recording.program, recording.timing, recording.streams.kind
    idle_at = pick(timing.end, last, 0)
    before_in_stream = previous(program.stream, program.enqueues != NOTHING)[launches]
    ready_at = np.maximum(timing.leave[launches], pick(timing.end, before_in_stream, 0))
    was_ready = idle_at > ready_at + limit.SKEW_NS
    started_then = (idle_at <= timing.start[launches]) & (timing.start[launches] < idle_at + limit.WAKE_NS)
    legacy = stream_kind == StreamKind.LEGACY
    either_legacy = legacy[program.stream[launches]] | legacy[program.stream[last]]
    after_an_event = pick(program.enqueues, before_in_stream) == MARK
    driver_may_serialize = recording.trace.platform != "linux"
    other_tie = after_an_event | either_legacy | driver_may_serialize
    last_is_a_copy = program.lane[last] <= DOWN
    return np.asarray(was_ready & started_then & ~other_tie & last_is_a_copy)


def loading_launches(recording: Recording) -> Inferred:
    """A kernel's first launch that is slow, or that starts only once the GPU is idle, is loading that kernel."""
    program, timing = recording.program, recording.timing
    launches = np.flatnonzero(_is_launch(recording) & (program.hold == NO_HOLD))
    if not len(launches):
        return nothing(recording)
    took = np.minimum(timing.leave[launches], timing.start[launches]) - timing.enter[launches]
    quick_ns = (
        int(np.quantile(took[: limit.SAMPLE_SIZE], limit.QUICK_QUANTILE)) if len(took) >= limit.ENOUGH_LAUNCHES else 0
    )
    slow = took > max(limit.LOAD_NS, limit.LOAD_FACTOR * quick_ns)
    first = _first_launches(recording, launches)
    first[slow] |= _reported(recording, launches[slow], "load")
    rows, slow = launches[first], slow[first]
    last = outstanding(recording)[rows]
    kept = _kept_until_idle(recording, rows, last)
    recording = recording.with_program(program.edit(rows[kept], needs=last[kept]))
    loading = rows[slow | kept]
    return edited(recording, loading, flags=program.flags[loading] | LOADING)


def implicit_waits(recording: Recording) -> Inferred:
    """A free, or any other long call that returns just after the GPU's work, waits for the whole device."""
    program, timing = recording.program, recording.timing
    other_call = (program.enqueues == NOTHING) & ~program.has(SYNC | FINISH | IN_STREAM_ORDER)
    slow = timing.leave - timing.enter > limit.WAKE_NS
    may_wait = other_call & (slow | program.has(ALLOC | FREE))
    rows = np.flatnonzero(may_wait | program.has(LOADING))
    if not len(rows):
        return nothing(recording)
    busy_until = pick(timing.end, outstanding(recording)[rows], 0)
    enter, leave = timing.enter[rows], timing.leave[rows]
    spans = (enter < busy_until) & (busy_until <= leave)
    parts = np.where(program.has(ALLOC)[rows], limit.PROMPT_ALLOC_PARTS, limit.PROMPT_CALL_PARTS)
    promptly = leave - busy_until <= np.maximum(limit.WAKE_NS, (leave - enter) // parts)
    frees = program.has(FREE)[rows]
    waited = spans & (promptly | frees)
    # A free that met an idle GPU would wait for a busy one, unless this driver was seen not to.
    a_free_returned_early = (frees & (busy_until > leave + limit.SKEW_NS)).any()
    would_wait = frees & (busy_until <= leave) & (not a_free_returned_early)
    return edited(recording, rows[waited | would_wait], wait=WAIT_DEVICE)


def _pending(recording: Recording, actions: Rows) -> Array:
    """How many operations of each action's context had been issued and not ended when its call began."""
    program, timing = recording.program, recording.timing
    context = pick(recording.streams.context, program.stream)
    pending = count_earlier(context, program.enqueues == OP)[actions].astype(np.int64)
    for one in np.unique(context[actions]):
        ends = np.sort(timing.end[(context == one) & (program.enqueues == OP)], kind="stable")
        mine = context[actions] == one
        pending[mine] -= np.searchsorted(ends, timing.enter[actions[mine]])
    return pending


def full_queues(recording: Recording) -> Inferred:
    """A slow call with a long backlog before it, or with the export's word for a full command buffer, waits for room
    in the queue."""
    program, took = recording.program, recording.timing.leave - recording.timing.enter
    waits_for_something_else = program.blocks | (program.follows >= 0)
    issuing = (program.enqueues != NOTHING) & (took > 0) & ~waits_for_something_else
    if not issuing.any():
        return nothing(recording)
    quick_ns = np.quantile(took[issuing][: limit.QUEUE_SAMPLE_SIZE], limit.QUICK_QUANTILE)
    slow = np.flatnonzero(issuing & (took > limit.SLOW_FACTOR * quick_ns + limit.SKEW_NS))
    long_backlog = _pending(recording, slow) >= limit.DEEP_QUEUE
    slow = slow[long_backlog | _reported(recording, slow, "command buffer full")]
    freed_by = ended_during(recording, slow)
    slow, freed_by = slow[freed_by >= 0], freed_by[freed_by >= 0]
    return edited(recording, slow, awaits=freed_by, flags=program.flags[slow] & ~LOADING | QUEUE_FULL)


def driver_locks(recording: Recording) -> Inferred:
    """A slow call that returns just after another thread's allocation or free has waited for the driver's lock."""
    program, timing = recording.program, recording.timing
    slow = timing.leave - timing.enter > limit.LOCK_WAIT_NS
    holds_the_lock = slow & program.has(ALLOC | FREE)
    if not holds_the_lock.any():
        return nothing(recording)
    only_issues = (program.enqueues != NOTHING) & ~program.blocks
    rows = np.flatnonzero(slow & only_issues)
    holder = earlier_peak(recording.process[program.thread], np.where(holds_the_lock, timing.leave, -1))[rows]
    released = pick(timing.leave, holder)
    waited = released - timing.enter[rows] > limit.LOCK_WAIT_NS
    went_on_then = (released <= timing.leave[rows]) & (timing.leave[rows] - released < limit.WAKE_NS)
    return edited(recording, rows[waited & went_on_then], follows=holder[waited & went_on_then])


def after_a_wait(program: Program, waits: Mask) -> Mask:
    """The actions that come within a few calls after one of the `waits` in their thread."""
    position, wait = count_earlier(program.thread), previous(program.thread, waits)
    return np.asarray((wait >= 0) & (position - position[wait] <= limit.COLD_CALLS))


def cold_calls(recording: Recording) -> Inferred:
    """The first few calls after a long blocking one are slow because of it, and are quick again once it goes."""
    program, took = recording.program, recording.timing.leave - recording.timing.enter
    cools = program.blocks & ~program.has(QUEUE_FULL) & (took > limit.COOLING_NS)
    long_pause = program.gap - program.copy_gap > limit.OWN_COOLING_NS
    long_pause_came_last = previous(program.thread, long_pause) > previous(program.thread, cools)
    cold_anyway = long_pause | long_pause_came_last
    plain = (program.enqueues != NOTHING) & ~program.blocks & ~program.has(LOADING)
    rows = np.flatnonzero(after_a_wait(program, cools) & plain & ~cold_anyway)
    # Only costs change, so no wait rests on this inference.
    return nothing(recording.with_program(program.edit(rows, flags=program.flags[rows] | COLD)))
