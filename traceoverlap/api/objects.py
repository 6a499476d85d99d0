"""What the Python interface returns: the frozen results of the analysis, with the means to show and question them.

The command line loads this module too, so rich, plotly, pandas and IPython are imported only where they are used.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from traceoverlap.api.arguments import check_kinds, keywords_in_errors, read_fixes, read_instant, read_op, read_path
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import save_text
from traceoverlap.core.trace import Trace
from traceoverlap.core.units import format_instant, format_time
from traceoverlap.measure.steady_rows import operations_outside_gaps, path_outside_gaps
from traceoverlap.measure.why import critical_path, explain_op
from traceoverlap.report.document import for_python
from traceoverlap.report.wording.answers import answer_report
from traceoverlap.report.wording.diagnosis import diagnosis_report
from traceoverlap.report.wording.fix_list import lists_the_fixes
from traceoverlap.result import types as result
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.predict import predict, sweep_chunks

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from plotly.graph_objects import Figure

_Table = TypeVar("_Table")


class _Answer:
    """`print` gives the terminal's report of an answer, and a notebook shows the same as HTML."""

    def __str__(self: Any) -> str:
        from traceoverlap.report.terminal import report_text

        return report_text(for_python(answer_report(self)))

    def _ipython_display_(self: Any) -> None:
        from traceoverlap.report.notebook import show_report

        draw = (self.steady or self).figure if isinstance(self, Sweep) else None
        show_report(for_python(answer_report(self)), str(self), draw)


class Prediction(_Answer, result.Prediction):
    """The window under some fixes. `unchanged` lists those that found nothing to change, each with the reason."""


class Explanation(_Answer, result.Explanation):
    """Why an operation started when it did. The chain begins with the operation and goes back in time."""


class Sweep(_Answer, result.Sweep):
    """The window for each number of chunks. `predicted_ns` is that of the best."""

    steady: Sweep | None

    def figure(self) -> Figure:
        """Draw the predicted time against the number of chunks."""
        from traceoverlap.api.figures import sweep_figure

        return sweep_figure(self)


class Tables(Generic[_Table]):
    """The tables of an analysis. Each is built anew when it is asked for. Times are nanoseconds."""

    def __init__(self, diagnosis: Diagnosis, convert: Callable[[pa.Table], _Table]) -> None:
        self._result, self._diagnosis, self._convert = diagnosis.result, diagnosis, convert

    @property
    def findings(self) -> _Table:
        """A row for each cause: the time that it loses, its fix, and the window with that fix alone."""
        from traceoverlap.report.tables import findings_table

        return self._convert(findings_table(self._result))

    @property
    def plan(self) -> _Table:
        """A row for each fix, in the order in which to make them, with the window after each."""
        from traceoverlap.report.tables import plan_table

        return self._convert(plan_table(self._result))

    @property
    def ideas(self) -> _Table:
        """The same for the fixes that hang on a fact about the data, each with the question that decides it."""
        from traceoverlap.report.tables import ideas_table

        return self._convert(ideas_table(self._result))

    @property
    def operations(self) -> _Table:
        """A row for each kernel, copy and memset: when it was issued and ran, and what it waited for."""
        from traceoverlap.report.tables import operations_table

        return self._convert(operations_outside_gaps(operations_table(self._diagnosis.study), self._diagnosis.run))

    @property
    def critical_path(self) -> _Table:
        """The operations and calls that the recorded window's length hangs on, in the order of time."""
        return self._convert(path_outside_gaps(critical_path(self._diagnosis.study), self._diagnosis.run))

    @property
    def steps(self) -> _Table:
        """A row for each instance of a repeated NVTX range, such as a training step."""
        from traceoverlap.report.tables import steps_table

        return self._convert(steps_table(self._result))

    @property
    def idle(self) -> _Table:
        """A row for each reason and place of each GPU's idle time."""
        from traceoverlap.report.tables import idle_table

        return self._convert(idle_table(self._result))

    @property
    def lines(self) -> _Table:
        """A row for each of the user's source lines at which time is lost or the GPU idles."""
        from traceoverlap.report.tables import lines_table

        return self._convert(lines_table(self._result))

    def __repr__(self) -> str:
        return f"<Tables: {', '.join(name for name in vars(Tables) if not name.startswith('_'))}>"


