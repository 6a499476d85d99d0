"""Figures per step, for NVTX ranges that repeat."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.trace import Array, Mask, Times, column
from traceoverlap.graph.program import LOADING, OP, Program, Timing
from traceoverlap.measure.outcome import Outcome
from traceoverlap.measure.overlap import Activity
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Repeats, Step
from traceoverlap.structure.loops import SLOWER
from traceoverlap.structure.ranges import range_families

_AT_LEAST = 3
_MOST_NAMES = 3
_LISTED = 1_000


def _extents(program: Program, timing: Timing, instance: Array, count: int) -> tuple[Array, Array, Array]:
    """Per instance: its first call, the end of its last call or operation (-1 if it has no actions), and the end of
    the GPU work that its thread had issued before it."""
    first, last = np.full(count + 1, program.size - 1), np.full(count + 1, -1)
    np.minimum.at(first, instance, np.arange(program.size))
    np.maximum.at(last, instance, timing.leave)
    ops = program.enqueues == OP
    np.maximum.at(last, np.where(ops, instance, -1), timing.end)
    earlier = pick(timing.end, previous(program.thread, ops)[first[:-1]], 0)
    return timing.enter[first[:-1]], last[:-1], earlier


def _in_turn(begin: Times, end: Array, earlier: Array) -> tuple[Array, Array]:
    """A step that is issued while earlier work still runs begins when that ends."""
    end = np.maximum.accumulate(end)
    before = np.append(0, end[:-1])
    return np.minimum(np.maximum.reduce([begin, before, np.where(earlier < end, earlier, 0)]), end), end


class Repeated(NamedTuple):
    """The instances of one range that issued GPU work, on the trace's clock."""

    name: str
    device: int
    begin: Times
    end: Array
    possible: Array  # each one's length in the possible run
    warm_up: int


def _instance_of_actions(study: Study, rows: Array, opens: Array, closes: Array) -> Array:
    """Per action, the instance that its call was made in, on any thread of the ranges' process; or -1."""
    enter, process = study.seen.timing.enter, study.recording.process
    instance = (np.searchsorted(opens, enter, "right") - 1).astype(np.int32)
    foreign = process != process[column(study.trace.ranges, "thread")[rows[0]]]
    instance[(enter >= closes[instance]) | foreign[study.seen.program.thread]] = -1
    return instance


def _own_time(study: Study, instance: Array, count: int) -> Array:
    """Per instance, the host's time in and before its calls, or its operations' time if that is more. Waits for
    other work are left out: an instance that is held up, or that fills a pipeline, is slow but not warming up."""
    program = study.seen.program
    follows_own_call = pick(instance, previous(program.thread, np.ones(program.size, bool))) == instance
    host, gpu = (
        np.bincount(instance + 1, times, count + 1)[1:]
        for times in (program.cost + program.gap * follows_own_call, program.work)
    )
    return np.asarray(np.maximum(host, gpu))


def _longer_than_usual(times: Array) -> Array:
    return np.asarray(times > SLOWER * np.median(times[len(times) // 2 :]))


def _measure(study: Study, possible: Outcome, name: str, rows: Array) -> Repeated | None:
    trace, program, count = study.trace, study.seen.program, len(rows)
    opens, closes = (
        np.clip(column(trace.ranges, edge)[rows] - trace.start_ns, 0, study.wall_ns) for edge in ("start_ns", "end_ns")
    )
    instance = _instance_of_actions(study, rows, opens, closes)

    def includes(actions: Mask) -> Mask:
        return np.bincount(instance[actions] + 1, minlength=count + 1)[1:] > 0

    works = includes(program.enqueues == OP)
    if works.sum() < _AT_LEAST:
        return None
    opens, closes, fixed = opens[works], closes[works], possible.scenario.program
    first, last, earlier = (times[works] for times in _extents(program, study.seen.timing, instance, count))
    begin, end = _in_turn(opens, np.maximum(closes, last), earlier)
    extents = _extents(fixed, possible.replay.timing, instance[fixed.origin], count)
    new_first, new_last, new_earlier = (times[works] for times in extents)
    if (new_last < 0).any():  # the chunks were cut anew, so the steps are no longer told apart
        after = np.full(len(begin), (end - begin).mean() * possible.replay.length / study.wall_ns)
    else:
        new_begin, new_end = _in_turn(new_first - (first - opens), new_last + np.maximum(closes - last, 0), new_earlier)
        after = new_end - new_begin
    own = _own_time(study, instance, count)[works]
    unusual = (_longer_than_usual(end - begin) & _longer_than_usual(own)) | includes(program.has(LOADING))[works]
    warm_up = min(int(np.append(unusual, False).argmin()), len(end) // 2)
    device = column(trace.streams, "device")[program.stream[((program.enqueues == OP) & (instance >= 0)).argmax()]]
    return Repeated(name, int(device), begin + trace.start_ns, end + trace.start_ns, after, warm_up)


def find_repeated(study: Study, possible: Outcome) -> list[Repeated]:
    found: list[Repeated] = []
    for name, rows in range_families(study.trace)[: 2 * _MOST_NAMES]:
        if len(found) < _MOST_NAMES and (measured := _measure(study, possible, name, rows)):
            found.append(measured)
    return found


def describe_repeats(one: Repeated, actual: Activity) -> Repeats:
    """`actual` is the activity of the device that the steps work on."""
    wall = one.end - one.begin
    kernels, copies, overlap = (
        busy.within(one.begin, one.end) for busy in (actual.kernels, actual.copies, actual.overlap)
    )
    columns = one.begin, wall, one.possible.astype(np.int64), kernels, copies, overlap
    listed = np.stack(columns, axis=1)[:_LISTED].tolist()
    steps = tuple(Step(*figures, warm_up=number < one.warm_up) for number, figures in enumerate(listed))  # type: ignore[misc]
    wall_ns, possible_ns, overlap_ns = (
        int(np.median(values[one.warm_up :])) for values in (wall, one.possible, overlap)
    )
    return Repeats(
        one.name, len(wall), one.warm_up, int(wall[: one.warm_up].sum()), wall_ns, possible_ns, overlap_ns, steps
    )
