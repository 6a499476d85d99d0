"""buffers=N: let a chain wait for the one N places before it."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.neighbours import count_earlier, following, pick, previous
from traceoverlap.core.trace import Array, Rows
from traceoverlap.graph.dataflow import is_bulk, opens_chain, stage_of
from traceoverlap.graph.program import MARK, NOTHING, ON_EVENT, OP, PEER
from traceoverlap.replay.scenario import Scenario


class Ring(NamedTuple):
    """The event waits that guard a buffer's reuse: an early stage waits for a later stage of an earlier chain."""

    action: Rows
    record: Rows
    role: Array  # the same number for the same wait of each chain
    depth: Array  # how many chains back its role reaches, which is the number of buffers


def ring_waits(scenario: Scenario) -> Ring:
    program = scenario.program
    record = np.where(program.enqueues == MARK, program.needs, program.awaits)
    action = np.flatnonzero(program.has(ON_EVENT) & (record >= 0))
    if not len(action):
        return Ring(action, action, action, action)
    record, ops, on_host = record[action], program.enqueues == OP, program.enqueues[action] == NOTHING
    waiter = np.where(on_host, following(program.thread, ops)[action], following(program.stream, ops)[action])
    source = np.where(ops[record], record, previous(program.stream, ops)[record])
    stage = np.where(program.lane == PEER, -1, stage_of(program.lane))
    waiter_stage, source_stage = pick(stage, waiter), pick(stage, source)

    chain, bulk = scenario.flow.thread_chain, is_bulk(program)
    chain_number = count_earlier(program.thread, opens_chain(chain))
    chains_back = chain_number[chain[waiter]] - chain_number[chain[source]]
    refills_a_buffer = on_host & (waiter_stage == source_stage)  # the host waits for an upload before the next
    against_the_flow = (waiter_stage >= 0) & ((waiter_stage < source_stage) | refills_a_buffer)
    moves_data = pick(bulk, waiter, False) | pick(bulk, source, False)
    guards = np.flatnonzero(against_the_flow & moves_data & (chains_back >= 1))

    role, _ = number_groups(program.thread[action[guards]], on_host[guards], waiter_stage[guards], source_stage[guards])
    counts = np.bincount(role)
    sorted_by_role = chains_back[guards][np.lexsort((chains_back[guards], role))]
    median_depth = sorted_by_role[np.cumsum(counts) - counts // 2 - 1]
    repeated = counts[role] >= 2
    guards, role = guards[repeated], role[repeated]
    return Ring(action[guards], record[guards], role, median_depth[role])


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
