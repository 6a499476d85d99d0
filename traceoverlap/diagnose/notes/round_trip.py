"""The same arrays go up before every kernel and come down after it, inputs included. numba does that with each NumPy
array that is passed to a kernel. Pinning makes such copies faster, but they are not needed at all.

A trace holds no addresses, so the arrays are told by their sizes. One array up and one down is an ordinary pipeline
too, and counts only where numba made the copies itself.

**What to do:** upload once before the loop, pass the device arrays, and download once after it.
`whatif --fix resident` predicts that.

**Take care:** the host must not read or change the arrays between the kernels.
"""

from functools import cache

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.core.units import counted, format_bytes
from traceoverlap.diagnose.cause import gpu_ns
from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.graph.dataflow import is_bulk, is_kernel, per_chain
from traceoverlap.graph.program import BLOCKING_COPY, DOWN, PAGEABLE, UP
from traceoverlap.measure.describe import instance
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.resident import round_trips
from traceoverlap.result.types import Note

_FEW_KERNELS = 2
_ADVICE = {
    "numba": "Pass device arrays to the kernel: cuda.to_device once before the loop, copy_to_host once after it.",
    "": "Keep the arrays on the GPU: upload once before the loop, and download once after it.",
}
ROLE = Role(gains_if="the arrays can stay on the GPU")


def _copies(study: Study) -> Array:
    program = study.seen.program
    if not is_bulk(program).any():
        return np.zeros(0, np.int64)
    chain, bulk = round_trips(study.replayer.base), is_bulk(program)
    up, down = bulk & (program.lane == UP), bulk & (program.lane == DOWN)
    inputs_return = (per_chain(chain, up) >= 2) & (per_chain(chain, down & program.has(PAGEABLE | BLOCKING_COPY)) > 0)
    # numba's own transfers are an async upload and a synchronous download, which nobody would write.
    async_uploads = per_chain(chain, up & program.has(BLOCKING_COPY)) == 0
    blocking_download = per_chain(chain, down & program.has(BLOCKING_COPY) & program.has(PAGEABLE)) > 0
    implicit = async_uploads & blocking_download & (study.framework == "numba")
    simple = per_chain(chain, is_kernel(program)) <= _FEW_KERNELS
    return np.flatnonzero(bulk & (chain >= 0) & simple & (inputs_return | implicit))


def find(clues: Clues) -> Note | None:
    run, copies_of = clues.run, cache(_copies)
    study, copying_ns = run.most(lambda study: gpu_ns(study, copies_of(study)))
    if copying_ns < NOTICEABLE * run.wall_ns:
        return None
    copies, program, count = copies_of(study), study.seen.program, run.total(lambda study: len(copies_of(study)))
    moved = run.total(lambda study: study.seen.program.bytes[copies_of(study)].sum())
    predicted_ns = run.length([Fix("resident")])
    if predicted_ns >= clues.possible_ns:
        return None
    text = (
        f"Arrays of the same sizes go up before every kernel and come down after it: "
        f"{counted(count, 'copy', 'copies')} of {format_bytes(moved)} in all. If the host "
        f"does not use them in between, keeping them on the GPU gives {clues.length(predicted_ns)}, with no other fix. "
        "If a step reads the result of the one before, make no fix that overlaps steps: pinning is the only safe one."
    )
    figures = {"count": count, "predicted_ns": predicted_ns, "further_gain_ns": clues.possible_ns - predicted_ns}
    worst = int(copies[program.work[copies].argmax()])
    advice = _ADVICE.get(study.framework, _ADVICE[""])
    return Note("round-trip", text, figures, instance(study, worst, int(program.work[worst])), advice, "resident")
