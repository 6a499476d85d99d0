"""The contents of the lanes for one stretch of time: bars, summaries, overlap, queueing and arrows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import union
from traceoverlap.core.schema import KERNEL_KINDS, LINK_KINDS
from traceoverlap.core.trace import Array, column, labels
from traceoverlap.core.units import format_time
from traceoverlap.report.drawing.hover import describe_host, describe_ops, names_of
from traceoverlap.report.drawing.lanes import Lanes, Layer
from traceoverlap.report.drawing.shapes import ARROW, HEIGHT, QUEUED, band, broken, busy_band, in_style, outline
from traceoverlap.report.drawing.style import LETTERS_ACROSS, LOOKS, OVERLAP, Scale, Spec, Style, marker

_MOST_BARS = 2_500  # each has a description of its own
MOST_OUTLINED = 30_000  # of the shorter rows of one table; more are summed up in bins
_RARE = 100
_MOST_BINS = 625
_FEW_ARROWS, _ARROWS_ACROSS = 12, 40
_ORDINARY_RULES = ("stream-order", "engine")
_NAMED = (Style.KERNEL, Style.COMMUNICATION)
_LEAST_SHARE = 0.06  # a bin with any work in it is drawn at least this high, so that it shows
_DOT_SHARE = 1 / 150  # of the stretch, between two dots


class Stretch(NamedTuple):
    """What to draw. With too many rows in it, the short ones are drawn as outlines, or else summed up in bins."""

    start_ns: int
    end_ns: int

    @property
    def edges(self) -> Array:
        bins = max(min(_MOST_BINS, self.end_ns - self.start_ns), 1)
        return self.start_ns + np.linspace(0, self.end_ns - self.start_ns, bins + 1).astype(np.int64)


@dataclass(frozen=True)
class Painter:
    """`explained` adds why each operation waited, in words and as arrows."""

    lanes: Lanes
    scale: Scale
    stretch: Stretch
    explained: bool
    replayed: bool = False

    def _captions(self, layer: Layer, rows: Array) -> list[str]:
        """The names that fit into their bars."""
        start_ns, end_ns = self.stretch
        seen = np.minimum(layer.end[rows], end_ns) - np.maximum(layer.start[rows], start_ns)
        names = names_of(getattr(self.lanes.timeline.trace, layer.table), rows, 32)
        room = (seen / (end_ns - start_ns) * LETTERS_ACROSS * 1.2).tolist()
        return [name if len(name) < letters else "" for name, letters in zip(names, room, strict=True)]

    def _bars(self, layer: Layer, rows: Array) -> Iterator[Spec]:
        timeline, on_gpu = self.lanes.timeline, layer is self.lanes.ops
        # Memsets go first and so lie lowest: their outlines would blacken a lane of short kernels.
        for style in sorted(np.unique(layer.style[rows]).tolist(), key=lambda one: one != Style.LOCAL):
            mine, look = rows[layer.style[rows] == style], LOOKS[Style(style)]
            bar = {"type": "bar", "orientation": "h", "name": look.name, "legendgroup": look.name, "width": HEIGHT}
            bar |= {"base": self.scale.at(layer.start[mine]).tolist(), "y": layer.lane[mine].tolist()}
            bar |= {"x": ((layer.end[mine] - layer.start[mine]) / self.scale.unit_ns).tolist()}
            bar |= {"marker": marker(look), "hoverinfo": "text"}
            if on_gpu:
                bar |= {"hovertext": describe_ops(timeline, mine, self.explained)}
            else:
                bar |= {"hovertext": describe_host(timeline.trace, getattr(timeline.trace, layer.table), mine)}
            if (not on_gpu or style in _NAMED) and any(captions := self._captions(layer, mine)):
                bar |= {"text": captions, "textposition": "inside", "insidetextanchor": "middle", "textangle": 0}
                bar |= {"textfont": {"color": look.text, "size": 10}}
            yield bar

    def _outlines(self, layer: Layer, rows: Array) -> Iterator[Spec]:
        for lane, style in np.unique(np.column_stack([layer.lane[rows], layer.style[rows]]), axis=0).tolist():
            mine, look = rows[(layer.lane[rows] == lane) & (layer.style[rows] == style)], LOOKS[style]
            if (spans := union(layer.start[mine], layer.end[mine])).length:
                area = outline(spans, lane - HEIGHT / 2, lane + HEIGHT / 2, self.scale, look.fill)
                text = f"<b>{look.name}</b>: one of {len(mine):,} short ones<br>Pass start and end to tell them apart."
                yield in_style(area, style) | {"hoveron": "fills", "hoverinfo": "text", "text": text}

    def _summaries(self, layer: Layer, rows: Array) -> Iterator[Spec]:
        edges = self.stretch.edges
        for lane in np.flatnonzero(np.bincount(layer.lane[rows])).tolist():
            here = rows[layer.lane[rows] == lane]
            groups = {
                Style(int(one)): here[layer.style[here] == one]
                for one in np.flatnonzero(np.bincount(layer.style[here]))
            }
            busy = {style: union(layer.start[mine], layer.end[mine]) for style, mine in groups.items()}
            parts = {style: spans.shares(edges) for style, spans in busy.items()}
            parts = {style: np.where(part > 0, np.maximum(part, _LEAST_SHARE), 0) for style, part in parts.items()}
            whole, below = np.maximum(sum(parts.values()), 1), np.zeros(len(edges) - 1)
            for style, part in parts.items():
                text = f"<b>{LOOKS[style].name}</b>: {len(groups[style]):,} too short to draw"
                text += f"<br>busy for {format_time(busy[style].length)} in all"
                yield busy_band(self.scale.at(edges), lane, below, part / whole, style, text)
                below = below + part / whole

    def _overlap(self, rows: Array) -> Iterator[Spec]:
        ops, (start_ns, end_ns) = self.lanes.ops, self.stretch
        kind, device = (column(self.lanes.timeline.trace.ops, name)[rows] for name in ("kind", "device"))
        start, end = np.clip(ops.start[rows], start_ns, end_ns), np.clip(ops.end[rows], start_ns, end_ns)
        for one, lanes in self.lanes.devices.items():
            kernel, copy = ((device == one) & np.isin(kind, kinds) for kinds in (KERNEL_KINDS, LINK_KINDS))
            both = union(start[kernel], end[kernel]).intersect(union(start[copy], end[copy]))
            top, bottom = lanes.start - 0.5, lanes.stop - 0.5
            named = {"name": "overlap", "legendgroup": "overlap", "zorder": -1}
            if len(both.start) > MOST_OUTLINED:
                share = both.shares(edges := self.stretch.edges)
                yield band(self.scale.at(edges), 0 * share + bottom, bottom - share * len(lanes), OVERLAP) | named
            elif both.length:
                yield outline(both, top, bottom, self.scale, OVERLAP) | named

    def _queued(self, rows: Array) -> Iterator[Spec]:
        """A line under each lane while an operation has been called and not started, with dots at the calls."""
        ops, issued = self.lanes.ops, column(self.lanes.timeline.waits, "issued_ns")
        room = _DOT_SHARE * (self.stretch.end_ns - self.stretch.start_ns)
        named = {"type": "scatter", "name": "queued", "legendgroup": "queued", "hoverinfo": "skip"}
        lines, dots = [np.empty((3, 0))], [np.empty((2, 0))]
        for lane in np.unique(ops.lane[rows]).tolist():
            mine, level = rows[ops.lane[rows] == lane], lane + 0.43
            spans = union(issued[mine], ops.start[mine])
            calls = np.sort(issued[mine][ops.start[mine] - issued[mine] > room])
            calls = calls[np.diff(calls, prepend=-np.inf) > room]
            lines.append(np.stack([*map(self.scale.at, spans), np.full(len(spans.start), level)]))
            dots.append(np.stack([self.scale.at(calls), np.full(len(calls), level)]))
        (left, right, height), (x, y) = np.hstack(lines), np.hstack(dots)
        if len(left):
            yield QUEUED | named | {"mode": "lines", "x": broken(left, right), "y": broken(height, height)}
        if len(x):
            yield QUEUED | named | {"mode": "markers", "x": x.tolist(), "y": y.tolist()}

    def _arrows(self, rows: Array) -> Iterator[Spec]:
        """From blocker to blocked, between lanes. Of many, only those of a recording's unusual rules, spaced out."""
        ops, waits = self.lanes.ops, self.lanes.timeline.waits
        blocker = column(waits, "blocker")
        rows = rows[(blocker[rows] >= 0) & (ops.lane[blocker[rows]] >= 0) & (ops.lane[blocker[rows]] != ops.lane[rows])]
        ordinary = np.isin(labels(waits, "rule"), _ORDINARY_RULES)[column(waits, "rule")[rows]]
        if len(rows) > _FEW_ARROWS:
            rows = rows[~ordinary & (not self.replayed)]
            start_ns, end_ns = self.stretch
            slot = (ops.start[rows] - start_ns) / (end_ns - start_ns) * _ARROWS_ACROSS
            downwards = ops.lane[rows] > ops.lane[blocker[rows]]
            rows = rows[np.unique(2 * np.floor(slot) + downwards, return_index=True)[1]]
        if len(rows):
            source, target = ops.lane[blocker[rows]], ops.lane[rows]
            step = np.sign(target - source) * HEIGHT / 4
            yield ARROW | {
                "type": "scatter",
                "name": "blocker",
                "legendgroup": "blocker",
                "hoverinfo": "skip",
                "x": broken(self.scale.at(ops.end[blocker[rows]]), self.scale.at(ops.start[rows])),
                "y": broken(source + step, target - step),
                "marker": ARROW["marker"] | {"size": [0, 8, 0] * len(rows)},
            }

    def _weight(self, layer: Layer, rows: Array) -> Array:
        """Which rows get a bar of their own: first those of a kind that is rare in its lane, then the longest."""
        kind = layer.lane[rows].astype(np.int64) * len(Style) + layer.style[rows]
        is_rare = np.bincount(kind)[kind] <= _RARE
        return np.asarray(layer.end[rows] - layer.start[rows] + is_rare * (self.stretch.end_ns - self.stretch.start_ns))

    def paint(self) -> tuple[list[Spec], int]:
        """The traces, and how many rows they sum up instead of drawing them."""
        (start_ns, end_ns), layers = self.stretch, self.lanes.layers
        inside = [layer.within(start_ns, end_ns) for layer in layers]
        weights = [self._weight(layer, rows) for layer, rows in zip(layers, inside, strict=True)]
        lightest = -1
        if sum(map(len, inside)) > _MOST_BARS:
            lightest = np.partition(np.concatenate(weights), -_MOST_BARS - 1)[-_MOST_BARS - 1]
        traces, summed = list(self._overlap(inside[-1])), 0
        for layer, rows, weight in zip(layers, inside, weights, strict=True):
            short = rows[weight <= lightest]
            if len(short) > MOST_OUTLINED:
                traces += self._summaries(layer, short)
                summed += len(short)
            else:
                traces += self._outlines(layer, short)
            traces += self._bars(layer, rows[weight > lightest])
        drawn = inside[-1][weights[-1] > lightest]
        traces += self._queued(drawn)
        if self.explained:
            traces += self._arrows(drawn)
        return traces, summed
