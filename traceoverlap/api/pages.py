"""The HTML reports: each is one page that works offline. This runs their replays, and `report.page` lays them out."""

from traceoverlap.api.scenes import diagnosis_scenes
from traceoverlap.comparison.compare import Comparison
from traceoverlap.report.drawing import charts
from traceoverlap.report.drawing.style import Spec, cause_colour
from traceoverlap.report.page.shell import asset, figure_html, page_shell
from traceoverlap.report.templates import macros
from traceoverlap.report.viewer.element import viewer_html
from traceoverlap.report.viewer.opening import causes_to_open
from traceoverlap.report.wording.comparison import comparison_report
from traceoverlap.report.wording.diagnosis import diagnosis_report
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.variants import relevant_sweep


def _charts(diagnosis: Diagnosis) -> str:
    result = diagnosis.result
    specs = [charts.waterfall(result)] if result.own_findings else []
    if any(device.bandwidth for device in result.devices):
        specs.append(charts.bandwidth(diagnosis.study.trace, result))
    if sweep := relevant_sweep(diagnosis):
        specs.append(charts.chunk_sweep(sweep))
    return f'<div class="charts">{"".join(map(figure_html, specs))}</div>'


def render_page(whole: Diagnosis) -> str:
    """Return the page for a diagnosis. It holds the names of GPUs, kernels, functions, source files and NVTX ranges."""
    report, scenes = diagnosis_report(whole.result), diagnosis_scenes(whole, every_set=True)
    text = macros("page.html", report=report, zooms=scenes["worst"], cause_colour=cause_colour)
    result = whole.leading.result
    plan = text.actions(result.changes, causes_to_open(result))
    parts = [text.head(), plan, viewer_html(scenes), text.body(), _charts(whole.leading), text.details()]
    return page_shell(f"traceoverlap: {report.headline}", parts, script=asset("report.js"))


def comparison_page(comparison: Comparison, scenes: Spec) -> str:
    text = macros("page.html", report=comparison_report(comparison), zooms=(), cause_colour=cause_colour)
    return page_shell("traceoverlap: before and after", [text.head(), viewer_html(scenes), text.body()])
