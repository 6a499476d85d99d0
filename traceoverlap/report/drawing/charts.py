"""The charts beside the timelines: the waterfall, bandwidth against size, and the chunk sweep."""

import numpy as np

from traceoverlap.core.trace import Array, Trace, column
from traceoverlap.core.units import counted, format_bytes, format_time
from traceoverlap.report.drawing.lanes import op_styles
from traceoverlap.report.drawing.style import (
    GREY,
    LOOKS,
    MUTED,
    RULE,
    Scale,
    Spec,
    Style,
    base_layout,
    cause_colour,
    tint,
)
from traceoverlap.result.types import Result, Sweep

_SYMBOLS = {
    Style.UPLOAD: "triangle-up",
    Style.PAGEABLE_UPLOAD: "triangle-up-open",
    Style.DOWNLOAD: "triangle-down",
    Style.PAGEABLE_DOWNLOAD: "triangle-down-open",
    Style.PEER: "diamond",
}
_CELLS_PER_DOUBLING = 12  # copies that are this alike in size and rate share a point


def _layout(title: str, height: int, xaxis: Spec, yaxis: Spec) -> Spec:
    axis = {"gridcolor": RULE, "zeroline": False, "automargin": True}
    return base_layout(height) | {
        "title": {"text": title, "x": 0, "xref": "container", "pad": {"l": 8}, "font": {"size": 15}},
        "margin": {"l": 60, "r": 24, "t": 48, "b": 48},
        "showlegend": False,
        "xaxis": axis | xaxis,
        "yaxis": axis | yaxis,
    }


def waterfall(result: Result) -> Spec:
    """Its times are those of one step where the window is made of steps, as in the report's text."""
    wall_ns, possible_ns = result.per_step(result.wall_ns), result.per_step(result.possible_ns)
    scale, left_ns = Scale.fitting(wall_ns), wall_ns
    losses = [
        (f"{rank + 1}. {one.cause}", one.lost_ns, cause_colour(rank)) for rank, one in enumerate(result.own_findings)
    ]
    profiler = [("the profiler", result.profiler_ns, MUTED)] if result.profiler_ns else []
    bars = [("recorded", 0, wall_ns, format_time(wall_ns), MUTED)]
    for name, in_window_ns, colour in [*profiler, *losses, ("unexplained", result.unexplained_ns, GREY)]:
        lost_ns = result.per_step(in_window_ns)
        left_ns -= lost_ns
        change = f"{'-' if lost_ns > 0 else '+'}{format_time(abs(lost_ns))}"
        bars.append((name, min(left_ns, left_ns + lost_ns), abs(lost_ns), change, colour))
    bars.append(("possible", 0, possible_ns, format_time(possible_ns), LOOKS[Style.KERNEL].fill))
    names, bases, lengths, texts, colours = map(list, zip(*bars, strict=True))
    trace = {
        "type": "bar",
        "orientation": "h",
        "y": names,
        "base": [scale.at(ns) for ns in bases],
        "x": [scale.at(ns) for ns in lengths],
        "text": texts,
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "marker": {"color": colours},
    }
    longest = scale.at(max(wall_ns, result.per_step(result.replay_ns)))
    xaxis = {"ticksuffix": f" {scale.unit}", "range": [0, 1.25 * longest]}
    yaxis = {"autorange": "reversed", "type": "category", "ticklabelstandoff": 6, "showgrid": False}
    title = "From recorded to possible, a step" if result.step_count else "From recorded to possible"
    return {"data": [trace], "layout": _layout(title, max(110 + 34 * len(bars), 320), xaxis, yaxis)}


def _copies(style: Style, size: Array, took: Array) -> Spec:
    rate, look = size / took, LOOKS[style]
    across, up = (np.rint(np.log2(values) * _CELLS_PER_DOUBLING).astype(np.int64) for values in (size, rate))
    _, first, counts = np.unique(across * 10_000 + up, return_index=True, return_counts=True)
    return {
        "type": "scatter",
        "mode": "markers",
        "name": look.name,
        "x": size[first].tolist(),
        "y": np.round(rate[first], 6).tolist(),
        "marker": {
            "symbol": _SYMBOLS[style],
            "color": look.fill,
            "opacity": 1,
            "line": {"width": 1.5 * look.hatched},
            "size": np.round(np.minimum(8 + 2 * np.log10(counts), 16), 1).tolist(),
        },
        "hoverinfo": "text",
        "hovertext": [
            f"{counted(int(count), look.name, f'x {look.name}')} of about {format_bytes(size[row])}"
            f"<br>{rate[row]:.3g} GB/s"
            for row, count in zip(first, counts, strict=True)
        ],
    }


