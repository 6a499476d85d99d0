"""Telling which of a notebook's outputs are pictures, and storing each as a small PNG with its titles in words."""

import base64
import html
import io
import json
import re
from typing import Any

from PIL import Image
from plotly.graph_objects import Figure

from traceoverlap.report.viewer.element import MARK

PLOTLY = "application/vnd.plotly.v1+json"

_WIDTH = 980  # about what a code host and JupyterLab give an output
_COLOURS = 256


def is_picture(output: Any) -> bool:
    """Whether an output is a plotly figure, or the timeline of an analysis or a comparison."""
    data = output.get("data", {})
    return PLOTLY in data or MARK in data.get("text/html", "")


def _titles_of_figure(layout: Any) -> list[str]:
    """A chart has a title. A timeline has one for each run, as an annotation that begins in bold."""
    annotations = [one["text"] for one in layout.get("annotations", ()) if one["text"].startswith("<b>")]
    titles = [layout["title"]["text"]] if "title" in layout else annotations
    return [html.unescape(re.sub("<[^>]*>", "", title)) for title in titles]


def _titles_of_timeline(element: str) -> list[str]:
    scenes = json.loads(html.unescape(re.findall(r'data-scenes="([^"]*)"', element)[0]))
    return ["".join(scene["title"]) for scene in [*scenes["recorded"], *scenes["replays"].values()]]


def caption(picture: Any) -> str:
    """What a picture's titles say. A screen reader reads it, and the tests notice by it that a PNG is out of date."""
    data = picture.data
    titles = _titles_of_figure(data[PLOTLY]["layout"]) if PLOTLY in data else _titles_of_timeline(data["text/html"])
    return "A picture. " + " ".join(f"{title.rstrip('.')}." for title in titles)


def _packed(png: bytes) -> str:
    small = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(small, "PNG")
    return base64.b64encode(small.getvalue()).decode()


def photograph(pictures: list[Any]) -> list[str]:
    """Draw each picture in Chromium, and return the PNGs in base64."""
    import snapshot

    parts = [Figure(one.data[PLOTLY]) if PLOTLY in one.data else one.data["text/html"] for one in pictures]
    return [_packed(png) for png in snapshot.pictures(parts, width=_WIDTH)]
