"""A run as lanes and tracks. A track is the rows of one table that look alike and share a lane in each view.

A lane is known by its place from the top. The places need not be whole numbers, so one can go between two others.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals, between, joined
from traceoverlap.core.trace import Array, column
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.measure.overlap import activity, recorded_spans
from traceoverlap.report.drawing.lanes import VIEWS, Lanes, View, sort_into_lanes
from traceoverlap.report.drawing.style import LOOKS, Spec, Style
from traceoverlap.report.viewer.budget import AROUND_THE_WORK, Bars, loop_bars, phase_bars
from traceoverlap.report.viewer.looks import OVERLAPPING, idle_look
from traceoverlap.result.types import Device, Result
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import Timeline, idle_spans

BUDGET_LANE = -2_000  # above the steps


class Drawn(NamedTuple):
    """Within a track, the rows are in the order of their starts. A row of track -1 is not drawn."""

    start: Array
    end: Array
    track: Array


def _idle_time(whole: Diagnosis, device: int, reason: Reason) -> Intervals:
    """Within the steady part its own books count, because the report's text comes from them."""
    spans = idle_spans(whole, device, reason)
    if whole.steady is None or device not in whole.steady.idle:
        return spans
    steady = whole.steady.result.window
    return joined([spans.without(between(steady.start_ns, steady.end_ns)), idle_spans(whole.steady, device, reason)])


def _idle_label(device: Device, result: Result) -> Spec:
    several, share = len(result.devices) > 1, f"idle {device.idle_ns / result.wall_ns:.0%}"
    most = several and device is max(result.devices, key=lambda one: one.idle_ns)
    name = f"GPU {device.id} {share}" if several else share
    return {"name": f"{name}, most" if most else name, "strong": most}


class Tracks:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._views = {view: sort_into_lanes(timeline, view, most_devices=None) for view in VIEWS}
        self.lanes: dict[View, list[Spec]] = {view: self._named(lanes) for view, lanes in self._views.items()}
        self.specs: list[Spec] = []
        self.strip: list[Spec] = []  # the rows that the overview has under those of the GPUs
        self._added = {table: [Drawn(*np.empty((3, 0), np.int64))] for table in ("marks", "parts")}
        self._drawn = {table: self._sort(table) for table in ("ranges", "calls", "ops")}
        spans = recorded_spans(timeline.trace)
        for device in self._views["streams"].devices:
            own = {view: lanes.devices[device] for view, lanes in self._views.items()}
            first, last = ({view: lanes[end] for view, lanes in own.items()} for end in (0, -1))
            both = activity(spans, device).overlap
            self._mark(both, {"look": OVERLAPPING, "lane": first, "lastLane": last})

    @property
    def tables(self) -> dict[str, Drawn]:
        added = {name: Drawn(*map(np.concatenate, zip(*some, strict=True))) for name, some in self._added.items()}
        return self._drawn | added

    @staticmethod
    def _named(lanes: Lanes) -> list[Spec]:
        tops = {0, *lanes.tops.values()}
        return [{"place": place, "name": name, "ruled": place in tops} for place, name in enumerate(lanes.names)]

    def _sort(self, table: str) -> Drawn:
        layers = [getattr(self._views[view], table) for view in VIEWS]
        first, shape = layers[0], (*(len(self.lanes[view]) for view in VIEWS), len(Style))
        drawn = np.flatnonzero(first.lane >= 0)
        key = np.ravel_multi_index((*(layer.lane[drawn] for layer in layers), first.style[drawn]), shape)
        example = np.full(key.max(initial=-1) + 1, -1)
        example[key] = drawn
        track = np.full(len(first.start), -1, np.int16)
        track[drawn] = len(self.specs) + (np.cumsum(example >= 0) - 1)[key]
        for row in example[example >= 0]:
            lane = {view: int(layer.lane[row]) for view, layer in zip(VIEWS, layers, strict=True)}
            device = int(column(self.timeline.trace.ops, "device")[row]) if table == "ops" else None
            self.specs.append({"table": table, "look": LOOKS[first.style[row]].name, "lane": lane, "device": device})
        return Drawn(first.start, first.end, track)

    def _add(self, table: str, start: Array, end: Array, spec: Spec) -> int:
        """Returns the number of the new track."""
        self._added[table].append(Drawn(start, end, np.full(len(start), len(self.specs))))
        self.specs.append({"table": table} | spec)
        return len(self.specs) - 1

    def _mark(self, spans: Intervals, spec: Spec) -> None:
        if len(spans.start):
            self._add("marks", *spans, spec)

    def _add_part(self, bars: Bars, place: int | None) -> int:
        spec = {"look": bars.look, "lane": dict.fromkeys(VIEWS, place), "caption": bars.caption, "about": bars.about}
        return self._add("parts", bars.start, bars.end, spec)

    def add_budget(self, whole: Diagnosis) -> None:
        """Rows of the overview for the phases and the loops. If the work has several phases, they get a lane too."""
        if phases := [self._add_part(bars, BUDGET_LANE) for bars in phase_bars(whole)]:
            shares = [phase.wall_ns / whole.result.wall_ns for phase in whole.result.phases]
            self.strip.append({"name": "budget", "tracks": phases, "shares": shares})
        for name, turns in loop_bars(whole):
            self.strip.append({"name": name, "tracks": [self._add_part(bars, None) for bars in turns]})
        if sum(phase.kind not in AROUND_THE_WORK for phase in whole.result.phases) > 1:
            for lanes in self.lanes.values():
                lanes.append({"place": BUDGET_LANE, "name": "budget"})

    def add_idle(self, whole: Diagnosis, result: Result) -> None:
        """A lane under each GPU, named for its idle share in `result`."""
        labels = {device.id: _idle_label(device, result) for device in result.devices}
        for device in whole.idle:
            lane = {view: lanes.devices[device].stop - 0.5 for view, lanes in self._views.items()}
            for view, place in lane.items():
                self.lanes[view].append({"place": place} | labels.get(device, {"name": f"GPU {device} idle"}))
            for reason in Reason:
                spec = {"look": idle_look(reason), "lane": lane, "device": device}
                self._mark(_idle_time(whole, device, reason), spec)

    def add_causes(self, spans: Mapping[str, Intervals]) -> None:
        """A lane above the others for each cause, in the order of the findings."""
        for rank, (cause, shown) in enumerate(spans.items()):
            place = rank - len(spans)
            for lanes in self.lanes.values():
                lanes.append({"place": place, "name": f"{rank + 1}. {cause}", "look": cause, "strong": True})
            self._mark(shown, {"look": cause, "lane": dict.fromkeys(VIEWS, place)})
