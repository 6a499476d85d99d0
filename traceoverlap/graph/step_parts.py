"""The parts of a PyTorch training step, told apart by the threads that launch them and by the optimizer's kernels."""

from enum import IntEnum

import numpy as np

from traceoverlap.core.frameworks import updating
from traceoverlap.core.neighbours import following, pick, previous
from traceoverlap.core.trace import Array, Mask, column
from traceoverlap.graph.dataflow import DataFlow, is_kernel
from traceoverlap.graph.program import DOWN, OP, SYNC, UP
from traceoverlap.graph.recording import Recording

_MOST_OF_A_STEP, _LITTLE_OF_A_STEP = 0.9, 1 / 3  # of the calls of the program's own thread


class Part(IntEnum):
    """What an action, and the pause before it, belong to."""

    OTHER = 0  # read-backs and logging; and all but the data, in a program that does not train
    DATA = 1
    FORWARD = 2
    BACKWARD = 3
    OPTIMIZER = 4


def _in_backward(recording: Recording, flow: DataFlow) -> Mask:
    """PyTorch hands each backward pass to a thread of its own, which it starts later than the thread that calls it."""
    program, tids = recording.program, column(recording.trace.threads, "tid")
    launching = np.unique(program.thread[is_kernel(program) & (recording.call >= 0)])
    strand_of_thread = np.zeros(len(recording.process), np.int32)
    strand_of_thread[program.thread] = flow.strand
    strand, tid = strand_of_thread[launching], tids[launching]
    later = [thread for thread, one, own in zip(launching, strand, tid, strict=True) if own > tid[strand == one].min()]
    return np.isin(program.thread, later)


def _comes_before(strand: Array, one: Mask, other: Mask) -> Mask:
    """The actions from which their strand reaches `one` before it reaches `other`."""
    either = one | other
    nearest = np.where(either, np.arange(len(strand)), following(strand, either))
    return np.asarray(pick(one, nearest, False))


def parts_of_steps(recording: Recording, flow: DataFlow) -> Array:
    """Per action, a `Part`."""
    program, strand = recording.program, flow.strand
    last_op = previous(program.thread, program.enqueues == OP)
    lane = np.where(program.has(SYNC), pick(program.lane, last_op), program.lane)  # a wait goes with what it is for
    data = (flow.leads_to_input >= 0) & (lane != DOWN) | (lane == UP)
    part = np.where(data, np.int8(Part.DATA), np.int8(Part.OTHER))
    if recording.framework != "pytorch" or not (backward := _in_backward(recording, flow)).any():
        return part
    trains = np.isin(strand, strand[backward])
    works = trains & ~data & ~backward & (lane != DOWN)
    update = pick(updating(recording.trace), recording.op, False) & ~backward
    part[works] = Part.FORWARD
    part[works & _comes_before(strand, update, backward)] = Part.OPTIMIZER
    # An optimizer that takes one tensor at a time has no kernels of its own. It is what comes between the backward
    # pass and the next batch, unless that batch is fetched ahead, after the forward pass. Without batches, it is the
    # little that comes before the loss is read.
    reads = trains & (lane == DOWN)
    for stop, most in ((data, 0.0 if update.any() else _MOST_OF_A_STEP), (data | reads, _LITTLE_OF_A_STEP)):
        after_backward = pick(backward, previous(strand, backward | stop), False)
        between = (part == Part.FORWARD) & ~backward & after_backward & _comes_before(strand, stop, backward)
        if between.sum() < most * works.sum():
            part[between] = Part.OPTIMIZER
    part[backward] = Part.BACKWARD
    return part
