"""Which stretches of a long run the page holds in detail."""

import numpy as np

from traceoverlap.analysis.result import Instance, Result
from traceoverlap.report.drawing.bars import Stretch
from traceoverlap.report.drawing.lanes import Lanes
from traceoverlap.trace import Trace, column

CLOSE_UP_BARS = 4_000
_ROWS = 3_600  # that begin in a close-up; the rest is room for those that reach into it
_SAMPLES = 4  # close-ups of a run that is too long to have all of them
_NEIGHBOURS = 4
_MOST_CONTEXT = 100  # on each side of an instance, in its own lengths


def instances(result: Result) -> dict[str, Instance]:
    """What the page can zoom to, by cause or by note."""
    worst = {finding.cause: one.worst for finding in result.findings for one in finding.evidence[:1] if one.worst}
    return worst | {note.id: note.instance for note in result.notes if note.instance}


def around(trace: Trace, instance: Instance, whole: Stretch) -> Stretch:
    """An instance with room on both sides: its own length, or as much as its neighbouring operations take."""
    start, length = column(trace.ops, "start_ns"), max(instance.end_ns - instance.start_ns, 1)
    first, last = np.searchsorted(start, [instance.start_ns, instance.end_ns])
    before = instance.start_ns - int(start[max(first - _NEIGHBOURS, 0)])
    after = int(column(trace.ops, "end_ns")[min(last + _NEIGHBOURS, len(start)) - 1]) - instance.end_ns
    room = min(max(before, after, length), _MOST_CONTEXT * length)
    start_ns = min(max(instance.start_ns - room, whole.start_ns), whole.end_ns - 1)
    return Stretch(start_ns, max(min(instance.end_ns + room, whole.end_ns), start_ns + 1))


def close_ups(lanes: Lanes, whole: Stretch, most: int) -> list[Stretch]:
    """Stretches that overlap by half and cover the run; if that takes too many, a few from its start to its end."""
    starts = np.sort(np.concatenate([layer.start[layer.lane >= 0] for layer in lanes.layers]), kind="stable")
    marks = np.clip(starts[:: _ROWS // 2], whole.start_ns, whole.end_ns).tolist()
    marks = [whole.start_ns, *marks[1:], whole.end_ns]
    found = [Stretch(start, end, CLOSE_UP_BARS) for start, end in zip(marks, marks[2:] or marks[1:], strict=False)]
    found = [stretch for stretch in found if stretch.end_ns > stretch.start_ns]
    if len(found) <= most:
        return found
    return [found[int(place)] for place in np.linspace(0, len(found) - 1, min(most, _SAMPLES))]
