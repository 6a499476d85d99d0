"""How a run divides into set-up, loops, pauses and tear-down, and which stretch of it is the steady part."""

from dataclasses import dataclass

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.schema import KERNEL_KINDS, LINK_KINDS, OpKind
from traceoverlap.core.trace import Array, Trace, column
from traceoverlap.structure.loops import FEWEST_STEPS, Loop, main_loop
from traceoverlap.structure.ranges import range_families
from traceoverlap.structure.sequence import Sequence, issue_sequence

_NEARLY_ALL = 0.95  # of the window
_FILLING = 0.3  # of the window
_CONVINCING = 8  # steps; fewer can be chance, unless they do much of the work
_MOST_LOOPS = 4
_LARGE = 0.1  # of the main loop's time; a shorter loop is not a phase of its own
_BURST = 2.0  # a step of this many times the quick ones waited for something
_IN_BURSTS = 0.25  # the share of the time in such waits from which the window must hold whole bursts
_HOLDS_THE_STEP = 0.8  # the share of the kernels that a range must have issued, to give its name to the steps
_SET_UP_PAUSE = 0.1  # of the work after it; a shorter pause does not set anything apart
_COPY_CALL_NS = 100_000  # at most this much of the pause before a copy is the price of making it
_SET_UP_KERNELS = 0.05  # of all kernel time


@dataclass(frozen=True, eq=False)
class Part:
    """A kind of work that goes on for a while, maybe in several stretches, and the stretch that stands for it."""

    spans: Intervals
    step_count: int  # in all stretches; 0 if the work does not repeat
    edges: Array  # of the steps in the chosen stretch, or only its two ends
    name: str | None = None  # of the user's NVTX range that matches the steps

    @property
    def count(self) -> int:
        """The number of steps in the chosen stretch."""
        return len(self.edges) - 1

    @property
    def start_ns(self) -> int:
        return int(self.edges[0])

    @property
    def end_ns(self) -> int:
        return int(self.edges[-1])


@dataclass(frozen=True)
class Layout:
    """The parts of a window, the largest first. What lies before them is set-up, and what lies after tear-down."""

    parts: tuple[Part, ...]
    start_ns: int
    end_ns: int

    @property
    def main(self) -> Part:
        return self.parts[0]

    @property
    def steady_is_all(self) -> bool:
        return self.main.end_ns - self.main.start_ns >= _NEARLY_ALL * (self.end_ns - self.start_ns)

    @property
    def work(self) -> Intervals:
        start, end = zip(*(part.spans for part in self.parts), strict=True)
        return union(np.concatenate(start), np.concatenate(end))

    @property
    def set_up(self) -> Intervals:
        return union(np.array([self.start_ns]), self.work.start[:1])

    @property
    def tear_down(self) -> Intervals:
        return union(self.work.end[-1:], np.array([self.end_ns]))

    @property
    def pauses(self) -> Intervals:
        return union(self.work.end[:-1], self.work.start[1:])


def _whole_bursts(loop: Loop) -> Loop:
    """A loader fills its queue during the warm-up, so the first steps after it never wait. Where waits come in
    bursts, count from one wait to another."""
    quick = np.quantile(loop.wall, 0.25)
    waits = np.flatnonzero(loop.wall > _BURST * quick)
    if len(waits) < FEWEST_STEPS or (loop.wall[waits] - quick).sum() < _IN_BURSTS * loop.total_ns:
        return loop
    whole = loop.only(np.arange(waits[0] + 1, waits[-1] + 1))
    return whole if whole.count >= FEWEST_STEPS and 2 * whole.total_ns >= loop.total_ns else loop


def _step_name(trace: Trace, loop: Loop) -> str | None:
    """The user's range that comes once a step and issues nearly all of its kernels."""
    rows = slice(loop.first[0], loop.stop[-1])
    issued = loop.sequence.issued[rows][loop.sequence.is_kernel[rows]]
    best, best_share = None, _HOLDS_THE_STEP
    for name, ranges in range_families(trace):
        start, end = column(trace.ranges, "start_ns")[ranges], column(trace.ranges, "end_ns")[ranges]
        held = np.searchsorted(issued, end) - np.searchsorted(issued, start)
        once_a_step = abs(np.count_nonzero(held) - loop.count) <= 1 + loop.count // 20
        if once_a_step and (share := held.sum() / len(issued)) > best_share:
            best, best_share = name, share
    return best


def _part(trace: Trace, loop: Loop) -> Part:
    longest = loop.stretch == np.bincount(loop.stretch, loop.wall).argmax()
    chosen = _whole_bursts(loop.only(longest))
    kept = loop.only(~longest | ((loop.first >= chosen.first[0]) & (loop.stop <= chosen.stop[-1])))
    return Part(kept.spans, kept.count, np.append(chosen.begin[0], chosen.end), _step_name(trace, chosen))


def _is_a_phase(loop: Loop, main: Loop) -> bool:
    """Whether a second loop is worth telling apart. One before the main loop with little to compute is set-up."""
    if loop.ops_per_step == main.ops_per_step and loop.kernel_names() == main.kernel_names():
        return False  # the main loop's own warm-up
    comes_first = loop.end[-1] <= main.begin[0]
    return loop.total_ns >= _LARGE * main.total_ns and (not comes_first or loop.kernel_ns >= main.kernel_ns / 4)


def _loops(sequence: Sequence) -> list[Loop]:
    found: list[Loop] = []
    free = np.ones(sequence.size, np.bool_)
    while len(found) < _MOST_LOOPS and free.sum() >= FEWEST_STEPS and (loop := main_loop(sequence, free)):
        if found and not _is_a_phase(loop, found[0]):
            break
        found.append(loop)
        free &= loop.step_of_ops() < 0
    return found


