"""The HTML report: one page that works offline."""

from typing import TYPE_CHECKING

from traceoverlap.analysis.compare import Comparison
from traceoverlap.analysis.diagnose import Diagnosis
from traceoverlap.analysis.result import Result
from traceoverlap.analysis.variants import relevant_sweep
from traceoverlap.report.drawing import charts
from traceoverlap.report.page.scenes import Scenes
from traceoverlap.report.page.sections import Sections
from traceoverlap.report.page.shell import asset, figure_html, json_script, page_shell
from traceoverlap.report.page.windows import instances
from traceoverlap.report.wording.comparison import comparison_report
from traceoverlap.report.wording.diagnosis import diagnosis_report

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def _charts(diagnosis: Diagnosis) -> str:
    result = diagnosis.result
    specs = [charts.waterfall(result)] if result.findings else []
    if any(device.bandwidth for device in result.devices):
        specs.append(charts.bandwidth(diagnosis.study.trace, result))
    if sweep := relevant_sweep(diagnosis):
        specs.append(charts.chunk_sweep(sweep))
    return f'<div class="charts">{"".join(map(figure_html, specs))}</div>'


def _timeline(result: Result) -> str:
    prediction = '<span id="prediction">With the ticked fixes: <output><b id="predicted"></b></output></span>'
    return f"""<section id="picture"><div id="controls">
<button data-view="streams">Streams</button><button data-view="engines">Engines</button>&emsp;
<button id="whole">Whole run</button><button id="detail" hidden>Detail</button>{prediction * bool(result.findings)}
</div><div id="timeline"></div><p id="place" class="muted"></p></section>"""


def render_page(whole: Diagnosis) -> str:
    """Return the page for a diagnosis. Of the trace, it holds the names of GPUs, kernels, functions and NVTX ranges."""
    diagnosis, report = whole.leading, diagnosis_report(whole.result)
    text = Sections(report, instances(diagnosis.result))
    parts = [text.head(), text.plan(), _timeline(diagnosis.result), text.body(), _charts(diagnosis), text.details()]
    parts.append(json_script(Scenes(diagnosis).document(), 'id="scenes"'))
    return page_shell(f"traceoverlap: {report.headline}", parts, script=asset("timeline.js"))


def comparison_page(comparison: Comparison, timelines: "Figure") -> str:
    text = Sections(comparison_report(comparison))
    return page_shell("traceoverlap: before and after", [text.head(), text.body(), timelines])
