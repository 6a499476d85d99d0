"""The contents of the lanes for one stretch of time: bars, summaries, overlap, queueing and arrows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traceoverlap.intervals import Intervals, union
from traceoverlap.report.drawing.hover import describe_host, describe_ops, names_of
from traceoverlap.report.drawing.lanes import Lanes, Layer
from traceoverlap.report.drawing.style import INK, LOOKS, MUTED, OVERLAP, Scale, Spec, Style, hatching, marker
from traceoverlap.schema import KERNEL_KINDS, LINK_KINDS
from traceoverlap.trace import Array, column, labels
from traceoverlap.units import format_time

MOST_BARS = 2_500
HEIGHT = 0.7  # of a bar, in lanes
QUEUED: Spec = {"mode": "lines+markers", "line": {"color": MUTED, "width": 1}}
QUEUED["marker"] = {"symbol": "line-ns", "size": 5, "line": {"color": MUTED, "width": 1}}
ARROW: Spec = {"mode": "lines+markers", "line": {"color": INK, "width": 1}}
ARROW["marker"] = {"symbol": "arrow", "angleref": "previous", "size": 8, "color": INK}
_BARS_PER_BIN = 4
_MOST_ARROWS = 24
_ORDINARY_RULES = ("stream-order", "engine")
_LABELLED_SHARE = 0.025  # of the stretch; a narrower bar has no room for its name


class Stretch(NamedTuple):
    """What to draw. With more than `most_bars` rows in it, all but the long ones are summed up in bins."""

    start_ns: int
    end_ns: int
    most_bars: int = MOST_BARS

    @property
    def edges(self) -> Array:
        bins = max(min(self.most_bars // _BARS_PER_BIN, self.end_ns - self.start_ns), 1)
        return self.start_ns + np.linspace(0, self.end_ns - self.start_ns, bins + 1).astype(np.int64)


def _broken(*points: Array) -> list[float | None]:
    """The coordinates of many short lines or outlines as one, with a gap after each."""
    return [value for row in np.column_stack(points).tolist() for value in (*row, None)]


def boxes(spans: Intervals, top: float, bottom: float, scale: Scale, colour: str) -> Spec:
    left, right, level = scale.at(spans.start), scale.at(spans.end), np.ones(len(spans.start))
    return {
        "type": "scatter",
        "mode": "none",
        "fill": "toself",
        "fillcolor": colour,
        "hoverinfo": "skip",
        "x": _broken(left, right, right, left),
        "y": _broken(level * top, level * top, level * bottom, level * bottom),
    }


def band(x: Array, lower: Array, upper: Array, colour: str, text: str = "") -> Spec:
    """The area between two step lines, which have a value for each pair of neighbours in `x`."""

    def outline(y: Array) -> tuple[Array, Array]:
        y = np.round(y, 2)
        firsts = np.flatnonzero(np.append(True, y[1:] != y[:-1]))
        return np.repeat(x[np.append(firsts, len(y))], 2)[1:-1], np.repeat(y[firsts], 2)

    (out_x, out_y), (back_x, back_y) = outline(upper), outline(lower)
    return {
        "type": "scatter",
        "mode": "none",
        "fill": "toself",
        "fillcolor": colour,
        "hoveron": "fills",
        "hoverinfo": "text" if text else "skip",
        "text": text,
        "x": np.append(out_x, back_x[::-1]).tolist(),
        "y": np.append(out_y, back_y[::-1]).tolist(),
    }


def busy_band(x: Array, lane: int, below: Array, share: Array, style: Style, text: str) -> Spec:
    """A lane's bins, each filled to the share of its time that was busy, on top of the share `below`."""
    floor, look = lane + HEIGHT / 2, LOOKS[style]
    spec = band(x, floor - HEIGHT * below, floor - HEIGHT * (below + share), look.fill, text)
    return spec | {"legendgroup": look.name} | ({"fillpattern": hatching(look)} if look.hatched else {})


def shares(spans: Intervals, edges: Array) -> Array:
    share: Array = np.diff(spans.before(edges)) / np.maximum(np.diff(edges), 1)
    return share


