"""The GPU stands idle while the host works or waits on something else than the next input: Python code, output, a
checkpoint, a test of the last result, compiling, MPI or a lock. No stream can overlap work that has not been issued.
The note lists the costliest places, and names the work where the trace has its stack frames or its range.

**What to do:** write output and checkpoints in the background, and work out a sum or a maximum on the GPU instead of
downloading the array. For other work, find out what runs there, with a CPU profiler or with NVTX ranges. Make that
faster, do it less often, or move it to another thread. `whatif --fix host=2` predicts a host that does its own work
twice as fast.
"""

from traceoverlap.core.units import format_time
from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.diagnose.notes.pauses import Place, places_of
from traceoverlap.diagnose.notes.remedies import on_host_work
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Note, Stall

_FASTER = 2.0
_DOES = {
    "compile": "waits for a kernel to be compiled and loaded",
    "sleep": "sleeps",
    "results": "works on what it has just downloaded",
}
ROLE = Role(idle_reason="host-work", in_a_pause=True)


def _said(clues: Clues, place: Place) -> str:
    run, where = clues.run, place.row.place
    if place.name:
        share = place.took_ns / (run.tree.end_ns - run.tree.start_ns)
        return f"{place.name} {where} takes {format_time(place.took_ns)}, {share:.0%} of the run."
    does = _DOES.get(place.kind, "works")
    if _is_rare(clues, place) and place.pauses > 1 and place.shortest_ns > run.per_step(run.wall_ns):
        return f"The host {does} {where}, in {place.pauses:,} long pauses: {clues.amount(place.took_ns)}."
    return f"The host {does} {where}, for {clues.amount(place.took_ns)}."


def _is_rare(clues: Clues, place: Place) -> bool:
    return 2 * place.pauses < (clues.run.step_count or 0)


def _stall(clues: Clues, place: Place) -> Stall:
    advice = on_host_work(clues.run.framework, place.kind, place.name, is_rare=_is_rare(clues, place))
    row = place.row
    return Stall(place.kind, place.name, row.idle_ns, _said(clues, place), advice.text, advice.snippet, row.line)


def find(clues: Clues) -> Note | None:
    run, idle_ns = clues.run, clues.idle.total_ns(Reason.HOST_WORK)
    if idle_ns < NOTICEABLE * run.own_wall_ns:
        return None
    fix = Fix("host", _FASTER)
    predicted_ns = run.length([fix])
    text = (
        f"The GPU waits for the host's own work for {clues.amount(idle_ns)}, {clues.places(Reason.HOST_WORK)}. "
        f"With a host twice as fast: {clues.length(predicted_ns)}."
    )
    figures = {"idle_ns": idle_ns, "predicted_ns": predicted_ns}
    stalls = tuple(_stall(clues, place) for place in places_of(clues, Reason.HOST_WORK))
    return Note("host-stall", text, figures, clues.longest(Reason.HOST_WORK), stalls[0].advice, str(fix), stalls)
