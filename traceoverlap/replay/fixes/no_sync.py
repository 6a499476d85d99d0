"""no-sync: the host stops waiting for the GPU between pieces of work.

The fix removes waits and the read-backs that they wait for, and puts events where a wait kept two streams in order.
With `keep_needed`, it leaves the waits that the program is probably wrong without: see `needed_syncs`.
"""

import numpy as np

from traceoverlap.core.neighbours import count_earlier, following, pick, previous
from traceoverlap.core.schema import TINY_BYTES, StreamKind
from traceoverlap.core.trace import Mask, Rows
from traceoverlap.graph.dataflow import is_bulk, is_kernel, opens_chain
from traceoverlap.graph.program import (
    BLOCKING_COPY,
    DOWN,
    MARK,
    NO_HOLD,
    NOTHING,
    OP,
    PAGEABLE,
    RIGID,
    SYNC,
    UP,
    WAIT_STREAM,
    Program,
    Streams,
)
from traceoverlap.replay.fixes.buffers import ring_waits
from traceoverlap.replay.fixes.edits import drop, widen_last_waits
from traceoverlap.replay.fixes.streams import inline_copies
from traceoverlap.replay.scenario import Scenario

_PHASE_CHAINS = 12  # a wait after this many chains is not what keeps them from overlapping
_LOOP_WAITS = 3  # a thread that waits this often is in a loop
_USES_RESULT_NS = 500_000  # a host that works this long after a download is using the data
_LOOK_AHEAD_ACTIONS = 1_000  # how far after a wait that work is looked for
_MOST_UPLOADS_PER_RESULT = 4  # a thread with more uploads for each download keeps its results on the GPU


def no_sync(scenario: Scenario, keep_needed: bool = False) -> Scenario:
    program, decisions = scenario.program, scenario.flow.decisions
    waits = inner_syncs(scenario)
    if keep_needed and waits.any():
        waits &= ~needed_syncs(scenario)

    # A value that nobody waits for stays on the GPU, so its read-back goes too.
    read_backs = _read_backs(scenario, waits)
    if keep_needed:
        read_backs &= ~decisions
    program = _without_dispatch_time(scenario, read_backs, waits)

    if not keep_needed:
        # An async, pinned copy holds the host only because the host wants its value at once.
        held_for_a_decision = decisions & (program.hold != NO_HOLD) & ~program.has(PAGEABLE | BLOCKING_COPY)
        program = program.edit(held_for_a_decision, hold=NO_HOLD, tail=0)

    removed = waits | read_backs
    if removed.any():
        program = _keep_data_order(program, scenario.streams, removed)
        program = widen_last_waits(drop(program, removed))
    return scenario.with_program(program)


# What can be removed.


def inner_syncs(scenario: Scenario) -> Mask:
    """The host's waits and polls that more work follows."""
    syncs: Mask = scenario.program.has(SYNC) & (scenario.program.enqueues == NOTHING)
    return syncs & ~scenario.flow.trailing if syncs.any() else syncs


def blocking_read_backs(scenario: Scenario) -> Mask:
    """The synchronous downloads of a few bytes that more work follows. Their time is waiting, not copying."""
    program = scenario.program
    synchronous: Mask = program.has(BLOCKING_COPY) & (program.hold != NO_HOLD)
    return _tiny_downloads(program) & synchronous & ~scenario.flow.trailing


def _tiny_downloads(program: Program) -> Mask:
    return np.asarray((program.bytes <= TINY_BYTES) & (program.lane == DOWN))


def _read_backs(scenario: Scenario, waits: Mask) -> Mask:
    """The tiny downloads that one of the `waits` follows at once, or that are synchronous themselves."""
    program = scenario.program
    wait_comes_next: Mask = pick(waits, following(program.thread), False)
    return (_tiny_downloads(program) & wait_comes_next & ~program.has(RIGID)) | blocking_read_backs(scenario)


# What should stay.


def needed_syncs(scenario: Scenario) -> Mask:
    """The inner waits that the program is probably wrong without."""
    program, waits, strand = scenario.program, inner_syncs(scenario), scenario.flow.strand
    strand_only_copies = (np.bincount(strand, is_kernel(program)) == 0)[strand]
    needed: Mask = (
        scenario.flow.decisions | strand_only_copies | _ends_a_phase(scenario, waits) | _hands_on_frames(program, waits)
    )
    ring = ring_waits(scenario)
    needed[ring.action[ring.depth >= 2]] = True  # these wait until one of several buffers is free
    return needed & waits


def _ends_a_phase(scenario: Scenario, waits: Mask) -> Mask:
    """The waits for the results of a whole phase: after many chains, or outside a loop and before long host work."""
    program, thread = scenario.program, scenario.program.thread
    last_op = previous(thread, program.enqueues == OP)
    after_a_download = waits & (pick(program.lane, last_op) == DOWN)

    opens_a_chain = opens_chain(scenario.flow.thread_chain) & is_bulk(program)
    chains_so_far = count_earlier(thread, opens_a_chain)
    previous_wait = pick(previous(thread, waits), last_op)
    chains_waited_for = chains_so_far - pick(chains_so_far, previous_wait, 0)
    found: Mask = after_a_download & (chains_waited_for >= _PHASE_CHAINS)

    reads_a_value = program.has(SYNC) & pick(_tiny_downloads(program), previous(thread), False)  # the last step's too
    outside_a_loop = (np.bincount(thread, waits | reads_a_value) < _LOOP_WAITS)[thread]
    for wait in np.flatnonzero(after_a_download & outside_a_loop):
        found[wait] |= _host_time_after(program, int(wait)) > _USES_RESULT_NS
    return found