@dataclass(frozen=True)
class Painter:
    """`explained` adds why each operation waited, in words and as arrows."""

    lanes: Lanes
    scale: Scale
    stretch: Stretch
    explained: bool

    def _bars(self, layer: Layer, rows: Array) -> Iterator[Spec]:
        timeline, length = self.lanes.timeline, self.stretch.end_ns - self.stretch.start_ns
        table = getattr(timeline.trace, layer.table)
        for style in np.unique(layer.style[rows]).tolist():
            mine, look = rows[layer.style[rows] == style], LOOKS[Style(style)]
            took = layer.end[mine] - layer.start[mine]
            named = (took >= _LABELLED_SHARE * length) & (layer.table != "ops" or style == Style.KERNEL)
            yield {
                "type": "bar",
                "orientation": "h",
                "name": look.name,
                "legendgroup": look.name,
                "base": self.scale.at(layer.start[mine]).tolist(),
                "x": (took / self.scale.unit_ns).tolist(),
                "y": layer.lane[mine].tolist(),
                "width": HEIGHT,
                "marker": marker(look),
                "text": [name * wide for name, wide in zip(names_of(table, mine, 32), named.tolist(), strict=True)],
                "textposition": "inside" if named.any() else "none",
                "insidetextanchor": "middle",
                "textangle": 0,
                "textfont": {"color": look.text, "size": 10},
                "hoverinfo": "text",
                "hovertext": describe_ops(timeline, mine, self.explained)
                if layer.table == "ops"
                else describe_host(timeline.trace, table, mine),
            }

    def _summaries(self, layer: Layer, rows: Array) -> Iterator[Spec]:
        edges = self.stretch.edges
        for lane in np.flatnonzero(np.bincount(layer.lane[rows])).tolist():
            here = rows[layer.lane[rows] == lane]
            groups = {
                Style(one): here[layer.style[here] == one] for one in np.flatnonzero(np.bincount(layer.style[here]))
            }
            busy = {style: union(layer.start[mine], layer.end[mine]) for style, mine in groups.items()}
            parts = {style: shares(spans, edges) for style, spans in busy.items()}
            parts = {style: np.where(part > 0, np.maximum(part, 0.06), 0) for style, part in parts.items()}
            whole, below = np.maximum(sum(parts.values()), 1), np.zeros(len(edges) - 1)
            for style, part in parts.items():
                text = f"<b>{LOOKS[style].name}</b>: {len(groups[style]):,} too short to draw"
                text += f"<br>busy for {format_time(busy[style].length)} in all"
                yield busy_band(self.scale.at(edges), lane, below, part / whole, style, text)
                below = below + part / whole

    def _overlap(self, rows: Array) -> Iterator[Spec]:
        ops, (start_ns, end_ns, most) = self.lanes.ops, self.stretch
        kind, device = (column(self.lanes.timeline.trace.ops, name)[rows] for name in ("kind", "device"))
        start, end = np.clip(ops.start[rows], start_ns, end_ns), np.clip(ops.end[rows], start_ns, end_ns)
        for one, lanes in self.lanes.devices.items():
            kernel, copy = ((device == one) & np.isin(kind, kinds) for kinds in (KERNEL_KINDS, LINK_KINDS))
            both = union(start[kernel], end[kernel]).intersect(union(start[copy], end[copy]))
            top, bottom, named = lanes.start - 0.5, lanes.stop - 0.5, {"name": "overlap", "legendgroup": "overlap"}
            if len(both.start) > most // _BARS_PER_BIN and len(rows) > most:
                share = shares(both, edges := self.stretch.edges)
                yield band(self.scale.at(edges), 0 * share + bottom, bottom - share * len(lanes), OVERLAP) | named
            elif both.length:
                yield boxes(both, top, bottom, self.scale, OVERLAP) | named

    def _queued(self, rows: Array) -> Iterator[Spec]:
        """A line under the lane, from each call to the start of its operation."""
        ops, issued = self.lanes.ops, column(self.lanes.timeline.waits, "issued_ns")
        rows = rows[ops.start[rows] - issued[rows] > (self.stretch.end_ns - self.stretch.start_ns) / 1000]
        if len(rows):
            level = ops.lane[rows] + 0.44
            x, y = _broken(self.scale.at(issued[rows]), self.scale.at(ops.start[rows])), _broken(level, level)
            yield QUEUED | {
                "type": "scatter",
                "name": "queued",
                "legendgroup": "queued",
                "x": x,
                "y": y,
                "hoverinfo": "skip",
            }

    def _arrows(self, rows: Array) -> Iterator[Spec]:
        """From blocker to blocked, between lanes. Of too many, those of the unusual rules and the longest waits."""
        ops, waits = self.lanes.ops, self.lanes.timeline.waits
        blocker = column(waits, "blocker")
        rows = rows[(blocker[rows] >= 0) & (ops.lane[blocker[rows]] >= 0) & (ops.lane[blocker[rows]] != ops.lane[rows])]
        ordinary = np.isin(labels(waits, "rule"), _ORDINARY_RULES)[column(waits, "rule")[rows]]
        if len(rows) > _MOST_ARROWS:
            rows = rows[~ordinary]
            rows = rows[np.argsort(column(waits, "issued_ns")[rows] - ops.start[rows], kind="stable")[:_MOST_ARROWS]]
        if len(rows):
            source, target = ops.lane[blocker[rows]], ops.lane[rows]
            step = np.sign(target - source) * HEIGHT / 4
            yield ARROW | {
                "type": "scatter",
                "name": "blocker",
                "legendgroup": "blocker",
                "hoverinfo": "skip",
                "x": _broken(self.scale.at(ops.end[blocker[rows]]), self.scale.at(ops.start[rows])),
                "y": _broken(source + step, target - step),
                "marker": ARROW["marker"] | {"size": [0, 8, 0] * len(rows)},
            }

    def paint(self) -> tuple[list[Spec], int]:
        """The traces, and how many rows they sum up instead of drawing them."""
        (start_ns, end_ns, most), layers = self.stretch, self.lanes.layers
        inside = [layer.within(start_ns, end_ns) for layer in layers]
        took = [layer.end[rows] - layer.start[rows] for layer, rows in zip(layers, inside, strict=True)]
        shortest = -1
        if sum(map(len, inside)) > most:
            edges = self.stretch.edges
            shortest = max(edges[1] - edges[0], np.partition(np.concatenate(took), -most - 1)[-most - 1])
        traces, summed = list(self._overlap(inside[-1])), 0
        for layer, rows, lengths in zip(layers, inside, took, strict=True):
            traces += [*self._summaries(layer, rows[lengths <= shortest]), *self._bars(layer, rows[lengths > shortest])]
            summed += int((lengths <= shortest).sum())
        drawn = inside[-1][took[-1] > shortest]
        traces += self._queued(drawn)
        if self.explained:
            traces += self._arrows(drawn)
        return traces, summed
