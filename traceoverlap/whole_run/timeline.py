"""The recorded run and any replay of it, in the same tables, for drawing and export."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import CALLS, KERNEL_KINDS, OPS, OVERHEADS, RANGES, STREAMS, SYNCS, WAITS, Memory
from traceoverlap.core.trace import Array, Rows, Trace, column, labels, make_table
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.graph.critical import ISSUE, LINKS, START, start_reasons
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import NOTHING, PAGEABLE, SM
from traceoverlap.measure.holds import Holds, find_holds
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.measure.outcome import Outcome
from traceoverlap.measure.study import Study
from traceoverlap.whole_run.diagnosis import Diagnosis

ENGINE_NAMES = ("upload", "download", "peer", "compute")


@dataclass(frozen=True, repr=False)
class Timeline:
    """A replayed trace starts where the recording does, and has no ranges. `waits` has a row for each row of ops."""

    trace: Trace
    waits: pa.Table
    holds: Holds
    recorded_op: Array  # per operation, the row of the recording that it stems from
    recorded_action: Array  # per call, the action of the recording that it stems from, or -1


class Sketch(NamedTuple):
    """A replay as the busy share of each engine, by device id and engine name, between each two of `edges`."""

    edges: Array
    busy: dict[tuple[int, str], Array]
    pageable: set[tuple[int, str]]  # the engines whose time is mostly spent on pageable copies
    estimated: bool  # from a few stretches of a long run, each of which gives one bin


def _inverse(places: Array, size: int) -> Array:
    """For each of `size` places, the index in `places` that names it, or -1."""
    found = np.full(size, -1, np.int32)
    found[places[places >= 0]] = np.flatnonzero(places >= 0)
    return found


def _waits(study: Study, seen: Observed, action: Rows, start: Array) -> pa.Table:
    """`action` and `start` are per operation."""
    link, by = start_reasons(seen)
    row_of_action = _inverse(action, seen.program.size)
    rule, origin = pick(link, action, START), study.trace.start_ns
    known = action >= 0
    return make_table(
        WAITS,
        {
            "issued_ns": np.minimum(np.where(known, seen.timing.enter[action] + origin, start), start),
            "engine": (np.where(known, np.minimum(seen.program.lane[action], SM), SM), ENGINE_NAMES),
            "rule": (rule, LINKS),
            "blocker": np.where(known & (rule != ISSUE), pick(row_of_action, by[action]), -1),
        },
    )


def recorded_timeline(study: Study) -> Timeline:
    trace, seen, action = study.trace, study.seen, study.recording.action_of_op
    action_of_call = _inverse(study.recording.call, trace.calls.num_rows)
    return Timeline(
        trace,
        _waits(study, seen, action, column(trace.ops, "start_ns")),
        find_holds(trace, seen, action_of_call, _inverse(action, seen.program.size)),
        np.arange(trace.ops.num_rows, dtype=np.int32),
        action_of_call,
    )


def _replayed_streams(trace: Trace, outcome: Outcome) -> pa.Table:
    """The streams that fixes have added get ids after the trace's own."""
    streams, old = outcome.scenario.streams, trace.streams.num_rows
    _, example = np.unique(streams.context[:old], return_index=True)
    like = np.append(np.arange(old), example[streams.context[old:]])
    columns = {name: column(trace.streams, name)[like] for name in STREAMS.names}
    columns["id"][old:] = columns["id"].max() + 1 + np.arange(streams.size - old)
    return make_table(STREAMS, columns | {"kind": streams.kind})


