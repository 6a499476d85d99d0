"""A self-contained page around HTML and figures: one file, which needs no network and may use none."""

from __future__ import annotations

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

from traceoverlap._version import __version__
from traceoverlap.report.drawing.style import Spec
from traceoverlap.report.templates import environment

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def asset(name: str) -> str:
    return files("traceoverlap.report.page").joinpath(name).read_text(encoding="utf-8")


def figure_html(figure: Figure | Spec) -> str:
    """A figure as a piece of a page's body. Its JSON holds no ``<``, so nothing in it can end the element."""
    spec = figure if isinstance(figure, dict) else json.loads(figure.to_json())
    text = json.dumps(spec, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'<div class="figure"><div></div><script type="application/json" class="spec">{text}</script></div>'


def page_shell(title: str, parts: Sequence[str], *, script: str = "") -> str:
    """Return a whole page. The parts are HTML, in which every text is escaped."""
    from plotly.offline import get_plotlyjs

    body = "\n".join(parts)
    plotly = get_plotlyjs() if 'class="figure"' in body else ""
    pieces = {"style": asset("page.css"), "body": body, "plotly": plotly, "script": asset("figures.js") + script}
    return environment().get_template("shell.html").render(pieces, title=title, version=__version__)
