"""Figures per step, for NVTX ranges that repeat."""

import re

import numpy as np

from traceoverlap.analysis.outcome import Outcome
from traceoverlap.analysis.overlap import recorded_spans
from traceoverlap.analysis.result import Repeats, Step
from traceoverlap.analysis.study import Study
from traceoverlap.graph.program import LOADING, OP, Program, Timing
from traceoverlap.schema import KERNEL_KINDS, LINK_KINDS
from traceoverlap.trace import Array, Trace, column, labels

_AT_LEAST = 3
_MOST_NAMES = 3
_LISTED = 1_000
_SLOWER = 1.25  # a leading step that takes this many times the usual is warm-up
_COUNTER = re.compile(r"[\s#:_=\[(-]*\d+[\])]?$")


def _repeated(trace: Trace) -> list[tuple[str, Array]]:
    """The ranges that take the most time, by name without a trailing number, from one thread and not nested."""
    names, family = np.unique([_COUNTER.sub("", name) or name for name in labels(trace.ranges)], return_inverse=True)
    start, end, thread = (column(trace.ranges, name) for name in ("start_ns", "end_ns", "thread"))
    family = family[column(trace.ranges, "name")]
    totals = np.where(np.bincount(family) >= _AT_LEAST, np.bincount(family, end - start), 0)
    found = []
    for one in np.argsort(-totals, kind="stable")[: 2 * _MOST_NAMES]:
        rows = np.flatnonzero((family == one) & (thread >= 0) & (totals[one] > 0))
        rows = rows[thread[rows] == np.bincount(thread[rows], minlength=1).argmax()]
        rows = rows[start[rows] >= np.append(np.iinfo(np.int64).min, np.maximum.accumulate(end[rows]))[:-1]]
        if len(rows) >= _AT_LEAST:
            found.append((str(names[one]), rows))
    return found


def _extents(program: Program, timing: Timing, instance: Array, count: int) -> tuple[Array, Array]:
    """Per instance, its first call and the end of its last call or operation; -1 for an end where it has no steps."""
    first, last = np.full(count + 1, np.iinfo(np.int64).max), np.full(count + 1, -1)
    np.minimum.at(first, instance, timing.enter)
    np.maximum.at(last, instance, timing.leave)
    np.maximum.at(last, np.where(program.action == OP, instance, -1), timing.end)
    return first[:-1], last[:-1]


def _in_turn(begin: Array, end: Array) -> tuple[Array, Array]:
    """A step that is issued while the previous one still runs begins when that one ends."""
    end = np.maximum.accumulate(end)
    return np.minimum(np.maximum(begin, np.append(0, end[:-1])), end), end


def _figures(study: Study, possible: Outcome, name: str, rows: Array) -> Repeats | None:
    trace, program, timing = study.trace, study.seen.program, study.seen.timing
    opens, closes = (
        np.clip(column(trace.ranges, n)[rows] - trace.start_ns, 0, study.wall_ns) for n in ("start_ns", "end_ns")
    )
    instance = (np.searchsorted(opens, timing.enter, "right") - 1).astype(np.int32)
    process = study.recording.process
    instance[
        (timing.enter >= closes[instance])
        | (process != process[column(trace.ranges, "thread")[rows[0]]])[program.thread]
    ] = -1
    works = np.bincount(instance[program.action == OP] + 1, minlength=len(rows) + 1)[1:] > 0
    if works.sum() < _AT_LEAST:
        return None
    first, last = (times[works] for times in _extents(program, timing, instance, len(rows)))
    begin, end = _in_turn(opens[works], np.maximum(closes[works], last))
    fixed = possible.scenario.program
    new_first, new_last = (
        times[works] for times in _extents(fixed, possible.replay.timing, instance[fixed.origin], len(rows))
    )
    if (new_last < 0).any():  # the chunks were cut anew, so the steps are no longer told apart
        after = np.full(len(begin), (end - begin).mean() * possible.replay.length / study.wall_ns)
    else:
        new_begin, new_end = _in_turn(
            new_first - (first - opens[works]), new_last + np.maximum(closes[works] - last, 0)
        )
        after = new_end - new_begin

    spans, wall = recorded_spans(trace), end - begin
    here = spans.device == column(trace.streams, "device")[program.stream[(program.action == OP) & (instance >= 0)][0]]
    kernels, copies = (spans.busy(here & spans.of_kinds(kinds)) for kinds in (KERNEL_KINDS, LINK_KINDS))
    busy = [
        one.within(begin + trace.start_ns, end + trace.start_ns) for one in (kernels, copies, kernels.intersect(copies))
    ]
    loads = (np.bincount(instance[program.has(LOADING)] + 1, minlength=len(rows) + 1)[1:] > 0)[works]
    unusual = (wall > _SLOWER * np.median(wall[len(wall) // 2 :])) | loads
    warm_up = min(int(np.append(unusual, False).argmin()), len(wall) // 2)
    steps = tuple(
        Step(
            int(begin[i]) + trace.start_ns,
            int(wall[i]),
            int(after[i]),
            int(busy[0][i]),
            int(busy[1][i]),
            int(busy[2][i]),
            i < warm_up,
        )
        for i in range(min(len(wall), _LISTED))
    )
    usual = [int(np.median(values[warm_up:])) for values in (wall, after, busy[2])]
    return Repeats(name, len(wall), warm_up, int(wall[:warm_up].sum()), usual[0], usual[1], usual[2], steps)


def find_repeats(study: Study, possible: Outcome) -> tuple[Repeats, ...]:
    if study.trace.ranges.num_rows < _AT_LEAST:
        return ()
    found: list[Repeats] = []
    for name, rows in _repeated(study.trace):
        if len(found) < _MOST_NAMES and (figures := _figures(study, possible, name, rows)):
            found.append(figures)
    return tuple(found)
