"""The plotly figures: timelines, the waterfall, bandwidth and the chunk sweep."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.analysis.result import Result, Sweep
from traceoverlap.analysis.timeline import Timeline, possible_timeline, recorded_timeline
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import format_instant, format_time
from traceoverlap.report.drawing import blame, charts
from traceoverlap.report.drawing.bars import Painter, Stretch
from traceoverlap.report.drawing.lanes import VIEWS, View, sort_into_lanes
from traceoverlap.report.drawing.panels import Panel, run_panel, stack
from traceoverlap.report.drawing.style import RULE, Scale, Spec, literal

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_SWITCH_PX = 8


def _figure(spec: Spec) -> Figure:
    from plotly.graph_objects import Figure

    return Figure(spec["data"], spec["layout"] | {"template": "none"})


def _switchable(draw: Callable[[View], list[Panel]], first: View, scale: Scale, start_ns: int, end_ns: int) -> Figure:
    """Both views in one figure, with a button for each. The first sets the height."""
    specs = {view: stack(draw(view), scale, start_ns, end_ns, _SWITCH_PX) for view in dict.fromkeys((first, *VIEWS))}
    owners = [view for view, spec in specs.items() for _ in spec["data"]]
    buttons = []
    for view in VIEWS:
        own = {key: part for key, part in specs[view]["layout"].items() if key.startswith(("yaxis", "annot", "shapes"))}
        buttons.append({"label": view, "method": "update", "args": [{"visible": [one == view for one in owners]}, own]})
    menu = {"type": "buttons", "direction": "right", "buttons": buttons, "active": VIEWS.index(first)}
    menu |= {"x": 0, "xanchor": "right", "y": 1, "yanchor": "top", "pad": {"r": 8}, "bordercolor": RULE}
    data = [trace | {"visible": view == first} for view, spec in specs.items() for trace in spec["data"]]
    return _figure({"data": data, "layout": specs[first]["layout"] | {"updatemenus": [menu | {"font": {"size": 11}}]}})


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
    result, window = diagnosis.result, diagnosis.result.window
    blamed = labelled and result.worth_fixing
    last_ns = window.start_ns + max(result.wall_ns, result.possible_ns if blamed else 0)
    stretch = Stretch(
        window.start_ns if start_ns is None else max(start_ns, window.start_ns),
        last_ns if end_ns is None else min(end_ns, last_ns),
    )
    if stretch.end_ns <= stretch.start_ns:
        raise TraceOverlapError(
            f"There is nothing to draw between those times. The window runs from {format_instant(window.start_ns)} "
            f"to {format_instant(window.end_ns)} on the trace's clock."
        )
    scale, recorded = (
        Scale.fitting(stretch.end_ns - window.start_ns, window.start_ns),
        recorded_timeline(diagnosis.study),
    )
    possible, spans = (possible_timeline(diagnosis), blame.evidence_spans(diagnosis)) if blamed else (None, {})
    headline = literal(result.verdict.partition(". ")[0].rstrip("."), 0)
    title = blame.recorded_title(result, format_time(result.wall_ns), labelled).marked_up + f". {headline}." * (
        labelled and not blamed
    )

    def draw(view: View) -> list[Panel]:
        above = run_panel(Painter(sort_into_lanes(recorded, view), scale, stretch, labelled), title)
        if possible is None:
            return [above]
        causes, painter = (
            diagnosis.fixes.keys(),
            Painter(sort_into_lanes(possible, view), scale, stretch, True, replayed=True),
        )
        below = run_panel(painter, blame.possible_title(result, causes, format_time(result.possible_ns)).marked_up)
        return [
            blame.with_causes(above, result, spans, scale, stretch),
            blame.with_gains(below, result, causes, result.possible_ns, scale, stretch),
        ]

    return _switchable(draw, view, scale, stretch.start_ns, stretch.end_ns)


def stacked_timelines_figure(named: Sequence[tuple[str, Timeline]], *, view: View = "streams") -> Figure:
    """Draw runs above each other on one time axis, each from the start of its own window."""
    scale = Scale.fitting(longest_ns := max(one.trace.end_ns - one.trace.start_ns for _, one in named))

    def panel(name: str, timeline: Timeline, view: View) -> Panel:
        start_ns, end_ns = timeline.trace.start_ns, timeline.trace.end_ns
        own, stretch = scale._replace(origin_ns=start_ns), Stretch(start_ns, start_ns + longest_ns)
        title = f"<b>{literal(name)}: {format_time(end_ns - start_ns)}</b>"
        return run_panel(Painter(sort_into_lanes(timeline, view), own, stretch, True), title)

    return _switchable(lambda view: [panel(*one, view) for one in named], view, scale, 0, longest_ns)


def waterfall_figure(result: Result) -> Figure:
    """Draw the way from the recorded time to the possible one, cause by cause."""
    return _figure(charts.waterfall(result))


def bandwidth_figure(diagnosis: Diagnosis) -> Figure:
    """Draw each copy's rate against its size, with the pinned rate that the replay uses."""
    return _figure(charts.bandwidth(diagnosis.study.trace, diagnosis.result))


def sweep_figure(sweep: Sweep) -> Figure:
    """Draw the predicted time, and its likely range, for each number of chunks."""
    return _figure(charts.chunk_sweep(sweep))
