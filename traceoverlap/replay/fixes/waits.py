"""Fixes that stop the host from waiting: no-sync, hoist-alloc, no-launch-blocking and warm-up."""

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import TINY_BYTES, is_bulk, is_kernel
from traceoverlap.graph.infer import number_of
from traceoverlap.graph.infer.blocking_calls import driver_locks
from traceoverlap.graph.neighbours import count_earlier, following, pick, previous
from traceoverlap.graph.program import (
    ALLOC,
    BLOCKING_COPY,
    BLOCKING_LAUNCH,
    DOWN,
    FREE,
    LOADING,
    MARK,
    NO_HOLD,
    NO_WAIT,
    NOTHING,
    OP,
    PAGEABLE,
    RIGID,
    SYNC,
    UP,
    Program,
)
from traceoverlap.replay.fixes.buffers import ring_waits
from traceoverlap.replay.fixes.chains import drop, wait_for_all_at_last
from traceoverlap.replay.fixes.streams import inline_copies
from traceoverlap.replay.scenario import Scenario

_OWN_WORK_NS = 500_000
_NEARBY = 1_000
_MOST_INPUTS = 4  # per result
_PHASE_CHAINS = 12  # a wait after this many chains is not what keeps them from overlapping
_LOOP = 3  # something that happens this often is in a loop


def inner_syncs(scenario: Scenario) -> Array:
    """The host's waits and polls that more work follows."""
    syncs: Array = scenario.program.has(SYNC) & (scenario.program.enqueues == NOTHING)
    return syncs & ~scenario.flow.trailing if syncs.any() else syncs


def blocking_read_backs(scenario: Scenario) -> Array:
    """The synchronous downloads of a few bytes that more work follows. Each is a wait, and hardly a copy."""
    program = scenario.program
    tiny = (program.lane == DOWN) & (program.bytes <= TINY_BYTES) & (program.hold != NO_HOLD)
    return np.asarray(tiny & program.has(BLOCKING_COPY) & ~scenario.flow.trailing)


def _turn_a_ring(program: Program, waits: Array) -> Array:
    """The waits after an upload, a kernel and a download that ran side by side, in streams of their own and without
    events. Those work on three different frames, and only these waits hand each frame on."""
    thread, bulk = program.thread, is_bulk(program)
    kernel = is_kernel(program)
    if inline_copies(program).any() or not bulk.any():
        return np.zeros(program.size, np.bool_)
    since = pick(previous(thread, waits), previous(thread, program.enqueues == OP))
    stages = (
        previous(thread, stage) > since
        for stage in (bulk & (program.lane == UP), kernel, bulk & (program.lane == DOWN))
    )
    found: Array = np.logical_and.reduce([*stages, previous(thread, program.enqueues == MARK) <= since])
    return found


def _end_a_phase(scenario: Scenario, waits: Array) -> Array:
    """The waits for the results of a phase: of many chains, or of the only one or two before work of the host's own."""
    program, thread = scenario.program, scenario.program.thread
    after_download = waits & (pick(program.lane, previous(thread, program.enqueues == OP)) == DOWN)
    opens_a_chain = (scenario.flow.thread_chain == np.arange(program.size)) & is_bulk(program)
    chains_so_far, last_op = count_earlier(thread, opens_a_chain), previous(thread, program.enqueues == OP)
    wait_before = pick(previous(thread, waits), last_op)
    found = after_download & (chains_so_far - pick(chains_so_far, wait_before, 0) >= _PHASE_CHAINS)
    too_few_for_a_loop = (np.bincount(thread, waits) < _LOOP)[thread]
    for action in np.flatnonzero(after_download & too_few_for_a_loop):  # without work after it, the host uses nothing
        later = np.flatnonzero(thread[action + 1 : action + _NEARBY] == thread[action]) + action + 1
        until = later[: int(np.append(program.enqueues[later] == OP, True).argmax()) + 1]
        found[action] |= program.gap[until].sum() + program.cost[until[:-1]].sum() > _OWN_WORK_NS
    return np.asarray(found)


def needed_syncs(scenario: Scenario) -> Array:
    """The waits that the program is probably wrong without: for a decision, for a buffer of a ring to come free, in a
    thread that only copies, and for the results of a phase."""
    program, inner, strand = scenario.program, inner_syncs(scenario), scenario.flow.strand
    only_copies = (np.bincount(strand, is_kernel(program)) == 0)[strand]
    needed = scenario.flow.decisions | only_copies | _end_a_phase(scenario, inner) | _turn_a_ring(program, inner)
    ring = ring_waits(scenario)
    needed[ring.action[ring.depth >= 2]] = True
    return np.asarray(needed & inner)


