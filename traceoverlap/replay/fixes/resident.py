"""resident: arrays that go up before each kernel and come down after it stay on the GPU."""

import numpy as np

from traceoverlap.core.neighbours import following, pick, previous
from traceoverlap.core.trace import Rows
from traceoverlap.graph.dataflow import is_bulk, is_kernel, opens_chain, per_chain
from traceoverlap.graph.program import ALLOC, DOWN, FREE, OP, SYNC, UP
from traceoverlap.replay.fixes.edits import drop
from traceoverlap.replay.scenario import Scenario

_IN_A_ROW = 3


def round_trips(scenario: Scenario) -> Rows:
    """Per action, its chain if that downloads the same number and size of arrays as it uploaded, like the chains beside
    it; otherwise -1."""
    program = scenario.program
    chain, bulk = scenario.flow.thread_chain, is_bulk(program)
    up, down = bulk & (program.lane == UP), bulk & (program.lane == DOWN)
    size_up, size_down = (np.bincount(chain[one], program.bytes[one], program.size + 1)[chain] for one in (up, down))
    same_arrays = (size_up > 0) & (size_up == size_down) & (per_chain(chain, up) == per_chain(chain, down))
    returns = same_arrays & (per_chain(chain, is_kernel(program)) > 0)
    opens = opens_chain(chain)
    like_previous = returns & (pick(size_up * returns, previous(program.thread, opens), 0) == size_up)
    repeated = opens & (like_previous | pick(like_previous, following(program.thread, opens), False))
    return np.where(pick(repeated, chain, False) & (repeated.sum() >= _IN_A_ROW), chain, -1)


def resident(scenario: Scenario) -> Scenario:
    """Only the first uploads and the last downloads stay. The waits and allocations between go with the copies."""
    program, thread = scenario.program, scenario.program.thread
    chain = round_trips(scenario)
    opens = opens_chain(chain)
    if not opens.any():
        return scenario
    has_earlier, has_later = (pick(beside(thread, opens) >= 0, chain, False) for beside in (previous, following))
    copies = is_bulk(program) & np.where(program.lane == UP, has_earlier, has_later)
    ops = program.enqueues == OP
    beside_a_copy = pick(copies, previous(thread, ops), False) | pick(copies, following(thread, ops), False)
    gone = copies | (beside_a_copy & program.has(SYNC | ALLOC | FREE) & ~scenario.flow.trailing)
    own_time = np.maximum(program.gap[gone] - program.copy_gap[gone] - scenario.call_costs.dispatch_ns, 0)
    return scenario.with_program(drop(program.edit(gone, gap=own_time, copy_gap=0), gone))
