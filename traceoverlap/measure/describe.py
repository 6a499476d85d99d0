"""Putting recorded actions into words."""

import numpy as np
import pyarrow as pa

from traceoverlap.core.schema import NOUNS, OpKind
from traceoverlap.core.text import LONGEST_KERNEL_NAME, printable
from traceoverlap.core.trace import Rows, Trace, column, labels
from traceoverlap.core.units import format_bytes
from traceoverlap.graph.program import FINISH, OP, PAGEABLE, POLL
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Instance, SourceLine
from traceoverlap.structure.ranges import innermost_range


def _name(table: pa.Table, row: int, longest: int = 60) -> str:
    return printable(str(table.column("name")[row].as_py()), longest)


def several_processes(trace: Trace) -> bool:
    return len(np.unique(column(trace.streams, "pid"))) > 1


def op_label(study: Study, action: int) -> str | None:
    """The correlation id that Nsight Systems shows, after the process id if the trace has several."""
    row = study.recording.op[action] if action >= 0 else -1
    if row < 0 or not (correlation := int(column(study.trace.ops, "correlation")[row])):
        return None
    pid = column(study.trace.streams, "pid")[study.seen.program.stream[action]]
    return f"{pid}:{correlation}" if several_processes(study.trace) else str(correlation)


def stream_id(study: Study, action: int) -> int | None:
    stream = study.seen.program.stream[action]
    return int(column(study.trace.streams, "id")[stream]) if stream >= 0 else None


def call_name(study: Study, action: int) -> str:
    if (row := study.recording.call[action]) >= 0:
        return _name(study.trace.calls, row)
    flags = study.seen.program.flags[action]
    return "an unrecorded wait" if flags & POLL else "the end of the window" if flags & FINISH else "an unrecorded call"


def op_name(study: Study, action: int) -> str:
    """Such as ``kernel 'blur'`` or ``the 4.19 MB pageable download``."""
    program = study.seen.program
    if program.enqueues[action] != OP:
        return f"the {call_name(study, action)} that held it"
    kind = OpKind(program.kind[action])
    if kind == OpKind.KERNEL:
        return f"kernel '{_name(study.trace.ops, study.recording.op[action], LONGEST_KERNEL_NAME)}'"
    if kind in (OpKind.GRAPH, OpKind.MIGRATION):
        return "a graph launch" if kind == OpKind.GRAPH else "a prefetch"
    memory = "pageable " if program.flags[action] & PAGEABLE else ""
    return f"the {format_bytes(program.bytes[action])} {memory}{NOUNS[kind]}"


def full_kernel_name(study: Study, action: int) -> str | None:
    """None if the action is no kernel."""
    ops, row = study.trace.ops, study.recording.op[action]
    if row < 0 or column(ops, "kind")[row] != OpKind.KERNEL:
        return None
    return printable(str(ops.column("full_name")[row].as_py()))


def op_in_stream(study: Study, action: int) -> str:
    return f"{op_name(study, action)} in stream {stream_id(study, action)}"


def range_name(study: Study, action: int) -> str | None:
    trace, rows = study.trace, np.array([action])
    row = innermost_range(trace, study.seen.timing.enter[rows] + trace.start_ns, study.seen.program.thread[rows])[0]
    return _name(trace.ranges, row) if row >= 0 else None


def source_line(study: Study, action: int) -> SourceLine | None:
    index = line_index(study)
    return index.sources.get(int(index.line[action]))


def waited_for(study: Study, action: int) -> int:
    """The operation that ended last while this action's call or operation was waiting, or -1."""
    seen = study.seen
    others = [int(actions[action]) for actions in (seen.blockers.host, seen.blockers.gpu, seen.blockers.engine)]
    until = seen.timing.start[action] if seen.program.enqueues[action] == OP else seen.timing.leave[action]
    others = [
        other for other in others if other >= 0 and seen.timing.enter[action] < seen.timing.end[other] <= until + 5_000
    ]
    return max(others, key=lambda other: seen.timing.end[other], default=-1)


def instance(study: Study, action: int, duration_ns: int, blocker: int | None = None) -> Instance:
    trace, program, timing = study.trace, study.seen.program, study.seen.timing
    blocker = waited_for(study, action) if blocker is None else blocker
    thread, stream = program.thread[action], program.stream[action]
    known = thread < trace.threads.num_rows
    return Instance(
        call=call_name(study, action),
        op=op_label(study, action if program.enqueues[action] == OP else blocker),
        start_ns=trace.start_ns + int(timing.enter[action]),
        end_ns=trace.start_ns + int(max(timing.leave[action], timing.end[action])),
        duration_ns=duration_ns,
        process=int(column(trace.threads, "pid")[thread]) if known else None,
        thread=int(column(trace.threads, "tid")[thread]) if known else None,
        device=int(column(trace.streams, "device")[stream]) if stream >= 0 else None,
        stream=stream_id(study, action),
        nvtx=range_name(study, action),
        waited_for=op_in_stream(study, blocker) if blocker >= 0 else None,
        line=source_line(study, action),
    )


def call_counts(study: Study, actions: Rows) -> dict[str, int]:
    """How often each function was called, most often first."""
    rows = study.recording.call[actions]
    names, counts = labels(study.trace.calls), np.bincount(column(study.trace.calls, "name")[rows[rows >= 0]])
    found = {names[code]: int(counts[code]) for code in np.argsort(-counts, kind="stable") if counts[code]}
    return found | ({"unrecorded": int((rows < 0).sum())} if (rows < 0).any() else {})
