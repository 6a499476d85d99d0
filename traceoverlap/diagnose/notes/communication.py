"""NCCL moves data between GPUs with kernels. Such a kernel is *hidden* while other kernels compute beside it, and
*exposed* while it runs alone. Only exposed communication lengthens the run. The note gives the most that hiding all
of it could gain. The real gain is smaller, because some results are needed at once.

**What to do:** start each collective earlier than its result is needed, in a stream of its own, and wait for it only
at the first use. In PyTorch, that is prefetching in FSDP, buckets in DDP, and `async_op=True` for your own calls.

**Take care:** NCCL kernels also wait for the other ranks, and no overlap removes that wait. Analyse all ranks together,
and fix the slowest first. Every replay holds these kernels' durations fixed.
"""

import re

import numpy as np

from traceoverlap.core.frameworks import communicating
from traceoverlap.core.neighbours import pick
from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.notes.clues import NOTICEABLE, WORTH_A_MENTION, Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.measure.devices import Busy, busy_times
from traceoverlap.measure.run import Run
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Note

_IN_GENERAL = "Start each collective early, in a stream of its own, and wait for it only where its result is used."
_IN_PYTORCH = {
    "AllGather|ReduceScatter": "Fetch the next layer's parameters while this one computes: in FSDP, "
    "forward_prefetch=True and backward_prefetch=BackwardPrefetch.BACKWARD_PRE. Cost: memory for one more layer.",
    "AllReduce": "Let the gradients go out during the backward pass: in DDP, lower bucket_cap_mb, and use no_sync() "
    "while you accumulate. Give your own collectives async_op=True, and wait() only where the result is used.",
}
_SEND_LESS = "There is too little compute to hide it behind. Send less, or less often, or give each GPU more work."
_RANKS = "If the time is a wait for a slower rank, overlap does not help: analyse all ranks' traces together."
ROLE = Role(
    cost="hideable_ns",
    headline="Communication runs with no compute beside it for {exposed_share:.0%} of the time. Overlapping it could "
    "make the run at most {most_speedup:.1f}x as fast.",
)


def _if_free_ns(study: Study, fixes: tuple[Fix, ...]) -> int:
    """A stretch's length with some fixes, if its NCCL kernels took no time. The host may then set the pace."""
    scenario, _ = study.replayer.apply(fixes)
    talks = pick(communicating(study.trace), study.recording.op, False)[scenario.program.origin]
    return scenario.with_program(scenario.program.edit(talks, work=0)).replay().length


def _advice(run: Run, gpu: Busy) -> str:
    """For the collective that is exposed the longest."""
    outline = run.divided.outline
    exposed = gpu.exposed_communication.intersect(run.spans).within(outline.start, outline.end)
    by_name = np.bincount(outline.name, exposed, len(outline.names)) * outline.nccl_names
    longest = outline.names[int(by_name.argmax())]
    recipes = _IN_PYTORCH if run.framework == "pytorch" else {}
    recipe = next((text for kinds, text in recipes.items() if re.search(kinds, longest)), _IN_GENERAL)
    return f"{recipe} {_RANKS}"


def find(clues: Clues) -> Note | None:
    run = clues.run
    if not (count := run.total(lambda study: communicating(study.trace).sum())):
        return None
    # The GPU that computes most waits least for the others, so its NCCL time is nearest to that of the transfers.
    gpus = [gpu for gpu in busy_times(run.divided.outline).values() if gpu.communication.intersect(run.spans).length]
    if not gpus:
        return None
    gpu = max(gpus, key=lambda gpu: gpu.compute.intersect(run.spans).length)
    busy_ns, exposed_ns, compute_ns = (
        one.intersect(run.spans).length for one in (gpu.communication, gpu.exposed_communication, gpu.compute)
    )
    hidden_ns = busy_ns - exposed_ns
    if_free_ns = run.total(lambda study: _if_free_ns(study, clues.fixes))
    hideable_ns = max(min(exposed_ns, compute_ns - hidden_ns, clues.possible_ns - if_free_ns), 0)
    where = " on the GPU that computes most" if len(gpus) > 1 else ""
    text = (
        f"{counted(count, 'NCCL kernel')} communicate for {clues.amount(busy_ns)}{where}: "
        f"{format_time(run.per_step(hidden_ns))} hidden behind compute, and {format_time(run.per_step(exposed_ns))} "
        "exposed."
    )
    if hideable_ns:
        text += f" Overlapping could gain at most {clues.amount(hideable_ns)}."
    figures = {
        "count": count,
        "busy_ns": busy_ns,
        "hidden_ns": hidden_ns,
        "exposed_ns": exposed_ns,
        "hideable_ns": hideable_ns,
        "exposed_share": exposed_ns / run.own_wall_ns,
        "most_speedup": run.length(()) / max(run.length(()) - hideable_ns, 1),
    }
    # Where most is hidden, the program overlaps already, and a small rest is not worth the same advice again.
    least_share = NOTICEABLE if hidden_ns > exposed_ns else WORTH_A_MENTION
    advice = None
    if hideable_ns > least_share * run.own_wall_ns:
        advice = _advice(run, gpu)
    elif exposed_ns > compute_ns:
        advice = f"{_SEND_LESS} {_RANKS}"
    return Note("communication", text, figures, advice=advice)
