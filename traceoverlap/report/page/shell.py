"""A self-contained page around HTML and figures: one file, which needs no network and may use none."""

from __future__ import annotations

import json
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

from traceoverlap._version import __version__
from traceoverlap.core.text import printable
from traceoverlap.report.drawing.style import Spec

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"


def escaped(text: object) -> str:
    """Any value as HTML text, or as a quoted attribute's value."""
    return escape(printable(str(text)))


def asset(name: str) -> str:
    return files("traceoverlap.report.page").joinpath(name).read_text(encoding="utf-8")


def figure_html(figure: Figure | Spec) -> str:
    """A figure as a piece of a page's body. Its JSON holds no ``<``, so nothing in it can end the element."""
    spec = figure if isinstance(figure, dict) else json.loads(figure.to_json())
    text = json.dumps(spec, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return f'<div class="figure"><div></div><script type="application/json" class="spec">{text}</script></div>'


def page_shell(title: str, parts: Sequence[str], *, script: str = "") -> str:
    """Return a whole page. The parts are HTML, in which the caller has `escaped` every text."""
    from plotly.offline import get_plotlyjs

    body = "\n".join(parts)
    plotly = get_plotlyjs() if 'class="figure"' in body else ""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{escaped(title)}</title>
<style>{asset("page.css")}</style>
</head>
<body>
<main>
{body}
<noscript>The figures need JavaScript.</noscript>
<footer>traceoverlap {__version__}</footer>
</main>
<script type="text/plain" id="plotly">{plotly}</script>
<script>"use strict";
{asset("figures.js")}{script}</script>
</body>
</html>
"""
