"""Choosing the fixes and the few steps that the viewer opens on, so that they show what the report leads with."""

import numpy as np

from traceoverlap.core.intervals import Intervals, between
from traceoverlap.core.trace import Array
from traceoverlap.diagnose.notes import role_of
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.result.totals import busiest
from traceoverlap.result.types import Note, Result
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import idle_spans, where_it_shows
from traceoverlap.whole_run.verdict import leading_note, shown_at_first

_FEW_STEPS, _FEW_SHORT_STEPS = 3, 8
_OPS_AT_A_GLANCE = 100
_ALIKE = 0.03  # stretches that differ by less are as good as each other, and the first is taken


def causes_to_open(result: Result) -> list[str]:
    """The causes and notes whose fixes the verdict speaks of. A picture begins with those."""
    note = leading_note(result)
    return shown_at_first(result) or [change.cause for change in result.changes if note and change.cause == note.id]


def _where_a_note_shows(diagnosis: Diagnosis, note: Note) -> Intervals:
    """The idle time that the note is about, or else its one instance."""
    if reason := next((one for one in Reason if one.id == role_of(note).idle_reason), None):
        return idle_spans(diagnosis, busiest(diagnosis.result.devices).id, reason)
    return between(note.instance.start_ns, note.instance.end_ns) if note.instance else diagnosis.run.spans


def _at_issue(diagnosis: Diagnosis) -> Intervals:
    """Where that shows which the report leads with. In a sound run, all time counts."""
    result = diagnosis.result
    if note := next((one for one in result.notes if role_of(one).risk), None) or leading_note(result):
        return _where_a_note_shows(diagnosis, note)
    causes = [finding.cause for finding in result.findings if finding.cause in causes_to_open(result)]
    return where_it_shows(diagnosis, causes[0]) if causes else diagnosis.run.spans


def steps_to_open(diagnosis: Diagnosis, edges: Array, warm_up: int) -> slice:
    """A few steps in a row that hold a typical instance of what is at issue.

    Each such stretch has an amount of it. The typical amount is the median of those, weighted by themselves. So if the
    fault is a snapshot in every twentieth step, a stretch with a snapshot is typical, though most have none.
    A stretch that holds a pause which the steady part leaves out is not typical.
    """
    count = len(edges) - 1
    few = min(max(_OPS_AT_A_GLANCE * count // diagnosis.study.trace.ops.num_rows, _FEW_STEPS), _FEW_SHORT_STEPS, count)
    earliest = min(warm_up, count - few)
    start, end = edges[:-few][earliest:], edges[few:][earliest:]
    is_unbroken = diagnosis.run.spans.within(start, end) == end - start
    amounts = np.where(is_unbroken, _at_issue(diagnosis).within(start, end) + 1, 0)
    ordered = np.sort(amounts)
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    first = earliest + int(np.argmax(np.abs(amounts - typical) <= _ALIKE * typical))
    return slice(first, first + few)
