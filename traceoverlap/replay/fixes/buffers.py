"""buffers=N: let a chain wait for the one N places before it."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import is_bulk
from traceoverlap.graph.neighbours import count_earlier, following, pick, previous
from traceoverlap.graph.program import DOWN, MARK, NOTHING, ON_EVENT, OP, SM, UP
from traceoverlap.replay.scenario import Scenario


class Ring(NamedTuple):
    """The event waits that guard a buffer's reuse: an early stage waits for a later stage of an earlier chain."""

    action: Array
    record: Array
    role: Array  # the same number for the same wait of each chain
    depth: Array  # how many chains back its role reaches, which is the number of buffers


def ring_waits(scenario: Scenario) -> Ring:
    program = scenario.program
    record = np.where(program.enqueues == MARK, program.needs, program.awaits)
    action = np.flatnonzero(program.has(ON_EVENT) & (record >= 0))
    if not len(action):
        return Ring(action, action, action, action)
    record, ops, on_host = record[action], program.enqueues == OP, program.enqueues[action] == NOTHING
    stage = np.full(program.size + 1, -1, np.int8)
    stage[:-1] = np.select([program.lane == UP, program.lane >= SM, program.lane == DOWN], [0, 1, 2], -1)
    waiter = np.where(on_host, following(program.thread, ops)[action], following(program.stream, ops)[action])
    source = np.where(ops[record], record, previous(program.stream, ops)[record])
    chain = scenario.flow.thread_chain
    number = count_earlier(program.thread, chain == np.arange(program.size))
    back = number[chain[waiter]] - number[chain[source]]
    # The host may also wait for an upload, to refill its pinned buffer.
    against_the_flow = (stage[waiter] >= 0) & (stage[waiter] < stage[source] + on_host)
    bulk = is_bulk(program)
    guards = against_the_flow & (pick(bulk, waiter, False) | pick(bulk, source, False)) & (back >= 1)
    key = ((program.thread[action].astype(np.int64) * 2 + on_host) * 3 + stage[waiter]) * 3 + stage[source]
    _, role, counts = np.unique(key[guards], return_inverse=True, return_counts=True)
    back = back[guards][np.lexsort((back[guards], role))]
    depth = back[np.cumsum(counts) - counts // 2 - 1]
    repeated = counts[role] >= 2
    return Ring(action[guards][repeated], record[guards][repeated], role[repeated], depth[role[repeated]])


def buffers(scenario: Scenario, count: int) -> Scenario:
    program = scenario.program
    ring = ring_waits(scenario)
    target = ring.record.copy()
    for role in np.unique(ring.role):
        mine = ring.role == role
        records, position = np.unique(ring.record[mine], return_inverse=True)
        position = np.minimum(position - (count - ring.depth[mine]), len(records) - 1)
        target[mine] = np.where(position >= 0, records[np.maximum(position, 0)], -1)
    target = np.where(target < ring.action, target, ring.record)
    marks = program.enqueues[ring.action] == MARK
    program = program.edit(ring.action[marks], needs=target[marks]).edit(ring.action[~marks], awaits=target[~marks])
    return scenario.with_program(program)
