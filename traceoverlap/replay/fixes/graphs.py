"""graph and compile: repeated launch sequences become one graph launch each."""

import numpy as np

from traceoverlap.core.neighbours import following, pick, previous, runs
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Mask, Rows
from traceoverlap.graph.capturing import Obstacle
from traceoverlap.graph.dataflow import is_kernel, per_chain
from traceoverlap.graph.program import GRAPHED, LOADING, MARK, NO_HOLD, NO_WAIT, NOTHING, OP, QUEUE_FULL, RIGID, Program
from traceoverlap.graph.step_parts import Part
from traceoverlap.replay.scenario import Scenario

FIXED_SHAPES = "fixed-shapes"
_REPEATS = 3
_KERNELS_AROUND_A_GRAPH = 8
_NODE_COST_NS = 200  # a launch's host time per node
_LONGEST_FRAMEWORK_NS = 2_000_000  # a longer pause inside a training step is the program's own work
# What a compiled pass is assumed to cost the host beyond its launch: guards, inputs and the bookkeeping of its graphs.
# The small model in examples/with_pytorch.py still took 1.7 ms a step after compiling; this is a quarter of that.
_COMPILED_PASS_NS = 400_000


def _nodes(scenario: Scenario, fixed_shapes: bool = False) -> Mask:
    """The operations that recur, and that a graph can hold."""
    program = scenario.program
    returns_at_once = (program.hold == NO_HOLD) & (program.wait == NO_WAIT)
    can_be_captured = (program.kind != OpKind.GRAPH) & (program.kind != OpKind.MIGRATION)
    nodes = (program.enqueues == OP) & returns_at_once & can_be_captured & ~program.has(RIGID | LOADING | GRAPHED)
    if scenario.makeup:
        obstacle = scenario.makeup.obstacle[program.origin]
        nodes &= (obstacle == Obstacle.NONE) | (fixed_shapes & (obstacle == Obstacle.SHAPES))
    if scenario.names is not None and nodes.any():
        name = scenario.names[program.origin]
        nodes &= pick(np.bincount(name[nodes]) >= _REPEATS, np.where(nodes, name, -1), False)
    return np.asarray(nodes)


def _sequences(scenario: Scenario, program: Program, nodes: Mask) -> Rows:
    """Per action, the first action of the sequence that it is a node of, or -1. A sequence ends with its chain, at a
    host wait, at an operation that is no node, or where the host has work of its own."""
    ops = program.enqueues == OP
    before, chain = previous(program.thread, nodes), scenario.flow.thread_chain
    other_call = (program.enqueues == NOTHING) & (program.cost > 0)
    after_host_work = program.gap > scenario.call_costs.dispatch_ns
    breaks = (ops & ~nodes) | other_call | after_host_work
    unbroken = (previous(program.thread, breaks) <= before) & ~breaks
    goes_on = unbroken & (chain == chain[before]) & (program.follows < 0)
    sequence = runs(np.where(nodes, program.thread, -1), ~goes_on)
    worth_it = (per_chain(sequence, nodes) >= 2) & (per_chain(sequence, is_kernel(program)) >= 1)
    return np.where(worth_it, sequence, -1)


def _captured(scenario: Scenario, program: Program, sequence: Rows, more_ns: int = 0) -> Scenario:
    nodes = sequence >= 0
    if not nodes.any():
        return scenario
    first = sequence == np.arange(program.size)
    later = nodes & ~first
    cost = more_ns + scenario.call_costs.launch_ns + _NODE_COST_NS * per_chain(sequence, nodes)[first].astype(np.int64)
    program = program.edit(first, cost=cost, awaits=-1, flags=program.flags[first] & ~QUEUE_FULL)
    program = program.edit(later, cost=0, gap=0, awaits=-1, flags=program.flags[later] & ~QUEUE_FULL | GRAPHED)
    # Events between the nodes become the graph's own edges, which cost the host nothing.
    captured = (program.enqueues == MARK) & pick(later, following(program.thread, program.enqueues == OP), False)
    return scenario.with_program(program.edit(captured, cost=0, gap=0))


def is_a_graph_already(scenario: Scenario) -> bool:
    """Whether graphs do most of the work, and so few kernels lie around each that they only feed it."""
    program = scenario.program
    graphs, kernels = program.kind == OpKind.GRAPH, program.kind == OpKind.KERNEL
    are_few = kernels.sum() <= _KERNELS_AROUND_A_GRAPH * graphs.sum()
    return bool(are_few and program.work[graphs].sum() > program.work[kernels].sum())


def pauses_inside_steps(scenario: Scenario, nodes: Mask | None = None) -> Mask:
    """The actions whose pause is spent in a training step's own Python, such as autograd's or the optimizer's. It lies
    between two actions of one step that a graph can hold, so a capture of the whole step ends it."""
    program, part = scenario.program, scenario.part
    nodes = _nodes(scenario) if nodes is None else nodes
    in_step = (part >= Part.FORWARD) & (nodes | (program.enqueues == MARK))
    before = previous(scenario.flow.strand)
    same_step = pick(in_step, before, False) & (pick(part, before) <= part)
    return np.asarray(in_step & same_step & (program.gap < _LONGEST_FRAMEWORK_NS))


def graph(scenario: Scenario, shapes: str | None = None) -> Scenario:
    nodes, program = _nodes(scenario, shapes == FIXED_SHAPES), scenario.program
    if scenario.captures_whole_steps:
        program = program.edit(pauses_inside_steps(scenario, nodes), gap=0, copy_gap=0)
    return _captured(scenario, program, _sequences(scenario, program, nodes))


def compile_model(scenario: Scenario) -> Scenario:
    """Only the model's passes become graphs, each at a price. The optimizer, the data and the pauses between stay."""
    if not (scenario.makeup and scenario.makeup.is_pytorch):
        return scenario
    program, part = scenario.program, scenario.part
    nodes = _nodes(scenario) & np.isin(part, (Part.FORWARD, Part.BACKWARD) if scenario.makeup.trains else Part.OTHER)
    same_pass = pauses_inside_steps(scenario, nodes) & (pick(part, previous(scenario.flow.strand)) == part)
    sequence = _sequences(scenario, program.edit(same_pass, gap=0), nodes)
    later = (sequence >= 0) & (sequence != np.arange(program.size))
    saved_ns = np.bincount(sequence[later], (program.gap + program.cost)[later], program.size)
    sequence = np.where(pick(saved_ns, sequence, 0) > _COMPILED_PASS_NS, sequence, -1)
    return _captured(scenario, program, sequence, _COMPILED_PASS_NS)
