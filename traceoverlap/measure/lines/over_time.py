"""Where the host was during stretches of time, such as the pieces of a GPU's idle time."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.trace import Array, Rows
from traceoverlap.measure.lines.index import line_index
from traceoverlap.measure.lines.pooling import UNKNOWN, dealt_out
from traceoverlap.measure.lines.thread_samples import Samples
from traceoverlap.measure.study import Study
from traceoverlap.result.types import SourceLine


class Stretches(NamedTuple):
    """They do not overlap, and stand in the order of time. Each lies in the call of its action, or leads up to it."""

    start: Array
    end: Array
    action: Rows  # or -1
    in_call: Array


class _Held(NamedTuple):
    """The samples that lie in stretches, in the order of time."""

    stretch: Array
    time: Array
    line: Array


def _held(stretches: Stretches, rows: Array, samples: Samples) -> _Held:
    stretch = pick(rows, np.searchsorted(stretches.start[rows], samples.time, "right") - 1)
    inside = (stretch >= 0) & (samples.time < pick(stretches.end, stretch))
    return _Held(stretch[inside], samples.time[inside], samples.line[inside])


def _pauses(study: Study, stretches: Stretches) -> list[tuple[Array, Samples]]:
    """For each sampled thread, the stretches between its calls, and its samples."""
    thread = np.where(stretches.in_call, -1, pick(study.seen.program.thread, stretches.action))
    return [(np.flatnonzero(thread == one), samples) for one, samples in line_index(study).samples.items()]


def line_changes(study: Study, stretches: Stretches) -> Array:
    """The sorted instants at which the host moves on to another line within a stretch: halfway between two samples."""
    exact = line_index(study).whereabouts
    found = [exact.function_changes if exact else np.zeros(0, np.int64)]
    for rows, samples in _pauses(study, stretches):
        stretch, time, line = _held(stretches, rows, samples)
        moves_on = (stretch[1:] == stretch[:-1]) & (line[1:] != line[:-1])
        found.append((time[1:] - np.diff(time) // 2)[moves_on])
    return np.unique(np.concatenate(found))


def lines_of_stretches(study: Study, stretches: Stretches) -> Array:
    """A line, or -1, for each stretch; they must have been cut at `line_changes`. A pause that holds no sample gets its
    line from those at the same place that do, or else from the calls on both sides of it, if they have the same."""
    index, thread = line_index(study), study.seen.program.thread
    if index.whereabouts:
        return index.whereabouts.at(stretches.start, pick(thread, stretches.action))
    own = pick(index.share, stretches.action)
    # Backtraces alone do not tell: between two calls of one line, a loop may have been anywhere.
    enclosed = (own == pick(index.share, pick(previous(thread), stretches.action))) & bool(index.samples)
    line = np.where(stretches.in_call | enclosed, own, -1)
    for rows, samples in _pauses(study, stretches):
        held, empty = _held(stretches, rows, samples), np.ones(len(line), np.bool_)
        empty[held.stretch] = False
        rows = rows[empty[rows]]
        dealt = dealt_out(index.place[stretches.action[rows]], index.place[stretches.action[held.stretch]], held.line)
        line[rows] = np.where(dealt == UNKNOWN, line[rows], dealt)
        line[held.stretch] = held.line
    return line


def main_line(line: Array, length: Array | None) -> int:
    """The line with over half of the time, or -1."""
    totals = np.bincount(line + 1, length, 1)
    return int(totals.argmax()) - 1 if 2 * totals.max() > totals.sum() else -1


def line_of_pauses(study: Study, actions: Rows) -> SourceLine | None:
    """Where the host spent most of the time before the calls of some actions, which are in the order of time."""
    index, enter = line_index(study), study.seen.timing.enter[actions]
    pauses = Stretches(enter - study.seen.program.gap[actions], enter, actions, np.zeros(len(actions), np.bool_))
    if index.whereabouts:  # a pause begins and ends in the operators of the calls around it
        middle = (pauses.start + pauses.end) // 2
        line = index.whereabouts.at(middle, study.seen.program.thread[actions])
        return index.sources.get(main_line(line, pauses.end - pauses.start))
    sampled = [_held(pauses, rows, samples).line for rows, samples in _pauses(study, pauses)]
    if any(len(lines) for lines in sampled):
        return index.sources.get(main_line(np.concatenate(sampled), None))
    return index.sources.get(main_line(lines_of_stretches(study, pauses), pauses.end - pauses.start))
