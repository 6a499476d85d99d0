"""Which fixes hang on a fact about the data that the trace gives reason to doubt, and the question that decides it.

A fix without a question goes into the plan. One with a question is only an idea, since making it could change the
program's results.
"""

from collections.abc import Callable, Sequence

import numpy as np

from traceoverlap.core.host_work import has_loader
from traceoverlap.core.neighbours import following, pick, previous
from traceoverlap.core.trace import Mask
from traceoverlap.diagnose.certainty import pace_ns
from traceoverlap.diagnose.chunking import splits
from traceoverlap.graph.dataflow import is_bulk, is_kernel
from traceoverlap.graph.program import BLOCKING_COPY, DOWN, OP, PAGEABLE, ROUND_TRIP, SYNC, UP, Program
from traceoverlap.graph.results import mirrored_copies, used_by_the_host
from traceoverlap.measure.run import Run
from traceoverlap.replay.alternatives import MAYBE_DECISIONS
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.host import input_gaps
from traceoverlap.replay.scenario import Scenario
from traceoverlap.result.types import Note

SPLIT = (
    "Does each part of the result need only its own part of the input? A stencil, a sort, a matrix product or an FFT "
    "needs more."
)
MERGE = "Are these pieces of one array, so that fewer, larger ones give the same result?"
UNCHANGED = (
    "Does the host leave these arrays as they are between two kernels? It works there long enough to refill them."
)
INDEPENDENT = "Is each launch independent of the one before? The same arrays go up and come down, which suggests not."
NEW_DATA = (
    "Is each step's input new data? It has the size of the last result, for which the host waits. If it is that "
    "result, keep it on the GPU instead: 'whatif --fix resident'."
)
RESULT_CAN_WAIT = (
    "Can the next kernels start before the host has seen the last download? It now works on each one first, as a test "
    "for convergence does."
)
VALUE_CAN_WAIT = "Can the next kernels start before the host has seen the value that it reads back?"
FIXED = "Can every step have the same shapes? A part of the run keeps compiling kernels for new ones."
JOINED = "Is every download ordered after its kernel? One seems not to be, and the waits that go may be hiding that."
FREE_PACE = "Could the input come sooner? It comes at a fixed pace, as from a camera or a timer."

# For the verdict: what a question asks, where that is not what its fix usually hangs on.
AS_A_CONDITION = {
    UNCHANGED: "the host leaves the arrays as they are between two kernels",
    INDEPENDENT: "each launch is independent of the one before",
    NEW_DATA: "no step's input is the last one's result",
    FIXED: "every step can have the same shapes",
}

_OVERLAPS_STEPS = ("streams", "copy-stream", "buffers", "reorder")
_ENDS_WAITS = ("no-sync", "async")
_FREES_THE_HOST = (*_ENDS_WAITS, "no-launch-blocking", "no-default-stream", "hoist-alloc", "pin")
_MANY = 0.25  # of the waits that a fix ends; the advice can make an exception of fewer


def _count(run: Run, fixes: Sequence[Fix], which: Callable[[Scenario], Mask]) -> int:
    """How many such actions the run has with these fixes."""
    return run.total(lambda study: int(which(study.replayer.apply(fixes)[0]).sum()))


def _downloads_of_trips(program: Program) -> Mask:
    return np.asarray(program.has(ROUND_TRIP) & (program.lane == DOWN))


def _host_works_between_trips(run: Run) -> bool:
    trips = _count(run, (), lambda scenario: _downloads_of_trips(scenario.program))
    used = _count(run, (), lambda scenario: _downloads_of_trips(scenario.program) & used_by_the_host(scenario.program))
    return 2 * used > trips


def _uploads(scenario: Scenario) -> Mask:
    return np.asarray(is_bulk(scenario.program) & (scenario.program.lane == UP))


def _returning_uploads(scenario: Scenario) -> Mask:
    return np.asarray(_uploads(scenario) & scenario.program.has(ROUND_TRIP))


def _uploads_like_the_last_result(scenario: Scenario) -> Mask:
    """The uploads of the chains that send as much as the one before fetched, in its stream, once the host has asked to
    wait for that, or has worked on it. Whoever deals chains over several streams has shown that they are
    independent."""
    program, chain, thread = scenario.program, scenario.flow.thread_chain, scenario.program.thread
    mirrored = mirrored_copies(program, chain)
    result = previous(thread, mirrored & (program.lane == DOWN))
    is_awaited = program.has(BLOCKING_COPY) | (program.has(PAGEABLE) & used_by_the_host(program))
    last_wait = previous(thread, program.has(SYNC) | (is_awaited & (program.lane == DOWN)))
    is_the_latest = result > previous(thread, is_kernel(program))
    follows_it = is_the_latest & (last_wait >= result) & (pick(program.stream, result) == program.stream)
    return np.asarray(mirrored & (program.lane == UP) & follows_it)


