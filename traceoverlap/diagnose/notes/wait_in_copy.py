"""A blocking copy first waits for all earlier work in its stream. Its call then seems to be a very slow copy, but most
of that time is the kernel's. The note splits the call into waiting and transfer.

**What to do:** nothing about the copy. Speed up the work that it waits for, or give the host something else to do
meanwhile. To time a copy, synchronize first.
"""

import numpy as np

from traceoverlap.core.schema import TINY_BYTES
from traceoverlap.core.trace import Mask, Rows, Times
from traceoverlap.core.units import format_time
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.graph.program import BLOCKING_COPY, DOWN, PAGEABLE
from traceoverlap.measure.describe import call_name, instance, op_name
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Note

_MOSTLY = 0.6
_NOTICEABLE = 0.05  # of the window


def _blocking_copies(study: Study) -> tuple[Rows, Times, Times, Mask]:
    """Those actions, how long each call took and waited, and whether it mostly waited."""
    seen, program, timing = study.seen, study.seen.program, study.seen.timing
    actions = np.flatnonzero(program.has(PAGEABLE | BLOCKING_COPY) & program.blocks & (program.lane <= DOWN))
    took = timing.leave[actions] - timing.enter[actions]
    waited = np.clip(seen.end_of(seen.blockers.gpu[actions]) - timing.enter[actions], 0, took)
    return actions, took, waited, waited > _MOSTLY * took


def _waited_ns(study: Study) -> int:
    _, _, waited, mostly = _blocking_copies(study)
    return int(waited[mostly].sum())


def find(clues: Clues) -> Note | None:
    study, waited_ns = clues.run.most(_waited_ns)
    if waited_ns <= _NOTICEABLE * clues.run.wall_ns:
        return None
    seen, program, timing = study.seen, study.seen.program, study.seen.timing
    actions, took, waited, mostly = _blocking_copies(study)
    count = clues.run.total(lambda study: _blocking_copies(study)[-1].sum())
    row = np.where(mostly, waited, 0).argmax()
    action, call_ns, wait_ns = int(actions[row]), int(took[row]), int(waited[row])
    transfer_ns, size = max(int(timing.end[action] - timing.start[action]), 1), int(program.bytes[action])
    hardware, device = study.replayer.base.hardware, seen.streams.device[program.stream[action]]
    link = hardware.devices[device].rate[program.lane[action]]
    pinned_ns = int(hardware.pinned_ns(device[None], program.lane[action][None], np.array([size]))[0])
    gain_ns = max(call_ns - wait_ns - pinned_ns, 0) if program.flags[action] & PAGEABLE else 0
    rate = f", at {size / transfer_ns:.1f} GB/s against the link's {link.value:.0f} ({link.source})"
    pinning = f"Pinning would shorten it by {format_time(gain_ns)} at most."
    text = (
        f"{call_name(study, action)} for {op_name(study, action)} seems to take {format_time(call_ns)}, but "
        f"{format_time(wait_ns)} of that is a wait for {op_name(study, seen.blockers.gpu[action])}. "
        f"The transfer takes {format_time(transfer_ns)}{rate if size > TINY_BYTES else ''}. "
        + (pinning if program.flags[action] & PAGEABLE else "It is pinned already.")
        + (f" {count:,} calls are like this." if count > 1 else "")
    )
    figures = {
        "count": count,
        "call_ns": call_ns,
        "wait_ns": wait_ns,
        "transfer_ns": transfer_ns,
        "pin_gain_ns": gain_ns,
        "gb_per_s": size / transfer_ns,
        "link_gb_per_s": link.value,
    }
    return Note("wait-in-copy", text, figures, instance(study, action, call_ns))
