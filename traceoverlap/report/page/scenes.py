"""Every picture that the page's timeline can show, drawn in advance and packed. Its script only chooses among them."""

import base64
import json
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.analysis.timeline import Timeline, length_without, possible_timeline, recorded_timeline
from traceoverlap.analysis.variants import sketch_without, timelines_are_cheap
from traceoverlap.report.drawing import blame
from traceoverlap.report.drawing.bars import MOST_BARS, Painter, Stretch
from traceoverlap.report.drawing.lanes import VIEWS, Lanes, View, sort_into_lanes
from traceoverlap.report.drawing.panels import Panel, frame, legend, legend_groups, run_panel, sketch_panel
from traceoverlap.report.drawing.style import INK, Scale, Spec, cause_colour, literal
from traceoverlap.report.page.windows import CLOSE_UP_BARS, around, close_ups, instances
from traceoverlap.trace import column
from traceoverlap.units import format_time

_HINT = "Zoom in, or press Detail."
_MOST_BYTES = (3_000_000, 6_000_000)  # of packed pictures, after the recorded run and after the replays
_FEW_BARS = 400
_MOST_CLOSE_UPS = 12  # for the recorded run, for the possible one, and for all the others together
_BARS_FOR_ALL_SETS = 60_000
_MANY_STREAMS, _MANY_OPS = 9, 10_000


class _Run(NamedTuple):
    lanes: Mapping[View, Lanes]
    place: int  # 0 for the upper panel, 1 for the lower
    draw: Callable[[Painter], Panel]


def _run(timeline: Timeline, place: int, draw: Callable[[Painter], Panel]) -> _Run:
    return _Run({view: sort_into_lanes(timeline, view) for view in VIEWS}, place, draw)


