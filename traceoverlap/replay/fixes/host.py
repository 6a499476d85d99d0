"""Fixes to the host's own time between calls: input and host=X."""

import numpy as np

from traceoverlap.replay.scenario import Scenario
from traceoverlap.trace import Array

_OWN_WORK_NS = 50_000  # a shorter gap is the price of making a call, in any language


def own_work(scenario: Scenario) -> Array:
    """The steps before which the host did more than prepare the call."""
    return np.asarray(scenario.program.gap - scenario.program.copy_gap > max(scenario.habits.dispatch_ns, _OWN_WORK_NS))


def input_gaps(scenario: Scenario) -> Array:
    """The steps whose gap leads up to new data. The host is fetching, reading or decoding that data."""
    return np.asarray(own_work(scenario) & (scenario.flow.leads_to_input >= 0))


def hide_input(scenario: Scenario, factor: float | None = None) -> Scenario:
    rows, program = input_gaps(scenario), scenario.program
    call_ns = min(scenario.habits.dispatch_ns, _OWN_WORK_NS)
    kept_ns = call_ns + program.copy_gap[rows]
    waiting = 0 if factor is None else np.rint((program.gap[rows] - kept_ns) / factor)
    return scenario.with_program(program.edit(rows, gap=kept_ns + waiting, due=0))


def faster_host(scenario: Scenario, speed: float) -> Scenario:
    times = {name: np.rint(getattr(scenario.program, name) / speed) for name in ("gap", "copy_gap")}
    return scenario.with_program(scenario.program.replace(**times))