def _after_set_up(trace: Trace, sequence: Sequence) -> Part:
    """Work that does not repeat begins after the last long pause that next to no kernel time precedes. Uploads
    that the kernels may be waiting for stay with them, unless the GPU has idled for longer than they took."""
    pause = sequence.issued - sequence.done[:-1]
    copy_ns = np.cumsum(sequence.took * np.isin(sequence.kind, LINK_KINDS))
    remaining = trace.end_ns - sequence.issued
    early = sequence.kernel_ns_before[:-1] <= _SET_UP_KERNELS * sequence.kernel_ns_before[-1]
    busy_after = sequence.took.sum() - np.cumsum(sequence.took) + sequence.took
    copied = np.append(0, copy_ns[:-1])
    keeps_its_input = (copied <= _SET_UP_PAUSE * busy_after) | (np.cumsum(np.maximum(pause, 0)) > copied)
    has_more = np.cumsum(sequence.is_kernel[::-1])[::-1] >= FEWEST_STEPS
    in_the_window = remaining > 0  # if the host's clock is off, a call can seem to come after all the work
    long_pause = pause > _SET_UP_PAUSE * remaining
    ends_set_up = np.flatnonzero(early & has_more & keeps_its_input & in_the_window & long_pause)
    start_ns = int(sequence.issued[ends_set_up[-1]]) if len(ends_set_up) else trace.start_ns
    edges = np.array([start_ns, trace.end_ns])
    return Part(union(edges[:1], edges[1:]), 0, edges)


def _copying_ns(sequence: Sequence, main: Loop) -> int:
    """The time that goes into copies outside a loop and is no set-up, which only uploads before it."""
    place = np.arange(sequence.size)
    before = (place < main.first[0]) & (sequence.kind == OpKind.DOWNLOAD)
    after = (place >= main.stop[-1]) & np.isin(sequence.kind, LINK_KINDS)
    with_its_call = np.minimum(np.diff(sequence.done), sequence.took + _COPY_CALL_NS)
    return int(with_its_call[before | after].sum())


def _is_the_program(sequence: Sequence, loops: list[Loop]) -> bool:
    """Loops are not what a program is about if other kernels take much longer. Nor is a loop without copies, if much
    time goes into copies around it, or if it is only the middle of one long upload, kernels, download chain."""
    main, in_loops = loops[0], sum(loop.kernel_ns for loop in loops)
    elsewhere = sequence.kernel_ns_before[-1] - in_loops
    if elsewhere > 2 * (sum(loop.total_ns for loop in loops) if main.count >= _CONVINCING else in_loops):
        return False
    copy_ns = sequence.took * np.isin(sequence.kind, LINK_KINDS)
    if main.per_step(copy_ns).any():
        return True
    if len(loops) == 1 and _copying_ns(sequence, main) > main.total_ns / 2:
        return False
    nearby = (sequence.done[1:] > main.begin[0] - main.total_ns) & (sequence.issued < main.end[-1] + main.total_ns)
    fed = copy_ns[: main.first[0]][nearby[: main.first[0]]].any()
    return not (fed and copy_ns[nearby].sum() > main.total_ns / 4 and copy_ns[main.stop[-1] :].any())


def _whole_window(trace: Trace, loop: Loop) -> Part | None:
    """A warm program's first steps are slow only because its pipeline fills. If a window holds nothing but steps, and
    the GPU had work during those that were set apart, all of it is steady."""
    sequence, size, before = loop.sequence, loop.ops_per_step, int(loop.first[0])
    in_steps = np.bincount(sequence.look[before : loop.stop[-1]], minlength=sequence.look.max() + 1) > 0
    only_steps = in_steps.all() and not loop.stretch[-1] and sequence.size - loop.stop[-1] < size
    window_ns, filling_ns = trace.end_ns - trace.start_ns, int(loop.begin[0]) - trace.start_ns
    idle_ns = filling_ns - int(sequence.took[:before].sum())
    if not only_steps or idle_ns > (1 - _NEARLY_ALL) * window_ns or filling_ns > _FILLING * window_ns:
        return None
    inner = np.concatenate([sequence.done[before % size : before : size], loop.begin, loop.end[-1:]])
    half_ns = np.median(loop.wall) / 2  # a part of a step at either end counts if it is more than this
    inner = inner[(inner > trace.start_ns + half_ns) & (inner < trace.end_ns - half_ns)]
    edges = np.concatenate([[trace.start_ns], inner, [trace.end_ns]])
    return Part(union(edges[:1], edges[-1:]), len(edges) - 1, edges, _step_name(trace, loop))


def _runs_kernels(trace: Trace, part: Part) -> bool:
    """A driver that reorders its queue, as on Windows, can run a loop's kernels outside the time of its steps."""
    start = column(trace.ops, "start_ns")[np.isin(column(trace.ops, "kind"), KERNEL_KINDS)]
    return bool(((start >= part.start_ns) & (start < part.end_ns)).any())


def find_layout(trace: Trace) -> Layout | None:
    """None if no kernel ran."""
    if not trace.streams.num_rows or not (sequence := issue_sequence(trace)).is_kernel.any():
        return None
    loops = _loops(sequence)
    if loops and _is_the_program(sequence, loops):
        whole = _whole_window(trace, loops[0])
        parts = (whole,) if whole else tuple(_part(trace, loop) for loop in loops)
        if _runs_kernels(trace, parts[0]):
            return Layout(parts, trace.start_ns, trace.end_ns)
    return Layout((_after_set_up(trace, sequence),), trace.start_ns, trace.end_ns)
