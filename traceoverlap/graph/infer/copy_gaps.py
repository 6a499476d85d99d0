"""Pauses that belong to a copy, and go when its memory is pinned. Only Python's libraries do such things unasked."""

import numpy as np

from traceoverlap.core.frameworks import PYTHON_FRAMEWORKS
from traceoverlap.core.neighbours import following, pick
from traceoverlap.core.trace import Rows, Times
from traceoverlap.graph.infer import thresholds as limit
from traceoverlap.graph.infer.timing import Inferred, edited, nothing, spread
from traceoverlap.graph.program import DOWN, OP, PAGEABLE, STAGED, UP, Program
from traceoverlap.graph.recording import Recording


def _in_proportion(program: Program, copies: Rows, pause: Times, bounds: tuple[float, float]) -> Times:
    """The part of each pause that goes with its copy's bytes, if the pauses keep one proportion to them; else 0."""
    if len(copies) < limit.REPEATS:
        return np.zeros(len(copies), np.int64)
    per_byte = pause / program.bytes[copies]
    usual = float(np.median(per_byte))
    plausible = bounds[0] <= usual <= bounds[1]
    if not plausible or spread(per_byte) > limit.STEADY_SPREAD * usual:
        return np.zeros(len(copies), np.int64)
    return np.minimum(pause, (1 + 2 * limit.STEADY_SPREAD) * usual * program.bytes[copies]).astype(np.int64)


def library_staging(recording: Recording) -> Inferred:
    """In CuPy, pinned uploads that each follow a pause in proportion to their size were staged by CuPy itself."""
    program = recording.program
    if recording.framework != "cupy":
        return nothing(recording)
    pinned_upload = (program.lane == UP) & ~program.has(PAGEABLE)
    copies = np.flatnonzero(pinned_upload & (program.bytes >= limit.OWN_PAGES_BYTES))
    staging = _in_proportion(program, copies, program.gap[copies], limit.STAGING_NS_PER_BYTE)
    copies, staging = copies[staging > 0], staging[staging > 0]
    return edited(recording, copies, copy_gap=staging, flags=program.flags[copies] | STAGED)


def freed_buffers(recording: Recording) -> Inferred:
    """A pageable copy that is as slow as fresh pages are, and is followed by a shorter pause in proportion to its
    size, has a buffer of its own, which that pause frees."""
    program, timing = recording.program, recording.timing
    large = program.has(PAGEABLE) & (program.bytes >= limit.OWN_PAGES_BYTES)
    if recording.framework not in PYTHON_FRAMEWORKS or not large.any():
        return nothing(recording)
    took, next_op = timing.end - timing.start, following(program.thread, program.enqueues == OP)
    freed = np.zeros(program.size, np.int64)
    for lane in (UP, DOWN):
        copies = np.flatnonzero(large & (program.lane == lane) & (next_op >= 0))
        if not len(copies):
            continue
        pause = pick(program.gap - program.copy_gap, next_op[copies])
        has_fresh_pages = np.median(took[copies] / program.bytes[copies]) >= limit.FRESH_NS_PER_BYTE
        pause_is_shorter = np.median(pause / np.maximum(took[copies], 1)) <= 1
        if has_fresh_pages and pause_is_shorter:
            freed[next_op[copies]] = _in_proportion(program, copies, pause, limit.FREEING_NS_PER_BYTE)
    actions = np.flatnonzero(freed)
    return edited(recording, actions, copy_gap=program.copy_gap[actions] + freed[actions])