def bandwidth(trace: Trace, result: Result) -> Spec:
    size, took = column(trace.ops, "bytes"), column(trace.ops, "end_ns") - column(trace.ops, "start_ns")
    style = np.where((size > 0) & (took > 0), op_styles(trace), -1)
    data = [_copies(one, size[rows], took[rows]) for one in _SYMBOLS if (rows := style == one).any()]
    ticks, sizes = [10**power for power in range(13)], [x for one in data for x in one["x"]] or [1]
    xaxis: Spec = {"type": "log", "title": {"text": "size of the copy"}, "tickvals": ticks}
    xaxis |= {"ticktext": [format_bytes(tick).replace(".00 ", " ").replace(".0 ", " ") for tick in ticks]}
    xaxis |= {"range": [float(np.log10(min(sizes))) - 1, float(np.log10(max(sizes))) + 1]}
    layout = _layout("Bandwidth against copy size", 360, xaxis, {"title": {"text": "GB/s"}, "rangemode": "tozero"})
    rates = [one for device in result.devices for one in device.constants if one.name.startswith("pinned-")]
    if not data:
        layout["annotations"] = [{"text": "This window has no copies over the link.", "showarrow": False}]
        layout["annotations"][0] |= {"xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    elif rates:
        best = max(rates, key=lambda rate: (rate.source != "assumed", rate.value))
        line = {"type": "scatter", "mode": "lines", "line": {"color": MUTED, "dash": "dot", "width": 1}}
        line |= {"x": [min(sizes) / 10, max(sizes) * 10], "y": [best.value] * 2, "hoverinfo": "skip"}
        data.append(line | {"name": f"pinned rate ({best.source})"})
    below = {"font": {"size": 11}, "orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    return {"data": data, "layout": layout | {"showlegend": True, "legend": below}}


def chunk_sweep(sweep: Sweep) -> Spec:
    points, colour = sweep.points, LOOKS[Style.UPLOAD].fill
    times = [sweep.per_step(point.predicted_ns) for point in points]
    scale, counts = Scale.fitting(max(times)), [point.count for point in points]
    low, high = ([scale.at(sweep.per_step(point.predicted_range_ns[end])) for point in points] for end in (0, 1))
    marked = {"best": sweep.best_count, "now": sweep.current_count}
    marks = [" and ".join(mark for mark, at in marked.items() if at == count) for count in counts]
    likely = {"type": "scatter", "mode": "none", "fill": "toself", "fillcolor": tint(colour, 0.15), "hoverinfo": "skip"}
    curve = {
        "type": "scatter",
        "mode": "lines+markers+text",
        "x": counts,
        "y": [scale.at(time_ns) for time_ns in times],
        "text": [f"<b>{mark}</b>" if mark else "" for mark in marks],
        "textposition": "top center",
        "cliponaxis": False,
        "line": {"color": colour},
        "marker": {
            "opacity": 1,
            "size": [11 if mark else 7 for mark in marks],
            "color": [cause_colour(0) if mark else colour for mark in marks],
        },
        "hoverinfo": "text",
        "hovertext": [
            f"{counted(point.count, 'chunk')} of {format_bytes(point.chunk_bytes)}<br>{format_time(time_ns)}"
            for point, time_ns in zip(points, times, strict=True)
        ],
    }
    xaxis = {"type": "log", "title": {"text": "chunks"}, "tickvals": counts, "ticktext": [f"{n:,}" for n in counts]}
    title = f"Predicted time{' a step' if sweep.step_count else ''} by number of chunks"
    if sweep.fixes:
        title += f"<br><sup>with {' + '.join(sweep.fixes)}</sup>"
    layout = _layout(title, 320, xaxis, {"ticksuffix": f" {scale.unit}", "rangemode": "tozero"})
    return {"data": [likely | {"x": counts + counts[::-1], "y": low + high[::-1]}, curve], "layout": layout}
