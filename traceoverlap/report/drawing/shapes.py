"""Many lines, boxes or bins as a single trace, which a browser draws far faster than as many."""

import numpy as np

from traceoverlap.core.intervals import Intervals
from traceoverlap.core.trace import Array
from traceoverlap.report.drawing.style import GREY, LOOKS, MUTED, Scale, Spec, Style, hatching

HEIGHT = 0.7  # of a bar, in lanes
QUEUED: Spec = {"mode": "lines+markers", "line": {"color": GREY, "width": 1}}
QUEUED["marker"] = {"size": 4, "color": MUTED, "opacity": 1, "line": {"width": 0}}
ARROW: Spec = {"mode": "lines+markers", "line": {"color": MUTED, "width": 1.2}}
ARROW["marker"] = {
    "symbol": "arrow",
    "angleref": "previous",
    "size": 8,
    "color": MUTED,
    "opacity": 1,
    "line": {"width": 0},
}


def broken(*points: Array) -> list[float | None]:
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
        "x": broken(left, right, right, left),
        "y": broken(level * top, level * top, level * bottom, level * bottom),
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


def outline(spans: Intervals, top: float, bottom: float, scale: Scale, colour: str) -> Spec:
    """Thousands of boxes in one line that steps up and down, which takes two points for each."""
    x = scale.at(np.column_stack(spans).ravel())
    return {
        "type": "scatter",
        "mode": "none",
        "line": {"shape": "hv", "simplify": False},
        "fill": "toself",
        "fillcolor": colour,
        "hoverinfo": "skip",
        "x": np.append(x[0], x),
        "y": np.append(bottom, np.tile([top, bottom], len(spans.start))).astype(np.float32),
    }


def in_style(area: Spec, style: Style) -> Spec:
    """An area that is hatched as the bars of this style are, and that their key in the legend hides."""
    look = LOOKS[style]
    return area | {"legendgroup": look.name} | ({"fillpattern": hatching(look)} if look.hatched else {})


def busy_band(x: Array, lane: int, below: Array, share: Array, style: Style, text: str) -> Spec:
    """A lane's bins, each filled to the share of its time that was busy, on top of the share `below`."""
    floor = lane + HEIGHT / 2
    return in_style(band(x, floor - HEIGHT * below, floor - HEIGHT * (below + share), LOOKS[style].fill, text), style)
