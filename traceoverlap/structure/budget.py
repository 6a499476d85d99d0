"""Dividing a run's time among set-up, its loops, what comes between their steps, and tear-down."""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.intervals import Intervals, between, joined, union
from traceoverlap.core.schema import TINY_BYTES, OpKind
from traceoverlap.core.trace import Array, Mask, Times
from traceoverlap.structure.landmarks import FEWEST_STEPS
from traceoverlap.structure.sequence import Sequence
from traceoverlap.structure.steps import Steps
from traceoverlap.structure.timing import rare_waits, warm_up_count

_KINDS = ("pause", "output", "work")
_LISTED = 0.01  # of the loops' time; what takes less counts as part of the steps
_MOST_LISTED = 6
_ONE_OFF = 2.5  # something that takes this many times as long as all but one other does not recur
_INTERRUPTS = 0.05  # of the loops' time; something shorter does no harm, however rare it is


class Part(NamedTuple):
    """One kind of time. The parts of a run add up to it."""

    kind: str  # set-up, warm-up, steps, output, pause, work or tear-down
    spans: Intervals
    steady: bool
    loop: int | None = None  # for steps and warm-up, the number of the loop in the tree
    step_count: int = 0


class Counted(NamedTuple):
    """A loop that gets a part of its own."""

    number: int
    steps: Steps
    is_important: bool  # it belongs to the steady part wherever it lies


def _spans(steps: Steps, chosen: Mask | slice = slice(None)) -> Intervals:
    return union(steps.begin[chosen], steps.sequence.done[steps.stop[chosen]])


def _only(spans: Intervals, chosen: Mask) -> Intervals:
    return Intervals(spans.start[chosen], spans.end[chosen])


def _third_longest(lengths: Times) -> int:
    return int(np.sort(lengths)[-FEWEST_STEPS]) if len(lengths) >= FEWEST_STEPS else 0


