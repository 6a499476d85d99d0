"""The HTML report: one page that works offline."""

from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.report.figures import timeline_figure, waterfall_figure
from traceoverlap.report.page.shell import escaped, page_shell

__all__ = ["escaped", "page_shell", "render_page"]


def render_page(diagnosis: Diagnosis) -> str:
    """Return the page for a diagnosis."""
    result = diagnosis.result
    parts = [f"<h1>{escaped(result.verdict)}</h1>", timeline_figure(diagnosis), waterfall_figure(result)]
    return page_shell("traceoverlap", parts)
