"""The whole run, replayed under some fixes."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceoverlap.core.arrays import expand
from traceoverlap.core.frameworks import communicating
from traceoverlap.core.intervals import union
from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Mask, Rows, Times, column
from traceoverlap.graph.blockers import find_blockers
from traceoverlap.graph.critical import walk_back
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import DOWN, GRAPH, NO_LANE, OP, PEER, SM, UP
from traceoverlap.measure.overlap import Spans
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.scenario import Replay, Scenario

_LIMITS = {"compute": (SM, GRAPH), "upload": (UP, PEER), "download": (DOWN,), "host": (NO_LANE,)}
_BUSY = 0.8  # of the run


class Placed(NamedTuple):
    """The operations of a replay on the trace's clock, each with its action and the recorded row that it stems from."""

    action: Rows
    op: Rows
    start: Times
    end: Times


@dataclass(frozen=True, eq=False)
class Outcome:
    study: Study
    applied: tuple[Fix, ...]  # the fixes that changed something
    scenario: Scenario
    replay: Replay

    def observed(self) -> Observed:
        program, replay = self.scenario.program, self.replay
        blockers = find_blockers(program, replay.graph, replay.timing, replay.engine)
        return Observed(program, self.scenario.streams, replay.timing, replay.engine, blockers)

    @cached_property
    def limit(self) -> str:
        """What takes the largest part of the critical path. But the host does not limit a GPU that is nearly always
        busy: a gap on the path is then a wait for the GPU, in some way that is no CUDA call."""
        totals = walk_back(self.observed(), most_rows=0).totals
        parts = {name: totals[list(lanes)].sum() for name, lanes in _LIMITS.items()}
        limit = max(parts, key=lambda name: parts[name])
        program = self.scenario.program
        if limit == "host":
            busy = {name: self._busy_ns(np.isin(program.lane, _LIMITS[name])) for name in parts if name != "host"}
            limit = max(busy, key=lambda name: busy[name]) if max(busy.values()) > _BUSY * self.replay.length else limit
        if limit == "compute" and (nccl := communicating(self.study.trace)).any():
            talking = pick(nccl, self.study.recording.op, False)[program.origin]
            computing = (program.lane >= SM) & (program.enqueues == OP) & ~talking
            if self._busy_ns(computing) < self._busy_ns(computing | talking) / 2:
                return "communication"
        return limit

    def _busy_ns(self, actions: Mask) -> int:
        """On the GPU that these actions' operations keep busiest."""
        rows, timing = np.flatnonzero(actions), self.replay.timing
        device = self.scenario.streams.device[self.scenario.program.stream[rows]]
        each = (rows[device == one] for one in range(len(self.scenario.hardware.devices)))
        return max(union(timing.start[mine], timing.end[mine]).length for mine in each)

    def placed(self) -> Placed:
        """A block's members keep their places within it. Pages that faulted are part of their kernel's time."""
        recording, program, timing = self.study.recording, self.scenario.program, self.replay.timing
        origin_ns = recording.trace.start_ns
        actions = np.flatnonzero(program.enqueues == OP).astype(np.int32)
        one_op_per_action = (recording.action_of_op >= 0).sum() == (recording.op >= 0).sum()
        if one_op_per_action:
            placed = Placed(actions, recording.op[program.origin[actions]], timing.start[actions], timing.end[actions])
            for times in (placed.start, placed.end):
                times += origin_ns
            return placed
        members = np.bincount(recording.action_of_op + 1, minlength=recording.program.size + 1)  # the first is for none
        by_action, first_member = np.argsort(recording.action_of_op, kind="stable"), np.cumsum(members)[:-1]
        owner, place = expand(members[1:][program.origin[actions]])
        actions = actions[owner]
        op = by_action[first_member[program.origin[actions]] + place]
        was, old = recording.timing, program.origin[actions]
        length = np.maximum(was.end[old] - was.start[old], 1)

        def moved(name: str) -> Array:
            share = np.clip((column(recording.trace.ops, name)[op] - origin_ns - was.start[old]) / length, 0, 1)
            offset = np.rint(share * (timing.end[actions] - timing.start[actions])).astype(np.int64)
            times: Array = origin_ns + timing.start[actions] + offset
            return times

        return Placed(actions, op, moved("start_ns"), moved("end_ns"))

    def spans(self, placed: Placed) -> Spans:
        ops = self.study.trace.ops
        return Spans(placed.start, placed.end, column(ops, "kind")[placed.op], column(ops, "device")[placed.op])


def replay_with(study: Study, fixes: Iterable[Fix]) -> Outcome:
    scenario, done = study.replayer.apply(fixes)
    replay = scenario.replay()
    study.replayer.note_length(done, replay.length)
    return Outcome(study, done, scenario, replay)
