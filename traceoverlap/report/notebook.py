"""Showing reports in IPython and Jupyter. Only a running IPython loads this module."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import IPython

from traceoverlap.report.cell import html_above, html_below
from traceoverlap.report.document import Report
from traceoverlap.report.viewer.element import viewer_html
from traceoverlap.report.viewer.still import WIDTH, still_picture

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_IPYTHON: Any = IPython  # its functions are only partly annotated
_NO_PICTURE = (
    "[A plotly figure belongs here. If JupyterLab shows this line, install plotly in JupyterLab's own environment, "
    "or set plotly.io.renderers.default = 'notebook'.]"
)


def _publish(bundle: dict[str, Any]) -> None:
    _IPYTHON.display.display(bundle, raw=True)


def timeline_bundle(scenes: dict[str, Any]) -> dict[str, Any]:
    """An untrusted notebook shows the HTML without its script, and other frontends the PNG, so both have the still."""
    png = base64.b64encode(still_picture(scenes)).decode()
    still = f'<img src="data:image/png;base64,{png}" width="{WIDTH}" alt="A still picture of the timeline">'
    viewer = viewer_html(scenes | {"window": 'start="FROM", end="TO"'}, still)
    return {"text/plain": "[A timeline belongs here.]", "text/html": viewer, "image/png": png}


def _bundle(picture: Figure | dict[str, Any]) -> dict[str, Any]:
    if isinstance(picture, dict):
        return timeline_bundle(picture)
    return {"text/plain": _NO_PICTURE, **picture._repr_mimebundle_()}  # as the user's plotly renderer has it


def show_report(report: Report, text: str, draw: Callable[[], Figure | dict[str, Any]] | None) -> None:
    """`draw` gives a plotly figure, or the scenes of a timeline to explore.

    A frontend shows one type of each output, so a picture between two pieces of HTML takes three outputs.
    """
    shell = _IPYTHON.get_ipython()
    if shell is None or "text/html" not in shell.display_formatter.active_types:
        _publish({"text/plain": text})
    elif draw is None:
        _publish({"text/plain": text, "text/html": html_above(report) + html_below(report)})
    else:
        _publish({"text/plain": text, "text/html": html_above(report)})
        _publish(_bundle(draw()))
        _publish({"text/plain": "", "text/html": html_below(report)})
