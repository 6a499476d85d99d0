"""Finding one unit for two runs: how much of the first run's work the second has done.

Which loop a run counts as its steps is a matter of taste, and a fix can change it. So the step counts are believed only
where the kernels bear them out. Every kernel that both runs have gives a ratio: that of its launches, or that of their
total size if they were cut anew. Times decide nothing except across a graph, since a slower kernel is not more work.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from traceoverlap.comparison.footprint import Footprint
from traceoverlap.comparison.gpus import other_gpus
from traceoverlap.core.schema import TINY_BYTES
from traceoverlap.core.text import as_key
from traceoverlap.result.work import KernelWork
from traceoverlap.structure.landmarks import FEWEST_STEPS

SAME_AMOUNT = 1.03  # two ratios within this factor are equal
_ALIKE = 1.15  # and within this one they agree: batches vary in size, and a window's edge cuts through a step
NEAR_AMOUNT = 1.25  # windows whose amounts of work are further apart say nothing about each other
_ACROSS_A_GRAPH = 1.6  # a graph's time has the gaps between its kernels in it, and their ramps overlap
_MERGED_GRAPH = 1.8  # a graph that grew this much may hold several of the old ones


class Match(NamedTuple):
    """How many of one unit each window holds. The unit is the longer of the two runs' steps."""

    before: float
    after: float


class _Shared(NamedTuple):
    """A kernel that both runs launch."""

    before: KernelWork
    after: KernelWork
    weight: float  # the smaller of its two shares of the kernel time
    growth: float  # of the size of one launch; 1 if that is unchanged

    @property
    def launches(self) -> float:
        return self.after.count / self.before.count

    @property
    def size(self) -> float:
        return self.launches * self.growth


def agree(one: float, other: float, within: float = _ALIKE) -> bool:
    return one <= other * within and other <= one * within


def _bytes_ratio(before: Footprint, after: Footprint) -> float | None:
    """None unless both runs keep copying more than a few parameters and verdicts."""
    copy_data = all(one.copies_recur and one.bytes > TINY_BYTES * max(one.steps, 1) for one in (before, after))
    return after.bytes / before.bytes if copy_data else None


def _growth(old: KernelWork, new: KernelWork, bytes_ratio: float | None, same_gpu: bool) -> float:
    """The grid shows the size of a launch. Where a kernel loops over its data in a fixed grid, or is a graph, the bytes
    copied for each launch do, if its duration has moved with them."""
    if same_gpu and old.fill and new.fill and not agree(old.fill, new.fill):
        return new.fill / old.fill
    longer = (new.total_ns / new.count) / (old.total_ns / old.count)
    if bytes_ratio is None:
        return longer if old.graph and not agree(longer, 1, _MERGED_GRAPH) else 1
    fed = bytes_ratio * old.count / new.count
    moved_together = not agree(fed, 1) and not agree(longer, 1) and (fed > 1) == (longer > 1)
    return fed if moved_together else 1


def _shared(before: Footprint, after: Footprint) -> list[_Shared]:
    old, new, old_ns, new_ns = before.kernels or {}, after.kernels or {}, before.kernel_ns, after.kernel_ns
    bytes_ratio, same_gpu = _bytes_ratio(before, after), not other_gpus(before.gpus, after.gpus)
    return [
        _Shared(
            one,
            new[name],
            min(one.total_ns / old_ns, new[name].total_ns / new_ns),
            _growth(one, new[name], bytes_ratio, same_gpu),
        )
        for name, one in old.items()
        if name in new
    ]


def _is_rewritten(shared: Sequence[_Shared], before: Footprint, after: Footprint) -> bool:
    """Whether the kernels in common are too small a part of both runs to speak for them."""
    old_ns, new_ns = sum(one.before.total_ns for one in shared), sum(one.after.total_ns for one in shared)
    return 2 * old_ns <= before.kernel_ns and 2 * new_ns <= after.kernel_ns


def _middle(votes: Iterable[tuple[float, float]]) -> float:
    """The weighted median of some ratios."""
    ordered = sorted(votes)
    left = sum(weight for _, weight in ordered) / 2
    for ratio, weight in ordered:
        if (left := left - weight) <= 0:
            return ratio
    return ordered[-1][0]