def _host_time_after(program: Program, action: int) -> int:
    """The time that an action's thread spends in and between calls until it issues its next operation."""
    nearby = np.arange(action + 1, min(action + _LOOK_AHEAD_ACTIONS, program.size))
    later = nearby[program.thread[nearby] == program.thread[action]]
    ops = np.flatnonzero(program.enqueues[later] == OP)
    if len(ops):
        later = later[: ops[0] + 1]
    return int(program.gap[later].sum() + program.cost[later[:-1]].sum())


def _hands_on_frames(program: Program, waits: Mask) -> Mask:
    """The waits after an upload, a kernel and a download that were issued to streams of their own, without events.

    The three work on three different frames, and only the wait lets each frame go on to the next stage.
    """
    thread, bulk = program.thread, is_bulk(program)
    if inline_copies(program).any() or not bulk.any():
        return np.zeros(program.size, np.bool_)
    previous_wait = pick(previous(thread, waits), previous(thread, program.enqueues == OP))

    def since_previous_wait(actions: Mask) -> Mask:
        return previous(thread, actions) > previous_wait

    return (
        since_previous_wait(bulk & (program.lane == UP))
        & since_previous_wait(is_kernel(program))
        & since_previous_wait(bulk & (program.lane == DOWN))
        & ~since_previous_wait(program.enqueues == MARK)
    )


# What else changes when waits and read-backs go.


def _without_dispatch_time(scenario: Scenario, read_backs: Mask, waits: Mask) -> Program:
    """Take out the framework's time before each read-back and before the wait that follows it."""
    program = scenario.program
    calls = read_backs | (waits & pick(read_backs, previous(program.thread), False))
    gap = np.maximum(program.gap[calls] - scenario.call_costs.dispatch_ns, program.copy_gap[calls])
    return program.edit(calls, gap=gap)


def _keep_data_order(program: Program, streams: Streams, removed: Mask) -> Program:
    """A host wait also orders streams among each other. Where data crosses streams, an event takes over that job."""
    wait_before = previous(program.thread, removed)
    last_kernel = previous(program.thread, is_kernel(program))
    kernels, kernel_sources = _kernel_inputs(program, wait_before, last_kernel)

    # The first download of a stream after a wait fetches the result of the last kernel before that wait.
    is_download = program.lane == DOWN
    first_after_a_wait = previous(program.stream, is_kernel(program) | is_download) < wait_before
    downloads = np.flatnonzero(is_download & first_after_a_wait)

    users = np.concatenate([kernels, downloads])
    sources = np.concatenate([kernel_sources, last_kernel[wait_before[downloads]]])
    crosses_streams = (sources >= 0) & (program.stream[sources] != program.stream[users])
    needs_an_event = crosses_streams & _was_waited_for(program, streams, sources, users) & (program.needs[users] < 0)
    return program.edit(users[needs_an_event], needs=sources[needs_an_event])


def _was_waited_for(program: Program, streams: Streams, sources: Rows, users: Rows) -> Mask:
    """False for a kernel if, until its user, the host waited only for other streams. Then no data passed."""
    for_one_stream = (program.wait == WAIT_STREAM) | (program.hold != NO_HOLD)
    in_legacy_stream = pick(streams.kind, program.stream) == StreamKind.LEGACY
    wider_wait = previous(program.thread, program.blocks & (~for_one_stream | in_legacy_stream))[users]
    own_wait = following(program.stream, for_one_stream)[sources]
    return np.asarray(~is_kernel(program)[sources] | (wider_wait > sources) | ((own_wait >= 0) & (own_wait < users)))


def _kernel_inputs(program: Program, wait_before: Rows, last_kernel: Rows) -> tuple[Rows, Rows]:
    """The kernels that use data from before a removed wait, and for each the upload or kernel that made that data."""
    thread, stream, is_upload = program.thread, program.stream, program.lane == UP
    # A kernel after an upload in its own stream has its own input, unless results stay on the GPU for the next kernel.
    uploads, downloads = (np.bincount(thread[program.lane == lane], minlength=thread.max() + 1) for lane in (UP, DOWN))
    downloads_its_results = (uploads <= _MOST_UPLOADS_PER_RESULT * downloads)[thread]
    feeds_its_stream = is_kernel(program) | (is_upload & downloads_its_results)
    first_after_a_wait = previous(stream, feeds_its_stream) < wait_before
    kernels = np.flatnonzero(is_kernel(program) & first_after_a_wait)

    # The data comes from the last upload before the wait if no kernel has used that yet, else from the last kernel.
    upload, kernel = previous(thread, is_upload)[wait_before[kernels]], last_kernel[wait_before[kernels]]
    upload_is_recent = upload > pick(wait_before, kernel)
    upload_is_unused = (upload > kernel) | (stream[upload] != stream[kernel])
    upload_is_elsewhere = stream[upload] != stream[kernels]
    return kernels, np.where(upload_is_recent & upload_is_unused & upload_is_elsewhere, upload, kernel)
