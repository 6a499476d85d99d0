"""Programs that are not about a loop: where their set-up ends, and how to tell them from those that are."""

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Times
from traceoverlap.structure.landmarks import FEWEST_STEPS
from traceoverlap.structure.sequence import Sequence
from traceoverlap.structure.steps import ALIKE, Steps, outside
from traceoverlap.structure.timing import warm_up_count

_SET_UP_PAUSE = 0.1  # of the work after it; a shorter pause does not set anything apart
_SLIGHT = 0.05  # of all kernel time
_CONVINCING = 8  # steps; fewer can be chance, unless they do much of the work
_COPY_CALL_NS = 100_000  # at most this much of the pause before a copy is the price of making it


def end_of_set_up(sequence: Sequence, end_ns: int) -> int:
    """The first operation after the last long pause that only warm-up precedes: next to no kernel time, but for first
    runs of kernels that come again. Uploads that the kernels may be waiting for stay with them, unless the GPU has
    idled for longer than they took."""
    pause = np.maximum(sequence.issued - sequence.done[:-1], 0)
    long = np.flatnonzero((pause > _SET_UP_PAUSE * (end_ns - sequence.issued)) & (sequence.issued < end_ns))
    took, kernel_ns = sequence.end - sequence.start, sequence.kernel_ns_before
    for place in long[::-1].tolist():
        first_runs = sequence.first_runs[sequence.first_runs < place]
        trial_runs = first_runs[np.isin(sequence.symbol[first_runs], sequence.symbol[place:])]
        trial_ns = took[trial_runs].sum() if pause[place] > end_ns - sequence.issued[place] else 0
        only_warm_up = kernel_ns[place] - trial_ns <= _SLIGHT * kernel_ns[-1]
        copied_ns = took[sequence.copies[sequence.copies < place]].sum()
        keeps_its_input = copied_ns <= _SET_UP_PAUSE * took[place:].sum() or pause[: place + 1].sum() > copied_ns
        if only_warm_up and keeps_its_input and kernel_ns[place] < kernel_ns[-1]:
            return int(place)
    return 0


def _copies_around_ns(steps: Steps) -> int:
    """The time that goes into copies outside a loop and is no set-up, which only uploads before it."""
    sequence, copies = steps.sequence, steps.sequence.copies
    downloads_before = (copies < steps.first[0]) & (sequence.kind[copies] == OpKind.DOWNLOAD)
    around = copies[downloads_before | (copies >= steps.stop[-1])]
    took, advance = sequence.end[around] - sequence.start[around], sequence.done[around + 1] - sequence.done[around]
    return int(np.minimum(advance, took + _COPY_CALL_NS).sum())


def _helpers_go_on_ns(steps: Steps, helpers_ends: Times) -> int:
    """For how long other threads keep issuing operations once the loop has ended or paused."""
    step_ends, next_starts = steps.sequence.done[steps.stop], steps.sequence.issued[steps.first[1:]]
    ends = np.sort(helpers_ends)
    first, stop = np.searchsorted(ends, step_ends, "right"), np.append(np.searchsorted(ends, next_starts), len(ends))
    goes_on = stop - first >= FEWEST_STEPS
    return int((ends[stop[goes_on] - 1] - step_ends[goes_on]).sum())


def _is_inside_one_chain(steps: Steps, others: list[Steps]) -> bool:
    """Whether the loop is only the middle of one upload, kernels and download, whose copies take a good part of it."""
    sequence, copies, wall_ns = steps.sequence, outside(steps.sequence.copies, others), steps.recurring_ns
    earliest, latest = sequence.issued[steps.first[0]] - wall_ns, sequence.done[steps.stop[-1]] + wall_ns
    nearby = copies[(sequence.done[copies + 1] > earliest) & (sequence.issued[copies] < latest)]
    is_fed, is_drained = (nearby < steps.first[0]).any(), (copies >= steps.stop[-1]).any()
    return bool(is_fed and is_drained and (sequence.end[nearby] - sequence.start[nearby]).sum() > wall_ns / 4)


def _is_cut_off(steps: Steps) -> bool:
    """Whether all that follows the loop is the beginning of another step, as where a capture ends in mid-run."""
    symbol = steps.sequence.symbol
    after, last_step = symbol[steps.stop[-1] :], symbol[steps.first[-1] : steps.stop[-1]]
    return 0 < len(after) <= len(last_step) and bool((after == last_step[: len(after)]).mean() >= ALIKE)


def _is_a_stack_of_layers(steps: Steps, others: list[Steps], set_up_ops: int) -> bool:
    """Whether the loop turns once amid kernels that belong to no loop, as a model's layers do in a single pass."""
    kernel_ns = steps.sequence.kernel_ns_before
    before_ns, after_ns = kernel_ns[steps.first[0]] - kernel_ns[set_up_ops], kernel_ns[-1] - kernel_ns[steps.stop[-1]]
    for other in others:
        before_ns -= other.kernel_ns[other.stop <= steps.first[0]].sum()
        after_ns -= other.kernel_ns[other.first >= steps.stop[-1]].sum()
    more_than_a_step = min(before_ns, after_ns) > _SLIGHT * kernel_ns[-1]
    return bool(more_than_a_step and steps.count < 10 * _CONVINCING and not _is_cut_off(steps))


def _is_outweighed(steps: Steps, others: list[Steps]) -> bool:
    """Whether a loop of a few steps is followed by more kernel time, in no loop, than it has after its warm-up."""
    kernel_ns = steps.sequence.kernel_ns_before
    after_ns = kernel_ns[-1] - kernel_ns[max(one.stop[-1] for one in (steps, *others))]
    return bool(steps.count < _CONVINCING and after_ns > steps.kernel_ns[warm_up_count(steps) :].sum())


def is_the_program(main: Steps, others: list[Steps], set_up_ops: int, helpers_ends: Times) -> bool:
    """Whether a run is about its loops. It is not if other kernels take much longer, or if the main loop has no copies
    and is only a part of work that is done once. `helpers_ends` are the ends of the helper threads' operations."""
    sequence, loops = main.sequence, [main, *others]
    in_loops_ns = sum(int(steps.kernel_ns.sum()) for steps in loops)
    loops_ns = sum(steps.recurring_ns for steps in loops) if main.count >= _CONVINCING else in_loops_ns
    if sequence.kernel_ns_before[-1] - in_loops_ns > 2 * loops_ns or _is_outweighed(main, others):
        return False
    if main.how_many(sequence.copies).any():
        return True
    around_ns = max(_copies_around_ns(main), _helpers_go_on_ns(main, helpers_ends))
    copies_matter = not others and around_ns > main.recurring_ns / 2
    return not (copies_matter or _is_inside_one_chain(main, others) or _is_a_stack_of_layers(main, others, set_up_ops))
