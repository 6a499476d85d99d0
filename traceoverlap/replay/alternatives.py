"""Where a trace can be read in two ways: the other reading, to replay beside the chosen one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.trace import Array
from traceoverlap.graph.dataflow import MAYBE_PARAMETERS, DataFlow
from traceoverlap.graph.infer import Inference, copy_gaps, hidden_waits, number_of, threads
from traceoverlap.graph.infer.producers import supplies
from traceoverlap.graph.infer.timing import gaps, spread
from traceoverlap.graph.infer.unnamed_waits import possible_joins, unnamed_stream_waits
from traceoverlap.graph.program import NO_INPUT, NO_WAIT, OP, STAGED, UP, Program, Timing
from traceoverlap.graph.recording import Recording
from traceoverlap.replay.fixes.graphs import pauses_inside_steps
from traceoverlap.replay.scenario import Scenario

MAYBE_DECISIONS = (
    "The small upload after each read-back is taken as new data. If it depends on that value, the wait stays."
)


class Reading(NamedTuple):
    doubt: str  # what the trace leaves open, and which fact would decide it
    scenario: Scenario


def _resting_on(program: Program, *inferences: Inference) -> Array:
    return np.flatnonzero(np.isin(program.inferred, [number_of(inference) for inference in inferences]))


def _input(base: Scenario, timing: Timing) -> Iterator[Reading]:
    for supply in supplies(base.program, timing):
        actions = supply.actions[supply.waited & ~base.program.has(NO_INPUT)[supply.actions]]
        if supply.paced or len(actions) < 2:
            continue
        doubt = (
            "The pauses before the uploads are taken as the host's own work. If they are waits for a loader's workers, "
            "a faster step only waits longer."
            if supply.starved
            else "The input was late a few times, so its loader may barely keep up; then a faster step waits for it."
        )
        yield Reading(doubt, base.with_program(base.program.edit(actions, due=timing.enter[actions])))


def _polls(base: Scenario, timing: Timing) -> Iterator[Reading]:
    actions = _resting_on(base.program, hidden_waits.polls)
    took = timing.leave[actions] - timing.enter[actions]
    if len(actions) and spread(took) < 0.05 * np.median(took):
        yield Reading(
            "The polling is inferred from timing; host work as long as the GPU's would look the same.",
            base.with_program(base.program.edit(actions, wait=NO_WAIT, flags=0, cost=took, tail=0)),
        )


def _feeders(base: Scenario, timing: Timing) -> Iterator[Reading]:
    if len(actions := _resting_on(base.program, threads.feeders)):
        program = base.program.edit(actions, follows=-1)
        yield Reading(
            "A helper thread is taken to wait for room in its queue. If its pauses are work, it sets its own pace.",
            base.with_program(program.edit(actions, gap=gaps(program, timing)[actions])),
        )


def _copy_gaps(base: Scenario) -> Iterator[Reading]:
    program = base.program
    actions = _resting_on(program, copy_gaps.library_staging, copy_gaps.freed_buffers)
    # Nobody works on an array that has just been uploaded, so the pause after that has one reading.
    after_upload = pick(program.lane, previous(program.thread, program.enqueues == OP)[actions]) == UP
    if len(actions := actions[~after_upload | program.has(STAGED)[actions]]):
        yield Reading(
            "A pause beside each large copy is taken to stage or free its buffer. If it is work on the data, pinning "
            "does not remove it.",
            base.with_program(base.program.edit(actions, copy_gap=0)),
        )


def _decisions(base: Scenario) -> Iterator[Reading]:
    cautious = DataFlow(base.program, MAYBE_PARAMETERS)
    if (cautious.decisions != base.flow.decisions).any():
        yield Reading(MAYBE_DECISIONS, replace(base, known_flow=cautious))


def _joins(base: Scenario, recording: Recording) -> Iterator[Reading]:
    if not unnamed_stream_waits(base.program).any():
        return
    joins = possible_joins(recording, base.program.enqueues == OP)
    if len(joins.op):
        yield Reading(
            "Stream waits that held nothing up in the recording may do so after a fix. "
            + recording.trace.profiler.to_name_waits,
            base.with_program(base.program.edit(joins.op, needs=joins.source)),
        )


def _whole_steps(base: Scenario) -> Iterator[Reading]:
    if not (base.makeup and base.makeup.trains):
        return
    if not (pauses_inside_steps(base) & (base.program.gap > base.call_costs.dispatch_ns)).any():
        return
    doubt = (
        "The long pauses inside a step are taken to be PyTorch's, which a capture ends. If they are your own work, "
        "they stay."
        if base.captures_whole_steps
        else "The long pauses inside a step are left in, since a loader runs beside it and may not keep up with less. "
        "If it does, a capture gains more."
    )
    yield Reading(doubt, replace(base, captures_whole_steps=not base.captures_whole_steps))


def other_readings(base: Scenario, recording: Recording) -> list[Reading]:
    timing = recording.timing
    of_pauses = [*_input(base, timing), *_polls(base, timing), *_feeders(base, timing), *_copy_gaps(base)]
    return [*of_pauses, *_decisions(base), *_joins(base, recording), *_whole_steps(base)]
