"""The GPU stands idle while the host works or waits on something else than the next input: Python code, logging, a
checkpoint, compiling, decoding, MPI or a lock. No stream can overlap work that has not been issued.

**What to do:** find out what runs at the place that the note names, with a CPU profiler or with NVTX ranges. Make that
faster, do it less often, or move it to another thread. `whatif --fix host=2` predicts a host that does its own work
twice as fast.
"""

import numpy as np

from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.graph.infer.blocking_calls import module_loads
from traceoverlap.graph.program import LOADING
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Note

_FASTER = 2.0
_ADVICE = (
    "Find what the host runs there, with a CPU profiler or an NVTX range. Make it faster, do it less often, or move "
    "it to another thread."
)
_COMPILING = (
    "Each stall ends by loading a module, so a library is compiling kernels, probably for a new shape. Keep the "
    "shapes fixed (pad them, or use a static cache), or choose a backend that does not compile."
)
ROLE = Role(idle_reason="host-work", in_a_pause=True)


def _ends_in_loading(clues: Clues) -> bool:
    books = clues.idle.with_most(Reason.HOST_WORK)
    pieces, mine = books.pieces, books.reason == Reason.HOST_WORK
    loads = (books.study.seen.program.has(LOADING) | module_loads(books.study.recording))[pieces.action[mine]]
    return bool(np.sum(pieces.length[mine], where=loads) > pieces.length[mine].sum() / 2)


def find(clues: Clues) -> Note | None:
    run, idle_ns = clues.run, clues.idle.total_ns(Reason.HOST_WORK)
    if idle_ns < NOTICEABLE * run.wall_ns:
        return None
    fix = Fix("host", _FASTER)
    predicted_ns = run.length([fix])
    text = (
        f"The GPU waits for the host's own work for {clues.amount(idle_ns)}, {clues.places(Reason.HOST_WORK)}. "
        f"With a host twice as fast: {clues.length(predicted_ns)}."
    )
    figures = {"idle_ns": idle_ns, "predicted_ns": predicted_ns}
    advice = _COMPILING if _ends_in_loading(clues) else _ADVICE
    return Note("host-stall", text, figures, clues.longest(Reason.HOST_WORK), advice, str(fix))
