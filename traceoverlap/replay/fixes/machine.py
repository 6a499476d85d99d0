"""Other hardware, and the remedies that lie outside the program."""

from dataclasses import replace

import numpy as np

from traceoverlap.graph.dataflow import is_kernel
from traceoverlap.graph.program import DOWN, FAULTING, PAGEABLE
from traceoverlap.replay.hardware import Constant
from traceoverlap.replay.scenario import Scenario


def link(scenario: Scenario, rate: float) -> Scenario:
    """Pinned copies scale with the link. A pageable copy is bound by the host, unless the link is slower still."""
    program, before = scenario.program, scenario.hardware
    after = before.with_devices(rate=(Constant(rate, "given"),) * 2)
    rows = np.flatnonzero(program.lane <= DOWN)
    if not len(rows):
        return scenario
    copies = scenario.streams.device[program.stream[rows]], program.lane[rows], program.bytes[rows]
    old, new, work = before.pinned_ns(*copies), after.pinned_ns(*copies), program.work[rows]
    work = np.where(program.has(PAGEABLE)[rows], np.maximum(work, new), work * (new / np.maximum(old, 1)))
    return replace(scenario, program=program.edit(rows, work=work), hardware=after)


def kernels(scenario: Scenario, speed: float) -> Scenario:
    rows = is_kernel(scenario.program)
    return scenario.with_program(scenario.program.edit(rows, work=np.rint(scenario.program.work[rows] / speed)))


def _with_devices(scenario: Scenario, **changes: object) -> Scenario:
    hardware = scenario.hardware.with_devices(**changes)
    return scenario if hardware.devices == scenario.hardware.devices else replace(scenario, hardware=hardware)


def engines(scenario: Scenario, count: int) -> Scenario:
    """More than two make no difference: the driver gives each direction one."""
    return _with_devices(scenario, one_engine=count == 1)


def native_driver(scenario: Scenario) -> Scenario:
    return _with_devices(scenario, serial=False)


def mps(scenario: Scenario) -> Scenario:
    return _with_devices(scenario, switch_ns=-1)


def prefetch(scenario: Scenario) -> Scenario:
    program = scenario.program
    rows = program.has(FAULTING)
    if scenario.stalled is None:
        return scenario
    work = np.maximum(program.work[rows] - scenario.stalled[program.origin[rows]], 0)
    return scenario.with_program(program.edit(rows, work=work, flags=program.flags[rows] & ~FAULTING))
