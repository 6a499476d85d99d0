"""Uploads and downloads take turns here: the GPU has one copy engine, or its driver uses only one. Streams can hide
copies behind kernels, but not behind each other, so a run that mostly copies gains little from them.

**What to do:** move less data, or keep it on the GPU. `whatif --fix engines=2` predicts a GPU with two engines; under
Windows or WSL2, add `native-driver`.
"""

import numpy as np

from traceoverlap.core.units import format_time
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.graph.program import DOWN, UP
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Note

_NOTICEABLE = 0.1


def _hideable_ns(study: Study) -> int:
    """The time of the direction that takes less, on the GPU with one engine that has the most of it."""
    program, devices, times = study.seen.program, study.replayer.base.hardware.devices, [0]
    for number in (number for number, device in enumerate(devices) if device.one_engine):
        here = study.seen.streams.device[program.stream] == number
        times.append(min(int(np.sum(program.work, where=here & (program.lane == lane))) for lane in (UP, DOWN)))
    return max(times)


def find(clues: Clues) -> Note | None:
    hideable_ns = clues.run.total(_hideable_ns)
    if hideable_ns <= _NOTICEABLE * clues.run.wall_ns:
        return None
    text = (
        "One copy engine serves both directions here, so uploads and downloads take turns on any number of "
        f"streams. With two engines, up to {format_time(hideable_ns)} of them could run side by side."
    )
    return Note("one-engine", text, {"hideable_ns": hideable_ns})