def _first_is_coarser(before: Footprint, after: Footprint, ratio: float) -> bool:
    """Whether a step of the first run holds more work than one of the second."""
    return bool(before.steps) and (not after.steps or before.steps * ratio <= after.steps)


def _once_a_step(shared: Sequence[_Shared], before: Footprint, after: Footprint, ratio: float) -> float | None:
    """The ratio of the kernels that the longer steps launch least often. It holds when an inner loop has changed its
    count. `ratio` is that of most of the kernel time."""
    in_first = _first_is_coarser(before, after, ratio)

    def count(one: _Shared, in_first: bool) -> int:
        return (one.before if in_first else one.after).count

    steps = before.steps if in_first else after.steps
    in_each = [one for one in shared if one.growth == 1 and count(one, in_first) * _ALIKE >= steps]
    if not in_each:
        return None
    fewest = min(count(one, in_first) for one in in_each)
    rarest = [one for one in in_each if agree(count(one, in_first), fewest)]
    theirs = _middle((one.launches, 1) for one in rarest)
    agreeing = [one for one in rarest if agree(one.launches, theirs)]
    # One kernel alone may itself have moved into the inner loop.
    main = max(shared, key=lambda one: one.weight)
    still_outside = count(agreeing[0], not in_first) * _ALIKE < count(main, not in_first)
    return theirs if 2 * len(agreeing) > len(rarest) and (len(agreeing) > 1 or still_outside) else None


def _across_a_graph(before: Footprint, after: Footprint, counted: float | None) -> float | None:
    """Only one run has its kernels inside graphs. What stayed outside counts, if the kernel time is near to it."""
    if not (before.kernel_ns and after.kernel_ns):
        return None
    by_time, shared = after.kernel_ns / before.kernel_ns, _shared(before, after)
    outside = _once_a_step(shared, before, after, by_time)
    candidates = (ratio for ratio in (_bytes_ratio(before, after), outside, counted) if ratio)
    return next((ratio for ratio in candidates if agree(ratio, by_time, _ACROSS_A_GRAPH)), None)


def _recut(shared: Sequence[_Shared], before: Footprint, after: Footprint) -> float | None:
    """The ratio of the total sizes, if that is the same work in other chunks and not a larger problem: the whole runs
    add up to the same, or the kernels that kept their size have that ratio too."""
    resized = [one for one in shared if one.growth != 1]
    ratio = _middle((one.size, one.weight) for one in resized)
    in_run = _middle((one.growth * one.after.count_in_run / one.before.count_in_run, one.weight) for one in resized)
    if (kept := _once_a_step(shared, before, after, ratio)) and agree(kept, ratio):
        return kept
    return ratio if agree(in_run, 1) else None


def _has_like_totals(before: Footprint, after: Footprint, ratio: float) -> bool:
    """For a result of the first release, which has no kernels by name: whether the launches have this ratio, and have
    not been cut anew together with the copies."""
    by_bytes = _bytes_ratio(before, after)
    recut = by_bytes and not agree(by_bytes, ratio) and not agree(before.kernel_busy_ns * ratio, after.kernel_busy_ns)
    return agree(before.kernel_count * ratio, after.kernel_count) and not recut


def _amount_by_totals(before: Footprint, after: Footprint) -> float | None:
    """For a result of the first release. Cutting data anew changes the launches far more than their time."""
    by_bytes = _bytes_ratio(before, after)
    if not (before.kernel_busy_ns and after.kernel_busy_ns and before.kernel_count and after.kernel_count):
        return by_bytes
    launches, by_time = after.kernel_count / before.kernel_count, after.kernel_busy_ns / before.kernel_busy_ns
    recut = agree(by_bytes or 0, 1, SAME_AMOUNT) and 2 * abs(math.log(by_time)) < abs(math.log(launches))
    return 1 if recut else launches


def _by_launches(
    shared: Sequence[_Shared], before: Footprint, after: Footprint, by_copies: float | None
) -> float | None:
    """For kernels that kept their size. `by_copies` is the ratio of the step counts, if each step copies as much."""
    ratio = _middle((one.size, one.weight) for one in shared)
    outer = _once_a_step(shared, before, after, ratio)
    if outer and not agree(outer, ratio):
        # A capture that holds the longer step once or twice, and parts of it, has more work than that count says.
        in_first = _first_is_coarser(before, after, outer)
        finer, units = (after, before.steps * outer) if in_first else (before, after.steps / outer)
        holds_too_few = round(units) < FEWEST_STEPS and finer.steps > units + 1
        return None if holds_too_few else outer
    if not by_copies or agree(by_copies, ratio):
        return outer or ratio
    # There are more launches, or fewer, to a copy. Either the copies have become rarer or a step has become heavier,
    # and only what the whole runs have in common tells which.
    launches_in_run = _middle((one.after.count_in_run / one.before.count_in_run, one.weight) for one in shared)
    if agree(launches_in_run, 1, NEAR_AMOUNT):
        return outer or ratio
    return by_copies if agree(before.steps_in_run or 0, after.steps_in_run or 0) else None


