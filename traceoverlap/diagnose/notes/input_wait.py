"""The GPU stands idle before each upload of new data, while the host makes no CUDA call. The host is waiting for a
data loader, or is itself reading, decoding or preparing the data. Streams and pinned memory cannot help: the data is
not there yet. A pause that comes only once, or after more came down than goes up next, is not taken for input, and
neither is one in which the trace shows output, a compiler or a sleep: see `host-stall`.

**What to do:** produce the data sooner. Add loader workers, keep them between epochs (`persistent_workers=True`),
let them work further ahead, or decode on the GPU (DALI, nvJPEG, NVDEC). `whatif --fix input` predicts the run with the
wait hidden, and `input=2` with a wait that is half as long.

**Take care:** if a camera, a timer or a user sets the pace, the wait is by design.
"""

import numpy as np

from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.diagnose.notes.pauses import places_of
from traceoverlap.diagnose.notes.remedies import on_input
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Note

_RARE = 16  # steps per wait; more than the workers of a usual loader, which deliver their batches together
ROLE = Role(idle_reason="input", in_a_pause=True, remedy="With that wait hidden", is_a_step=True)


def _steps_per_wait(clues: Clues) -> float:
    waits = [
        (np.bincount(books.pieces.action[mine], books.pieces.length[mine], 1), weight)
        for books, weight in clues.idle.books
        for mine in [books.reason == Reason.INPUT]
    ]
    long_ns = max(lengths.max() for lengths, _ in waits) / 5
    count = sum(weight * np.count_nonzero(lengths > long_ns) for lengths, weight in waits)
    return clues.run.step_count / count if clues.run.step_count else 1.0


def _rhythm(steps_per_wait: float, step_count: int | None) -> str:
    if steps_per_wait < 1.5:
        return ""
    if round(steps_per_wait) == step_count:
        return " One wait is far longer than any other."
    return f" A long wait comes once in {steps_per_wait:.0f} steps."


def find(clues: Clues) -> Note | None:
    run, idle_ns = clues.run, clues.idle.total_ns(Reason.INPUT)
    if idle_ns < NOTICEABLE * run.own_wall_ns:
        return None
    predicted_ns, every = run.length([Fix("input")]), _steps_per_wait(clues)
    place = places_of(clues, Reason.INPUT)[0]
    unnamed = "sleeps" if place.kind == "sleep" else "makes no CUDA call"
    does = f"is in {place.name}" if place.name else unnamed
    text = (
        f"The GPU waits for input for {clues.amount(idle_ns)}, {clues.places(Reason.INPUT)}: before an upload, the "
        f"host {does}.{_rhythm(every, run.step_count)} With that wait hidden: {clues.length(predicted_ns)}."
    )
    advice = on_input(place.kind, place.name, is_rare=every > _RARE).text
    figures = {"idle_ns": idle_ns, "predicted_ns": predicted_ns}
    return Note("input-wait", text, figures, clues.longest(Reason.INPUT), advice, "input")
