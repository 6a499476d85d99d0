"""One run as a panel, and panels stacked on one time axis."""

from collections.abc import Sequence
from typing import NamedTuple

from traceoverlap.core.units import counted, format_time
from traceoverlap.report.drawing.bars import Painter
from traceoverlap.report.drawing.lanes import MOST_DEVICES
from traceoverlap.report.drawing.shapes import ARROW, QUEUED
from traceoverlap.report.drawing.style import LOOKS, MUTED, OVERLAP, RULE, Scale, Spec, base_layout, marker

_TITLE_PX = 50
_LANES_PX, _LEAST_LANE_PX, _MOST_LANE_PX = 460, 18, 32  # for all lanes together, and for one
_MARGIN = {"l": 150, "r": 24, "t": 8, "b": 96, "autoexpand": True}


class Panel(NamedTuple):
    """Lanes count from 0 downwards; what is said about the run goes in lanes above them."""

    lanes: dict[int, str]
    traces: list[Spec]
    annotations: list[Spec]
    shapes: list[Spec]

    def plus(self, other: "Panel") -> "Panel":
        return Panel(
            self.lanes | other.lanes,
            self.traces + other.traces,
            self.annotations + other.annotations,
            self.shapes + other.shapes,
        )

    def placed(self, place: int) -> Spec:
        """The panel as the first, second or later one of a figure."""
        y = f"y{place + 1}" if place else "y"

        def moved(specs: list[Spec]) -> list[Spec]:
            return [spec | {"yref": spec["yref"].replace("y", y)} for spec in specs]

        lanes = sorted(self.lanes)
        return {
            "data": [trace | {"yaxis": y, "showlegend": False} for trace in self.traces],
            "annotations": moved(self.annotations),
            "shapes": moved(self.shapes),
            "axis": {
                "tickvals": lanes,
                "ticktext": [self.lanes[lane] for lane in lanes],
                "range": [lanes[-1] + 0.6, lanes[0] - 0.5],
            },
        }


def _heading(text: str, remark: str = "") -> Panel:
    """A title above a panel, with a remark on the line below."""
    place = {"xref": "paper", "x": 0, "xanchor": "left", "yref": "y domain", "y": 1, "yanchor": "bottom"}
    place |= {"showarrow": False, "align": "left", "borderpad": 0}
    notes = [place | {"text": text, "font": {"size": 15}, "yshift": 18 if remark else 4}]
    if remark:
        notes.append(place | {"text": remark, "font": {"size": 11, "color": MUTED}, "yshift": 2})
    return Panel({}, [], notes, [])


def _dividers(lanes: Sequence[int]) -> list[Spec]:
    """A line above each of these lanes."""
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "yref": "y", "line": {"color": RULE, "width": 1}}
    return [line | {"y0": lane - 0.5, "y1": lane - 0.5, "layer": "below"} for lane in lanes]


def run_panel(painter: Painter, title: str) -> Panel:
    (traces, summed), lanes, remarks = painter.paint(), painter.lanes, []
    if summed:
        edges = painter.stretch.edges
        remarks.append(
            f"Aggregated: {summed:,} short calls, ranges and operations; the height is the busy share of each "
            f"{format_time(edges[1] - edges[0])}. The analysis itself zooms into the detail."
        )
    if (hidden := lanes.timeline.trace.devices.num_rows - MOST_DEVICES) > 0:
        remarks.append(f"{counted(hidden, 'more GPU')} not drawn; choose one with --device.")
    shapes = _dividers([0, *lanes.tops.values(), *(one.start for one in lanes.devices.values())])
    return Panel(dict(enumerate(lanes.names)), traces, [], shapes).plus(_heading(title, " ".join(remarks)))


def _legend(groups: set[str]) -> list[Spec]:
    """Empty traces that stand in the legend for these groups, whichever panels have them."""
    bar = {"type": "bar", "orientation": "h"}
    keys = [(look.name, look.name, bar | {"marker": marker(look)}) for look in LOOKS.values()]
    keys += [
        ("overlap", "copy and kernel overlap", bar | {"marker": {"color": OVERLAP}}),
        ("queued", "from call to start", QUEUED | {"type": "scatter"}),
        ("blocker", "blocker to blocked", ARROW | {"type": "scatter"}),
    ]
    return [
        spec | {"x": [None], "y": [None], "name": name, "legendgroup": group, "showlegend": True, "hoverinfo": "skip"}
        for group, name, spec in keys
        if group in groups
    ]


def _legend_groups(panel: Panel) -> set[str]:
    return {trace.get("legendgroup", "") for trace in panel.traces}


def _axis_name(place: int) -> str:
    return f"yaxis{place + 1}" if place else "yaxis"


def _frame(lane_counts: Sequence[int], scale: Scale, start_ns: int, end_ns: int, top_px: int = 0) -> Spec:
    """The layout around panels of so many lanes each."""
    lane_px = min(max(_LANES_PX // max(sum(lane_counts), 1), _LEAST_LANE_PX), _MOST_LANE_PX)
    inner, margin = sum(lane_counts) * lane_px + len(lane_counts) * _TITLE_PX, _MARGIN | {"t": _MARGIN["t"] + top_px}
    layout = base_layout(inner + margin["t"] + margin["b"]) | {
        "margin": margin,
        "barmode": "overlay",
        "dragmode": "zoom",
        "showlegend": True,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": -48 / inner,
            "yanchor": "top",
            "font": {"size": 11},
            "tracegroupgap": 0,
            "traceorder": "normal",
        },
        "xaxis": {
            "range": [scale.at(start_ns), scale.at(end_ns)],
            "anchor": _axis_name(len(lane_counts) - 1).replace("axis", ""),
            "ticksuffix": f" {scale.unit}",
            "exponentformat": "none",
            "title": {"text": "time from the start of the window", "font": {"size": 11, "color": MUTED}, "standoff": 6},
            "gridcolor": RULE,
            "showgrid": True,
            "zeroline": False,
            "showline": True,
            "linecolor": MUTED,
            "ticks": "outside",
        },
    }
    top = inner
    for place, count in enumerate(lane_counts):
        top -= _TITLE_PX + count * lane_px
        layout[_axis_name(place)] = {
            "domain": [top / inner, (top + count * lane_px) / inner],
            "fixedrange": True,
            "showgrid": False,
            "zeroline": False,
            "automargin": True,
            "ticklabelstandoff": 6,
            "tickfont": {"size": 11},
        }
    return layout


def stack(panels: Sequence[Panel], scale: Scale, start_ns: int, end_ns: int, top_px: int = 0) -> Spec:
    """A whole figure."""
    layout = _frame([len(panel.lanes) for panel in panels], scale, start_ns, end_ns, top_px)
    placed = [panel.placed(place) for place, panel in enumerate(panels)]
    for place, one in enumerate(placed):
        layout[_axis_name(place)] |= one["axis"]
    layout |= {name: [spec for one in placed for spec in one[name]] for name in ("annotations", "shapes")}
    keys = _legend(set().union(*map(_legend_groups, panels)))
    return {"data": [trace for one in placed for trace in one["data"]] + keys, "layout": layout}
