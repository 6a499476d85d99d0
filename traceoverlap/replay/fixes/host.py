"""Fixes to the host's own time between and in its calls: input and host=X."""

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Mask
from traceoverlap.graph.infer.blocking_calls import after_a_wait
from traceoverlap.graph.program import COLD, DOWN, MARK, NO_INPUT, QUEUE_FULL
from traceoverlap.replay.scenario import Scenario

_OWN_WORK_NS = 50_000  # a shorter gap is the price of making a call, in any language


def own_work(scenario: Scenario) -> Mask:
    """The actions before which the host did more than prepare the call."""
    own_ns = scenario.program.gap - scenario.program.copy_gap
    return np.asarray(own_ns > max(scenario.call_costs.dispatch_ns, _OWN_WORK_NS))


def input_gaps(scenario: Scenario) -> Mask:
    """The actions whose gap leads up to new data. The host is fetching, reading or decoding that data."""
    return np.asarray(own_work(scenario) & (scenario.flow.leads_to_input >= 0) & ~scenario.program.has(NO_INPUT))


def hide_input(scenario: Scenario, factor: float | None = None) -> Scenario:
    rows, program = input_gaps(scenario), scenario.program
    call_ns = min(scenario.call_costs.dispatch_ns, _OWN_WORK_NS)
    kept_ns = call_ns + program.copy_gap[rows]
    waiting = 0 if factor is None else np.rint((program.gap[rows] - kept_ns) / factor)
    return scenario.with_program(program.edit(rows, gap=kept_ns + waiting, due=0))


def faster_host(scenario: Scenario, speed: float) -> Scenario:
    times = {name: np.rint(getattr(scenario.program, name) / speed) for name in ("gap", "copy_gap")}
    return scenario.with_program(scenario.program.replace(**times))


def warm_calls(scenario: Scenario) -> Scenario:
    """What follows from any fix: calls that no longer come after a blocking one cost what calls usually do."""
    program, call_costs = scenario.program, scenario.call_costs
    if not program.has(COLD).any():
        return scenario
    still_blocks = program.blocks & ~program.has(QUEUE_FULL)
    rows = np.flatnonzero(program.has(COLD) & ~after_a_wait(program, still_blocks))
    usual_ns = np.select(
        [program.enqueues[rows] == MARK, program.lane[rows] <= DOWN],
        [call_costs.mark_ns, call_costs.copy_ns],
        call_costs.launch_ns,
    )
    usual_ns = np.where(program.kind[rows] == OpKind.GRAPH, program.cost[rows], usual_ns)
    return scenario.with_program(
        program.edit(rows, cost=np.minimum(program.cost[rows], usual_ns), flags=program.flags[rows] & ~COLD)
    )
