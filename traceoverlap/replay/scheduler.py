"""The event simulation: host threads issue actions, and each GPU serves its operations on its engines.

Threads and marks compete for nothing, so they run ahead until they meet an action that has not ended. Only the
engines advance in time order. An engine takes operations as they become ready while its load is under 1, and
divides its time among those that it has taken; a copy is a whole load.
"""

from typing import Final

import numpy as np

from traceoverlap.core.compiled import inlined, loop
from traceoverlap.core.trace import Array
from traceoverlap.graph.program import (
    DOWN,
    ENGINES,
    GRAPHED,
    LANES,
    MARK,
    NO_HOLD,
    NOTHING,
    PAGEABLE,
    SM,
    UNDER_WAY,
    UNTIL_START,
    UP,
    Program,
    Timing,
)
from traceoverlap.graph.rules import Graph
from traceoverlap.replay.state import (
    FULL,
    HEAPED,
    LINK_BYTES,
    NEVER,
    NOW,
    RESIDENT,
    SLOTS,
    TOP,
    Machine,
    State,
    initial_state,
)

_FEW_EDGES: Final = 4
_NODE_LATENCY_NS: Final = 200  # between two kernels of a graph
_ISSUED: Final = -2  # until an action starts, its `start` is this less the time of its issue


@inlined
def _sleep(state: State, actor: int, action: int) -> None:
    state.link[actor] = state.sleepers[action]
    state.sleepers[action] = actor


@inlined
def _wake(state: State, action: int) -> None:
    actor = state.sleepers[action]
    if actor >= 0:
        state.sleepers[action] = -1
        top = state.counters[TOP]
        while actor >= 0:
            state.stack[top] = actor
            top += 1
            actor = state.link[actor]
        state.counters[TOP] = top


@inlined
def _must_sleep(state: State, graph: Graph, end: Array, actor: int, first: int, stop: int) -> bool:
    """Put the actor to sleep on the first of the edges whose source has not ended."""
    for edge in range(max(first, state.cursor[actor]), stop):
        if end[graph.source[edge]] < 0:
            if edge > first + _FEW_EDGES:  # most cursors stay untouched, and so take no memory
                state.cursor[actor] = edge
            _sleep(state, actor, graph.source[edge])
            return True
    return False


@inlined
def _run_thread(program: Program, graph: Graph, timing: Timing, state: State, actor: int, thread: int) -> None:
    action, clock = state.at[thread], state.free_at[thread]
    enter, leave, start, end = timing
    while action >= 0:
        if enter[action] < 0:
            giver = program.follows[action]
            if giver >= 0:
                if leave[giver] < 0:
                    _sleep(state, actor, giver)
                    break
                clock = max(clock, leave[giver])
            first, stop, waited = graph.first[action], graph.middle[action], 0
            if first < stop:
                if _must_sleep(state, graph, end, actor, first, stop):
                    break
                for edge in range(first, stop):
                    waited = max(waited, end[graph.source[edge]])
            due = program.due[action]
            clock = max(clock, due) if due else clock + program.gap[action]
            enter[action] = clock
            if program.enqueues[action] == NOTHING:
                clock = max(clock + program.cost[action], waited + program.tail[action] if first < stop else 0)
                start[action] = end[action] = waited
            else:
                clock = max(clock, waited) + program.cost[action]
                state.stack[state.counters[TOP]] = action
                state.counters[TOP] += 1
                start[action] = _ISSUED - clock
        if program.hold[action] != NO_HOLD:
            released = start[action] if program.hold[action] == UNTIL_START else end[action]
            if released < 0:
                _sleep(state, actor, action)
                break
            clock = max(clock, released + program.tail[action])
        leave[action] = clock
        if state.sleepers[action] >= 0:
            _wake(state, action)
        action = state.next_action[action]
    state.at[thread], state.free_at[thread] = action, clock


@inlined
def _heap_push(state: State, time: int, action: int) -> None:
    times, actions, hole = state.heap_time, state.heap_action, state.counters[HEAPED]
    state.counters[HEAPED] = hole + 1
    while hole > 0:
        parent = (hole - 1) // 2
        if times[parent] < time or (times[parent] == time and actions[parent] < action):
            break
        times[hole], actions[hole], hole = times[parent], actions[parent], parent
    times[hole], actions[hole] = time, action


@inlined
def _heap_pop(state: State) -> int:
    times, actions, size = state.heap_time, state.heap_action, state.counters[HEAPED] - 1
    state.counters[HEAPED] = size
    popped: int = actions[0]
    time, action, hole, child = times[size], actions[size], 0, 1
    while child < size:
        other = child + 1
        if other < size and (
            times[other] < times[child] or (times[other] == times[child] and actions[other] < actions[child])
        ):
            child = other
        if time < times[child] or (time == times[child] and action < actions[child]):
            break
        times[hole], actions[hole] = times[child], actions[child]
        hole, child = child, 2 * child + 1
    times[hole], actions[hole] = time, action
    return popped


