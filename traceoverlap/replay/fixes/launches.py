"""Fixes to slow launches: no-launch-blocking and warm-up."""

import numpy as np

from traceoverlap.graph.program import BLOCKING_LAUNCH, LOADING, NO_HOLD, NO_WAIT, OP
from traceoverlap.replay.fixes.edits import drop
from traceoverlap.replay.scenario import Scenario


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
