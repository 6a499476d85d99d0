"""Which readings are loops of the program, how they lie inside each other, and whose steps a user would call steps."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from traceoverlap.core.arrays import expand
from traceoverlap.core.outline import Marks
from traceoverlap.core.trace import Rows
from traceoverlap.readers.range_names import PROFILER_STEP
from traceoverlap.structure.landmarks import FEWEST_STEPS, SAME_LEVEL, candidate_starts
from traceoverlap.structure.sequence import Sequence
from traceoverlap.structure.steps import ALIKE, Steps, marked_steps, outside, steps_from

_SLIGHT = 0.03  # of the best score; a loop with less is left out
_MOST_LOOPS = 12
_CLOSE = 0.9  # of a loop's score; another reading of the same work with this much is a rival
_HOLDS_THE_STEP = 0.8  # of its operations; a range that issues fewer is only a part of the step
_PROBES = 2_000  # places at which two readings are compared
_NOTICEABLY = 0.03  # more alike
_MANY_LAYERS = 10
_MUCH_OF_A_LOOP = 1 / 3  # of its steps; a capture with three whole outer steps and two parts of one has over half


@dataclass(eq=False)
class Nest:
    """A loop with the loops in its steps."""

    steps: Steps
    name: str | None = None  # of the user's range that matches the steps
    rival: Steps | None = None  # another way to cut the same work into steps that scores about as well
    inner: list["Nest"] = field(default_factory=list)  # the one with the most kernel time first

    @property
    def kernel_ns(self) -> int:
        return int(self.steps.kernel_ns.sum())

    def with_all_inside(self) -> list["Nest"]:
        return [self, *(one for nest in self.inner for one in nest.with_all_inside())]


def _probes(steps: Steps) -> Rows:
    """Places that are evenly spread over the steps' operations."""
    before = np.append(0, np.cumsum(steps.stop - steps.first))
    nth = np.linspace(0, before[-1] - 1, min(before[-1], _PROBES)).astype(np.int64)
    step = np.searchsorted(before, nth, "right") - 1
    return np.asarray(steps.first[step] + nth - before[step])


def _lies_in(steps: Steps, other: Steps) -> bool:
    return bool(other.holds(_probes(steps)).mean() > 0.5)


def _per_step_of(steps: Steps, other: Steps) -> float:
    """How many steps begin in a step of the other loop, where any do."""
    counts = other.how_many(steps.first)
    return float(counts.sum() / max(np.count_nonzero(counts), 1))


def _same_level(one: Steps, other: Steps) -> bool:
    """Whether two readings cut the same work into about as many steps."""
    overlap = _lies_in(one, other) or _lies_in(other, one)
    return overlap and max(_per_step_of(one, other), _per_step_of(other, one)) < 1 / SAME_LEVEL