def outcome_timeline(outcome: Outcome) -> Timeline:
    study, program, timing = outcome.study, outcome.scenario.program, outcome.replay.timing
    trace, placed = study.trace, outcome.placed()
    call = study.recording.call[program.origin]
    made = np.flatnonzero((call >= 0) & ((program.enqueues != NOTHING) | (timing.leave > timing.enter)))
    made = made[np.argsort(timing.enter[made], kind="stable")]
    calls = {name: column(trace.calls, name)[call[made]] for name in CALLS.names}
    calls |= {"start_ns": timing.enter[made] + trace.start_ns, "end_ns": timing.leave[made] + trace.start_ns}
    row_of_call = _inverse(made, program.size)

    order = np.argsort(placed.start, kind="stable")
    action, op = placed.action[order], placed.op[order]
    ops = {name: column(trace.ops, name)[op] for name in OPS.names}
    alone = ops["kind"] == program.kind[action]
    pinned = (ops["memory"] == Memory.PAGEABLE) & alone & ~program.has(PAGEABLE)[action]
    ops |= {
        "start_ns": placed.start[order],
        "end_ns": placed.end[order],
        "stream": np.where(alone, program.stream[action], ops["stream"]),
        "call": row_of_call[action],
        "bytes": np.where(alone & (np.bincount(action)[action] == 1), program.bytes[action], ops["bytes"]),
        "memory": np.where(pinned, Memory.PINNED, ops["memory"]),
    }
    replayed = replace(
        trace,
        ops=make_table(OPS, ops | {key: (ops[key], labels(trace.ops, key)) for key in ("name", "full_name")}),
        calls=make_table(CALLS, calls | {"name": (calls["name"], labels(trace.calls))}),
        syncs=make_table(SYNCS),
        ranges=make_table(RANGES),
        overheads=make_table(OVERHEADS),
        streams=_replayed_streams(trace, outcome),
        end_ns=trace.start_ns + outcome.replay.length,
    )
    seen = outcome.observed()
    holds = find_holds(replayed, seen, made, _inverse(action, program.size))
    return Timeline(replayed, _waits(study, seen, action, ops["start_ns"]), holds, op, program.origin[made])


def _kernel_progress(trace: Trace) -> tuple[Array, Array]:
    """Instants, and the share of all kernel time that has passed by each."""
    kernels = np.isin(column(trace.ops, "kind"), KERNEL_KINDS)
    busy = union(column(trace.ops, "start_ns")[kernels], column(trace.ops, "end_ns")[kernels])
    instants = np.column_stack(busy).ravel()
    return instants, busy.before(instants) / max(busy.length, 1)


def same_places(study: Study, replay: Timeline, instants: Array) -> Array:
    """For some instants of the recording, in order, when the replay has come as far.

    That is once the operations are over that had begun by then. If a fix has merged kernels, single operations have
    no counterparts, and it is once the same share of the kernels' work is done.
    """
    recorded, start_ns = study.trace, replay.trace.start_ns
    merged = np.isin(column(recorded.ops, "kind"), KERNEL_KINDS) & (study.recording.action_of_op >= 0)
    merged[replay.recorded_op] = False
    if merged.any():
        done = np.interp(instants, *_kernel_progress(recorded))
        replay_instants, replay_done = _kernel_progress(replay.trace)
        found = np.rint(np.interp(done, replay_done, replay_instants)).astype(np.int64)
        return np.select([done <= 0, done >= 1], [start_ns, replay.trace.end_ns], found)
    began = np.maximum(column(recorded.ops, "start_ns"), recorded.start_ns)[replay.recorded_op]
    reached = np.full(len(instants) + 1, start_ns)
    np.maximum.at(reached, np.searchsorted(instants, began, "right"), column(replay.trace.ops, "end_ns"))
    return np.maximum.accumulate(reached[:-1])


def where_it_shows(diagnosis: Diagnosis, cause: str) -> Intervals:
    """The stretches of the recording that a finding's evidence speaks of, on the trace's clock."""
    suspects, origin = CAUSES[cause].suspects(diagnosis.study, diagnosis.fixes[cause]), diagnosis.study.trace.start_ns
    return union(suspects.start + origin, suspects.end + origin)


def idle_spans(diagnosis: Diagnosis, device: int, reason: Reason) -> Intervals:
    """When a GPU idled for one reason, on the trace's clock."""
    books, origin = diagnosis.idle[device], diagnosis.study.trace.start_ns
    mine = books.reason == reason
    return union(books.pieces.start[mine] + origin, books.pieces.end[mine] + origin)
