"""The plotly figures: timelines, the waterfall, bandwidth and the chunk sweep."""

from collections.abc import Sequence

from plotly.graph_objects import Figure

from traceoverlap.report.drawing import charts, timelines
from traceoverlap.report.drawing.lanes import View
from traceoverlap.report.drawing.style import Spec
from traceoverlap.report.viewer.opening import causes_to_open
from traceoverlap.result.types import Result, Sweep
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import Timeline
from traceoverlap.whole_run.variants import length_without, possible_timeline


def _figure(spec: Spec) -> Figure:
    return Figure(spec["data"], spec["layout"] | {"template": "none"})


def timeline_figure(
    diagnosis: Diagnosis,
    *,
    view: View = "streams",
    start_ns: int | None = None,
    end_ns: int | None = None,
    labelled: bool = True,
) -> Figure:
    """Draw the recorded run above the possible one, on one time axis, with the lost time coloured by cause.

    `start_ns` and `end_ns`, on the trace's clock, choose a part to draw in more detail. A run with nothing worth
    fixing is drawn once. Without `labelled`, so is any run, and nothing tells why an operation waited.
    """
    part = diagnosis.leading
    causes = causes_to_open(part.result) if labelled else []
    fixed = timelines.Fixed(causes, possible_timeline(part, causes), length_without(part, causes)) if causes else None
    return _figure(timelines.recorded_and_possible(diagnosis, fixed, view, start_ns, end_ns, labelled))


def stacked_timelines_figure(named: Sequence[tuple[str, Timeline]], *, view: View = "streams") -> Figure:
    """Draw runs above each other, under their titles, on one time axis, each from the start of its own window."""
    return _figure(timelines.stacked(named, view))


def waterfall_figure(result: Result) -> Figure:
    """Draw the way from the recorded time to the possible one, cause by cause, for the part that the report is on."""
    return _figure(charts.waterfall(result.steady or result))


def bandwidth_figure(diagnosis: Diagnosis) -> Figure:
    """Draw each copy's rate against its size, with the pinned rate that the replay uses."""
    return _figure(charts.bandwidth(diagnosis.leading.study.trace, diagnosis.leading.result))


def sweep_figure(sweep: Sweep) -> Figure:
    """Draw the predicted time, and its likely range, for each number of chunks."""
    return _figure(charts.chunk_sweep(sweep))