def _keep_data_order(program: Program, gone: Array) -> Program:
    """A wait also orders the streams among each other. Where a chain crosses streams, an event takes over."""
    thread, stream, lane, kernel = program.thread, program.stream, program.lane, is_kernel(program)
    wait = previous(thread, gone)
    last_kernel, last_upload = previous(thread, kernel), previous(thread, lane == UP)
    # A kernel with an input of its own is independent, unless its results stay on the GPU for the next one.
    uploads, downloads = (np.bincount(thread[lane == one], minlength=thread.max() + 1) for one in (UP, DOWN))
    delivers = (_MOST_INPUTS * downloads >= uploads)[thread]
    kernels = np.flatnonzero(kernel & (wait >= 0) & (previous(stream, kernel | ((lane == UP) & delivers)) < wait))
    upload, earlier = last_upload[wait[kernels]], last_kernel[wait[kernels]]
    unread = (upload > pick(wait, earlier)) & (stream[upload] != stream[kernels])
    unread &= (upload > earlier) | (stream[earlier] != stream[upload])
    downloads = np.flatnonzero((lane == DOWN) & (wait >= 0) & (previous(stream, kernel | (lane == DOWN)) < wait))
    rows = np.concatenate([kernels, downloads])
    source = np.concatenate([np.where(unread, upload, earlier), last_kernel[wait[downloads]]])
    crosses = (source >= 0) & (stream[source] != stream[rows]) & (program.needs[rows] < 0)
    return program.edit(rows[crosses], needs=source[crosses])


def _read_backs(scenario: Scenario, waits: Array) -> Array:
    """The tiny downloads that one of the `waits` follows at once, or that wait by themselves."""
    program = scenario.program
    tiny = (program.lane == DOWN) & (program.bytes <= TINY_BYTES) & ~program.has(RIGID)
    return np.asarray((tiny & pick(waits, following(program.thread), False)) | blocking_read_backs(scenario))


def no_sync(scenario: Scenario, keep_needed: bool = False) -> Scenario:
    """A value that nobody waits for stays on the GPU, so its read-back goes too, with the framework's time for it."""
    program, waits, spared = scenario.program, inner_syncs(scenario), scenario.flow.decisions & keep_needed
    if keep_needed and waits.any():
        waits &= ~needed_syncs(scenario)
    reads = _read_backs(scenario, waits) & ~spared
    read_calls = reads | (waits & pick(reads, previous(program.thread), False))
    own_time = np.maximum(program.gap - scenario.habits.dispatch_ns, program.copy_gap)
    held_for_a_decision = scenario.flow.decisions & (program.hold != NO_HOLD) & ~program.has(PAGEABLE | BLOCKING_COPY)
    program = program.edit(read_calls, gap=own_time[read_calls]).edit(
        held_for_a_decision & ~spared, hold=NO_HOLD, tail=0
    )
    if not (waits | reads).any():
        return scenario.with_program(program)
    return scenario.with_program(wait_for_all_at_last(drop(_keep_data_order(program, waits | reads), waits | reads)))


def loop_allocations(scenario: Scenario) -> Array:
    """The calls of those allocating and freeing functions that keep coming back between a process's kernels.

    Calls before the first kernel are set-up, except for as many as each later round makes. Calls that stop early and
    are never freed are a pool that is still growing. Moving those would not shorten the program.
    """
    program = scenario.program
    calls = program.has(ALLOC | FREE)
    if not calls.any():
        return calls
    work = is_kernel(program) if is_kernel(program).any() else program.enqueues == OP
    process = pick(scenario.streams.process, program.stream, 0)
    rows = np.flatnonzero(calls)
    owner, frees = process[rows], program.has(FREE)[rows]
    done, total = count_earlier(process, work)[rows], np.bincount(process, work)[owner]
    between = (done > 0) & (done < total)
    function = frees if scenario.names is None else scenario.names[program.origin[rows]]
    _, group = np.unique(function.astype(np.int64) * (process.max() + 1) + owner, return_inverse=True)
    _, first, place = np.unique(group.astype(np.int64) * program.size + done, return_index=True, return_inverse=True)
    inner_places = np.bincount(group[first], between[first])
    goes_on_late = np.bincount(group, between & (2 * done >= total)) > 0
    is_freed = np.bincount(owner, frees & (inner_places[group] >= _LOOP - 1))[owner] > 0
    loops = (inner_places[group] >= _LOOP - 1) & (np.bincount(group[first])[group] >= _LOOP)
    loops &= goes_on_late[group] | is_freed
    per_round = (np.bincount(group, between) / np.maximum(inner_places, 1))[group]
    earlier = count_earlier(place)
    from_the_work = np.where(done == 0, np.bincount(place)[place] - 1 - earlier, earlier)
    # What a loop allocates may be freed in a few batches, as numba does.
    batched_frees = frees & (done > 0) & (np.bincount(owner, loops) > 0)[owner]
    calls[rows] = (loops & (between | (from_the_work < per_round))) | batched_frees
    return calls


def hoist_alloc(scenario: Scenario) -> Scenario:
    program, gone = scenario.program, loop_allocations(scenario)
    waited_for_the_lock = (program.inferred == number_of(driver_locks)) & pick(gone, program.follows, False)
    return scenario.with_program(drop(program.edit(waited_for_the_lock, follows=-1), gone))


def no_launch_blocking(scenario: Scenario) -> Scenario:
    program = scenario.program
    rows = program.has(BLOCKING_LAUNCH)
    cost, flags = np.minimum(program.cost[rows], scenario.habits.launch_ns), program.flags[rows] & ~BLOCKING_LAUNCH
    return scenario.with_program(program.edit(rows, hold=NO_HOLD, tail=0, cost=cost, flags=flags))


def warm_up(scenario: Scenario) -> Scenario:
    program = scenario.program
    launches = program.has(LOADING) & (program.enqueues == OP)
    cost = np.minimum(program.cost[launches], scenario.habits.launch_ns)
    program = program.edit(launches, wait=NO_WAIT, needs=-1, cost=cost, flags=program.flags[launches] & ~LOADING)
    return scenario.with_program(drop(program, program.has(LOADING)))
