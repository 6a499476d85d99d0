"""Each chunk costs the host three or more calls, whatever its size. Below some size those calls take longer than the
overlap saves, and streams make the program slower. The note gives the best number of chunks.

**What to do:** use fewer, larger chunks. `whatif --sweep chunk` shows the time for each count.
"""

from traceoverlap.core.units import counted, format_bytes, format_time
from traceoverlap.diagnose.chunking import best_count, fewer_counts, shape_of
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.copies import staged_copies
from traceoverlap.result.types import Note

_STAGED_BYTES = 1 << 19  # larger pageable chunks are slow for being pageable
_WORTH_IT = 0.85


def find(clues: Clues) -> Note | None:
    run, part = clues.run, clues.run.main.replayer
    shape = shape_of(part.base)
    if shape is None or not (counts := fewer_counts(shape)):
        return None
    if shape.bytes > _STAGED_BYTES * shape.chunks and staged_copies(part.base.program).any():
        return None
    best = best_count(part, [], counts)
    # Cutting anew also deals the chunks over streams; only what their size adds to that counts here.
    fewer_ns, as_many_ns = (part.length([Fix("chunk", count)]) for count in (best, shape.chunks))
    if fewer_ns > _WORTH_IT * min(as_many_ns, part.length()):
        return None
    predicted_ns, size, now = run.length([Fix("chunk", best)]), shape.bytes // best, shape.chunks
    if 2 * shape.actions > part.base.program.size:  # no wait ends the batch, so it goes on outside a long run's stretch
        now = round(now * run.stretches[0].weight)
        best = max(1, round(best * run.stretches[0].weight))
    text = (
        f"The {now:,} chunks of {format_bytes(shape.bytes / shape.chunks)} are too small: each has a fixed cost, which "
        f"outweighs the overlap. With no other change, {counted(best, 'chunk')} of {format_bytes(size)} "
        f"would take {format_time(predicted_ns)}; see 'whatif --sweep chunk'."
    )
    return Note("chunks-too-small", text, {"count": now, "best_count": best, "predicted_ns": predicted_ns})
