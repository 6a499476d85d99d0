"""A program on some hardware: what a fix takes and returns, and what the scheduler replays."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen, loop
from traceoverlap.core.trace import Array
from traceoverlap.graph.capturing import Makeup
from traceoverlap.graph.dataflow import DataFlow
from traceoverlap.graph.program import FINISH, OP, Program, Streams, Timing
from traceoverlap.graph.rules import Graph, build_graph
from traceoverlap.replay.contention import Contention
from traceoverlap.replay.hardware import Hardware, drain_share
from traceoverlap.replay.scheduler import schedule
from traceoverlap.replay.state import Machine


@dataclass(frozen=True)
class CallCosts:
    """What this program's calls usually cost the host. A fix charges these for the calls that it adds or frees."""

    launch_ns: int = 7_000
    copy_ns: int = 5_000
    mark_ns: int = 1_500
    wake_ns: int = 5_000  # from the end of the awaited work until the call returns
    dispatch_ns: int = 5_000  # host time before a call, up to this much, is the framework's and goes with the call


class Replay(NamedTuple):
    graph: Graph
    engine: Array
    timing: Timing
    length: int


@loop
def _sum_dependents(count: int, graph: Graph, program: Program, ahead: Array, urgency: Array) -> None:
    for action in range(count - 1, -1, -1):
        thread = program.thread[action]
        if program.hold[action]:
            urgency[action] = max(urgency[action], ahead[thread])
        behind = urgency[action] + program.work[action]
        for edge in range(graph.middle[action], graph.first[action + 1]):
            urgency[graph.source[edge]] = max(urgency[graph.source[edge]], behind)
        behind = max(behind, ahead[thread]) + program.cost[action]
        for edge in range(graph.first[action], graph.middle[action]):
            urgency[graph.source[edge]] = max(urgency[graph.source[edge]], behind)
        ahead[thread] = behind + program.gap[action]


def _urgency(program: Program, graph: Graph) -> Array:
    """Per action, the longest chain of GPU and host work that cannot begin before it ends."""
    urgency = np.zeros(program.size, np.int64)
    _sum_dependents(program.size, graph, program, np.zeros(program.thread.max() + 1, np.int64), urgency)
    return urgency


@dataclass(frozen=True, eq=False)
class Scenario:
    program: Program
    streams: Streams
    hardware: Hardware
    call_costs: CallCosts = CallCosts()
    names: Array | None = None  # per recorded action, a code for its operation's or its function's name
    stalled: Array | None = None  # per recorded action, the part of its work that prefetching would save
    contention: Contention | None = None  # what its threads lose by waiting for each other in the driver
    urgent_first: bool = False
    keeps_compiling: bool = False  # the run loads new kernels to its end, so its shapes change
    known_flow: DataFlow | None = None  # that of the scenario which this one was made from
    makeup: Makeup | None = None
    captures_whole_steps: bool = False  # a graph also ends the long pauses inside a training step
    weight: float = 1  # how many stretches like it a long run has

    @property
    def part(self) -> Array:
        """Per action, the `Part` of a step that it belongs to."""
        return self.makeup.part[self.program.origin] if self.makeup else np.zeros(self.program.size, np.int8)

    @cached_property
    def flow(self) -> DataFlow:
        """The guesses about the data, which are made anew only after a fix has rearranged the operations."""
        if self.known_flow is None:
            return DataFlow(self.program)
        return self.known_flow if self.known_flow.fits(self.program) else replace(self.known_flow, program=self.program)

    def with_program(self, program: Program) -> Scenario:
        """Return this very scenario if the program is the same, which is how a fix says that it found nothing."""
        same = program.size == self.program.size and all(
            new is old or np.array_equal(new, old) for new, old in zip(program, self.program, strict=True)
        )
        return self if same else replace(self, program=program, known_flow=self.flow)

    def replay(self) -> Replay:
        program, hardware = self.program, self.hardware
        engine = frozen(hardware.engines(program, self.streams))
        graph = build_graph(program, self.streams, engine)
        machine = Machine(
            engine=engine,
            load=frozen(hardware.loads(program, self.streams)),
            drain=frozen(np.minimum(program.work.astype(np.float32) * drain_share(program.fill), 2e9), np.int32),
            urgency=frozen(_urgency(program, graph) if self.urgent_first else [], np.int64),
            process=self.streams.process,
            launch=frozen(hardware.launch, np.int64),
            handover=frozen(hardware.handover.ravel(), np.int64),
            duplex=frozen(hardware.duplex_factors(program, self.streams).ravel(), np.float64),
            crowding=frozen([device.crowding.value for device in hardware.devices], np.float64),
            awake=frozen([device.awake_ns for device in hardware.devices], np.int64),
            switch=frozen([device.switch_ns for device in hardware.devices], np.int64),
        )
        timing = schedule(program, graph, machine)
        last_op = timing.end.max(initial=0, where=program.enqueues == OP)
        return Replay(graph, engine, timing, int(timing.leave.max(initial=last_op, where=program.has(FINISH))))
