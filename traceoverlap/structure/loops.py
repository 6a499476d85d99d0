"""The loops of a run: which operations make up their steps, and which steps are past the warm-up."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.schema import LINK_KINDS, OpKind
from traceoverlap.core.trace import Array
from traceoverlap.structure.sequence import Landmark, Sequence, landmarks, natural_start

FEWEST_STEPS = 3
SLOWER = 1.25  # a leading step that takes this many times the usual is warm-up
_SHORTEST = 0.7  # of the usual distance; a landmark that returns sooner is within its step
_EXTRA_OPS = 8  # a step may have twice its usual operations and this many more, as for a snapshot
_ALIKE = 0.75  # the share of the common kinds of operation that a step must have
_EVEN = 0.1  # steps whose numbers of operations differ by no more than this share are of one size
_MOSTLY_EVEN = 0.7  # of the steps
_PAUSE = 2.5  # a step that takes this many times as long as all but one other interrupts the loop
_PAUSE_SHARE = 0.05  # unless it is less than this share of the loop's time
_FIRST_RUNS = 0.4  # of a loop's time; steps that grow meet a new kernel now and then, but not this often
_DWARFS = 10  # a later loop with this many times the kernel time is what the program is for
_FINALISTS = 10
_SAME_WORK = 0.6  # loops that share this much of their time are two levels of one nest
_SNAPSHOT_EVERY = 10  # steps; what comes more often is part of the step
_OWN_KERNELS = 3  # an outer loop with this many kinds of kernel of its own is more than a snapshot


@dataclass(frozen=True, eq=False)
class Loop:
    """Steps in the order of time. A step lasts from the end of the GPU work before it to the end of its own."""

    sequence: Sequence
    first: Array  # per step, its first operation
    stop: Array  # and the one after its last

    @property
    def count(self) -> int:
        return len(self.first)

    @cached_property
    def begin(self) -> Array:
        return np.asarray(self.sequence.done[self.first])

    @cached_property
    def end(self) -> Array:
        return np.asarray(self.sequence.done[self.stop])

    @cached_property
    def wall(self) -> Array:
        return np.asarray(self.end - self.begin)

    @cached_property
    def stretch(self) -> Array:
        """Per step, the number of the unbroken run of steps that it is in."""
        return np.cumsum(np.append(False, self.first[1:] != self.stop[:-1]))[: self.count]

    @cached_property
    def total_ns(self) -> int:
        return int(self.wall.sum())

    @cached_property
    def kernel_ns(self) -> int:
        before = self.sequence.kernel_ns_before
        return int((before[self.stop] - before[self.first]).sum())

    @property
    def weight(self) -> float:
        """Time alone would favour a slow loop that sets up the weights, and kernel time alone one that tunes."""
        return math.sqrt(self.total_ns * self.kernel_ns)

    @property
    def spans(self) -> Intervals:
        return union(self.begin, self.end)

    @cached_property
    def ops_per_step(self) -> int:
        return int(np.median(self.stop - self.first))

    @property
    def is_even(self) -> bool:
        off = np.abs(self.stop - self.first - self.ops_per_step)
        return bool((off <= _EVEN * self.ops_per_step).mean() >= _MOSTLY_EVEN)

    def only(self, steps: Array) -> "Loop":
        return Loop(self.sequence, self.first[steps], self.stop[steps])

    def per_step(self, values: Array) -> Array:
        """Add up a value of each operation."""
        totals = np.append(0, np.cumsum(values))
        return np.asarray(totals[self.stop] - totals[self.first])

    def step_of_ops(self) -> Array:
        """Per operation, its step, or -1."""
        latest = np.cumsum(np.bincount(self.first, minlength=self.sequence.size), dtype=np.int32) - 1
        return np.where((latest >= 0) & (np.arange(self.sequence.size) < self.stop[latest]), latest, -1)

    def kernel_names(self) -> set[int]:
        """The kernels of a step of the usual size."""
        step = int(np.abs(self.stop - self.first - self.ops_per_step).argmin())
        rows = slice(self.first[step], self.stop[step])
        return set(self.sequence.name[rows][self.sequence.is_kernel[rows]].tolist())

    def always_has(self, *kinds: OpKind) -> bool:
        return bool((self.per_step(np.isin(self.sequence.kind, kinds)) > 0).mean() >= 0.9)


def _cut(sequence: Sequence, first: Array, free_until: Array) -> Loop:
    """Steps that begin at the given operations. One that other work follows ends after the usual number."""
    following = np.append(first[1:], sequence.size)
    usual = int(np.median(np.diff(first)))
    runs_on = following - first > 2 * usual + _EXTRA_OPS
    runs_on[-1] = True
    stop = np.where(runs_on, first + usual, following)
    whole = stop <= free_until[first]
    return Loop(sequence, first[whole], stop[whole])


def _alike_steps(loop: Loop) -> Loop:
    """Keep the steps that have kernels, and most of the kinds of operation that most steps have."""
    step, name, before = loop.step_of_ops(), loop.sequence.name, loop.sequence.same_name_before
    first_in_step = np.flatnonzero((step >= 0) & (pick(step, before) != step))
    common = np.bincount(name[first_in_step], minlength=name.max() + 1) > loop.count / 2
    has = np.bincount(step[first_in_step], common[name[first_in_step]], loop.count)
    common_ops, size = loop.per_step(common[name]), loop.stop - loop.first
    alike = (has >= _ALIKE * common.sum()) & (common_ops.sum() >= _ALIKE * size.sum())
    return loop.only(alike & (loop.per_step(loop.sequence.is_kernel) > 0))


def _without_pauses(loop: Loop) -> Loop:
    """One or two very long steps interrupt a loop. More of them are a part of it, as bursts of input are."""
    inner = loop.wall[previous(loop.stretch) >= 0]
    if len(inner) < FEWEST_STEPS:
        return loop
    recurring = np.partition(inner, -FEWEST_STEPS)[-FEWEST_STEPS]
    return loop.only(loop.wall <= max(_PAUSE * recurring, _PAUSE_SHARE * inner.sum()))


def _warmed_up(loop: Loop) -> Loop:
    """Leave out the slow steps with which each stretch begins, and the stretches that are then too short."""
    if loop.count < FEWEST_STEPS:
        return loop.only(np.zeros(loop.count, np.bool_))
    loop = _without_pauses(loop)
    slow = loop.wall > SLOWER * np.quantile(loop.wall[loop.count // 2 :], 0.75)
    loop = loop.only(~slow | (previous(loop.stretch, ~slow) >= 0))
    return loop.only(np.bincount(loop.stretch)[loop.stretch] >= FEWEST_STEPS)


def _is_set_up(loop: Loop) -> bool:
    """Steps that keep running kernels for the first time are the layers of a first pass, or a library's tuning."""
    first_run = loop.sequence.is_kernel & (loop.sequence.same_name_before < 0)
    return bool(loop.wall[loop.per_step(first_run) > 0].sum() > _FIRST_RUNS * loop.total_ns)


