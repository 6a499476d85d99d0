"""Showing results in IPython and Jupyter. Only a running IPython loads this module."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import IPython

from traceoverlap.report.cell import details_html, findings_html, headline_html, verdict_html
from traceoverlap.results import Analysis, Explanation, Prediction, Sweep

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_IPYTHON: Any = IPython  # its functions are only partly annotated
_NO_PICTURE = (
    "[A plotly figure belongs here. If JupyterLab shows this line, install plotly in JupyterLab's own environment, "
    "or set plotly.io.renderers.default = 'notebook'.]"
)


def _publish(bundle: dict[str, Any]) -> None:
    _IPYTHON.display.display(bundle, raw=True)


def show_parts(text: str, above: str, draw: Callable[[], Figure] | None, below: str) -> None:
    """A frontend shows one type of each output, so a picture between two pieces of HTML takes three outputs."""
    shell = _IPYTHON.get_ipython()
    if shell is None or "text/html" not in shell.display_formatter.active_types:
        _publish({"text/plain": text})
    elif draw is None:
        _publish({"text/plain": text, "text/html": above + below})
    else:
        _publish({"text/plain": text, "text/html": above})
        _publish({"text/plain": _NO_PICTURE, **draw()._repr_mimebundle_()})  # as the user's plotly renderer has it
        _publish({"text/plain": "", "text/html": below})


def show_analysis(analysis: Analysis) -> None:
    show_parts(str(analysis), verdict_html(analysis), analysis.timeline, findings_html(analysis))


def show_answer(answer: Prediction | Sweep | Explanation) -> None:
    draw = answer.figure if isinstance(answer, Sweep) else None
    show_parts(str(answer), headline_html(answer), draw, details_html(answer))
