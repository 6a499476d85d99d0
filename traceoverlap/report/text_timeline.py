"""The recorded and the possible timeline as rows of characters."""

import numpy as np
from rich.console import Group
from rich.text import Text

from traceoverlap.core.trace import Array
from traceoverlap.core.units import format_time
from traceoverlap.measure.glance import Glance

_COLOURS = {"upload": "blue", "kernels": "green", "download": "yellow", "peer": "magenta"}


def _bar(busy: Array, width: int, shades: str) -> str:
    edges = np.linspace(0, len(busy), width + 1).astype(int)
    share = np.add.reduceat(busy, edges[:-1]) / np.diff(edges)
    return "".join(shades[level] for level in np.digitize(share, [1e-9, 0.35, 0.7]))


def bars(glance: Glance, width: int, unicode: bool) -> Group:
    width, lines = max(width - 30, 10), []
    for title, lanes, length_ns in glance.runs:
        used = max(1, round(width * length_ns / glance.axis_ns))
        for number, (lane, busy) in enumerate(lanes.items()):
            bar = _bar(busy, width, " ░▒█" if unicode else " .=#")[:used]
            line = Text.assemble(
                (f"{'' if number else title:9}", "bold"), (f"{lane:9}", "dim"), "|", (bar, _COLOURS[lane])
            )
            lines.append(line.append("|" if number else f"| {format_time(length_ns)}"))
    if glance.device is not None:
        lines.append(Text(f"{'':18} GPU {glance.device}, which copies most", "dim"))
    return Group(*lines)