def _fills_its_loop(marked: Steps) -> bool:
    """Whether nothing is issued between most ranges, so that their edges are those of the steps."""
    return bool(np.sum(marked.first[1:] == marked.stop[:-1]) >= marked.count // 2)


def is_profiler_step(steps: Steps) -> bool:
    return steps.marks is not None and steps.marks.name == PROFILER_STEP


def _name_of(steps: Steps, marked: Iterable[Steps]) -> str | None:
    """The user's range that comes once a step and issues nearly all of its operations."""
    for one in [steps] if steps.marks else marked:
        if one.marks and _same_level(one, steps) and one.holds(_probes(steps)).mean() >= _HOLDS_THE_STEP:
            return one.marks.name
    return None


def _own_likeness(steps: Steps, inner: list[Steps]) -> float:
    """How alike neighbouring steps are in what they do besides their inner loops, which may turn any number of times.
    Steps that do nothing else are not alike in it."""
    sequence, shares = steps.sequence, []
    for pair in steps.neighbours:
        one, other = (
            np.bincount(sequence.symbol[outside(places, inner)], minlength=sequence.symbol_count) for places in pair
        )
        shares.append(np.minimum(one, other).sum() / max(one.sum(), other.sum(), 1))
    return float(np.mean(shares))


def _is_a_loop(steps: Steps, smaller: list[Steps]) -> bool:
    """A reading is a loop if its steps repeat something that the loops inside them do not account for."""
    inner = [one for one in smaller if _lies_in(one, steps) and not _same_level(one, steps)]
    if not inner:
        return steps.likeness >= ALIKE
    largest = max(inner, key=lambda one: one.op_count)
    most_alike = max((one for one in inner if _same_level(one, largest)), key=lambda one: one.likeness)
    if any(_own_likeness(steps, loops) >= ALIKE for loops in ([largest], [most_alike], inner)):
        return True
    return steps.likeness >= max(ALIKE, most_alike.likeness + _NOTICEABLY)


def _size(steps: Steps) -> float:
    return steps.op_count / steps.count


def _readings(sequence: Sequence, marked: Iterable[Steps]) -> list[Steps]:
    """The landmarks of the best reading would drown those of smaller loops, so the rest is searched again."""
    starts = [*candidate_starts(sequence), *(steps.first for steps in marked)]
    found = [steps for one in starts if (steps := steps_from(sequence, one))]
    if not found:
        return []
    best = max(found, key=lambda steps: steps.score)
    if sequence.kernel_ns_before[-1] - best.kernel_ns.sum() < _SLIGHT**2 * best.kernel_ns.sum():
        return found
    gap, place = expand(np.append(best.first, sequence.size) - np.append(0, best.stop))
    rest = np.append(0, best.stop)[gap] + place
    starts = [rest[one] for one in candidate_starts(sequence.only(rest))]
    return found + [steps for one in starts if (steps := steps_from(sequence, one))]


def _unmarked_loops(readings: list[Steps]) -> list[Steps]:
    """The readings that are loops, the best first. Several may be of one loop."""
    enough = _SLIGHT * max((steps.score for steps in readings), default=0)
    loops: list[Steps] = []
    for steps in sorted(readings, key=_size):
        if steps.score > enough and _is_a_loop(steps, loops):
            loops.append(steps)
    return sorted(loops, key=lambda steps: -steps.score * max(steps.likeness, ALIKE))


def _is_a_rival(steps: Steps, best: Steps) -> bool:
    """Whether a reading scores nearly as well as the best one, and yet cuts steps of another size."""
    fewer, more = sorted(map(_size, (steps, best)))
    return steps.score >= _CLOSE * best.score and fewer < _CLOSE**2 * more


def _distinct_loops(sequence: Sequence, marks: Iterable[Marks]) -> list[Nest]:
    """One reading for each loop: the user's ranges if they make up the whole loop, and otherwise the best."""
    marked = [steps for one in marks if (steps := marked_steps(sequence, one)) and steps.kernel_ns.any()]
    repeated = [steps for steps in marked if steps.count >= FEWEST_STEPS]
    certain = [*filter(is_profiler_step, marked), *filter(_fills_its_loop, repeated)]
    found = _unmarked_loops(_readings(sequence, repeated))
    loops: list[Nest] = []
    for steps in (*certain, *found):
        known = next((nest for nest in loops if _same_level(nest.steps, steps)), None)
        if known is None:
            loops.append(Nest(steps, _name_of(steps, marked)))
        elif not (known.name or known.rival) and _is_a_rival(steps, known.steps):
            known.rival = steps
    return loops[:_MOST_LOOPS]


def nested_loops(sequence: Sequence, marks: Iterable[Marks]) -> list[Nest]:
    """The outermost loops, the one with the best score in it first."""
    outermost: list[Nest] = []
    for nest in sorted(_distinct_loops(sequence, marks), key=lambda nest: _size(nest.steps)):
        nest.inner = [one for one in outermost if _lies_in(one.steps, nest.steps)]
        nest.inner.sort(key=lambda one: -one.kernel_ns)
        outermost = [nest, *(one for one in outermost if one not in nest.inner)]
    return sorted(outermost, key=lambda nest: -max(one.steps.score for one in nest.with_all_inside()))


def _takes_input(nest: Nest, but_in: Iterable[Nest] = ()) -> bool:
    return nest.steps.mostly_have(outside(nest.steps.sequence.uploads, (one.steps for one in but_in)))


def _kinds_of_kernel(nest: Nest, but_in: list[Nest]) -> float:
    sequence = nest.steps.sequence
    others = [one.steps for one in but_in]
    kernels = (outside(places[sequence.is_kernel[places]], others) for places, _ in nest.steps.neighbours)
    return float(np.median([len(np.unique(sequence.symbol[places])) for places in kernels]))


def _stands_for(outer: Nest, inner: Nest) -> bool:
    """Whether the inner loop turns much in outer steps of a size that recurs. Otherwise the one or two large ones
    would be set apart as warm-up or pauses, and most of the work with them."""
    turns = outer.steps.how_many(inner.steps.first)
    third_largest = np.sort(turns)[-FEWEST_STEPS:][0]
    return bool(np.minimum(turns, third_largest).sum() >= _MUCH_OF_A_LOOP * inner.steps.count)


def _are_its_layers(inner: Nest, outer: Nest) -> bool:
    """Whether the inner loop's steps are parts of a step, as layers and a solver's iterations are. Otherwise they are
    the steps, and the outer loop is that of the epochs or the snapshots. The number of steps has no say in this."""
    if 2 * inner.kernel_ns < outer.kernel_ns:
        return True
    if not (outer.name or _stands_for(outer, inner)):
        return False
    inner_takes_input, with_own_input = _takes_input(inner), [inner, *filter(_takes_input, outer.inner)]
    if not inner_takes_input and _takes_input(outer, with_own_input):
        return True
    is_marked_inside = any(one.name for one in inner.with_all_inside())
    if bool(outer.name) != is_marked_inside:
        return bool(outer.name)
    updates = inner.steps.sequence.updates
    accumulates_gradients = outer.steps.mostly_have(updates) and not inner.steps.mostly_have(updates)
    if accumulates_gradients:
        return True
    own_kinds = _kinds_of_kernel(outer, with_own_input)
    if inner_takes_input:
        return 2 * own_kinds >= _kinds_of_kernel(inner, [])
    return own_kinds > 0 or _per_step_of(inner.steps, outer.steps) < _MANY_LAYERS


def the_step(outermost: Nest) -> Nest:
    """The level of a nest whose steps the report counts. No figure but the time per step depends on it."""
    for nest in outermost.with_all_inside():
        if is_profiler_step(nest.steps):
            return nest
    nest = outermost
    while nest.inner and not _are_its_layers(nest.inner[0], nest):
        nest = nest.inner[0]
    return nest
