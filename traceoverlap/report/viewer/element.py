"""The viewer as a piece of HTML that needs nothing else, for a page or a notebook's output."""

import json
import zlib
from functools import cache
from html import escape
from importlib.resources import files

from traceoverlap.report.drawing.style import Spec

MARK = 'class="traceoverlap-timeline mathjax_ignore"'  # what tells a viewer from other HTML
_SCRIPTS = ("words", "run", "paint", "panel", "worst", "overview", "captions", "input", "viewer")


@cache
def _source() -> str:
    def read(name: str) -> str:
        return files("traceoverlap.report.viewer").joinpath(name).read_text(encoding="utf-8")

    template = json.dumps(f"<style>{read('viewer.css')}</style>{read('viewer.html')}").replace("<", "\\u003c")
    return "\n".join([f"const TEMPLATE = {template};", *(read(f"{name}.js") for name in _SCRIPTS)])


def viewer_html(scenes: Spec, without_scripts: str = "[The timeline needs JavaScript.]") -> str:
    """`without_scripts` is HTML that shows where the viewer's script does not run.

    The element is named after its script, because a notebook may hold the outputs of several releases.
    """
    tag = f"traceoverlap-timeline-{zlib.crc32(_source().encode()):x}"
    data = escape(json.dumps(scenes, separators=(",", ":"), allow_nan=False))
    define = f'if (!customElements.get("{tag}")) customElements.define("{tag}", Viewer);'
    return (
        f'<{tag} {MARK} data-lm-suppress-shortcuts="true" data-scenes="{data}">{without_scripts}</{tag}>'
        f'<script>(() => {{\n"use strict";\n{_source()}\n{define}\n}})();</script>'
    )
