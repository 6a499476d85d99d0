"""Fixes to the host's own time between calls: input and host=X."""

import numpy as np

from traceoverlap.graph.neighbours import following, pick, previous
from traceoverlap.graph.program import OP, UP
from traceoverlap.replay.fixes.chains import is_bulk, is_kernel
from traceoverlap.replay.scenario import Scenario
from traceoverlap.trace import Array

_OWN_WORK_NS = 50_000  # a shorter gap is the price of making a call, in any language


def own_work(scenario: Scenario) -> Array:
    """The steps before which the host did more than prepare the call."""
    return np.asarray(scenario.program.gap > max(scenario.habits.dispatch_ns, _OWN_WORK_NS))


def input_gaps(scenario: Scenario) -> Array:
    """The steps whose gap leads up to new data: only small uploads lie between it and the first large one since the
    thread's last kernel. The host is fetching, reading or decoding that data."""
    program = scenario.program
    data = is_bulk(program) & (program.lane == UP)
    telling = data | ((program.action == OP) & (program.lane != UP))
    first_data = data & ~pick(data, previous(program.thread, telling), False)
    # A thread that only uploads has no kernels to tell its batches apart.
    first_data |= data & (np.bincount(program.thread, is_kernel(program)) == 0)[program.thread]
    next_telling = np.where(telling, np.arange(program.size), following(program.thread, telling))
    return np.asarray(own_work(scenario) & pick(first_data, next_telling, False))


def hide_input(scenario: Scenario, factor: float | None = None) -> Scenario:
    rows, program = input_gaps(scenario), scenario.program
    call_ns = min(scenario.habits.dispatch_ns, _OWN_WORK_NS)
    waiting = 0 if factor is None else np.rint((program.gap[rows] - call_ns) / factor)
    return scenario.with_program(program.edit(rows, gap=call_ns + waiting))


def faster_host(scenario: Scenario, speed: float) -> Scenario:
    return scenario.with_program(scenario.program.replace(gap=np.rint(scenario.program.gap / speed)))
