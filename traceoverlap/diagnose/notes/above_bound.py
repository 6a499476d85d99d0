"""No run is shorter than the time for which its busiest engine works, be that the kernels, the uploads or the
downloads. This bound needs no model. The run is well above it, and the findings and the other notes do not account for
the difference, so the report does not call it healthy. The note says where that time goes: to other engines that take
turns with the busiest one, or to a GPU that idles.

**What to do:** where engines take turns, ask `traceoverlap why` about one of the operations. If it does not need what
it waited for, give it a stream and a buffer of its own. For idle time, see the report's table of reasons and places.

**Take care:** work that really depends on the step before cannot reach the bound.
"""

from traceoverlap.core.intervals import Intervals, between, joined
from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.measure.devices import Busy, busy_times
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.result.types import Idle, Note

_WELL_ABOVE = 0.15  # of the window; causes that lost this much together would be worth fixing
_SLIGHT = 0.01
_FASTER_HOST = "Shorten the host's own work between its calls, or move it to another thread; see 'whatif --fix host=2'."
_ASK_WHY = (
    "Ask 'traceoverlap why' what one of those operations waited for. If it does not need that, give it a stream and a "
    "buffer of its own."
)
_ONE_CHAIN = (
    "If each needs all of the one before, as with one upload, many kernels and one download, they cannot overlap. Then "
    "move less data, or run another job beside this one."
)
ROLE = Role(
    cost="open_ns",
    headline="The run takes {ratio:.1f}x as long as its busiest engine needs, and no finding explains why.",
    unsettles=True,
)


def _engines(gpu: Busy, spans: Intervals) -> dict[str, Intervals]:
    """When each engine of a GPU works, by the name of its work."""
    engines = {
        "kernels": gpu.compute,
        "NCCL kernels": gpu.communication,
        "uploads": gpu.activity.directions["upload"],
        "downloads": gpu.activity.directions["download"],
        "peer copies": gpu.activity.directions["peer"],
        "memsets, migrations and local copies": gpu.without_kernels.without(gpu.activity.copies),
    }
    return {name: busy.intersect(spans) for name, busy in engines.items()}


def _unclaimed_idle(clues: Clues) -> list[Idle]:
    """The idle time that is neither a finding's nor a note's, nor outside the run's work; the largest first."""
    claimed = {Reason.SET_UP.id, Reason.TEAR_DOWN.id, *clues.noted_reasons}
    return [row for row in clues.idle.rows if not row.cause and row.reason not in claimed]


def _turns(clues: Clues, engines: dict[str, Intervals], busiest: str, turns_ns: int) -> tuple[str, str]:
    """The words for the other engines' turns, with their reason if the trace shows one, and the advice."""
    own = engines[busiest]
    apart = {name: busy.without(own) for name, busy in engines.items()}
    least_ns = _SLIGHT * clues.run.own_wall_ns
    names = [name for name, busy in apart.items() if busy.length > least_ns] or ["other operations"]
    listed = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
    words = f"{clues.amount(turns_ns)} in which {listed} take turns with it"
    if clues.limit == "host":
        return f"{words}, because the host issues them too late", _FASTER_HOST
    amid_ns = joined(apart.values()).intersect(between(own.start[0], own.end[-1])).length if own.length else turns_ns
    if 2 * amid_ns < turns_ns:
        return f"{words}, mostly before it starts and after it ends", _ONE_CHAIN
    return words, _ASK_WHY


def find(clues: Clues) -> Note | None:
    run, gpus = clues.run, busy_times(clues.run.divided.outline)
    each_gpu = {number: _engines(gpu, run.spans) for number, gpu in gpus.items()}
    engines = each_gpu[clues.gpu]
    busiest = max(engines, key=lambda name: engines[name].length)
    bound_ns = max(busy.length for one in each_gpu.values() for busy in one.values())

    # What is left above the bound once the fixes are made is idle time, or else the other engines' turns.
    unexplained_ns = run.wall_ns - run.replay_ns
    left_ns = clues.possible_ns + unexplained_ns - bound_ns
    turns_ns = left_ns - sum(row.idle_ns for row in clues.idle.rows if not row.cause)
    turns_ns -= round(sum(note.figures.get("hideable_ns", 0) for note in clues.earlier))
    idle = _unclaimed_idle(clues)
    idle_ns, turns_ns = max(sum(row.idle_ns for row in idle) + min(turns_ns, 0), 0), max(turns_ns, 0)

    # A report that names a loss has a table of its idle time already. It needs this note only for a larger loss.
    noted_ns = max((note.figures.get("idle_ns", 0) for note in clues.earlier), default=0)
    if clues.worth_fixing or noted_ns > NOTICEABLE * run.own_wall_ns:
        host_is_named = clues.limit == "host" and noted_ns > 0
        lost_ns = run.length(()) - clues.possible_ns
        matters = turns_ns > max(lost_ns, _WELL_ABOVE * run.own_wall_ns) and not host_is_named
    else:
        matters = turns_ns + idle_ns > _WELL_ABOVE * run.own_wall_ns
    if not (matters and bound_ns):
        return None

    parts, advice = [], None
    if turns_ns > _SLIGHT * run.own_wall_ns:
        words, advice = _turns(clues, engines, busiest, turns_ns)
        parts.append(words)
    if idle_ns > _SLIGHT * run.own_wall_ns:
        parts.append(f"{clues.amount(idle_ns)} in which the GPU idles, most of all {idle[0].place}")
    text = (
        f"The busiest engine works on {busiest} for {clues.length(engines[busiest].length)}. "
        f"No finding covers {'; nor '.join(parts)}."
    )
    figures = {
        "bound_ns": bound_ns,
        "ratio": run.own_wall_ns / bound_ns,
        "turns_ns": turns_ns,
        # Turns that only begin and end the run are no reason to hold a plan back.
        "open_ns": 0 if clues.worth_fixing and advice == _ONE_CHAIN else turns_ns,
        "unclaimed_idle_ns": idle_ns,
    }
    return Note("above-bound", text, figures, advice=advice if turns_ns > idle_ns else None)