class Scenes:
    """A run has, for each view, a list of pictures: the whole axis first, then close-ups."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self.diagnosis, self.result = diagnosis, diagnosis.result
        origin_ns, causes = self.result.window.start_ns, [finding.cause for finding in self.result.findings]
        self.sets = [[one for bit, one in enumerate(causes) if mask >> bit & 1] for mask in range(1 << len(causes))]
        longest_ns = max(self.result.wall_ns, self.result.replay_ns if causes else 0)
        self.scale, self.whole = Scale.fitting(longest_ns, origin_ns), Stretch(origin_ns, origin_ns + longest_ns)
        self.packed: list[str] = []
        self.groups: set[str] = set()
        self.lane_counts = {view: [0, 0] for view in VIEWS}

    def _full(self, place: int) -> bool:
        return sum(map(len, self.packed)) > _MOST_BYTES[place]

    def _pack(self, panel: Panel, place: int, view: View, stretch: Stretch) -> Spec:
        self.groups |= legend_groups(panel)
        self.lane_counts[view][place] = max(self.lane_counts[view][place], len(panel.lanes))
        text = json.dumps(panel.placed(place), separators=(",", ":"), allow_nan=False)
        self.packed.append(base64.b64encode(zlib.compress(text.encode())).decode())
        return {"range": self._range(stretch), "picture": len(self.packed) - 1, "aggregated": panel.aggregated}

    def _range(self, stretch: Stretch) -> list[float]:
        return [self.scale.at(stretch.start_ns), self.scale.at(stretch.end_ns)]

    def _pictures(self, run: _Run, whole: Stretch, needed: Sequence[Stretch], wanted: Sequence[Stretch]) -> Spec:
        """Once the page is large, the needed close-ups get fewer bars and the wanted ones are left out."""
        pictures: dict[str, list[Spec]] = {view: [] for view in VIEWS}

        def add(stretch: Stretch) -> None:
            for view, lanes in run.lanes.items():
                panel = run.draw(Painter(lanes, self.scale, stretch, explained=True, replayed=run.place > 0))
                pictures[view].append(self._pack(panel, run.place, view, stretch))

        add(whole)
        for stretch in needed:
            add(stretch._replace(most_bars=_FEW_BARS if self._full(run.place) else CLOSE_UP_BARS))
        for stretch in wanted if pictures["streams"][0]["aggregated"] else ():
            if not self._full(run.place):
                add(stretch)
        return pictures

    def _recorded(self, zooms: Sequence[Stretch]) -> tuple[Spec, list[Stretch]]:
        spans = blame.evidence_spans(self.diagnosis) if self.result.worth_fixing else {}
        title = blame.recorded_title(self.result)

        def draw(painter: Painter) -> Panel:
            panel = run_panel(painter, title, _HINT)
            return blame.with_causes(panel, self.result, spans, self.scale, painter.stretch) if spans else panel

        run = _run(recorded_timeline(self.diagnosis.study), 0, draw)
        stretches = close_ups(run.lanes["streams"], self.whole, _MOST_CLOSE_UPS)
        return self._pictures(run, self.whole, zooms, stretches), stretches

    def _replayed(self, causes: Collection[str], zooms: Sequence[Stretch], above: Sequence[Stretch]) -> Spec:
        """`above` are the recorded run's close-ups, which the possible run matches while it lasts."""
        length_ns = length_without(self.diagnosis, causes)
        title, end_ns = blame.possible_title(self.result, causes, length_ns), self.whole.start_ns + length_ns
        whole = self.whole._replace(end_ns=max(self.whole.end_ns, end_ns))  # a fix alone can do harm

        def with_gains(panel: Panel, stretch: Stretch) -> Panel:
            return blame.with_gains(panel, self.result, causes, length_ns, self.scale, stretch)

        def draw(painter: Painter) -> Panel:
            return with_gains(run_panel(painter, title, _HINT), painter.stretch)

        if len(causes) == len(self.result.findings):
            run = _run(possible_timeline(self.diagnosis), 1, draw)
            own = close_ups(run.lanes["streams"], whole, _MOST_CLOSE_UPS)
            needed, wanted = ([one for one in some if one.start_ns < end_ns] for some in (zooms, [*above[:1], *own]))
            pictures = self._pictures(run, whole, needed, wanted)
        elif timelines_are_cheap(self.diagnosis) and not self._full(1):
            run = _run(possible_timeline(self.diagnosis, causes), 1, draw)
            wanted = close_ups(run.lanes["streams"], whole, _MOST_CLOSE_UPS // (len(self.sets) - 1))
            whole = whole._replace(most_bars=min(MOST_BARS, _BARS_FOR_ALL_SETS // len(self.sets)))
            pictures = self._pictures(run, whole, (), wanted)
        else:
            panel = with_gains(sketch_panel(sketch_without(self.diagnosis, causes), self.scale, title), whole)
            pictures = dict.fromkeys(VIEWS, (self._pack(panel, 1, "engines", whole),))
        gain_ns = self.result.replay_ns - length_ns
        change = f"{format_time(abs(gain_ns))} {'saved' if gain_ns > 0 else 'slower'}"
        change = "no gain" if abs(gain_ns) < self.result.replay_ns / 200 else change
        return {"pictures": pictures, "end": self.scale.at(end_ns), "time": format_time(length_ns), "change": change}

    def _first_view(self) -> View:
        """Streams show little once there are many of them, or once their operations are all summed up."""
        trace = self.diagnosis.study.trace
        crowded = len(np.unique(column(trace.ops, "stream"))) > _MANY_STREAMS or trace.ops.num_rows > _MANY_OPS
        return "engines" if crowded or trace.devices.num_rows > 1 else "streams"

    def document(self) -> Spec:
        """What the script reads. A set of fixes is numbered by one bit for each finding."""
        worst, colours = instances(self.result), {one: cause_colour(rank) for rank, one in enumerate(self.sets[-1])}
        zooms = {name: around(self.diagnosis.study.trace, one, self.whole) for name, one in worst.items()}
        needed = list(dict.fromkeys(zooms.values()))
        recorded, above = self._recorded(needed)
        most_first = self.sets[::-1] if self.result.findings else []
        replays = [self._replayed(causes, needed, above) for causes in most_first][::-1]
        return {
            "view": self._first_view(),
            "originNs": self.scale.origin_ns,
            "unitNs": self.scale.unit_ns,
            "range": self._range(self.whole),
            "worthFixing": self.result.worth_fixing,
            "frames": {
                view: [frame(counts[:panels], self.scale, *self.whole[:2]) for panels in (1, 2)]
                for view, counts in self.lane_counts.items()
            },
            "legend": legend(self.groups),
            "recorded": recorded,
            "replays": replays,
            "worst": {
                name: {
                    "zoom": self._range(zooms[name]),
                    "range": self._range(Stretch(one.start_ns, one.end_ns)),
                    "colour": colours.get(name, INK),
                    "text": f"<b>worst: {literal(one.call)}, {format_time(one.duration_ns)}</b>",
                }
                for name, one in worst.items()
            },
            "pictures": self.packed,
        }
