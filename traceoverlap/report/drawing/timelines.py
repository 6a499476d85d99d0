"""Runs above each other on one time axis, as the data and layout of a plotly figure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import format_instant
from traceoverlap.report.drawing import blame
from traceoverlap.report.drawing.bars import Painter, Stretch
from traceoverlap.report.drawing.lanes import VIEWS, View, sort_into_lanes
from traceoverlap.report.drawing.panels import Panel, run_panel, stack
from traceoverlap.report.drawing.style import RULE, Scale, Spec, literal
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import Timeline, recorded_timeline, same_places

_SWITCH_PX = 8


class Fixed(NamedTuple):
    """A run with some causes fixed."""

    causes: Sequence[str]
    timeline: Timeline
    length_ns: int  # of the part that the report is about


def _switchable(draw: Callable[[View], list[Panel]], first: View, scale: Scale, start_ns: int, end_ns: int) -> Spec:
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
    return {"data": data, "layout": specs[first]["layout"] | {"updatemenus": [menu | {"font": {"size": 11}}]}}


def _stretch(whole: Diagnosis, possible: Timeline | None, start_ns: int | None, end_ns: int | None) -> Stretch:
    """By default the part of the run that the report is about. Times that are given may lie anywhere in the run."""
    window, part = whole.result.window, whole.leading.result.window
    replay_end_ns = possible.trace.end_ns if possible else part.end_ns
    if start_ns is None and end_ns is None:
        return Stretch(part.start_ns, max(part.end_ns, replay_end_ns))
    last_ns = max(window.end_ns, replay_end_ns)
    stretch = Stretch(
        window.start_ns if start_ns is None else max(start_ns, window.start_ns),
        last_ns if end_ns is None else min(end_ns, last_ns),
    )
    if stretch.end_ns <= stretch.start_ns:
        raise TraceOverlapError(
            f"There is nothing to draw between those times. The window runs from {format_instant(window.start_ns)} "
            f"to {format_instant(window.end_ns)} on the trace's clock."
        )
    return stretch


def _lead_ns(part: Diagnosis, possible: Timeline, at_ns: int) -> int:
    """How much sooner the replay gets to where the recording is at an instant."""
    if at_ns <= part.result.window.start_ns:
        return 0
    return at_ns - int(same_places(part.study, possible, np.array([at_ns]))[0])


def recorded_and_possible(
    whole: Diagnosis,
    fixed: Fixed | None,
    view: View,
    start_ns: int | None,
    end_ns: int | None,
    labelled: bool,
) -> Spec:
    """The recorded run and, if there is a `fixed` one, that below it, with the lost time coloured by cause.

    The causes and the times are those of the report, which leads with the steady part. In a close-up the possible run
    is shifted, so that both begin at the same place in the program.
    """
    possible = fixed.timeline if fixed else None
    part, stretch, origin_ns = whole.leading, _stretch(whole, possible, start_ns, end_ns), whole.result.window.start_ns
    result, scale = part.result, Scale.fitting(stretch.end_ns - origin_ns, origin_ns)
    recorded, spans = recorded_timeline(whole.study), blame.evidence_spans(part) if fixed else {}
    title = blame.recorded_title(part, labelled).marked_up
    if labelled and possible is None:
        headline = result.verdict.partition(". ")[0].rstrip(".")
        title += f". {literal(headline, 0)}."
    lead_ns = _lead_ns(part, possible, stretch.start_ns) if possible else 0
    own_scale = scale._replace(origin_ns=origin_ns - lead_ns)
    own_stretch = Stretch(stretch.start_ns - lead_ns, stretch.end_ns - lead_ns)

    def draw(view: View) -> list[Panel]:
        above = run_panel(Painter(sort_into_lanes(recorded, view), scale, stretch, labelled), title)
        if fixed is None:
            return [above]
        causes, replay, length_ns = fixed
        painter = Painter(sort_into_lanes(replay, view), own_scale, own_stretch, True, replayed=True)
        below = run_panel(painter, blame.possible_title(result, causes, blame.a_step(result, length_ns)).marked_up)
        gains = blame.gains(result, causes, length_ns)
        return [
            blame.with_causes(above, result, spans, scale, stretch),
            blame.with_gains(below, result, gains, replay.trace.end_ns, own_scale, own_stretch),
        ]

    return _switchable(draw, view, scale, stretch.start_ns, stretch.end_ns)


def stacked(named: Sequence[tuple[str, Timeline]], view: View) -> Spec:
    """Each run is given with its title, and counts from the start of its own window."""
    scale = Scale.fitting(longest_ns := max(one.trace.end_ns - one.trace.start_ns for _, one in named))

    def panel(title: str, timeline: Timeline, view: View) -> Panel:
        start_ns = timeline.trace.start_ns
        own, stretch = scale._replace(origin_ns=start_ns), Stretch(start_ns, start_ns + longest_ns)
        return run_panel(Painter(sort_into_lanes(timeline, view), own, stretch, True), f"<b>{literal(title)}</b>")

    return _switchable(lambda view: [panel(*one, view) for one in named], view, scale, 0, longest_ns)
