"""Which of a loop's steps are warm-up, and the rare long waits in them."""

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Times
from traceoverlap.structure.landmarks import FEWEST_STEPS
from traceoverlap.structure.steps import Steps

_SLOWER = 1.25  # a leading step that takes this many times the usual is warm-up
_BURST = 2.0  # a step of this many times the quick ones waited for something
_IN_BURSTS = 0.25  # the share of the time in such waits from which only whole bursts count
_MOST_PLACES = 8  # at which rare waits are looked for


def _effort(steps: Steps, number: int, begin_ns: int) -> int:
    """The time of a step's operations, and the GPU's idle time before them. A step that only waits for a pipeline to
    fill, or behind other work, has no more of it than any other."""
    sequence, places = steps.sequence, steps.places(number)
    idle = sequence.start[places] - np.maximum(sequence.done[places], begin_ns)
    return int((sequence.end[places] - sequence.start[places] + np.maximum(idle, 0)).sum())


def _slow_leading_steps(steps: Steps, begin: Times, wall: Times) -> int:
    """How many of the first steps are slower than three quarters of the later ones are."""
    count = 0
    while steps.count - count >= FEWEST_STEPS:
        later = np.argsort(wall[count + 1 :], kind="stable")
        usual = count + 1 + int(later[3 * (len(later) - 1) // 4])
        most_ns, most_effort = _SLOWER * wall[usual], _SLOWER * _effort(steps, usual, begin[usual])
        slow = max(count, 1)  # the first step may look quick, since the pause before it counts as set-up
        while wall[slow] > most_ns and _effort(steps, slow, begin[slow]) > most_effort:
            slow += 1
        first_is_slow = wall[0] > most_ns and _effort(steps, 0, begin[0]) > most_effort
        if slow == count or (slow == 1 and not first_is_slow):
            break
        count = slow
    return min(count, max(steps.count - 2, 0))


def _prefetched_steps(steps: Steps, wall: Times) -> int:
    """A loader fills its queue during the warm-up, so the first steps after it never wait. Where input comes in
    bursts, this many steps have to go for the rest to have their share of the waits."""
    quick = np.quantile(wall, 0.25)
    waits = np.flatnonzero(wall > _BURST * quick)
    if len(waits) < FEWEST_STEPS or (wall[waits] - quick).sum() < _IN_BURSTS * wall.sum():
        return 0
    sequence, first = steps.sequence, steps.first[-len(wall) :][waits]
    before_upload = (sequence.kind[first] == OpKind.UPLOAD) & (sequence.issued[first] - sequence.done[first] > quick)
    period = (waits[-1] - waits[0]) / (len(waits) - 1)
    surplus = round(len(wall) - len(waits) * period)
    return min(max(surplus, 0), int(waits[0])) if before_upload.mean() > 0.5 else 0


def _later_work_ran_in(steps: Steps, count: int) -> bool:
    """Whether most of the later steps' kernels had begun before the first ones ended, as where a driver reorders."""
    sequence, later = steps.sequence, slice(steps.first[count], steps.stop[-1])
    starts = sequence.start[later][sequence.is_kernel[later]]
    return bool(2 * np.count_nonzero(starts < sequence.done[steps.stop[count - 1]]) > len(starts))


def warm_up_count(steps: Steps) -> int:
    """How many steps pass before the loop has found its pace."""
    begin = steps.begin
    wall = steps.sequence.done[steps.stop] - begin
    slow = _slow_leading_steps(steps, begin, wall)
    while slow and _later_work_ran_in(steps, slow):
        slow -= 1
    return slow + _prefetched_steps(steps, wall[slow:])


def rare_waits(steps: Steps) -> Intervals:
    """The times at which a step loses over half its usual length, at a place where most steps do not. It loses
    nothing while operations that were issued later already run, as they do when a pipeline fills."""
    sequence = steps.sequence
    enough_ns = np.median(steps.wall) / 2
    until = np.append(np.minimum.accumulate(sequence.start[:0:-1])[::-1], sequence.done[-1])
    np.minimum(until, sequence.done[1:], out=until)
    advance = until - sequence.done[:-1]
    advance[steps.first] = until[steps.first] - steps.begin
    np.maximum(advance, 0, out=advance)
    long = np.flatnonzero(advance > enough_ns)
    long = long[steps.holds(long) & (long > 0)]
    place, example = number_groups(sequence.symbol[long - 1], sequence.symbol[long])
    starts, ends = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    for one in np.argsort(-np.bincount(place, advance[long]))[:_MOST_PLACES]:
        before, own = sequence.symbol[long[example[one]] - 1], sequence.symbol[long[example[one]]]
        everywhere = 1 + np.flatnonzero((sequence.symbol[:-1] == before) & (sequence.symbol[1:] == own))
        took = np.maximum(advance[everywhere], sequence.end[everywhere] - sequence.start[everywhere])
        usual_ns = int(np.median(took)) if len(everywhere) > steps.count // 2 else 0
        waits = long[(place == one) & (advance[long] - usual_ns > enough_ns)]
        if len(waits) > steps.count // 2:
            continue
        lost = advance[waits] - usual_ns
        in_the_operation = sequence.end[waits] - sequence.start[waits] > lost / 2
        starts.append(until[waits] - advance[waits] + usual_ns * in_the_operation)
        ends.append(starts[-1] + lost)
    return union(np.concatenate(starts), np.concatenate(ends))
