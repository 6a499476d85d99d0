"""resident: arrays that go up before each kernel and come down after it stay on the GPU."""

import numpy as np

from traceoverlap.core.neighbours import following, pick, previous
from traceoverlap.core.trace import Mask
from traceoverlap.graph.program import ALLOC, DOWN, FREE, OP, ROUND_TRIP, SYNC, UP
from traceoverlap.graph.results import like_arrays, mirrored_copies, used_by_the_host
from traceoverlap.replay.fixes.edits import drop
from traceoverlap.replay.scenario import Scenario


def _leave_too_early(scenario: Scenario, up: Mask, down: Mask) -> bool:
    """Whether most of some uploads start before the download whose data they would have to be has ended."""
    chain = scenario.flow.thread_chain
    own_upload = previous(chain, up)
    first_of_its_chain, downloads = up & (own_upload < 0), np.flatnonzero(down & (own_upload >= 0))
    next_upload = following(scenario.program.thread, first_of_its_chain)[own_upload[downloads]]
    downloads, next_upload = downloads[next_upload >= 0], next_upload[next_upload >= 0]
    if not len(downloads):
        return False
    timing = scenario.replay().timing
    return bool(2 * (timing.start[next_upload] < timing.end[downloads]).sum() > len(downloads))


def needless_copies(scenario: Scenario) -> Mask:
    """An array's first upload and last download are needed, and so is a download that the host goes on to read.

    Where no round trip was recognised, whoever asks for this fix knows that the chains' like copies are such trips,
    unless they overlap.
    """
    program = scenario.program
    trips = program.has(ROUND_TRIP)
    if not trips.any():
        trips = mirrored_copies(program, scenario.flow.thread_chain)
    array, up, down = like_arrays(program, trips), trips & (program.lane == UP), trips & (program.lane == DOWN)
    if not program.has(ROUND_TRIP).any() and _leave_too_early(scenario, up, down):
        return np.zeros(program.size, np.bool_)
    came_down_before, goes_up_again = previous(array, down) >= 0, following(array, up) >= 0
    return np.asarray((up & came_down_before) | (down & goes_up_again & ~used_by_the_host(program)))


def resident(scenario: Scenario) -> Scenario:
    """The waits and allocations around the copies go with them."""
    program, thread, copies = scenario.program, scenario.program.thread, needless_copies(scenario)
    if not copies.any():
        return scenario
    ops = program.enqueues == OP
    waits = program.has(SYNC) & pick(copies, previous(thread, ops), False)
    allocations = program.has(ALLOC | FREE) & pick(copies, following(thread, ops), False)
    gone = copies | ((waits | allocations) & ~scenario.flow.trailing)
    own_time = np.maximum(program.gap[gone] - program.copy_gap[gone] - scenario.call_costs.dispatch_ns, 0)
    return scenario.with_program(drop(program.edit(gone, gap=own_time, copy_gap=0), gone))
