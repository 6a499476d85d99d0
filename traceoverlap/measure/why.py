"""Why an operation started when it did, and the critical path of the whole window."""

import re

import numpy as np
import pyarrow as pa

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import CRITICAL_PATH
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Array, column, labels, make_table
from traceoverlap.core.units import counted
from traceoverlap.graph.critical import HOST_ORDER, HOST_WAIT, LINKS, START, Path, walk_back
from traceoverlap.graph.infer import INFERENCES, number_of, sentence_of
from traceoverlap.graph.infer.unnamed_waits import awaited_streams, feeding_streams
from traceoverlap.graph.program import OP, SM
from traceoverlap.graph.rules import EVENT, STREAM_ORDER
from traceoverlap.measure.describe import (
    call_name,
    full_kernel_name,
    op_in_stream,
    op_label,
    range_name,
    source_line,
    stream_id,
)
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.lines.over_time import line_of_pauses, main_line
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Explanation, Link

BECAUSE = {
    "stream-order": "came after earlier work in its stream",
    "event": "waited for an event of another stream",
    "default-stream": "waited at the legacy default stream's barrier",
    "copy-queue": "was queued behind an earlier copy that was not ready",
    "engine": "waited for its engine to come free",
    "issue": "started as soon as the host had issued it",
    "host-wait": "waited for the GPU",
    "own-operation": "was held until its own operation was done",
    "host-order": "came after the thread's earlier calls and own work",
    "other-thread": "waited for another thread",
    "start": "began with the window",
}
_MOST_LINKS = 12
_MOST_ROWS = 200_000
_LATENCY_NS = 20_000


def _as_id(wanted: str) -> re.Match[str] | None:
    """The process, if one is given, and the correlation id."""
    return re.fullmatch(r"(?:op |#)?(?:(\d{1,18}):)?(\d{1,18})", wanted.strip().lower().replace(",", ""), re.ASCII)


def _matching_ops(study: Study, wanted: str) -> Array:
    ops = study.trace.ops
    if match := _as_id(wanted):
        pid = pick(column(study.trace.streams, "pid"), column(ops, "stream"))
        found = (column(ops, "correlation") == int(match[2])) & (pid == int(match[1]) if match[1] else pid >= 0)
        if len(pids := np.unique(pid[found])) > 1:
            choices = ", ".join(f"{one}:{match[2]}" for one in pids)
            raise TraceOverlapError(f"Several processes have an operation {wanted}. Choose from: {choices}.")
        return np.asarray(found)
    by_short_name = _named(ops, "name", wanted)
    return by_short_name if by_short_name.any() else _named(ops, "full_name", wanted)


def _named(ops: pa.Table, name_column: str, wanted: str) -> Array:
    """The operations with exactly that name or, if there are none, with a name that contains it."""
    names = labels(ops, name_column)
    named = (
        [name == wanted for name in names] if wanted in names else [wanted.lower() in name.lower() for name in names]
    )
    return np.asarray(np.array(named)[column(ops, name_column)])


def is_an_id_in(study: Study, wanted: str) -> bool:
    return _as_id(wanted) is not None and bool(_matching_ops(study, wanted).any())


def find_op(study: Study, wanted: str) -> int:
    """The action of an operation given by its id, by its name (the one that waited longest), or as ``last``."""
    program, timing = study.seen.program, study.seen.timing
    wanted = wanted.strip()
    if wanted.lower() == "last":
        return int(np.where(program.enqueues == OP, timing.end, -1).argmax())
    actions = study.recording.action_of_op[_matching_ops(study, wanted)]
    actions = actions[actions >= 0]
    if not len(actions) or not wanted:
        last, names = find_op(study, "last"), ", ".join(printable(name, 40) for name in labels(study.trace.ops)[:4])
        raise TraceOverlapError(
            f"No operation in this window is called '{printable(wanted)}'. Give a correlation id (such as "
            f"{op_label(study, last) or 1}), a part of a name (such as {names}), or 'last'."
        )
    return int(actions[(timing.start[actions] - timing.enter[actions]).argmax()])


def _inference(study: Study, action: int, link: int) -> str | None:
    """The inference that an action's link rests on. An operation's order in its stream or engine never does."""
    program = study.seen.program
    was_joined = program.inferred[action] in (number_of(awaited_streams), number_of(feeding_streams))
    by_an_inferred_event = link == EVENT and (program.needs[action] >= 0 or was_joined)
    by_a_rule = link < HOST_WAIT and program.enqueues[action] == OP and not by_an_inferred_event
    own_work = link in (HOST_ORDER, START) and not (program.due[action] or program.copy_gap[action])
    if by_a_rule or own_work or not program.inferred[action]:
        return None
    return sentence_of(INFERENCES[program.inferred[action] - 1])


