"""Fixes to slow launches: no-launch-blocking, warm-up, fused-optimizer and larger-batch."""

import numpy as np

from traceoverlap.core.neighbours import count_earlier, pick, previous, runs
from traceoverlap.graph.dataflow import per_chain
from traceoverlap.graph.program import BLOCKING_LAUNCH, DOWN, LOADING, NO_HOLD, NO_WAIT, OP
from traceoverlap.graph.step_parts import Part
from traceoverlap.replay.fixes.edits import drop
from traceoverlap.replay.scenario import Scenario

_FUSED_LAUNCHES = (
    5  # of an unfused optimizer, for each of a fused one: Adam has some ten passes over its tensors, or two
)


def no_launch_blocking(scenario: Scenario) -> Scenario:
    program = scenario.program
    launches = program.has(BLOCKING_LAUNCH)
    cost = np.minimum(program.cost[launches], scenario.call_costs.launch_ns)
    flags = program.flags[launches] & ~BLOCKING_LAUNCH
    return scenario.with_program(program.edit(launches, hold=NO_HOLD, tail=0, cost=cost, flags=flags))


def warm_up(scenario: Scenario) -> Scenario:
    """Launches that loaded their kernel become ordinary ones, and calls that only load a module go."""
    program = scenario.program
    launches = program.has(LOADING) & (program.enqueues == OP)
    cost = np.minimum(program.cost[launches], scenario.call_costs.launch_ns)
    program = program.edit(launches, wait=NO_WAIT, needs=-1, cost=cost, flags=program.flags[launches] & ~LOADING)
    return scenario.with_program(drop(program, program.has(LOADING)))


def fuse_optimizer(scenario: Scenario) -> Scenario:
    """The host issues one in five of the optimizer's kernels. Their time on the GPU is left, though it shrinks too."""
    if not scenario.makeup:
        return scenario
    program, updates = scenario.program, scenario.part == Part.OPTIMIZER
    one_update = runs(np.where(updates, program.thread, -1), ~pick(updates, previous(scenario.flow.strand), False))
    kernels = scenario.makeup.fusable[program.origin] & ~program.blocks
    kernels &= per_chain(one_update, kernels) >= _FUSED_LAUNCHES
    gone = kernels & (count_earlier(np.maximum(one_update, 0), kernels) % _FUSED_LAUNCHES != 0)
    return scenario.with_program(program.edit(gone, cost=0, gap=0, copy_gap=0))


def larger_batch(scenario: Scenario, factor: float) -> Scenario:
    """The same samples in fewer steps. What the host pays once a step shrinks. The data and the GPU's work do not."""
    program, part = scenario.program, scenario.part
    rows = np.flatnonzero((part != Part.DATA) & (program.due == 0) & (program.lane > DOWN))
    own_gap = (program.gap - program.copy_gap)[rows]
    per_step_ns = np.where(part[rows] >= Part.FORWARD, own_gap, np.minimum(own_gap, scenario.call_costs.dispatch_ns))
    gap = program.gap[rows] - np.rint(per_step_ns * (1 - 1 / factor))
    return scenario.with_program(program.edit(rows, gap=gap, cost=np.rint(program.cost[rows] / factor)))
