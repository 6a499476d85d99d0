"""The Python interface to a comparison of two runs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from traceoverlap.api.arguments import keywords_in_errors, read_fixes, read_path
from traceoverlap.api.functions import Options, analyze, check_keywords
from traceoverlap.api.objects import Analysis, as_analysis
from traceoverlap.comparison import compare as plain
from traceoverlap.comparison.sides import Side
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import save_text
from traceoverlap.report.document import for_python
from traceoverlap.report.wording.comparison import comparison_report
from traceoverlap.whole_run.timeline import recorded_timeline

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_Run = str | os.PathLike[str] | Analysis


@dataclass(frozen=True, repr=False)
class Comparison(plain.Comparison):
    """Two runs of a program. Its fields are those of the JSON, and `before` and `after` are whole analyses.

    As the last line of a notebook's cell it shows the verdict, both timelines and the causes.
    `print` gives the terminal's report.
    """

    before: Analysis
    after: Analysis
    steady: Comparison | None = field(default=None, kw_only=True)

    def timeline(self) -> Figure:
        """Draw both recorded runs on one time axis, as a plotly figure."""
        from traceoverlap.api.figures import stacked_timelines_figure
        from traceoverlap.report.drawing.blame import compared_title

        leading = self.steady or self
        runs = {"Before": leading.before, "After": leading.after}
        return stacked_timelines_figure(
            [
                (compared_title(name, run, leading.per_step), recorded_timeline(run._diagnosis.study))
                for name, run in runs.items()
            ]
        )

    def _scenes(self) -> dict[str, Any]:
        from traceoverlap.report.viewer.scenes import comparison_scenes

        leading = self.steady or self
        runs = {"Before": (self.before, leading.before), "After": (self.after, leading.after)}
        diagnoses = {
            name: (whole._diagnosis.in_detail, part._diagnosis.in_detail) for name, (whole, part) in runs.items()
        }
        own_steps = leading.before.step_count, leading.after.step_count
        return comparison_scenes(
            diagnoses, leading.per_step and own_steps == (leading.before_units, leading.after_units)
        )

    @keywords_in_errors()
    def save_html(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the comparison as one page that works offline. An existing file is replaced only with `force`."""
        from traceoverlap.api.pages import comparison_page

        inputs = [self.before._path, self.after._path]
        save_text(Path(read_path(path)), lambda: comparison_page(self, self._scenes()), force=force, inputs=inputs)

    def __repr__(self) -> str:
        return f"<Comparison: {(self.steady or self).verdict}>"

    def __str__(self) -> str:
        from traceoverlap.report.terminal import report_text

        return report_text(for_python(comparison_report(self)))

    def _ipython_display_(self) -> None:
        from traceoverlap.report.notebook import show_report

        show_report(for_python(comparison_report(self)), str(self), self._scenes)


def _part(analysis: Analysis, side: Side) -> Analysis:
    """The part of an analysis that was compared. It is a new one if it had to be cut to match the other run's."""
    leading = analysis.steady or analysis
    return leading if leading._diagnosis is side.diagnosis else as_analysis(side.diagnosis, analysis._path)


def _as_comparison(compared: plain.Compared, before: Analysis, after: Analysis) -> Comparison:
    found, sides = compared
    if sides is None:
        return Comparison(**vars(replace(found, before=before, after=after)))
    parts = replace(found.steady or found, before=_part(before, sides.before), after=_part(after, sides.after))
    steady = Comparison(**vars(parts))
    return Comparison(**vars(replace(found, before=before, after=after, steady=steady))) if found.steady else steady


@keywords_in_errors()
def compare(before: _Run, after: _Run, *, fix: str | Iterable[str] = (), **options: Unpack[Options]) -> Comparison:
    """Say whether a fix worked: the change in time and overlap, the causes that went, and what to do next.

    Args:
        before, after: each a trace's path, or what `analyze` returned for it.
        fix: what was changed, such as ``"pin,no-sync"``, to set its prediction beside the measured time.
        options: those of `analyze`, for each run that is given as a path. For two different windows, analyse first.
    """
    check_keywords("compare", options)
    if options.get("step_time") is not None:
        raise TraceOverlapError("Two runs have two step times. Pass each to analyze, and compare what it returns.")
    fixes = read_fixes(fix, required=False)
    given = (name for name, value in options.items() if value is not None and value is not False)
    chosen = [name for name in given if name not in ("progress", "cache")]
    if chosen and isinstance(before, Analysis) and isinstance(after, Analysis):
        raise TraceOverlapError(f"Both runs are analysed already, so {chosen[0]} has no effect. Pass it to analyze.")
    first, second = (run if isinstance(run, Analysis) else analyze(run, **options) for run in (before, after))
    return _as_comparison(plain.compare_diagnoses(first._diagnosis, second._diagnosis, fixes), first, second)
