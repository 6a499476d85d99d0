"""The event simulation: host threads issue steps, and each GPU serves its operations on its engines.

Threads and marks compete for nothing, so they run ahead until they meet a step that has not ended. Only the
engines advance in time order. An engine takes operations as they become ready while its load is under 1, and
divides its time among those that it has taken; a copy is a whole load.

This is one file because numba's cache would not notice a change to a function in another.
"""

from typing import Final

import numpy as np

from traceoverlap.compiled import inlined, loop
from traceoverlap.graph.program import (
    DOWN,
    ENGINES,
    GRAPHED,
    HOST,
    LANES,
    MARK,
    NO_HOLD,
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
from traceoverlap.trace import Array

_FEW_EDGES: Final = 4
_NODE_LATENCY_NS: Final = 200  # between two kernels of a graph
_ISSUED: Final = -2  # until a step starts, its `start` is this less the time of its issue


@inlined
def _sleep(state: State, actor: int, step: int) -> None:
    state.link[actor] = state.sleepers[step]
    state.sleepers[step] = actor


@inlined
def _wake(state: State, step: int) -> None:
    actor = state.sleepers[step]
    if actor >= 0:
        state.sleepers[step] = -1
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
    step, clock = state.at[thread], state.free_at[thread]
    enter, leave, start, end = timing
    while step >= 0:
        if enter[step] < 0:
            giver = program.follows[step]
            if giver >= 0:
                if leave[giver] < 0:
                    _sleep(state, actor, giver)
                    break
                clock = max(clock, leave[giver])
            first, stop, waited = graph.first[step], graph.middle[step], 0
            if first < stop:
                if _must_sleep(state, graph, end, actor, first, stop):
                    break
                for edge in range(first, stop):
                    waited = max(waited, end[graph.source[edge]])
            due = program.due[step]
            clock = max(clock, due) if due else clock + program.gap[step]
            enter[step] = clock
            if program.action[step] == HOST:
                clock = max(clock + program.cost[step], waited + program.tail[step] if first < stop else 0)
                start[step] = end[step] = waited
            else:
                clock = max(clock, waited) + program.cost[step]
                state.stack[state.counters[TOP]] = step
                state.counters[TOP] += 1
                start[step] = _ISSUED - clock
        if program.hold[step] != NO_HOLD:
            released = start[step] if program.hold[step] == UNTIL_START else end[step]
            if released < 0:
                _sleep(state, actor, step)
                break
            clock = max(clock, released + program.tail[step])
        leave[step] = clock
        if state.sleepers[step] >= 0:
            _wake(state, step)
        step = state.next_step[step]
    state.at[thread], state.free_at[thread] = step, clock


@inlined
def _heap_push(state: State, time: int, step: int) -> None:
    times, steps, hole = state.heap_time, state.heap_step, state.counters[HEAPED]
    state.counters[HEAPED] = hole + 1
    while hole > 0:
        parent = (hole - 1) // 2
        if times[parent] < time or (times[parent] == time and steps[parent] < step):
            break
        times[hole], steps[hole], hole = times[parent], steps[parent], parent
    times[hole], steps[hole] = time, step


@inlined
def _heap_pop(state: State) -> int:
    times, steps, size = state.heap_time, state.heap_step, state.counters[HEAPED] - 1
    state.counters[HEAPED] = size
    popped: int = steps[0]
    time, step, hole, child = times[size], steps[size], 0, 1
    while child < size:
        other = child + 1
        if other < size and (
            times[other] < times[child] or (times[other] == times[child] and steps[other] < steps[child])
        ):
            child = other
        if time < times[child] or (time == times[child] and step < steps[child]):
            break
        times[hole], steps[hole] = times[child], steps[child]
        hole, child = child, 2 * child + 1
    times[hole], steps[hole] = time, step
    return popped


@inlined
def _make_ready(program: Program, graph: Graph, machine: Machine, timing: Timing, state: State, step: int) -> None:
    first, stop, end = graph.middle[step], graph.first[step + 1], timing.end
    if _must_sleep(state, graph, end, step, first, stop):
        return
    if program.action[step] == MARK:
        passed = _ISSUED - timing.start[step]
        for edge in range(first, stop):
            source = graph.source[edge]
            if end[source] > passed:
                passed, state.lane[step] = end[source], state.lane[source]
        timing.start[step], end[step] = passed, passed + program.work[step]
        _wake(state, step)
        return
    lane, engine = state.lane[step], machine.engine[step]
    issued = _ISSUED - timing.start[step]
    ready = max(timing.enter[step], issued + machine.launch[lane], machine.awake[engine // ENGINES])
    if program.flags[step] & UNDER_WAY:
        ready = issued - 1  # ahead of all that were only queued
    unblocked = ready
    for edge in range(first, stop):
        source = graph.source[edge]
        signalled = program.action[source] == MARK or program.stream[source] != program.stream[step]
        latency = machine.handover[(signalled * LANES + state.lane[source]) * LANES + lane]
        if lane == SM and state.lane[source] == SM and program.flags[step] & GRAPHED:
            latency = min(latency, _NODE_LATENCY_NS)
        ready, unblocked = max(ready, end[source] + latency), max(unblocked, end[source])
    served = state.served[engine]
    just_served = lane < SM and served >= 0 and unblocked <= end[served] == state.counters[NOW]
    if just_served and program.stream[served] == program.stream[step] and state.head[engine] >= 0:
        # A copy engine stays with a stream for as long as that has copies ready.
        state.link[step], state.head[engine] = state.head[engine], step
    else:
        _heap_push(state, ready, step)


@inlined
def _begin(program: Program, machine: Machine, timing: Timing, state: State, step: int) -> None:
    engine, lane = machine.engine[step], state.lane[step]
    device, now, served = engine // ENGINES, state.counters[NOW], state.served[engine]
    begins = now
    if served >= 0 and lane != SM:
        another_stream = program.stream[served] != program.stream[step]
        begins = max(now, timing.end[served] + machine.handover[(another_stream * LANES + lane) * LANES + lane])
    elif served >= 0 and machine.process[program.stream[served]] != machine.process[program.stream[step]]:
        begins = max(now, timing.end[served] + machine.switch[device]) if machine.switch[device] >= 0 else now
    slot = device * SLOTS + state.occupied[device]
    state.occupied[device] += 1
    state.used[engine] += machine.load[step]
    state.running[slot] = step
    state.remaining[slot] = float(begins - now + program.work[step] - machine.drain[step])
    timing.start[step] = begins
    if program.hold[step] == UNTIL_START:
        _wake(state, step)


@inlined
def _overtaken(program: Program, machine: Machine, state: State, step: int) -> int:
    """The running copy that should make way for this one: a much longer one that less work depends on."""
    engine = machine.engine[step]
    if len(machine.urgency) == 0 or state.lane[step] >= SM or state.paused[engine] >= 0:
        return -1
    first = engine // ENGINES * SLOTS
    for slot in range(first, first + state.occupied[engine // ENGINES]):
        other: int = state.running[slot]
        rival = machine.engine[other] == engine and state.lane[other] < SM and program.hold[other] != UNTIL_START
        if rival and machine.urgency[step] > machine.urgency[other] and 2 * program.work[step] <= program.work[other]:
            return other
    return -1


@inlined
def _enqueue(program: Program, machine: Machine, state: State, step: int) -> None:
    engine = machine.engine[step]
    other = _overtaken(program, machine, state, step)
    if other >= 0:
        state.paused[engine] = other
        state.used[engine] -= machine.load[other]
    if state.head[engine] < 0:
        state.link[step] = -1
        state.head[engine] = state.last[engine] = step
    elif other >= 0 or machine.load[step] == 0:
        state.link[step], state.head[engine] = state.head[engine], step
    else:
        state.link[step] = -1
        state.link[state.last[engine]] = step
        state.last[engine] = step


@inlined
def _has_room(program: Program, machine: Machine, state: State, step: int) -> bool:
    engine = machine.engine[step]
    device = engine // ENGINES
    if state.occupied[device] >= (RESIDENT if state.lane[step] >= SM else SLOTS):
        return False
    if state.used[engine] == 0 or machine.load[step] == 0:
        return True
    if machine.switch[device] >= 0:
        for slot in range(device * SLOTS, device * SLOTS + state.occupied[device]):
            other = state.running[slot]
            foreign = machine.process[program.stream[other]] != machine.process[program.stream[step]]
            if foreign and machine.engine[other] == engine:
                return False
    return bool(state.used[engine] < FULL)


@inlined
def _loads_the_link(program: Program, step: int) -> bool:
    return bool(program.lane[step] <= DOWN and program.bytes[step] >= LINK_BYTES and not program.flags[step] & PAGEABLE)


@inlined
def _serve(program: Program, machine: Machine, timing: Timing, state: State, device: int) -> None:
    """Start what the device has room for, and work out when its next operation finishes."""
    for engine in range(device * ENGINES, (device + 1) * ENGINES):
        step = state.head[engine]
        while step >= 0 and _has_room(program, machine, state, step):
            state.head[engine] = state.link[step]
            _begin(program, machine, timing, state, step)
            step = state.head[engine]
    first, directions = device * SLOTS, 0
    stop = first + state.occupied[device]
    if stop - first > 1:
        for slot in range(first, stop):
            step = state.running[slot]
            if _loads_the_link(program, step):
                directions |= 1 << state.lane[step]
    soonest = float(NEVER)
    for slot in range(first, stop):
        step = state.running[slot]
        engine = machine.engine[step]
        speed = FULL / state.used[engine] if state.used[engine] > FULL else 1.0
        if directions == (1 << UP | 1 << DOWN) and _loads_the_link(program, step):
            speed /= machine.duplex[2 * program.stream[step] + state.lane[step]]
        if state.head[engine] >= 0 and _loads_the_link(program, step):
            speed /= machine.crowding[device]
        if step == state.paused[engine]:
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
        step, speed = state.running[slot], state.speed[slot]
        remaining = state.remaining[slot] - elapsed * speed
        if speed == 0.0:
            timing.start[step] += elapsed  # as if it had been issued after the urgent copy
        if speed == 0.0 or remaining > 0.75 * speed + 1e-15 * elapsed:
            state.running[kept], state.remaining[kept] = step, remaining
            kept += 1
            continue
        engine = machine.engine[step]
        state.used[engine] -= machine.load[step]
        if state.paused[engine] >= 0 and state.used[engine] == 0:
            state.used[engine], state.paused[engine] = machine.load[state.paused[engine]], -1
        state.served[engine] = step
        timing.end[step] = max(now, timing.start[step]) + machine.drain[step]
        _wake(state, step)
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
        raise AssertionError(f"the replay never finished step {int(np.minimum(timing.leave, timing.end).argmin())}")
    return timing.freeze()