@dataclass(frozen=True, repr=False)
class Analysis(result.Result):
    """The diagnosis of a trace. Its fields are those of the JSON; its methods ask further questions of the same run.

    As the last line of a notebook's cell it shows the verdict, the timelines, the findings and the plan.
    `print` gives the terminal's report.
    """

    _diagnosis: Diagnosis = field(compare=False)
    _path: Path = field(compare=False)
    steady: Analysis | None = field(default=None, kw_only=True)

    @property
    def frames(self) -> Tables[pd.DataFrame]:
        """The findings, plan, operations and other tables as pandas frames, such as ``frames.findings``."""
        return Tables(self._diagnosis, lambda table: table.to_pandas())

    @property
    def tables(self) -> Tables[pa.Table]:
        """The same as Arrow tables, such as ``tables.operations``."""
        return Tables(self._diagnosis, lambda table: table)

    @property
    def trace(self) -> Trace:
        """The window's rows as they were read, API calls and NVTX ranges included."""
        return self._diagnosis.study.trace

    @keywords_in_errors()
    @lists_the_fixes
    def whatif(self, fixes: str | Iterable[str]) -> Prediction:
        """Predict the window under fixes such as ``"pin,streams=2"``, or on other hardware, such as ``"link=25"``."""
        return as_prediction(predict(self._diagnosis.run, read_fixes(fixes)))

    @keywords_in_errors()
    def sweep(self, fixes: str | Iterable[str] = ()) -> Sweep:
        """Predict the window for each number of chunks, on top of any other fixes."""
        return as_sweep(sweep_chunks(self._diagnosis.run, read_fixes(fixes, required=False)))

    def why(self, op: str | int) -> Explanation:
        """Explain when an operation started. Name it by its id, by a part of its name, or as ``"last"``."""
        return Explanation(**vars(explain_op(self._diagnosis.study, read_op(op))))

    def critical_path(self) -> pa.Table:
        """Return ``tables.critical_path``."""
        return self.tables.critical_path

    def timeline(
        self,
        *,
        view: Literal["streams", "engines"] = "streams",
        start: str | int | None = None,
        end: str | int | None = None,
        labelled: bool = True,
    ) -> Figure:
        """Draw the recorded run above the possible one, as a plotly figure.

        Args:
            view: a lane for each stream, as the program sees the GPU, or for each engine, as the hardware does.
            start, end: draw only this part, written as for `analyze`. ``"1.5s"``, or nanoseconds from a table, are on
                the trace's clock. ``"+2ms"`` counts from the window's start.
            labelled: if false, draw only the recording, with no word of the diagnosis.
        """
        from traceoverlap.api.figures import timeline_figure
        from traceoverlap.report.drawing.lanes import check_view

        check_view(view)
        start_ns, end_ns = self._part(start, end)
        return timeline_figure(
            self._diagnosis.in_detail, view=view, start_ns=start_ns, end_ns=end_ns, labelled=labelled
        )

    def waterfall(self) -> Figure:
        """Draw the way from the recorded time down to the possible one, cause by cause, as a plotly figure."""
        from traceoverlap.api.figures import waterfall_figure

        return waterfall_figure(self._diagnosis.result)

    def bandwidth(self) -> Figure:
        """Draw the copies' achieved rate against their size, as a plotly figure."""
        from traceoverlap.api.figures import bandwidth_figure

        return bandwidth_figure(self._diagnosis.in_detail)

    @keywords_in_errors()
    def save_html(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the report as one page that works offline. An existing file is replaced only with `force`."""
        from traceoverlap.api.pages import render_page

        save_text(
            Path(read_path(path)), lambda: render_page(self._diagnosis.in_detail), force=force, inputs=[self._path]
        )

    def _part(self, start: str | int | None, end: str | int | None) -> tuple[int | None, int | None]:
        """The two times on the trace's clock, if some of the window lies between them."""
        window = self._diagnosis.in_detail.result.window
        first, last = window.start_ns, window.end_ns
        check_kinds({"start": start, "end": end})
        start_ns, end_ns = read_instant(start, first), read_instant(end, first)
        if max(first, first if start_ns is None else start_ns) >= min(last, last if end_ns is None else end_ns):
            raise TraceOverlapError(
                f"Nothing lies between start={start!r} and end={end!r}. The window runs from '{format_instant(first)}' "
                f"to '{format_instant(last)}' on the trace's clock, which is '+0' to "
                f"'+{format_time(last - first).replace(' ', '')}' from its own start."
            )
        return start_ns, end_ns

    def __repr__(self) -> str:
        return f"<Analysis: {(self.steady or self).verdict}>"

    def __str__(self) -> str:
        from traceoverlap.report.terminal import report_text

        return report_text(for_python(diagnosis_report(self)), self._diagnosis.leading.glance)

    def _ipython_display_(self) -> None:
        from traceoverlap.api.scenes import diagnosis_scenes
        from traceoverlap.report.notebook import show_report

        show_report(for_python(diagnosis_report(self)), str(self), lambda: diagnosis_scenes(self._diagnosis.in_detail))


def as_analysis(diagnosis: Diagnosis, path: Path) -> Analysis:
    steady = as_analysis(diagnosis.steady, path) if diagnosis.steady else None
    return Analysis(**vars(replace(diagnosis.result, steady=steady)), _diagnosis=diagnosis, _path=path)


def as_prediction(found: result.Prediction) -> Prediction:
    return Prediction(**vars(replace(found, steady=found.steady and as_prediction(found.steady))))


def as_sweep(found: result.Sweep) -> Sweep:
    return Sweep(**vars(replace(found, steady=found.steady and as_sweep(found.steady))))