def _starts(sequence: Sequence, landmark: Landmark) -> Array:
    ahead = np.diff(landmark.places, append=sequence.size + int(landmark.distance))
    return np.asarray(landmark.places[ahead >= _SHORTEST * landmark.distance])


def _from_natural_start(sequence: Sequence, first: Array) -> Array:
    """A landmark can stand anywhere in its step. Move the starts back to where the program's own loop begins."""
    sizes = np.diff(first)
    typical = np.flatnonzero(sizes == np.quantile(sizes, 0.5, method="lower"))
    example = typical[len(typical) // 2]
    if first[example] == 0:
        return first
    offset = natural_start(sequence, int(first[example]), int(first[example + 1]))
    moved = first - (sizes[example] - offset) % sizes[example]
    return np.asarray(moved[moved >= 0])


def _is_the_step(inner: Loop, outer: Loop) -> bool:
    """Of two nested loops the outer one is the step, and the inner one its layers, unless the inner one takes input
    or gives output of its own, or the outer one only adds a rare snapshot."""
    if inner.always_has(OpKind.UPLOAD):
        return True
    if inner.stretch[-1] >= outer.count / 2 or outer.always_has(OpKind.UPLOAD):
        return False
    rare = outer.ops_per_step >= _SNAPSHOT_EVERY * inner.ops_per_step
    adds_little = len(outer.kernel_names() - inner.kernel_names()) < _OWN_KERNELS
    return (rare or adds_little) if inner.always_has(*LINK_KINDS) else (rare and adds_little)


def _leads_up_to(early: Loop, late: Loop) -> bool:
    """A slow first pass through a model's layers can outweigh the quick loop that follows, but it computes little."""
    comes_first = early.begin[-1] <= late.begin[0]
    return comes_first and early.count < late.count and _DWARFS * early.kernel_ns < late.kernel_ns


def _choose_level(loops: list[Loop]) -> Loop:
    longest = max(loops, key=lambda loop: loop.weight)
    nest = [loop for loop in loops if loop.spans.intersect(longest.spans).length >= _SAME_WORK * longest.total_ns]
    nest.sort(key=lambda loop: -loop.ops_per_step)
    chosen = nest[0]
    for loop in nest[1:]:
        same_level = loop.ops_per_step >= _SHORTEST * chosen.ops_per_step
        if loop.total_ns > chosen.total_ns if same_level else _is_the_step(loop, chosen):
            chosen = loop
    return chosen


def main_loop(sequence: Sequence, free: Array) -> Loop | None:
    """The weightiest loop, of those whose operations are all `free`."""
    taken = np.append(np.where(free, sequence.size, np.arange(sequence.size)), sequence.size)
    free_until = np.minimum.accumulate(taken[::-1])[::-1]
    drafts = []
    for landmark in landmarks(sequence, free):
        if len(first := _starts(sequence, landmark)) >= FEWEST_STEPS:
            drafts.append(_cut(sequence, _from_natural_start(sequence, first), free_until))
    # Comparing the steps' contents takes a pass over all operations, so only the best drafts get that far.
    drafts = [loop for loop in map(_warmed_up, drafts) if loop.weight and loop.is_even]
    levels: dict[tuple[int, int], Loop] = {}
    for draft in sorted(drafts, key=lambda loop: -loop.weight):
        levels.setdefault((draft.ops_per_step, round(4 * math.log2(draft.count))), draft)
    loops = [_warmed_up(_alike_steps(draft)) for draft in list(levels.values())[:_FINALISTS]]
    loops = [loop for loop in loops if loop.weight and not _is_set_up(loop)]
    loops = [loop for loop in loops if not any(_leads_up_to(loop, other) for other in loops)]
    return _choose_level(loops) if loops else None
