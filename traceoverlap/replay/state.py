"""The arrays that the scheduler works on."""

from typing import Final, NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.neighbours import following
from traceoverlap.core.trace import Array
from traceoverlap.graph.program import ENGINES, Program

FULL: Final = 1024  # a load of 1; loads are integers so that they add up exactly
LINK_BYTES: Final = 50_000  # a smaller copy is mostly overhead, and other copies do not slow it
RESIDENT: Final = 128  # the kernels that a GPU holds at once
SLOTS: Final = RESIDENT + 2 * ENGINES
NEVER: Final = 2**62
# State.counters: the stack's height, the heap's size, and the engines' time.
TOP: Final = 0
HEAPED: Final = 1
NOW: Final = 2


class Machine(NamedTuple):
    """The hardware's constants, and what each action asks of it."""

    engine: Array  # per action: device * ENGINES + the engine's number
    load: Array  # per action, out of FULL; one of 0 never queues
    drain: Array  # per action, the last part of its work, during which its engine is free for the next
    urgency: Array  # per action, the work that depends on it; empty unless urgent copies go first
    process: Array  # per stream
    launch: Array  # per lane, from the return of a call until its operation can start
    handover: Array  # see Hardware.handover
    duplex: Array  # per stream and direction, a pinned copy's slowdown while the other direction is active
    crowding: Array  # per device, the same while another stream's copy waits for the engine
    awake: Array  # per device, when it first takes work
    switch: Array  # per device, the time to change to another process's kernels; negative if they can mix


class State(NamedTuple):
    counters: Array
    lane: Array  # per action; a mark takes that of the operation behind it
    next_action: Array  # per action, the next in its thread
    at: Array  # per thread, its current action
    free_at: Array  # per thread, when it left its previous action
    # An actor is an action that waits to become ready or, from the number of actions on, a thread.
    cursor: Array  # per actor, the first edge not yet known to be met
    sleepers: Array  # per action, a list of the actors that wait for it
    link: Array  # per actor, the next in such a list, or in an engine's queue
    stack: Array  # the actors that can go on
    heap_time: Array
    heap_action: Array
    head: Array  # per engine, its queue
    last: Array
    used: Array  # per engine, its load
    served: Array  # per engine, the action that it finished last
    paused: Array  # per engine, a copy that has made way for an urgent one
    running: Array  # per device and slot, an action
    remaining: Array
    speed: Array
    occupied: Array  # per device, the number of slots in use
    updated: Array  # per device, the time up to which `remaining` counts
    due: Array  # per device, when its next operation finishes


def initial_state(program: Program, machine: Machine) -> State:
    actions, devices, streams = program.size, len(machine.awake), len(machine.process)
    threads = int(program.thread.max(initial=0)) + 1

    def filled(size: int, value: int, dtype: type = np.int32) -> Array:
        return np.full(size, value, dtype)

    at = filled(threads, -1)
    at[program.thread[::-1]] = np.arange(actions - 1, -1, -1, dtype=np.int32)
    stack = np.empty(actions + threads, np.int32)
    stack[:threads] = actions + np.arange(threads)
    return State(
        counters=np.array([threads, 0, 0], np.int64),
        lane=program.lane.copy(),
        next_action=frozen(following(program.thread)),
        at=at,
        free_at=filled(threads, 0, np.int64),
        cursor=np.zeros(actions + threads, np.int32),
        sleepers=filled(actions, -1),
        link=filled(actions + threads, -1),
        stack=stack,
        heap_time=filled(streams + 1, 0, np.int64),
        heap_action=filled(streams + 1, 0),
        head=filled(devices * ENGINES, -1),
        last=filled(devices * ENGINES, -1),
        used=filled(devices * ENGINES, 0),
        served=filled(devices * ENGINES, -1),
        paused=filled(devices * ENGINES, -1),
        running=filled(devices * SLOTS, -1),
        remaining=np.zeros(devices * SLOTS),
        speed=np.zeros(devices * SLOTS),
        occupied=filled(devices, 0),
        updated=filled(devices, 0, np.int64),
        due=filled(devices, NEVER, np.int64),
    )