def _links(study: Study, path: Path, end_ns: int) -> tuple[tuple[Link, ...], bool]:
    """Rows that only follow each other, kernels in a stream or calls in a thread, make one link."""
    program, origin, index = study.seen.program, study.trace.start_ns, line_index(study)
    action, on_gpu = path.action, path.on_gpu
    kernel = on_gpu & (program.lane[action] == SM)
    next_kernel_in_stream = (path.link[:-1] == STREAM_ORDER) & kernel[:-1] & kernel[1:]
    next_call_in_thread = path.link[:-1] == HOST_ORDER
    blocked = ~on_gpu[1:] & (path.link[1:] < HOST_ORDER)  # such a call gets a link of its own
    plain = (next_kernel_in_stream | next_call_in_thread) & ~blocked
    plain[:1] = False  # and so does the operation that was asked about
    firsts = np.flatnonzero(np.append(True, ~plain))
    lasts, ends, links = np.append(firsts[1:], len(action)) - 1, np.append(end_ns, path.begin), []
    for first, last in zip(firsts[:_MOST_LINKS], lasts, strict=False):
        one, count, rule = int(action[first]), int(last - first + 1), LINKS[path.link[last]]
        actions = action[first : last + 1][::-1]
        line = index.sources.get(main_line(index.line[actions], None))
        if on_gpu[first]:
            what = op_in_stream(study, one) if count == 1 else f"{count:,} kernels in stream {stream_id(study, one)}"
            begin = study.seen.timing.start[action[last]]
        else:
            what = f"the host, in {call_name(study, one)}" + (
                f" and {counted(count - 1, 'call')} before it" if count > 1 else ""
            )
            if 2 * program.gap[actions].sum() > ends[first] - path.begin[last]:
                what = what.replace("the host, in", "the host's own work, up to")
                line = line_of_pauses(study, actions)
            begin = path.begin[last] if path.link[last] >= HOST_ORDER else study.seen.timing.enter[one]
        span = origin + int(begin), origin + int(ends[first])
        inferred = _inference(study, int(action[last]), int(path.link[last]))
        links.append(Link(what, op_label(study, one), count, *span, rule, BECAUSE[rule], inferred, line))
    return tuple(links), len(firsts) <= _MOST_LINKS and path.link[-1] == START


def explain_op(study: Study, wanted: str) -> Explanation:
    action, timing, origin = find_op(study, wanted), study.seen.timing, study.trace.start_ns
    path = walk_back(study.seen, action, _MOST_ROWS)
    chain, complete = _links(study, path, int(timing.end[action]))
    idle_ns = int(timing.start[action] - path.begin[0])
    return Explanation(
        op=op_label(study, action) or wanted,
        what=op_in_stream(study, action),
        issued_ns=origin + int(timing.enter[action]),
        start_ns=origin + int(timing.start[action]),
        end_ns=origin + int(timing.end[action]),
        waited_ns=max(int(timing.start[action] - timing.enter[action]), 0),
        unexplained_ns=idle_ns if idle_ns > _LATENCY_NS else 0,
        nvtx=range_name(study, action),
        chain=chain,
        complete=bool(complete),
        line=source_line(study, action),
        full_name=full_kernel_name(study, action),
    )


def _with_host_work(study: Study, path: Path) -> tuple[Array, Array, Array]:
    """In the order of time: each row of the path, twice if the host worked before its call; the start of each; and
    whether it is that work."""
    begin, end = path.begin[::-1], np.append(path.begin[-2::-1], path.begin[-1] + path.totals.sum())
    entered = np.minimum(study.seen.timing.enter[path.action[::-1]], end)
    worked = ~path.on_gpu[::-1] & (path.link[::-1] >= HOST_ORDER) & (entered > begin)
    row = np.repeat(np.arange(len(begin)), 1 + worked)
    own_work = np.append(row[1:] == row[:-1], False)
    return len(begin) - 1 - row, np.where(worked[row] & ~own_work, entered[row], begin[row]), own_work


def critical_path(study: Study) -> pa.Table:
    """The rows tile the window, in the order of time."""
    trace, recording, path = study.trace, study.recording, walk_back(study.seen)
    row, begin, own_work = _with_host_work(study, path)
    action, begin = path.action[row], begin + trace.start_ns
    on_gpu = path.on_gpu[row] & (recording.op[action] >= 0)  # a host function runs in a stream, but on the host
    op_names, call_names = labels(trace.ops), labels(trace.calls)
    op, call = recording.op[action], np.where(own_work, -1, recording.call[action])
    called = pick(column(trace.calls, "name"), call, len(call_names)) + len(op_names)
    names, code = np.unique([*op_names, *call_names, "host work"], return_inverse=True)
    return make_table(
        CRITICAL_PATH,
        {
            "start_ns": begin,
            "end_ns": np.append(begin[1:], begin[0] + path.totals.sum()),
            "where": (
                np.where(on_gpu, np.minimum(study.seen.program.lane[action], SM), SM + 1),
                ["upload", "download", "peer", "compute", "host"],
            ),
            "name": (code[np.where(on_gpu, column(trace.ops, "name")[op], called)], names.tolist()),
            "correlation": np.where(
                on_gpu, column(trace.ops, "correlation")[op], pick(column(trace.calls, "correlation"), call, 0)
            ),
            "stream": np.where(on_gpu, column(trace.streams, "id")[study.seen.program.stream[action]], -1),
            "rule": (np.where(np.roll(own_work, 1), HOST_ORDER, path.link[row]), LINKS),
        },
    )