def _on_steps(run: Run, planned: Sequence[Fix]) -> str | None:
    """Whether the steps may feed each other, by most of the uploads that the planned fixes leave."""
    uploads = _count(run, planned, _uploads)
    for question, suspect in ((INDEPENDENT, _returning_uploads), (NEW_DATA, _uploads_like_the_last_result)):
        if 2 * _count(run, planned, suspect) > uploads:
            return question
    return None


def _waits_for_results(scenario: Scenario) -> Mask:
    """The waits for a download that the host works on at once, before it goes on without new input."""
    program, thread = scenario.program, scenario.program.thread
    used = used_by_the_host(program)
    if not used.any():
        return used
    next_op, ops = following(thread, program.enqueues == OP), program.enqueues == OP
    input_comes_next = pick(input_gaps(scenario), following(thread, input_gaps(scenario) | (ops & ~used)), False)
    rows = np.flatnonzero(used & ~input_comes_next)
    wait = np.where(program.blocks[rows], rows, following(thread, program.blocks)[rows])
    found = np.zeros(program.size, np.bool_)
    found[wait[(wait >= 0) & (wait < next_op[rows])]] = True
    return found


def _ends_such_waits(run: Run, fix: Fix, others: Sequence[Fix], which: Callable[[Scenario], Mask]) -> bool:
    """Whether many of the waits that a fix ends, once the other fixes are made, are of some kind."""

    def ended(waits: Callable[[Scenario], Mask]) -> int:
        return _count(run, others, waits) - _count(run, [*others, fix], waits)

    such = ended(which)
    return such > 0 and such >= _MANY * ended(lambda scenario: scenario.program.blocks)


def _gains_little_if_values_decide(run: Run, fix: Fix, others: Sequence[Fix]) -> bool:
    if (cautious := run.readings.get(MAYBE_DECISIONS)) is None:
        return False
    gain_ns = run.length(others) - run.length([*others, fix])
    return 2 * (cautious.length(others) - cautious.length([*others, fix])) < gain_ns


def _on_waits(run: Run, fix: Fix, fixes: Sequence[Fix]) -> str | None:
    freeing = [other for other in fixes if other != fix and other.name in ("resident", "pin", *_ENDS_WAITS)]
    if _ends_such_waits(run, fix, freeing, _waits_for_results):
        return RESULT_CAN_WAIT
    if fix.name == "no-sync" and _gains_little_if_values_decide(run, fix, [one for one in fixes if one != fix]):
        return VALUE_CAN_WAIT
    return None


def _shapes_change(run: Run, notes: Sequence[Note]) -> bool:
    """Whether kernels are compiled to the end of the run, or in much of its steps."""
    compiles_in_steps = any(stall.kind == "compile" for note in notes for stall in note.stalls) and bool(run.step_count)
    return compiles_in_steps or any(study.replayer.base.keeps_compiling for study in run.large)


def question_on(run: Run, fix: Fix, fixes: Sequence[Fix], notes: Sequence[Note]) -> str | None:
    """The question to which the answer must be yes, if there is one. `fixes` are all that were found for the run."""
    if fix.name in _FREES_THE_HOST and any(note.id == "unordered-download" for note in notes):
        return JOINED
    if fix.name == "chunk":
        return SPLIT if splits(run.main.replayer.base, fix) else MERGE
    if fix.name == "graph":
        return FIXED if _shapes_change(run, notes) else None
    if fix.name == "input":
        return FREE_PACE if pace_ns(run.main) and not has_loader(run.main.trace) else None
    if fix.name == "resident":
        return UNCHANGED if _host_works_between_trips(run) else None
    if fix.name not in (*_OVERLAPS_STEPS, *_ENDS_WAITS):
        return None
    stays_resident = Fix("resident") in fixes and not _host_works_between_trips(run)
    if question := _on_steps(run, [Fix("resident")] if stays_resident else []):
        return question
    return _on_waits(run, fix, fixes) if fix.name in _ENDS_WAITS else None
