"""The HTML report: one page that works offline."""

from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.analysis.variants import relevant_sweep
from traceoverlap.report.drawing import charts
from traceoverlap.report.page import sections
from traceoverlap.report.page.scenes import Scenes
from traceoverlap.report.page.shell import asset, escaped, figure_html, json_script, page_shell

__all__ = ["escaped", "page_shell", "render_page"]


def _charts(diagnosis: Diagnosis) -> str:
    result = diagnosis.result
    specs = [charts.waterfall(result)] if result.findings else []
    if any(device.bandwidth for device in result.devices):
        specs.append(charts.bandwidth(diagnosis.study.trace, result))
    if sweep := relevant_sweep(diagnosis):
        specs.append(charts.chunk_sweep(sweep))
    return f'<div class="charts">{"".join(map(figure_html, specs))}</div>'


def render_page(diagnosis: Diagnosis) -> str:
    """Return the page for a diagnosis. Of the trace, it holds the names of GPUs, kernels, functions and NVTX ranges."""
    result = diagnosis.result
    parts = [
        sections.verdict(result),
        sections.plan(result),
        sections.timeline(result),
        sections.warnings(result),
        sections.findings(result),
        sections.notes(result),
        _charts(diagnosis),
        sections.devices(result),
        sections.steps(result),
        sections.counters(result),
        json_script(Scenes(diagnosis).document(), 'id="scenes"'),
    ]
    return page_shell(f"traceoverlap: {result.verdict}", parts, script=asset("timeline.js"))
