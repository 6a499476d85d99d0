"""Why the GPU had nothing to do during each piece of its idle time."""

from enum import IntEnum

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.trace import Array
from traceoverlap.graph.program import LOADING, MARK, NOTHING, PAGEABLE, SYNC
from traceoverlap.measure.idle_pieces import AFTER_CALL, BEFORE_CALL, IN_CALL, Pieces
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.graphs import pauses_inside_steps
from traceoverlap.replay.fixes.host import input_gaps, own_work

_LATENCY_NS = 100_000  # an issued operation that waits longer on an idle GPU is held by something


class Reason(IntEnum):
    LAUNCH_GAPS = 0
    INPUT = 1
    HOST_WORK = 2
    READ_BACK = 3
    SET_UP = 4
    TEAR_DOWN = 5
    OTHER_GPU = 6
    HELD_STREAM = 7
    UNEXPLAINED = 8

    @property
    def id(self) -> str:
        return self.name.lower().replace("_", "-")


def _of_actions(study: Study) -> Array:
    """The reason for idle time at each stage of each action. The last row answers for "no action"."""
    scenario, program = study.profiled.base, study.seen.program
    table = np.full((program.size + 1, 3), Reason.LAUNCH_GAPS, np.int8)
    before_call, in_call = table[:-1, BEFORE_CALL], table[:-1, IN_CALL]
    in_call[((program.enqueues == NOTHING) & ~program.has(SYNC)) | program.has(PAGEABLE)] = Reason.HOST_WORK
    deciding = study.flow.decisions
    table[:-1][deciding | pick(deciding, previous(program.thread), False)] = Reason.READ_BACK
    before_call[(own_work(scenario) & ~pauses_inside_steps(scenario)) | (program.copy_gap > 0)] = Reason.HOST_WORK
    before_call[input_gaps(scenario)] = Reason.INPUT
    if not study.trace.selection.steady:
        in_call[program.has(LOADING)] = Reason.SET_UP
    table[-1] = Reason.OTHER_GPU if study.trace.devices.num_rows > 1 else Reason.UNEXPLAINED
    return table


def reasons(study: Study, pieces: Pieces) -> Array:
    """A `Reason` for each piece. None may straddle the start or the end of the run's work."""
    seen, length = study.seen, pieces.length
    found: Array = _of_actions(study)[pieces.action, pieces.stage]
    long = np.flatnonzero((length > _LATENCY_NS) & (pieces.stage != BEFORE_CALL) & (pieces.action >= 0))
    action, issued = pieces.action[long], pieces.stage[long] == AFTER_CALL
    found[long[issued]] = Reason.UNEXPLAINED
    # This GPU is idle, so work that ends meanwhile is another's.
    awaited_until = seen.end_of(np.where(issued, seen.blockers.gpu[action], seen.blockers.host[action]))
    found[long[awaited_until > pieces.start[long] + length[long] // 2]] = Reason.OTHER_GPU
    held = (pieces.stage == AFTER_CALL) & (pick(seen.program.enqueues, pick(seen.blockers.gpu, pieces.action)) == MARK)
    found[held] = Reason.HELD_STREAM
    if work := study.work:
        found[pieces.start < work.start[0] - study.trace.start_ns] = Reason.SET_UP
        found[pieces.start >= work.end[-1] - study.trace.start_ns] = Reason.TEAR_DOWN
    return found
