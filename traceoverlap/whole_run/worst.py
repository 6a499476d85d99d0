"""Where in the recording the worst instance of each cause and note lies, and which rows take part in it."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Trace, column
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes.unordered_download import kernel_not_awaited
from traceoverlap.graph.program import MARK, OP
from traceoverlap.measure.describe import waited_for
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Instance, Note
from traceoverlap.whole_run.diagnosis import Diagnosis, Surroundings


class Row(NamedTuple):
    """A call or an operation, in terms that hold in any window of the same trace."""

    table: str
    start_ns: int
    end_ns: int
    correlation: int


class Worst(NamedTuple):
    instance: Instance
    spans: Intervals  # the time that the instance's duration counts, on the trace's clock
    call: Row | None
    op: Row | None  # the call's own, or the one that the call made wait
    blocker: Row | None
    not_awaited: Row | None = None  # the kernel that the operation should have waited for

    @property
    def is_a_pause(self) -> bool:
        """Whether the time began before the call did, so that the call only ends it."""
        return self.call is not None and self.instance.start_ns < self.call.start_ns

    @property
    def subject(self) -> Row | None:
        """The call if the time passed on the host, or else the operation."""
        on_host = self.call is not None and bool((self.spans.end <= self.call.end_ns).all())
        return self.call if on_host or self.is_a_pause else self.op or self.call or self.blocker


def _row(trace: Trace, table: str, row: int) -> Row | None:
    if row < 0:
        return None
    return Row(table, *(int(column(getattr(trace, table), name)[row]) for name in Row._fields[1:]))


def _affected(study: Study, action: int) -> int:
    """A stream's wait has no operation of its own, and shows in the stream's next one."""
    program = study.seen.program
    if program.enqueues[action] != MARK:
        return action
    later = np.flatnonzero((program.enqueues[action:] == OP) & (program.stream[action:] == program.stream[action]))
    return action + int(later[0]) if len(later) else action


def _worst(study: Study, instance: Instance, spans: Intervals, action: int, blocker: int) -> Worst:
    trace, (op, ahead) = study.trace, pick(study.recording.op, np.array([_affected(study, action), blocker]))
    on_clock = Intervals(spans.start + trace.start_ns, spans.end + trace.start_ns)
    call = _row(trace, "calls", study.recording.call[action])
    return Worst(instance, on_clock, call, _row(trace, "ops", op), _row(trace, "ops", ahead))


def _of_finding(diagnosis: Surroundings, cause: str, instance: Instance) -> Worst:
    study = diagnosis.study
    suspects = CAUSES[cause].suspects(study, diagnosis.fixes[cause])
    row = int(np.maximum(suspects.end - suspects.start, 0).argmax())
    action = int(suspects.actions[row])
    blocker = waited_for(study, action) if suspects.blocker is None else int(suspects.blocker[row])
    return _worst(study, instance, union(suspects.start[[row]], suspects.end[[row]]), action, blocker)


def _action_of(study: Study, instance: Instance) -> int:
    timing, origin = study.seen.timing, study.trace.start_ns
    ends_with_it = np.maximum(timing.leave, timing.end) + origin == instance.end_ns
    actions = np.flatnonzero(ends_with_it & (timing.enter + origin >= instance.start_ns))
    return int(actions[timing.enter[actions].argmin()])


def _counted_by_note(diagnosis: Surroundings, action: int, duration_ns: int) -> Intervals:
    """A note counts the time of a call, or one kind of idle time on the way to it, or a part of its operation."""
    timing = diagnosis.study.seen.timing
    readings = [union(timing.enter[[action]], timing.leave[[action]])]
    for books in diagnosis.idle.values():
        mine = np.flatnonzero(books.pieces.action == action)
        for reason in np.unique(books.reason[mine]):
            pieces = mine[books.reason[mine] == reason]
            readings.append(union(books.pieces.start[pieces], books.pieces.end[pieces]))
    from_start = union(timing.start[[action]], timing.start[[action]] + duration_ns)
    return next((spans for spans in readings if spans.length == duration_ns), from_start)


def _of_note(diagnosis: Surroundings, note: Note, instance: Instance) -> Worst:
    study = diagnosis.study
    action = _action_of(study, instance)
    blocker = waited_for(study, action) if instance.waited_for else -1
    worst = _worst(study, instance, _counted_by_note(diagnosis, action, instance.duration_ns), action, blocker)
    if note.id == "unordered-download":
        kernel = study.recording.op[kernel_not_awaited(study, action)]
        return worst._replace(not_awaited=_row(study.trace, "ops", kernel))
    return worst


def worst_instances(diagnosis: Diagnosis) -> dict[str, Worst]:
    """By cause or by note."""
    found = {}
    for finding in diagnosis.result.findings:
        if instance := finding.evidence[0].worst:
            found[finding.cause] = _of_finding(diagnosis.around(instance), finding.cause, instance)
    for note in diagnosis.result.notes:
        if note.instance:
            found[note.id] = _of_note(diagnosis.around(note.instance), note, note.instance)
    return found
