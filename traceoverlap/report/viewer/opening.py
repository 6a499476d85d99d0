"""Choosing the few steps that the viewer opens on, so that they show what the report leads with."""

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import where_it_shows
from traceoverlap.whole_run.verdict import leading_note

_FEW_STEPS, _FEW_SHORT_STEPS = 3, 8
_OPS_AT_A_GLANCE = 100
_ALIKE = 0.03  # stretches that differ by less are as good as each other, and the first is taken


def _time_at_issue(diagnosis: Diagnosis, edges: Array) -> Array:
    """Up to each edge, how long the leading finding has shown. Without one, or if a note leads, all time counts."""
    result = diagnosis.result
    planned = {change.cause for change in result.plan}
    causes = [finding.cause for finding in result.findings if finding.cause in planned]
    if not (result.worth_fixing and causes) or leading_note(result):
        return edges
    return where_it_shows(diagnosis, causes[0]).before(edges)


def steps_to_open(diagnosis: Diagnosis, edges: Array, warm_up: int) -> slice:
    """A few steps in a row that hold a typical instance of what is at issue.

    Each such stretch has an amount of it. The typical amount is the median of those, weighted by themselves. So if the
    fault is a snapshot in every twentieth step, a stretch with a snapshot is typical, though most have none.
    """
    count = len(edges) - 1
    few = min(max(_OPS_AT_A_GLANCE * count // diagnosis.study.trace.ops.num_rows, _FEW_STEPS), _FEW_SHORT_STEPS, count)
    earliest, so_far = min(warm_up, count - few), _time_at_issue(diagnosis, edges)
    amounts = (so_far[few:] - so_far[:-few])[earliest:]
    ordered = np.sort(amounts)
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    first = earliest + int(np.argmax(np.abs(amounts - typical) <= _ALIKE * typical))
    return slice(first, first + few)