def _one_offs(besides: Intervals, steps: Steps, steps_ns: int) -> Mask:
    """Which spans come only once or twice: neither a third one nor a third step is nearly as long."""
    length = besides.end - besides.start
    recurring_ns = max(_third_longest(length), _third_longest(steps.wall[1:]) // 2)
    return np.asarray(length > max(_ONE_OFF * recurring_ns, _INTERRUPTS * steps_ns))


def _kinds(sequence: Sequence, spans: Intervals) -> tuple[Array, Array]:
    """Per span, what it is as an index of `_KINDS`, and the symbol with which it begins."""
    first, stop = (np.searchsorted(sequence.done[1:], edge, "right") for edge in spans)
    copies = sequence.copies
    downloads = copies[(sequence.kind[copies] == OpKind.DOWNLOAD) & (sequence.bytes[copies] > TINY_BYTES)]
    download_ns_before = np.append(0, np.cumsum(sequence.end[downloads] - sequence.start[downloads]))
    download_ns = np.diff(download_ns_before[np.searchsorted(downloads, [first, stop])], axis=0)[0]
    kernel_ns = sequence.kernel_ns_before[stop] - sequence.kernel_ns_before[first]
    computes = kernel_ns > (spans.end - spans.start) // 10
    kind = np.select([download_ns > kernel_ns, computes], [_KINDS.index("output"), _KINDS.index("work")], 0)
    return kind, sequence.symbol[np.minimum(first, sequence.size - 1)]


def _grouped(sequence: Sequence, spans: Intervals, steady: bool, least_ns: float) -> list[Part]:
    """The largest groups of spans that are of one kind and begin at the same place."""
    kind, symbol = _kinds(sequence, spans)
    group, example = number_groups(kind, symbol)
    totals = np.bincount(group, spans.end - spans.start)
    largest = [one for one in np.argsort(-totals, kind="stable")[:_MOST_LISTED] if totals[one] >= least_ns]
    return [Part(_KINDS[kind[example[one]]], _only(spans, group == one), steady) for one in largest]


def _settled(steps: Steps, interruptions: Intervals) -> Mask:
    """The steps after the warm-up, except for each that an interruption lies in or leads up to."""
    settled = np.arange(steps.count) >= warm_up_count(steps)
    following = np.searchsorted(steps.sequence.done[steps.stop], interruptions.end, "right")
    begin = np.append(steps.begin, np.iinfo(np.int64).max)
    settled[following[begin[following] <= interruptions.end]] = False
    return settled


def _end_of_what_recurs(steps: Steps, waits: Intervals) -> int:
    """The end of the last step. If what follows it has come twice before, as the last of three checkpoints has, the
    end of that."""
    sequence, stop = steps.sequence, int(steps.stop[-1])
    if stop == sequence.size:
        return int(sequence.done[stop])
    gaps = np.flatnonzero(steps.first[1:] > steps.stop[:-1])
    gaps = gaps[sequence.symbol[steps.stop[gaps]] == sequence.symbol[stop]]
    if len(gaps) >= FEWEST_STEPS - 1:
        return int(sequence.done[min(stop + int(np.median(steps.first[gaps + 1] - steps.stop[gaps])), sequence.size)])
    # Where a step begins is a convention, so the pause may come anywhere in the next step's worth of operations.
    advance = np.diff(sequence.done[stop : stop + int(np.median(steps.stop - steps.first)) + 1])
    longest = int(advance.argmax())
    times_as_long = (waits.end - waits.start) / max(advance[longest], 1)
    pause_recurs = np.sum((times_as_long > 1 / _ONE_OFF) & (times_as_long < _ONE_OFF)) >= FEWEST_STEPS - 1
    return int(sequence.done[stop + longest + 1 if pause_recurs else stop])


def _between_steps(loops: list[Steps]) -> tuple[Intervals, Intervals]:
    """The time from the first step after the warm-up to the last, and what in it is no ordinary part of a step."""
    warm = joined(_spans(steps, slice(warm_up_count(steps), None)) for steps in loops)
    waits = joined(rare_waits(steps) for steps in loops).intersect(warm)
    end_ns = max(_end_of_what_recurs(steps, waits) for steps in loops)
    extent = between(warm.start.min(initial=end_ns), end_ns)
    return extent, joined([extent.without(joined(map(_spans, loops))), waits])


def _loop_parts(loop: Counted, settled: Mask, steady: Intervals, besides: Intervals) -> list[Part]:
    """The parts of a loop beside the main one. One that is not important is steady if it lies in the steady part."""
    if loop.is_important:
        warm_up = Part(
            "warm-up", _spans(loop.steps, ~settled).without(besides), False, loop.number, int((~settled).sum())
        )
        return [
            warm_up,
            Part("steps", _spans(loop.steps, settled).without(besides), True, loop.number, int(settled.sum())),
        ]
    spans = _spans(loop.steps)
    is_steady = 2 * spans.intersect(steady).length > spans.length
    spans = spans.intersect(steady) if is_steady else spans.without(steady)
    return [Part("steps", spans, is_steady, loop.number, loop.steps.count)]


def divide(window: Intervals, loops: list[Counted]) -> list[Part]:
    """The main loop comes first. Each part gets only the time that no earlier one has claimed."""
    main, sequence = loops[0], loops[0].steps.sequence
    extent, besides = _between_steps([one.steps for one in loops if one.is_important])
    if not extent.length:
        return []
    steps_ns = extent.length - besides.length
    interruptions = _only(besides, _one_offs(besides, main.steps, steps_ns))
    settled = [_settled(one.steps, interruptions) for one in loops]
    warm_ups = [_spans(one.steps, ~kept) for one, kept in zip(loops, settled, strict=True) if one.is_important]
    steady = extent.without(joined([interruptions, *warm_ups]))
    parts: list[Part] = []

    def unclaimed(spans: Intervals) -> Intervals:
        return spans.without(joined(part.spans for part in parts))

    parts.append(Part("warm-up", warm_ups[0].without(interruptions), False, main.number, int((~settled[0]).sum())))
    for loop, kept in zip(loops[1:], settled[1:], strict=True):
        parts += [part._replace(spans=unclaimed(part.spans)) for part in _loop_parts(loop, kept, steady, besides)]
    before_later_loops = between(extent.end[-1], max(sequence.done[one.steps.stop[-1]] for one in loops))
    parts += _grouped(sequence, unclaimed(joined([interruptions, before_later_loops])), False, 0)
    parts += _grouped(sequence, unclaimed(besides.intersect(steady)), True, _LISTED * steps_ns)
    parts.append(Part("steps", unclaimed(steady), True, main.number, int(settled[0].sum())))
    parts.append(Part("set-up", unclaimed(between(window.start[0], extent.start[0])), False))
    parts.append(Part("pause", unclaimed(extent), False))
    parts.append(Part("tear-down", unclaimed(window), False))
    return sorted((part for part in parts if part.spans.length), key=lambda part: part.spans.start[0])
