"""graph: repeated launch sequences become one graph launch each."""

import numpy as np

from traceoverlap.core.neighbours import following, pick, previous, runs
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Rows
from traceoverlap.graph.dataflow import is_kernel, per_chain
from traceoverlap.graph.program import GRAPHED, LOADING, MARK, NO_HOLD, NO_WAIT, NOTHING, OP, QUEUE_FULL, RIGID, Program
from traceoverlap.replay.scenario import Scenario

_REPEATS = 3
_NODE_COST_NS = 200  # a launch's host time per node


def sequences(scenario: Scenario) -> Rows:
    """Per action, the first action of the sequence that it is a node of, or -1. A sequence is made of operations that
    recur, and ends with its chain, at a host wait, or where the host has work of its own."""
    program: Program = scenario.program
    ops = program.enqueues == OP
    returns_at_once = (program.hold == NO_HOLD) & (program.wait == NO_WAIT)
    can_be_captured = (program.kind != OpKind.GRAPH) & (program.kind != OpKind.MIGRATION)
    nodes = ops & returns_at_once & can_be_captured & ~program.has(RIGID | LOADING | GRAPHED)
    if scenario.names is not None and nodes.any():
        name = scenario.names[program.origin]
        nodes &= pick(np.bincount(name[nodes]) >= _REPEATS, np.where(nodes, name, -1), False)
    before, chain = previous(program.thread, nodes), scenario.flow.thread_chain
    other_call = (program.enqueues == NOTHING) & (program.cost > 0)
    after_host_work = program.gap > scenario.call_costs.dispatch_ns
    breaks = (ops & ~nodes) | other_call | after_host_work
    unbroken = (previous(program.thread, breaks) <= before) & ~breaks
    goes_on = unbroken & (chain == chain[before]) & (program.follows < 0)
    sequence = runs(np.where(nodes, program.thread, -1), ~goes_on)
    worth_it = (per_chain(sequence, nodes) >= 2) & (per_chain(sequence, is_kernel(program)) >= 1)
    return np.where(worth_it, sequence, -1)


def graph(scenario: Scenario) -> Scenario:
    program = scenario.program
    sequence = sequences(scenario)
    nodes = sequence >= 0
    if not nodes.any():
        return scenario
    first = sequence == np.arange(program.size)
    later = nodes & ~first
    cost = scenario.call_costs.launch_ns + _NODE_COST_NS * per_chain(sequence, nodes)[first].astype(np.int64)
    program = program.edit(first, cost=cost, awaits=-1, flags=program.flags[first] & ~QUEUE_FULL)
    program = program.edit(later, cost=0, gap=0, awaits=-1, flags=program.flags[later] & ~QUEUE_FULL | GRAPHED)
    # Events between the nodes become the graph's own edges, which cost the host nothing.
    captured = (program.enqueues == MARK) & pick(later, following(program.thread, program.enqueues == OP), False)
    return scenario.with_program(program.edit(captured, cost=0, gap=0))