def _step_ratio(before: Footprint, after: Footprint, counted: float | None) -> float | None:
    """`counted` is the ratio of the runs' own step counts."""
    if counted and before.steps_in_run == after.steps_in_run:
        return counted
    same_marks = bool(before.step_name and as_key(before.step_name) == as_key(after.step_name or ""))
    if before.kernels is None:
        return counted if counted and (same_marks or _has_like_totals(before, after, counted)) else None
    shared, by_bytes = _shared(before, after), _bytes_ratio(before, after)
    same_copies = bool(counted and by_bytes and agree(by_bytes, counted))
    if before.has_graphs != after.has_graphs:
        ratio = _across_a_graph(before, after, counted)
        if counted and (agree(ratio, counted) if ratio else same_marks):
            return counted
        return ratio
    if _is_rewritten(shared, before, after):
        return counted if same_marks or same_copies else None
    if 2 * sum(one.weight for one in shared if one.growth != 1) > sum(one.weight for one in shared):
        same_steps = same_copies or (same_marks and by_bytes is None)
        return _recut(shared, before, after) or (counted if same_steps else None)
    if same_marks and counted:
        return counted
    return _by_launches(shared, before, after, counted if same_copies else None)


def match_steps(before: Footprint, after: Footprint) -> Match | None:
    """None if neither window has steps, or if nothing shows how those of one relate to the other."""
    if not (before.steps or after.steps):
        return None
    counted = after.steps / before.steps if before.steps and after.steps else None
    ratio = _step_ratio(before, after, counted)
    if ratio is None:
        return None
    if counted is None:
        # A window without steps may have set-up in it, which weighs the same only in a run of the same length.
        looping = before if before.steps else after
        units = before.steps * ratio if before.steps else after.steps / ratio
        if not agree(units, looping.steps_in_run or looping.steps, NEAR_AMOUNT):
            return None
    an_edge = min(1 + 1 / max(min(before.steps, after.steps), 1), _ALIKE)  # a step more or less
    if counted and agree(ratio, counted, max(SAME_AMOUNT, an_edge)):
        return Match(before.steps, after.steps)
    if _first_is_coarser(before, after, ratio):
        return Match(before.steps, before.steps * ratio)
    return Match(after.steps / ratio, after.steps)


def amount_of_work(before: Footprint, after: Footprint) -> float | None:
    """How many times the first window's work the second holds, or None if nothing shows that. Where launches have
    changed their size, it is 1 if their number, their total size or the bytes copied are unchanged."""
    if before.kernels is None:
        return _amount_by_totals(before, after)
    all_of_their_steps = not (before.steady or after.steady) or before.steps == after.steps > 0
    if before.steps_in_run and before.steps_in_run == after.steps_in_run and all_of_their_steps:
        return 1
    shared, by_bytes = _shared(before, after), _bytes_ratio(before, after)
    if before.has_graphs != after.has_graphs:
        near = agree(before.kernel_ns, after.kernel_ns, _ACROSS_A_GRAPH)
        return by_bytes or (1 if near else None)
    if _is_rewritten(shared, before, after):
        if by_bytes and (agree(by_bytes, 1, NEAR_AMOUNT) or not (before.kernels or after.kernels)):
            return by_bytes
        return 1 if before.kernel_count == after.kernel_count else None

    def nearer(one: _Shared) -> float:
        """A grid is rounded up to whole blocks, so sizes are less exact than counts."""
        same_data = agree(one.size, 1) or agree(by_bytes or 0, 1, SAME_AMOUNT)
        size = 1 if one.growth != 1 and same_data else one.size
        return min(one.launches, size, key=lambda ratio: abs(math.log(ratio)))

    return _middle((nearer(one), one.weight) for one in shared)
