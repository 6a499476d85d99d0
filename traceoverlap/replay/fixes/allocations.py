"""hoist-alloc: allocations and frees leave the loop."""

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.neighbours import count_earlier, pick
from traceoverlap.core.trace import Mask
from traceoverlap.graph.dataflow import is_kernel
from traceoverlap.graph.infer import number_of
from traceoverlap.graph.infer.blocking_calls import driver_locks
from traceoverlap.graph.program import ALLOC, FREE, OP
from traceoverlap.replay.contention import without_waits
from traceoverlap.replay.fixes.edits import drop
from traceoverlap.replay.scenario import Scenario

_LOOP_BURSTS = 3  # a function that is called at this many points of the work is in a loop


def hoist_alloc(scenario: Scenario) -> Scenario:
    program, removed = scenario.program, loop_allocations(scenario)
    if scenario.contention and removed.any():
        program = without_waits(program, scenario.contention.allocating)
    waited_for_their_lock = (program.inferred == number_of(driver_locks)) & pick(removed, program.follows, False)
    return scenario.with_program(drop(program.edit(waited_for_their_lock, follows=-1), removed))


def loop_allocations(scenario: Scenario) -> Mask:
    """The calls of those allocating and freeing functions that keep coming back between a process's kernels.

    Calls before the first kernel are set-up, except for as many as each later step makes. Calls that stop early and
    are never freed are a pool that is still growing. Moving those would not shorten the program.
    """
    program = scenario.program
    calls: Mask = program.has(ALLOC | FREE)
    if not calls.any():
        return calls
    work = is_kernel(program) if is_kernel(program).any() else program.enqueues == OP
    process_of = pick(scenario.streams.process, program.stream, 0)

    # From here on, arrays have an entry per allocating or freeing call.
    rows = np.flatnonzero(calls)
    process, is_free = process_of[rows], program.has(FREE)[rows]
    work_done, all_work = count_earlier(process_of, work)[rows], np.bincount(process_of, work)[process]
    amid_work = (work_done > 0) & (work_done < all_work)
    name = is_free if scenario.names is None else scenario.names[program.origin[rows]]
    function, _ = number_groups(name, process)
    burst, firsts = number_groups(function, work_done)  # a function's calls with no kernel between them

    bursts = np.bincount(function[firsts])[function]
    bursts_amid_work = np.bincount(function[firsts], amid_work[firsts])[function]
    recurs = bursts_amid_work >= _LOOP_BURSTS - 1
    reaches_second_half = (np.bincount(function, amid_work & (2 * work_done >= all_work)) > 0)[function]
    process_keeps_freeing = (np.bincount(process, is_free & recurs) > 0)[process]
    in_a_loop = recurs & (bursts >= _LOOP_BURSTS) & (reaches_second_half | process_keeps_freeing)

    # Of the bursts before and after all work, the calls nearest to the work belong to the first and the last step.
    calls_per_step = np.bincount(function, amid_work)[function] / np.maximum(bursts_amid_work, 1)
    earlier_in_burst = count_earlier(burst)
    later_in_burst = np.bincount(burst)[burst] - 1 - earlier_in_burst
    next_to_work = np.where(work_done == 0, later_in_burst, earlier_in_burst) < calls_per_step
    # What a loop allocates may be freed in a few batches, as numba does.
    batched_frees = is_free & (work_done > 0) & (np.bincount(process, in_a_loop) > 0)[process]
    # A stretch of a long run may hold just one of the frees that recur in the run.
    recurs_in_the_run = (scenario.weight >= _LOOP_BURSTS) & (np.bincount(process, is_free) > 0)[process]
    calls[rows] = (in_a_loop & (amid_work | next_to_work)) | batched_frees | recurs_in_the_run
    return calls
