"""The line of every action, from the best that a trace has: backtraces, samples, or functions and operators."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Array, Rows, Trace, column
from traceoverlap.graph.program import FINISH
from traceoverlap.measure.lines.pooling import UNKNOWN, pool
from traceoverlap.measure.lines.sources import Sources, trace_sources
from traceoverlap.measure.lines.thread_samples import Samples, samples_by_thread
from traceoverlap.measure.lines.whereabouts import Whereabouts
from traceoverlap.measure.study import Study

_EARLY_NS = 10_000  # a backtrace has the start of the outermost of the rows that describe its call


@dataclass(frozen=True, eq=False)
class LineIndex:
    """The arrays are per action. A line is a code into `sources`, or -1."""

    basis: str | None  # backtraces, samples, native-stacks, functions or operators
    sources: Sources
    line: Array
    share: Array  # for adding up: where several lines make the calls of one place, each gets its share of them
    place: Array  # actions of one thread with the same number are repetitions of each other; 0 is no place
    doubtful: Array  # the call may be an earlier line's
    samples: Mapping[int, Samples] = field(default_factory=dict)  # by thread
    whereabouts: Whereabouts | None = None  # for functions and operators


def _backtraces(trace: Trace) -> Array:
    """Per call, the line of its Python backtrace."""
    time, thread, kind, line = (column(trace.samples, name) for name in ("time_ns", "thread", "kind", "line"))
    start, end = column(trace.calls, "start_ns"), column(trace.calls, "end_ns")
    found, exact = np.full(trace.calls.num_rows, UNKNOWN, np.int32), kind == SampleKind.BACKTRACE
    for one in np.unique(thread[exact]):
        marks, calls = np.flatnonzero(exact & (thread == one)), np.flatnonzero(column(trace.calls, "thread") == one)
        call = np.append(calls, -1)[np.searchsorted(end[calls], time[marks], "right")]
        matches = (call >= 0) & (pick(start, call) - time[marks] <= _EARLY_NS)
        found[call[matches]] = line[marks[matches]]
    return found


def _pooled(study: Study, basis: str, of_calls: Array, samples: Mapping[int, Samples]) -> LineIndex:
    program, timing, call = study.seen.program, study.seen.timing, study.recording.call
    own = pick(of_calls, call, UNKNOWN)
    token = (study.recording.names().astype(np.int64) + 1) << 8 | (program.kind + 1)
    line, share, place = own.copy(), own.copy(), np.zeros(program.size, np.int64)
    doubtful = np.zeros(program.size, np.bool_)
    for thread in {*samples, *np.unique(program.thread[own != UNKNOWN]).tolist()}:
        actions = np.flatnonzero((program.thread == thread) & ~program.has(FINISH))
        if not len(actions):
            continue
        pooled = pool(token[actions], timing.enter[actions], timing.leave[actions], own[actions], samples.get(thread))
        line[actions], share[actions], place[actions] = pooled.line, pooled.share, pooled.place + 1
        doubtful[actions] = pooled.doubtful
    line, share = np.maximum(line, -1), np.maximum(share, -1)
    return LineIndex(basis, trace_sources(study.trace), line, share, place, doubtful, samples)


def _build(study: Study) -> LineIndex:
    trace = study.trace
    of_the_user = column(trace.samples, "kind")[column(trace.samples, "line") >= 0]
    if (of_the_user != SampleKind.FROM_HERE).any():
        kind = "backtraces" if (of_the_user == SampleKind.BACKTRACE).any() else "samples"
        return _pooled(study, kind, _backtraces(trace), samples_by_thread(trace))
    if (column(trace.stacks, "line") >= 0).any():
        of_calls = pick(column(trace.stacks, "line"), column(trace.calls, "stack"), UNKNOWN)
        return _pooled(study, "native-stacks", of_calls, {})
    exact = Whereabouts(trace)
    code = exact.at(study.seen.timing.enter, study.seen.program.thread)
    basis = "functions" if exact.has_functions else "operators" if (code >= 0).any() else None
    return LineIndex(basis, exact.sources, code, code, code, np.zeros(len(code), np.bool_), whereabouts=exact)


_built: WeakKeyDictionary[Study, LineIndex] = WeakKeyDictionary()


def line_index(study: Study) -> LineIndex:
    if study not in _built:
        _built[study] = _build(study)
    return _built[study]


def lines_of_actions(study: Study, actions: Rows) -> tuple[Array, list[str]]:
    """A code for each action, or -1, and the texts that the codes stand for, such as ``train.py:119``. An action may be
    -1. The texts come from the trace, and are not escaped."""
    index = line_index(study)
    return pick(index.line, actions), index.sources.names