@inlined
def _make_ready(program: Program, graph: Graph, machine: Machine, timing: Timing, state: State, action: int) -> None:
    first, stop, end = graph.middle[action], graph.first[action + 1], timing.end
    if _must_sleep(state, graph, end, action, first, stop):
        return
    if program.enqueues[action] == MARK:
        passed = _ISSUED - timing.start[action]
        for edge in range(first, stop):
            source = graph.source[edge]
            if end[source] > passed:
                passed, state.lane[action] = end[source], state.lane[source]
        timing.start[action], end[action] = passed, passed + program.work[action]
        _wake(state, action)
        return
    lane, engine = state.lane[action], machine.engine[action]
    issued = _ISSUED - timing.start[action]
    ready = max(timing.enter[action], issued + machine.launch[lane], machine.awake[engine // ENGINES])
    if program.flags[action] & UNDER_WAY:
        ready = issued - 1  # ahead of all that were only queued
    unblocked = ready
    for edge in range(first, stop):
        source = graph.source[edge]
        signalled = program.enqueues[source] == MARK or program.stream[source] != program.stream[action]
        latency = machine.handover[(signalled * LANES + state.lane[source]) * LANES + lane]
        if lane == SM and state.lane[source] == SM and program.flags[action] & GRAPHED:
            latency = min(latency, _NODE_LATENCY_NS)
        ready, unblocked = max(ready, end[source] + latency), max(unblocked, end[source])
    served = state.served[engine]
    just_served = lane < SM and served >= 0 and unblocked <= end[served] == state.counters[NOW]
    if just_served and program.stream[served] == program.stream[action] and state.head[engine] >= 0:
        # A copy engine stays with a stream for as long as that has copies ready.
        state.link[action], state.head[engine] = state.head[engine], action
    else:
        _heap_push(state, ready, action)


@inlined
def _begin(program: Program, machine: Machine, timing: Timing, state: State, action: int) -> None:
    engine, lane = machine.engine[action], state.lane[action]
    device, now, served = engine // ENGINES, state.counters[NOW], state.served[engine]
    begins = now
    if served >= 0 and lane != SM:
        another_stream = program.stream[served] != program.stream[action]
        begins = max(now, timing.end[served] + machine.handover[(another_stream * LANES + lane) * LANES + lane])
    elif served >= 0 and machine.process[program.stream[served]] != machine.process[program.stream[action]]:
        begins = max(now, timing.end[served] + machine.switch[device]) if machine.switch[device] >= 0 else now
    slot = device * SLOTS + state.occupied[device]
    state.occupied[device] += 1
    state.used[engine] += machine.load[action]
    state.running[slot] = action
    state.remaining[slot] = float(begins - now + program.work[action] - machine.drain[action])
    timing.start[action] = begins
    if program.hold[action] == UNTIL_START:
        _wake(state, action)


@inlined
def _overtaken(program: Program, machine: Machine, state: State, action: int) -> int:
    """The running copy that should make way for this one: a much longer one that less work depends on."""
    engine = machine.engine[action]
    if len(machine.urgency) == 0 or state.lane[action] >= SM or state.paused[engine] >= 0:
        return -1
    first = engine // ENGINES * SLOTS
    for slot in range(first, first + state.occupied[engine // ENGINES]):
        other: int = state.running[slot]
        rival = machine.engine[other] == engine and state.lane[other] < SM and program.hold[other] != UNTIL_START
        if (
            rival
            and machine.urgency[action] > machine.urgency[other]
            and 2 * program.work[action] <= program.work[other]
        ):
            return other
    return -1


@inlined
def _enqueue(program: Program, machine: Machine, state: State, action: int) -> None:
    engine = machine.engine[action]
    other = _overtaken(program, machine, state, action)
    if other >= 0:
        state.paused[engine] = other
        state.used[engine] -= machine.load[other]
    if state.head[engine] < 0:
        state.link[action] = -1
        state.head[engine] = state.last[engine] = action
    elif other >= 0 or machine.load[action] == 0:
        state.link[action], state.head[engine] = state.head[engine], action
    else:
        state.link[action] = -1
        state.link[state.last[engine]] = action
        state.last[engine] = action


@inlined
def _has_room(program: Program, machine: Machine, state: State, action: int) -> bool:
    engine = machine.engine[action]
    device = engine // ENGINES
    if state.occupied[device] >= (RESIDENT if state.lane[action] >= SM else SLOTS):
        return False
    if state.used[engine] == 0 or machine.load[action] == 0:
        return True
    if machine.switch[device] >= 0:
        for slot in range(device * SLOTS, device * SLOTS + state.occupied[device]):
            other = state.running[slot]
            foreign = machine.process[program.stream[other]] != machine.process[program.stream[action]]
            if foreign and machine.engine[other] == engine:
                return False
    return bool(state.used[engine] < FULL)


@inlined
def _loads_the_link(program: Program, action: int) -> bool:
    return bool(
        program.lane[action] <= DOWN and program.bytes[action] >= LINK_BYTES and not program.flags[action] & PAGEABLE
    )


@inlined
def _serve(program: Program, machine: Machine, timing: Timing, state: State, device: int) -> None:
    """Start what the device has room for, and work out when its next operation finishes."""
    for engine in range(device * ENGINES, (device + 1) * ENGINES):
        action = state.head[engine]
        while action >= 0 and _has_room(program, machine, state, action):
            state.head[engine] = state.link[action]
            _begin(program, machine, timing, state, action)
            action = state.head[engine]
    first, directions = device * SLOTS, 0
    stop = first + state.occupied[device]
    if stop - first > 1:
        for slot in range(first, stop):
            action = state.running[slot]
            if _loads_the_link(program, action):
                directions |= 1 << state.lane[action]
    soonest = float(NEVER)
    for slot in range(first, stop):
        action = state.running[slot]
        engine = machine.engine[action]
        speed = FULL / state.used[engine] if state.used[engine] > FULL else 1.0
        if directions == (1 << UP | 1 << DOWN) and _loads_the_link(program, action):
            speed /= machine.duplex[2 * program.stream[action] + state.lane[action]]
        if state.head[engine] >= 0 and _loads_the_link(program, action):
            speed /= machine.crowding[device]
        if action == state.paused[engine]:
            speed = 0.0
        else:
            soonest = min(soonest, state.remaining[slot] / speed)
        state.speed[slot] = speed
    state.due[device] = state.counters[NOW] + int(soonest + 0.5) if soonest < NEVER else NEVER


@inlined
def _advance(machine: Machine, timing: Timing, state: State, device: int) -> None:
    """Bring the device up to now, and finish the operations that have no work left."""
    now, first = state.counters[NOW], device * SLOTS
    elapsed, kept = now - state.updated[device], first
    state.updated[device] = now
    for slot in range(first, first + state.occupied[device]):
        action, speed = state.running[slot], state.speed[slot]
        remaining = state.remaining[slot] - elapsed * speed
        if speed == 0.0:
            timing.start[action] += elapsed  # as if it had been issued after the urgent copy
        if speed == 0.0 or remaining > 0.75 * speed + 1e-15 * elapsed:
            state.running[kept], state.remaining[kept] = action, remaining
            kept += 1
            continue
        engine = machine.engine[action]
        state.used[engine] -= machine.load[action]
        if state.paused[engine] >= 0 and state.used[engine] == 0:
            state.used[engine], state.paused[engine] = machine.load[state.paused[engine]], -1
        state.served[engine] = action
        timing.end[action] = max(now, timing.start[action]) + machine.drain[action]
        _wake(state, action)
    state.occupied[device] = kept - first


@loop
def _simulate(count: int, program: Program, graph: Graph, machine: Machine, timing: Timing, state: State) -> None:
    counters, due, device = state.counters, state.due, -1
    while True:
        while counters[TOP] > 0:
            counters[TOP] -= 1
            actor = state.stack[counters[TOP]]
            if actor >= count:
                _run_thread(program, graph, timing, state, actor, actor - count)
            else:
                _make_ready(program, graph, machine, timing, state, actor)
        if device >= 0:
            _serve(program, machine, timing, state, device)
            device = -1
            continue
        time = NEVER
        for candidate in range(len(due)):
            if due[candidate] < time:
                time, device = due[candidate], candidate
        arrival = -1
        if counters[HEAPED] > 0 and state.heap_time[0] < time:
            time = state.heap_time[0]
            arrival = _heap_pop(state)
            device = machine.engine[arrival] // ENGINES
        if device < 0:
            return
        counters[NOW] = max(counters[NOW], time)
        _advance(machine, timing, state, device)
        if arrival >= 0:
            _enqueue(program, machine, state, arrival)


def schedule(program: Program, graph: Graph, machine: Machine) -> Timing:
    """Replay a program."""
    timing = Timing(*(np.full(program.size, -1, np.int64) for _ in Timing._fields))
    _simulate(program.size, program, graph, machine, timing, initial_state(program, machine))
    if program.size and min(timing.leave.min(), timing.end.min()) < 0:
        raise AssertionError(f"the replay never finished action {int(np.minimum(timing.leave, timing.end).argmin())}")
    return timing.freeze()
